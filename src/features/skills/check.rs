//! Reports everything that is wrong with the skills under a folder. It does blocking I/O.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
};

use super::{
    catalogue::skill_key,
    discovery,
    folder::{self, MAX_ENTRIES},
    front_matter::TOP,
    problem::Problem,
    skill::{MANIFEST, Skill},
};

pub struct CheckReport {
    pub skills: Vec<Checked>,
    /// Where the search could not go, with cause and remedy.
    pub obstacles: Vec<String>,
}

pub struct Checked {
    pub folder: PathBuf,
    /// None if it would not be loaded.
    pub skill: Option<Skill>,
    /// In the order of their lines.
    pub problems: Vec<Problem>,
}

pub fn check(root: &Path) -> CheckReport {
    let found = discovery::search(root);
    let mut taken = HashMap::<String, PathBuf>::new();
    let mut skills: Vec<Checked> = Vec::new();
    for (folder, _) in found.skills {
        let (mut skill, mut problems) = Skill::load(&folder);
        if let Some(name) = skill.as_ref().map(|skill| &skill.name) {
            let first = taken.entry(skill_key(name)).or_insert_with(|| folder.clone());
            if *first != folder {
                if discovery::is_same(first, &folder) {
                    continue;
                }
                let cause = format!("{} is also named `{name}`", first.display());
                problems.error(TOP, format!("{cause}. Rename or remove one."));
                skill = None;
            }
        }
        let listing = folder::list(&folder);
        for (path, why) in listing.left_out.iter().filter(|(path, _)| path != MANIFEST) {
            problems.warn(TOP, format!("{path} is left out, since it {why}. {}", why.remedy()));
        }
        if listing.is_cut_short {
            let cause =
                format!("the skill has over {MAX_ENTRIES} files, and the rest are left out");
            problems.warn(TOP, format!("{cause}. Remove those that it does not need."));
        }
        problems.0.sort_by_key(|problem| problem.line);
        skills.push(Checked { folder, skill, problems: problems.0 });
    }
    CheckReport { skills, obstacles: found.obstacles }
}

impl Checked {
    /// The skill's name, or its folder's if it does not load.
    pub fn name(&self) -> String {
        let folder = || self.folder.file_name().unwrap_or_default().to_string_lossy().into();
        self.skill.as_ref().map_or_else(folder, |skill| skill.name.clone())
    }

    pub fn is_named(&self, name: &str) -> bool {
        skill_key(&self.name()) == skill_key(name)
    }

    /// The problem as a compiler would print it, which editors can follow to its line.
    pub fn locate(&self, problem: &Problem) -> String {
        format!("{}:{problem}", self.folder.join(MANIFEST).display())
    }
}
