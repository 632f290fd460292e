//! The skills in the repository's `skills/` folder, built into the binary.

use std::sync::{Arc, LazyLock};

use super::{
    problem::Problems,
    skill::{MANIFEST, Skill, SkillFiles},
};

#[derive(Debug, PartialEq)]
pub struct Bundled {
    name: &'static str,
    /// Paths and texts.
    pub files: &'static [(&'static str, &'static str)],
}

macro_rules! bundle {
    ($name:literal: $($path:literal),+) => {
        Bundled {
            name: $name,
            files: &[$(($path, include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/skills/", $name, "/", $path)))),+],
        }
    };
}

/// The bundled skills, by name. Cargo rebuilds when a listed file changes, and a test finds
/// unlisted files.
static ALL: [Bundled; 5] = [
    bundle!("analyse-data":
        "SKILL.md",
        "scripts/cells.py",
        "scripts/grouping.py",
        "scripts/layout.py",
        "scripts/sheets.py",
        "scripts/table.py"
    ),
    bundle!("research-web": "SKILL.md"),
    bundle!("summarise-thread": "SKILL.md"),
    bundle!("work-together": "SKILL.md"),
    bundle!("write-skill": "SKILL.md"),
];

pub fn skills() -> &'static [Arc<Skill>] {
    static PARSED: LazyLock<Vec<Arc<Skill>>> =
        LazyLock::new(|| ALL.iter().filter_map(Bundled::parse).map(Arc::new).collect());
    &PARSED
}

impl Bundled {
    pub fn text(&self, inside: &str) -> Option<&'static str> {
        self.files.iter().find(|(path, _)| *path == inside).map(|(_, text)| *text)
    }

    fn parse(&'static self) -> Option<Skill> {
        Skill::parse(
            self.text(MANIFEST)?,
            self.name,
            SkillFiles::Binary(self),
            &mut Problems::default(),
        )
    }
}
