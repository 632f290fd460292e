//! Scans the skill folders, and keeps the catalogue up to date with them.

use std::{
    collections::{BTreeSet, HashMap, hash_map::Entry},
    fs::Metadata,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, Instant},
};

use super::{
    catalogue::{Catalogue, skill_key},
    discovery,
    skill::{MANIFEST, Skill},
};
use crate::text::printable;

/// Runs that start within this time of a scan of the disk share it. Nothing scans while idle.
const RESCAN_INTERVAL: Duration = Duration::from_secs(1);
/// A file this new is always read again, since it could change without its times changing.
const SETTLES_IN_SECONDS: u64 = 2;

/// Caches each SKILL.md, so that a scan reads only those that changed.
#[derive(Default)]
pub struct Index {
    roots: Vec<PathBuf>,
    known: HashMap<PathBuf, CachedSkill>,
    scanned_at: Option<Instant>,
    pub catalogue: Arc<Catalogue>,
    pub load_errors: BTreeSet<String>,
}

/// A skill with its folder.
type Placed = (PathBuf, Arc<Skill>);

struct CachedSkill {
    stamp: Option<Stamp>,
    /// The skill, or why there is none.
    skill: Result<Arc<Skill>, String>,
}

/// A file's inode, size and change time (ctime), which no copy or unpacking can set back.
type Stamp = (u64, u64, [i64; 2]);

impl Index {
    pub fn new(roots: Vec<PathBuf>) -> Self {
        Self { roots, ..Self::default() }
    }

    pub fn is_fresh(&self) -> bool {
        self.scanned_at.is_some_and(|scanned_at| scanned_at.elapsed() < RESCAN_INTERVAL)
    }

    /// Rescans, with blocking I/O. Keeps an unchanged catalogue, and logs each problem once.
    pub fn refresh(&mut self) -> Arc<Catalogue> {
        let (own, load_errors) = self.scan();
        for load_error in load_errors.iter().filter(|text| !self.load_errors.contains(*text)) {
            tracing::warn!("skills: {}", printable(load_error));
        }
        self.load_errors = load_errors.into_iter().collect();

        let found = Catalogue::new(own.into_values().map(|(_, skill)| skill).collect());
        if !found.all().map(Arc::as_ptr).eq(self.catalogue.all().map(Arc::as_ptr)) {
            self.catalogue = Arc::new(found);
        }
        self.scanned_at = Some(Instant::now());
        self.catalogue.clone()
    }

    /// Scans, with blocking I/O. Returns the operator's skills and their folders by key, and why
    /// any others are left out.
    pub fn scan(&mut self) -> (HashMap<String, Placed>, Vec<String>) {
        let mut before = std::mem::take(&mut self.known);
        let (mut own, mut load_errors) = (HashMap::new(), Vec::new());
        for found in self.roots.iter().map(|root| discovery::search(root)) {
            load_errors.extend(found.obstacles);
            for (folder, state) in found.skills {
                let Entry::Vacant(slot) = self.known.entry(folder.clone()) else { continue };
                let known =
                    slot.insert(CachedSkill::update(before.remove(&folder), &folder, &state));
                match known.skill.as_ref().map(|skill| (own.entry(skill_key(&skill.name)), skill)) {
                    Ok((Entry::Vacant(free), skill)) => _ = free.insert((folder, skill.clone())),
                    Ok((Entry::Occupied(it), _)) if discovery::is_same(&it.get().0, &folder) => {}
                    Ok((Entry::Occupied(taken), skill)) => load_errors.push(format!(
                        "{} is not loaded, since {} is also named `{}`. Rename or remove one.",
                        folder.display(),
                        taken.get().0.display(),
                        skill.name
                    )),
                    Err(why) => load_errors.push(why.clone()),
                }
            }
        }
        (own, load_errors)
    }
}

impl CachedSkill {
    fn update(before: Option<Self>, folder: &Path, state: &Metadata) -> Self {
        let age = jiff::Timestamp::now().as_second().abs_diff(state.ctime());
        let stamp = (state.ino(), state.len(), [state.ctime(), state.ctime_nsec()]);
        let stamp = (age > SETTLES_IN_SECONDS).then_some(stamp);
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
