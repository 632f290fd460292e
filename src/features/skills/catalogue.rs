//! An in-memory snapshot of the available skills, by name. Where names clash, the operator's wins,
//! then a bundled one, then one that an admin promoted to the team, then the person's own.

use std::{
    collections::{HashMap, hash_map::Entry},
    sync::{Arc, OnceLock},
};

use teamhand_text::one_line;

use super::{
    bundled,
    fields::safe_name,
    package::SkillPackage,
    skill::Skill,
    stored::{self, PersonalSkill},
};
use crate::engine::{room_rules::Allowlist, tools::bounded_list};

const MAX_LIST_BYTES: usize = 4_000;

#[derive(Clone, Debug, Default)]
pub struct Catalogue {
    skills: Vec<Arc<Skill>>,
    by_key: HashMap<String, Arc<Skill>>,
    own: Vec<PersonalSkill>,
    /// The skills that the room's settings allow.
    allowed: Allowlist,
    /// What [`Self::list_for_model`] has written.
    list: OnceLock<Arc<str>>,
}

impl Catalogue {
    /// The operator's skills, and the bundled ones that they do not replace.
    pub(super) fn new(mut operators: Vec<Arc<Skill>>) -> Self {
        operators.sort_by(|a, b| a.name.cmp(&b.name));
        let mut all = Self::default();
        operators.iter().chain(&*bundled::SKILLS).for_each(|skill| all.add(skill.clone()));
        all
    }

    /// Finds a skill. It ignores case and punctuation, so an odd name is found as it was written.
    pub fn get(&self, name: &str) -> Option<&Arc<Skill>> {
        self.by_key.get(&skill_key(name))
    }

    /// The operator's first, then the bundled, the promoted and the person's own, each by name.
    pub fn all(&self) -> impl Iterator<Item = &Arc<Skill>> {
        self.skills.iter()
    }

    /// The person's own skills, even those that a team skill of the same name overrides.
    pub fn own(&self) -> &[PersonalSkill] {
        &self.own
    }

    /// Returns the same team skills, with `own` as the person's.
    pub fn with_own(self: &Arc<Self>, own: Vec<PersonalSkill>) -> Arc<Self> {
        if own.is_empty() && self.own.is_empty() {
            return self.clone();
        }
        let mut all = Self::clone(self);
        all.skills.retain(|skill| !skill.is_personal);
        all.by_key.retain(|_, skill| !skill.is_personal);
        own.iter().for_each(|it| all.add(it.skill.clone()));
        Arc::new(Self { own, ..all })
    }

    /// Returns only the allowed skills. No other can be added to them.
    pub fn within(self: Arc<Self>, allowed: &Allowlist) -> Arc<Self> {
        if allowed.allows_everything() {
            return self;
        }
        let mut limited =
            Self { allowed: allowed.clone(), own: self.own.clone(), ..Self::default() };
        self.all().for_each(|skill| limited.add(skill.clone()));
        limited.into()
    }

    pub fn with_promoted(&self, packages: &[SkillPackage]) -> Self {
        let mut all = Self { list: OnceLock::new(), ..self.clone() };
        packages.iter().filter_map(stored::loaded).for_each(|skill| all.add(skill.into()));
        all
    }

    /// The system message's list of the team's skills.
    pub fn list_for_model(&self) -> Arc<str> {
        let write = || {
            let listed =
                Vec::from_iter(self.all().filter(|it| it.model_may_invoke && !it.is_personal));
            // The fewer there are, the more of each description is shown.
            let each = (MAX_LIST_BYTES / listed.len().max(1)).saturating_sub(40).clamp(100, 400);
            let lines =
                listed.iter().map(|it| format!("{}: {}", it.name, one_line(&it.description, each)));
            format!("Skills, for load_skill:{}", bounded_list(MAX_LIST_BYTES, lines)).into()
        };
        self.list.get_or_init(write).clone()
    }

    /// Adds the skill, if it is allowed and no earlier one has its name.
    fn add(&mut self, skill: Arc<Skill>) {
        if let Entry::Vacant(free) = self.by_key.entry(skill_key(&skill.name))
            && self.allowed.allows(&skill.name)
        {
            self.skills.push(free.insert(skill).clone());
        }
    }
}

/// Returns the lookup key of a name. Two names with the same key are the same skill.
pub fn skill_key(name: &str) -> String {
    safe_name(name).to_lowercase()
}
