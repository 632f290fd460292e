//! Scans the skill folders, and keeps the catalogue up to date with them.

use std::{
    collections::{BTreeSet, HashMap, hash_map::Entry},
    fs::Metadata,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::Arc,
};

use super::{
    catalogue::{Catalogue, skill_key},
    discovery,
    skill::{MANIFEST, Skill},
};
use crate::text::printable;

/// A file written this recently could be written again without its times changing.
const SETTLES_IN_SECONDS: u64 = 2;

/// Caches each SKILL.md, so that a scan reads only those that changed.
pub struct Index {
    roots: Vec<PathBuf>,
    known: HashMap<PathBuf, CachedSkill>,
    pub complaints: BTreeSet<String>,
}

/// A skill with its folder.
type Placed = (PathBuf, Arc<Skill>);

struct CachedSkill {
    stamp: Option<Stamp>,
    /// The skill, or why there is none.
    skill: Result<Arc<Skill>, String>,
}

#[derive(Clone, Copy, PartialEq)]
struct Stamp {
    inode: u64,
    size: u64,
    /// The inode's change time. Unlike the modification time, no copy or unpacking can set it back.
    changed: (i64, i64),
}

impl Index {
    pub fn new(roots: Vec<PathBuf>) -> Self {
        Self { roots, known: HashMap::new(), complaints: BTreeSet::new() }
    }

    /// Rescans, with blocking I/O. Replaces the catalogue only if it differs, and logs each problem
    /// once.
    pub fn refresh(&mut self, catalogue: &mut Arc<Catalogue>) {
        let (own, complaints) = self.scan();
        for complaint in complaints.iter().filter(|text| !self.complaints.contains(*text)) {
            tracing::warn!("skills: {}", printable(complaint));
        }
        self.complaints = complaints.into_iter().collect();

        let found = Catalogue::new(own.into_values().map(|(_, skill)| skill).collect());
        if !found.all().map(Arc::as_ptr).eq(catalogue.all().map(Arc::as_ptr)) {
            *catalogue = Arc::new(found);
        }
    }

    /// Scans, with blocking I/O. Returns the operator's skills and their folders by key, and why
    /// any others are left out.
    pub fn scan(&mut self) -> (HashMap<String, Placed>, Vec<String>) {
        let mut before = std::mem::take(&mut self.known);
        let (mut own, mut complaints) = (HashMap::new(), Vec::new());
        for found in self.roots.iter().map(|root| discovery::search(root)) {
            complaints.extend(found.obstacles);
            for (folder, state) in found.skills {
                let Entry::Vacant(slot) = self.known.entry(folder.clone()) else { continue };
                let known =
                    slot.insert(CachedSkill::update(before.remove(&folder), &folder, &state));
                match known.skill.as_ref().map(|skill| (own.entry(skill_key(&skill.name)), skill)) {
                    Ok((Entry::Vacant(free), skill)) => _ = free.insert((folder, skill.clone())),
                    Ok((Entry::Occupied(it), _)) if discovery::is_same(&it.get().0, &folder) => {}
                    Ok((Entry::Occupied(taken), skill)) => complaints.push(format!(
                        "{} is not loaded, since {} is also named `{}`. Rename or remove one.",
                        folder.display(),
                        taken.get().0.display(),
                        skill.name
                    )),
                    Err(why) => complaints.push(why.clone()),
                }
            }
        }
        (own, complaints)
    }
}

impl CachedSkill {
    fn update(before: Option<Self>, folder: &Path, state: &Metadata) -> Self {
        let stamp = Stamp::of(state);
        let earlier = match before {
            // What failed is tried again, since the cause may have passed or lie outside the file.
            Some(known) if stamp.is_some() && known.stamp == stamp && known.skill.is_ok() => {
                return known;
            }
            before => before.and_then(|known| known.skill.ok()),
        };
        let skill = match Skill::load(folder) {
            (Some(skill), _) => Ok(earlier.filter(|it| **it == skill).unwrap_or(Arc::new(skill))),
            (None, problems) => {
                let why = problems.first_error().map(ToString::to_string).unwrap_or_default();
                Err(format!("{}:{why}", folder.join(MANIFEST).display()))
            }
        };
        Self { stamp, skill }
    }
}

impl Stamp {
    fn of(state: &Metadata) -> Option<Self> {
        let changed = (state.ctime(), state.ctime_nsec());
        let settled = jiff::Timestamp::now().as_second().abs_diff(changed.0) > SETTLES_IN_SECONDS;
        settled.then(|| Self { inode: state.ino(), size: state.len(), changed })
    }
}
