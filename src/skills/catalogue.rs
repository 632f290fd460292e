//! The set of skills at one moment, and the index that keeps it in step with the disk.

use std::{
    collections::{BTreeSet, HashMap, hash_map::Entry},
    fs::Metadata,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::Arc,
};

use super::{Own, Package, Skill, bundled, discovery, fields::safe_name, skill::MANIFEST, stored};
use crate::text::printable;

/// A file written this recently could be written again without its times changing.
const SETTLES_IN_SECONDS: u64 = 2;

#[derive(Clone, Debug, Default)]
pub struct Catalogue {
    skills: Vec<Arc<Skill>>,
    by_key: HashMap<String, Arc<Skill>>,
    own: Vec<Own>,
}

impl Catalogue {
    /// Case and punctuation may differ, so an odd name is found as its author wrote it.
    pub fn get(&self, name: &str) -> Option<&Arc<Skill>> {
        self.by_key.get(&key(name))
    }

    /// The operator's first, then the bundled, the promoted and the person's own, each by name.
    pub fn all(&self) -> impl Iterator<Item = &Arc<Skill>> {
        self.skills.iter()
    }

    /// The person's, even those that a skill of the team's outranks.
    pub fn own(&self) -> &[Own] {
        &self.own
    }

    /// The same skills of the team's, with these as the person's.
    pub fn with_own(self: &Arc<Self>, own: Vec<Own>) -> Arc<Self> {
        if own.is_empty() && self.own.is_empty() {
            return self.clone();
        }
        let mut all = Self::clone(self);
        all.skills.retain(|skill| !skill.is_personal);
        all.by_key.retain(|_, skill| !skill.is_personal);
        own.iter().for_each(|it| all.add(it.skill.clone()));
        Arc::new(Self { own, ..all })
    }

    pub fn with_promoted(&self, packages: &[Package]) -> Self {
        let mut all = self.clone();
        packages.iter().filter_map(stored::loaded).for_each(|skill| all.add(skill.into()));
        all
    }

    /// A name belongs to the skill that had it first.
    fn add(&mut self, skill: Arc<Skill>) {
        if let Entry::Vacant(free) = self.by_key.entry(key(&skill.name)) {
            self.skills.push(free.insert(skill).clone());
        }
    }
}

/// Two names with the same key are the same skill.
pub fn key(name: &str) -> String {
    safe_name(name).to_lowercase()
}

/// Remembers each SKILL.md, so that a look at the disk reads only those that changed.
pub struct Index {
    roots: Vec<PathBuf>,
    known: HashMap<PathBuf, Known>,
    pub complaints: BTreeSet<String>,
}

/// A skill with its folder.
type Placed = (PathBuf, Arc<Skill>);

struct Known {
    stamp: Option<Stamp>,
    /// The skill, or why there is none.
    skill: Result<Arc<Skill>, String>,
}

#[derive(Clone, Copy, PartialEq)]
struct Stamp {
    inode: u64,
    size: u64,
    /// Unlike the time of modification, no copy or unpacking can set this one back.
    changed: (i64, i64),
}

impl Index {
    pub fn new(roots: Vec<PathBuf>) -> Self {
        Self { roots, known: HashMap::new(), complaints: BTreeSet::new() }
    }

    /// Blocks. Replaces the catalogue only if it differs, and logs each complaint once.
    pub fn refresh(&mut self, catalogue: &mut Arc<Catalogue>) {
        let (own, complaints) = self.look();
        for complaint in complaints.iter().filter(|text| !self.complaints.contains(*text)) {
            tracing::warn!("skills: {}", printable(complaint));
        }
        self.complaints = complaints.into_iter().collect();

        let by_key: HashMap<_, _> = own.into_iter().map(|(key, (_, skill))| (key, skill)).collect();
        let mut skills: Vec<_> = by_key.values().cloned().collect();
        skills.sort_by(|a, b| a.name.cmp(&b.name));
        let mut found = Catalogue { skills, by_key, own: Vec::new() };
        bundled::skills().iter().for_each(|skill| found.add(skill.clone()));
        if !found.all().map(Arc::as_ptr).eq(catalogue.all().map(Arc::as_ptr)) {
            *catalogue = Arc::new(found);
        }
    }

    /// Blocks. The operator's skills and their folders by key, and why any others are left out.
    pub fn look(&mut self) -> (HashMap<String, Placed>, Vec<String>) {
        let mut before = std::mem::take(&mut self.known);
        let (mut own, mut complaints) = (HashMap::new(), Vec::new());
        for found in self.roots.iter().map(|root| discovery::search(root)) {
            complaints.extend(found.obstacles);
            for (folder, state) in found.skills {
                let Entry::Vacant(slot) = self.known.entry(folder.clone()) else { continue };
                let known = slot.insert(Known::update(before.remove(&folder), &folder, &state));
                match known.skill.as_ref().map(|skill| (own.entry(key(&skill.name)), skill)) {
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

impl Known {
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
