//! Skills in the Agent Skills format: the operator's folders, those built into the binary, and
//! people's own in the store.

mod bundled;
mod catalogue;
mod check;
mod commands;
mod context;
mod discovery;
mod download;
mod feature;
mod fields;
mod folder;
mod front_matter;
mod index;
mod install;
mod load_tool;
mod package;
mod problem;
mod save_tool;
mod screening;
mod skill;
mod source;
mod storage;
mod stored;
mod trial;
mod unpack;

use std::{path::PathBuf, sync::Arc};

use tokio::sync::Mutex;

pub use self::{
    catalogue::Catalogue,
    check::check,
    commands::SkillLibrary,
    context::{SessionSkills, normalise_skill_path, split_skill_path},
    feature::SkillsFeature,
    fields::safe_name,
    install::{IfPresent, install},
    package::SkillPackage,
    problem::Severity,
    save_tool::{SAVE_SKILL, SaveSkill},
    skill::MANIFEST,
    source::InstallSource,
    storage::team_skills,
    trial::interpreter,
};
use self::{index::Index, stored::CachedTeamCatalogue};

/// A shared handle to the team's skills, which rescans their folders on demand.
#[derive(Clone)]
pub struct Skills {
    index: Arc<Mutex<Index>>,
    team_cache: Arc<Mutex<Option<CachedTeamCatalogue>>>,
}

impl Skills {
    pub fn open(folders: Vec<PathBuf>) -> Self {
        Self { index: Arc::new(Index::new(folders).into()), team_cache: Arc::default() }
    }

    /// The skills as they are on disk. It is the same `Arc` for as long as nothing changes.
    pub async fn current(&self) -> Arc<Catalogue> {
        let mut index = self.index.clone().lock_owned().await;
        let latest = index.catalogue.clone();
        if index.is_fresh() {
            return latest;
        }
        tokio::task::spawn_blocking(move || index.refresh()).await.unwrap_or(latest)
    }

    /// Why any skill was left out at the last scan.
    pub async fn load_errors(&self) -> Vec<String> {
        self.index.lock().await.load_errors.iter().cloned().collect()
    }
}
