//! Joins the skills on disk with those in the database, which it only reads: the team's (personal
//! skills that an admin promoted) and a person's own. An audience is one person in one room, and
//! gets no version of a skill that was written in a more private room.

use std::sync::Arc;

use super::{
    Skills,
    catalogue::Catalogue,
    package::SkillPackage,
    problem::Problems,
    skill::Skill,
    storage::{self, OfferId},
};
use crate::store::{Audience, Store};

/// One of a person's skills, in the version that an audience gets.
#[derive(Clone, Debug)]
pub struct PersonalSkill {
    pub skill: Arc<Skill>,
    /// The named subagent that starts with it.
    pub agent: Option<String>,
    pub digest: String,
}

impl PersonalSkill {
    pub fn new(package: &SkillPackage, agent: Option<String>) -> Option<Self> {
        let mut skill = loaded(package)?;
        skill.is_personal = true;
        Some(Self { skill: skill.into(), agent, digest: package.digest() })
    }
}

/// The team's catalogue, with what it was made of.
pub(super) struct CachedTeamCatalogue {
    on_disk: Arc<Catalogue>,
    /// The ids of the accepted offers that the promoted skills came from.
    promoted: Vec<OfferId>,
    team: Arc<Catalogue>,
}

impl Skills {
    /// Returns the team's catalogue, and that plus the person's own skills. While the team's skills
    /// do not change, it takes one query and the first is the same `Arc`.
    pub async fn for_audience(
        &self,
        store: &Store,
        audience: &Audience,
    ) -> anyhow::Result<(Arc<Catalogue>, Arc<Catalogue>)> {
        let in_use = storage::skills_in_use(store, audience).await?;
        let team = self.team(store, in_use.promoted).await?;
        Ok((team.clone(), team.with_own(in_use.own)))
    }

    async fn team(&self, store: &Store, promoted: Vec<OfferId>) -> anyhow::Result<Arc<Catalogue>> {
        let on_disk = self.current().await;
        if promoted.is_empty() {
            return Ok(on_disk);
        }
        let mut latest = self.team_cache.lock().await;
        let is_current = |it: &&CachedTeamCatalogue| {
            Arc::ptr_eq(&it.on_disk, &on_disk) && it.promoted == promoted
        };
        if let Some(cached) = latest.as_ref().filter(is_current) {
            return Ok(cached.team.clone());
        }
        let (promoted, packages): (_, Vec<_>) =
            storage::team_skills(store).await?.into_iter().unzip();
        let team = Arc::new(on_disk.with_promoted(&packages));
        Ok(latest.insert(CachedTeamCatalogue { on_disk, promoted, team }).team.clone())
    }
}

/// Parses a stored package. None only for what a build with other rules has saved.
pub(super) fn loaded(package: &SkillPackage) -> Option<Skill> {
    let skill = package.parse("", &mut Problems::default());
    if skill.is_none() {
        tracing::warn!("a skill in the store does not load, and is left out");
    }
    skill
}
