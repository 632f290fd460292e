//! Skills in the Agent Skills format: the operator's folders, those built into the binary, and people's
//! own in the store.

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

use std::{
    path::PathBuf,
    sync::Arc,
    time::{Duration, Instant},
};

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
use self::{index::Index, stored::Joined};

/// Runs that start within this time of a look at the disk share it. Nothing looks while idle.
const RESCAN_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub struct Skills {
    state: Arc<Mutex<State>>,
    joined: Arc<Mutex<Option<Joined>>>,
}

struct State {
    index: Index,
    latest: Arc<Catalogue>,
    looked: Option<Instant>,
}

impl Skills {
    pub fn open(folders: Vec<PathBuf>) -> Self {
        let index = Index::new(folders);
        let state = State { index, latest: Arc::default(), looked: None };
        Self { state: Arc::new(Mutex::new(state)), joined: Arc::default() }
    }

    /// The skills as they are on disk. It is the same `Arc` for as long as nothing changes.
    pub async fn current(&self) -> Arc<Catalogue> {
        let mut state = self.state.clone().lock_owned().await;
        let latest = state.latest.clone();
        if state.looked.is_some_and(|looked| looked.elapsed() < RESCAN_INTERVAL) {
            return latest;
        }
        let looking = tokio::task::spawn_blocking(move || {
            let State { index, latest, looked } = &mut *state;
            index.refresh(latest);
            *looked = Some(Instant::now());
            latest.clone()
        });
        looking.await.unwrap_or(latest)
    }

    /// Why any skill was left out at the last look.
    pub async fn complaints(&self) -> Vec<String> {
        self.state.lock().await.index.complaints.iter().cloned().collect()
    }
}
