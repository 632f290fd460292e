//! Watches the settings' files while `serve` runs, and puts a changed configuration in force. One
//! that is broken changes nothing. The admins are told of that, and of what needs a restart.

use std::{
    os::unix::fs::MetadataExt,
    path::PathBuf,
    sync::Arc,
    time::{Duration, SystemTime},
};

use anyhow::ensure;
use rust_i18n::t;
use teamhand_protocol::{Content, Destination, Place, Platform, RoomId, RoomKind};
use teamhand_text::digest;
use tokio::{signal::unix::Signal, sync::watch, task::spawn_blocking, time::timeout};

use super::generation::{Generation, Process};
use crate::{
    app::{config::Settings, gateway::ChatGateway},
    engine::subagents::SubagentDefinitions,
    store::{Outgoing, outbox},
    text::code_block,
};

const POLL_INTERVAL: Duration = Duration::from_millis(500);
/// A file that is being written may be valid so far, so it has to stay the same for this many polls.
const QUIET_POLLS: u32 = 3;
/// How long a new MCP server has to list its tools, before the policy is checked without them.
const LISTING_TIMEOUT: Duration = Duration::from_secs(2);
/// Every replica finds the same fault, and the admins are told once in this time.
const NOTICE_INTERVAL: Duration = Duration::from_secs(600);
/// The keys that are read only at the start, besides the platforms' sections.
const NEED_RESTART: [&str; 8] = [
    "data_dir",
    "secret_key",
    "store",
    "http",
    "sandbox",
    "telemetry",
    "limits.concurrent_runs",
    "limits.seconds_per_tool_call",
];

/// The generation that is in force, for those who work under it.
pub struct Current {
    pub generation: watch::Sender<Arc<Generation>>,
    /// Each adapter's gateway of that generation.
    pub gateways: Vec<watch::Sender<Arc<ChatGateway>>>,
}

impl Current {
    pub fn new(first: Arc<Generation>) -> Self {
        let gateways = first.gateways.iter().cloned().map(watch::Sender::new).collect();
        Self { generation: watch::Sender::new(first), gateways }
    }

    pub fn get(&self) -> Arc<Generation> {
        self.generation.borrow().clone()
    }

    fn replace(&self, next: Arc<Generation>) {
        for (sender, gateway) in self.gateways.iter().zip(&next.gateways) {
            sender.send_replace(gateway.clone());
        }
        self.generation.send_replace(next).outdated.cancel();
    }
}

/// Tells when any of the settings' files has changed, without reading them.
#[derive(PartialEq)]
pub struct FileStamps(Vec<(PathBuf, u64, u64, Option<SystemTime>)>);

impl FileStamps {
    pub fn of(settings: &Settings) -> Self {
        let agents = SubagentDefinitions::files(&settings.agent_dirs());
        let stamp = |file: PathBuf| {
            let found = file.metadata().ok()?;
            Some((file, found.ino(), found.len(), found.modified().ok()))
        };
        Self(settings.files().into_iter().chain(agents).filter_map(stamp).collect())
    }
}

/// Reloads at each change from `read`, and at each `hangup`. It never returns.
pub async fn watch(current: &Current, process: &Process, mut hangup: Signal, mut read: FileStamps) {
    let started_with = current.get().configured.settings.clone();
    let (mut latest, mut quiet_polls) = (None, 0);
    loop {
        let is_asked = timeout(POLL_INTERVAL, hangup.recv()).await.is_ok();
        let settings = current.get().configured.settings.clone();
        let Ok(now) = spawn_blocking(move || FileStamps::of(&settings)).await else { continue };
        quiet_polls = if latest.as_ref() == Some(&now) { quiet_polls + 1 } else { 0 };
        if is_asked || now != read && quiet_polls >= QUIET_POLLS {
            (read, latest) = (now, None);
            Box::pin(reload(current, process, &started_with)).await;
        } else {
            latest = Some(now).filter(|now| *now != read);
        }
    }
}

async fn reload(current: &Current, process: &Process, started_with: &Settings) {
    let running = current.get();
    let notice = match prepare(&running, process, started_with).await {
        Ok(next) => {
            next.configured.settings.config.locale.activate();
            current.replace(next.clone());
            tracing::info!("the configuration was reloaded");
            next.configured.report_unmatched_tool_names().await;
            let keys = needing_restart(started_with, &next.configured.settings).join("`, `");
            if keys.is_empty() {
                return;
            }
            tracing::warn!("`{keys}` changed, which takes effect only at the next start");
            t!("reload.needs_restart", keys = format!("`{keys}`"))
        }
        Err(error) => {
            let cause = running.configured.parts.secrets.scrub(&format!("{error:#}")).into_owned();
            tracing::error!("the configuration was not reloaded, so the last one stays: {cause}");
            t!("reload.refused", cause = code_block(&cause))
        }
    };
    if let Err(error) = tell_admins(&current.get(), &notice).await {
        tracing::error!("cannot tell the admins of the reload: {error:#}");
    }
}

/// Reads and checks the files, and starts the MCP servers that are new. If it fails, they stop again.
async fn prepare(
    running: &Generation,
    process: &Process,
    started_with: &Settings,
) -> anyhow::Result<Arc<Generation>> {
    let file = running.configured.settings.document.file.clone();
    let settings = spawn_blocking(move || Settings::load(file.as_deref())).await??;
    for platform in started_with.platforms() {
        ensure!(
            settings.document.has_section(platform.as_str()),
            "{} has no [{platform}] section, so it may be half written. To disconnect a platform, restart.",
            settings.document.name()
        );
    }
    let configured = running.configured.next(settings).await?;
    let toolbox = &configured.toolbox;
    toolbox.servers.start();
    let _ = timeout(LISTING_TIMEOUT, toolbox.servers.started(&|_, _| true)).await;
    toolbox.check_restrictions()?;
    Ok(Generation::new(configured, process, Some(running)))
}

fn needing_restart(started_with: &Settings, now: &Settings) -> Vec<&'static str> {
    let keys =
        NEED_RESTART.into_iter().chain(Platform::chat_services().iter().map(Platform::as_str));
    keys.filter(|key| started_with.document.value(key) != now.document.value(key)).collect()
}

async fn tell_admins(generation: &Generation, notice: &str) -> anyhow::Result<()> {
    let agent = &generation.agent;
    let admins = agent.platforms().directories().to_notify(&agent.room_rules.admins).await;
    let mut tx = agent.store().begin().await?;
    for admin in admins.iter().filter(|it| agent.platforms().adapter(it.platform).is_some()) {
        let Some(place) = Place::top_level_of(&RoomId::new(admin.to_string())) else { continue };
        let message =
            Outgoing::new(Destination::Person(admin.clone()), Content::Failure(notice.into()));
        let message =
            message.once_in(NOTICE_INTERVAL, format!("reload/{admin}/{}", digest([notice])));
        outbox::post(&mut tx, admin, &Place { kind: RoomKind::Direct, ..place }, &message).await?;
    }
    tx.commit().await
}
