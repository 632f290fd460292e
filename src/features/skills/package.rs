//! Validates a skill that is to be saved in the database. It must be all text, free of credentials,
//! and short enough for a person to read before approving it.

use std::collections::BTreeMap;

use itertools::Itertools;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use teamhand_text::{clip, digest};

use super::{
    folder::is_ignored,
    problem::{Problems, Severity},
    screening,
    skill::{MANIFEST, Skill, SkillFiles},
};
use crate::{
    engine::workspace::{Location, is_within},
    text::Secrets,
};

pub(super) const MAX_BYTES: usize = 100_000;
pub(super) const MAX_FILES: usize = 40;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct SkillPackage {
    /// The whole SKILL.md.
    #[serde(default)]
    #[schemars(description = "The whole SKILL.md, with name and description in its front matter")]
    pub content: String,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(description = "Path to text, as in scripts/report.py")]
    pub files: BTreeMap<String, String>,
}

impl SkillPackage {
    /// Paths and texts, SKILL.md first.
    pub fn texts(&self) -> impl Iterator<Item = (&str, &str)> {
        let others = self.files.iter().map(|(path, text)| (path.as_str(), text.as_str()));
        [(MANIFEST, self.content.as_str())].into_iter().chain(others)
    }

    /// All of it, for a person to read.
    pub fn full_text(&self) -> String {
        let file = |(path, text): (&str, &str)| format!("==> {path} <==\n{}", text.trim_end());
        self.texts().map(file).join("\n\n")
    }

    pub fn digest(&self) -> String {
        digest(self.texts().flat_map(|(path, text)| [path, text]))
    }

    /// Takes off byte order marks and carriage returns, which a card cannot show.
    pub fn tidy(&mut self) {
        for text in self.files.values_mut().chain([&mut self.content]) {
            *text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
        }
    }

    /// Returns the skill and the warnings about it, or everything that keeps it from being saved.
    pub fn check(&self, secrets: &Secrets) -> Result<(Skill, Vec<String>), Vec<String>> {
        let size: usize = self.texts().map(|(path, text)| path.len() + text.len()).sum();
        if size > MAX_BYTES || self.files.len() > MAX_FILES {
            return Err(vec![too_large()]);
        }
        let mut faults: Vec<_> = self.files.keys().filter_map(|it| self.path_fault(it)).collect();
        for (path, text) in self.texts() {
            let found = screening::faults(text, secrets).into_iter();
            faults.extend(found.map(|(line, fault)| format!("{path}:{line}: error: {fault}")));
            if !screening::faults(path, secrets).is_empty() {
                faults.push(format!("{path:?} is not a plain name. Rename the file."));
            }
        }
        // Its own name stands in for a folder's, to avoid the warning that the two differ.
        let name = self.parse("", &mut Problems::default()).map(|it| it.name).unwrap_or_default();
        let mut problems = Problems::default();
        let skill = self.parse(&name, &mut problems);
        let of_severity = |severity| {
            let found = problems.0.iter().filter(move |problem| problem.severity == severity);
            found.map(|problem| format!("{MANIFEST}:{problem}"))
        };
        faults.extend(of_severity(Severity::Error));
        if skill.as_ref().is_some_and(|skill| !skill.mcp_servers.is_empty()) {
            let remedy = "Remove `mcp_servers`, and name configured servers' tools in `tools`";
            faults.push(format!("A saved skill cannot connect a server. {remedy}."));
        }
        match skill.filter(|_| faults.is_empty()) {
            Some(skill) => Ok((skill, of_severity(Severity::Warning).collect())),
            None => Err(faults),
        }
    }

    pub(super) fn parse(&self, folder: &str, problems: &mut Problems) -> Option<Skill> {
        let texts = self.texts().map(|(path, text)| (path.into(), text.to_owned().into()));
        Skill::parse(&self.content, folder, SkillFiles::Memory(texts.collect()), problems)
    }

    fn path_fault(&self, path: &str) -> Option<String> {
        let whole = format!("/skills/skill/{path}");
        let fault = if !Location::parse(&whole).is_ok_and(|it| it.path() == whole)
            || path.split('/').any(is_ignored)
        {
            "is not a path inside the skill. Write it like scripts/report.py, with no hidden name"
        } else if path.eq_ignore_ascii_case(MANIFEST) {
            "belongs in `content`, and not in `files`"
        } else if self.texts().any(|(other, _)| other != path && is_within(path, other)) {
            "lies in a folder that is also a file. Rename one"
        } else {
            return None;
        };
        Some(format!("{:?} {fault}.", clip(path, 200)))
    }
}

pub(super) fn too_large() -> String {
    format!(
        "A saved skill has at most {MAX_BYTES} bytes and {MAX_FILES} files, since a person has to \
         read it. Shorten it, or have the operator add it with `teamhand skills add`."
    )
}
