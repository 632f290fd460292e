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
use self::{index::Index, stored::CachedTeamCatalogue};

/// Runs that start within this time of a scan of the disk share it. Nothing scans while idle.
const RESCAN_INTERVAL: Duration = Duration::from_secs(1);

/// A shared handle to the team's skills, which rescans their folders on demand.
#[derive(Clone)]
pub struct Skills {
    state: Arc<Mutex<State>>,
    joined: Arc<Mutex<Option<CachedTeamCatalogue>>>,
}

struct State {
    index: Index,
    latest: Arc<Catalogue>,
    scanned_at: Option<Instant>,
}

impl Skills {
    pub fn open(folders: Vec<PathBuf>) -> Self {
        let index = Index::new(folders);
        let state = State { index, latest: Arc::default(), scanned_at: None };
        Self { state: Arc::new(Mutex::new(state)), joined: Arc::default() }
    }

    /// The skills as they are on disk. It is the same `Arc` for as long as nothing changes.
    pub async fn current(&self) -> Arc<Catalogue> {
        let mut state = self.state.clone().lock_owned().await;
        let latest = state.latest.clone();
        if state.scanned_at.is_some_and(|scanned_at| scanned_at.elapsed() < RESCAN_INTERVAL) {
            return latest;
        }
        let scanning = tokio::task::spawn_blocking(move || {
            let State { index, latest, scanned_at } = &mut *state;
            index.refresh(latest);
            *scanned_at = Some(Instant::now());
            latest.clone()
        });
        scanning.await.unwrap_or(latest)
    }

    /// Why any skill was left out at the last scan.
    pub async fn complaints(&self) -> Vec<String> {
        self.state.lock().await.index.complaints.iter().cloned().collect()
    }
}
