//! Teamhand's Discord adapter. Events come in over Discord's WebSocket, which Discord calls its
//! gateway (`socket`, then `inbound`). Messages go out over its REST API (`outbound`, then `api`).
//!
//! [`Gateway`] is unrelated: it is the only way to the core. The store and model are unknown here.

mod api;
mod commands;
mod config;
mod directory;
mod files;
mod history;
mod ids;
mod inbound;
mod links;
mod models;
mod outbound;
mod people;
mod permissions;
mod roles;
mod rooms;
mod servers;
mod setup;
mod socket;
mod text;

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use async_trait::async_trait;
use teamhand_kit::read_file;
use teamhand_protocol::{
    Adapter, Attachment, Capabilities, ChatService, Check, Delivery, Destination, DirectoryGroup,
    DownloadResult, Failure, Freshness, Gateway, History, HistoryRange, ListenResult,
    MessageHandle, Misconfigured, PersonId, Place, Platform, Profile, Progress, ProgressTarget,
    RoomKind, Rooms, Route, SendResult, SetupQuestion, UserId,
};
use tokio_util::sync::CancellationToken;

pub use self::config::DiscordConfig;
use self::{
    api::{Api, Priority, lookup_error},
    directory::Directory,
    ids::Location,
    outbound::{Followups, Targets, Typing},
};

const PLATFORM: Platform = Platform::chat("discord");

pub struct DiscordAdapter(Arc<Discord>);

/// The parts that the adapter shares with its tasks.
struct Discord {
    api: Arc<Api>,
    directory: Arc<Directory>,
    targets: Targets,
    followups: Followups,
    typing: Typing,
    /// Whether this process has a session on Discord's WebSocket.
    is_connected: AtomicBool,
    /// Whether another replica holds the one connection to Discord.
    is_standby: AtomicBool,
}

impl ChatService for DiscordAdapter {
    const PLATFORM: Platform = PLATFORM;
    const QUESTIONS: &[SetupQuestion] = setup::QUESTIONS;
    type Config = DiscordConfig;

    fn new(config: DiscordConfig) -> Result<Self, Misconfigured> {
        let api = Arc::new(Api::new(&config)?);
        Ok(Self(Arc::new(Discord {
            directory: Arc::new(Directory::new(api.clone(), config.guild_ids()?)),
            api,
            targets: Targets::default(),
            followups: Followups::default(),
            typing: Typing::default(),
            is_connected: AtomicBool::new(false),
            is_standby: AtomicBool::new(false),
        })))
    }

    fn setup_steps(token: Option<&str>) -> String {
        setup::steps(token)
    }
}

#[async_trait]
impl Adapter for DiscordAdapter {
    fn route(&self) -> Route {
        PLATFORM.route()
    }

    fn capabilities(&self) -> Capabilities {
        Capabilities {
            status_card: true,
            drafts: true,
            forms: true,
            shows_full_lists: true,
            long_answers_as_files: true,
            max_file_bytes: files::MAX_UPLOAD_BYTES,
            layout: Some(outbound::LAYOUT),
            listens_during_shutdown: false,
        }
    }

    async fn listen(&self, gateway: Arc<dyn Gateway>, stop: CancellationToken) -> ListenResult {
        self.0.targets.secret_masker.get_or_init(|| gateway.secret_masker());
        socket::listen(&self.0, gateway, stop).await
    }

    fn is_ready(&self) -> bool {
        self.0.is_connected.load(Ordering::Relaxed) || self.0.is_standby.load(Ordering::Relaxed)
    }

    async fn profile(&self, person: &PersonId) -> SendResult<Profile> {
        self.0.directory.profile(&person.user).await.map_err(lookup_error)
    }

    async fn profile_in_background(&self, person: &PersonId) -> SendResult<Profile> {
        Ok(Priority::Optional.scope(self.0.directory.profile(&person.user)).await?)
    }

    async fn send(&self, delivery: &Delivery) -> SendResult<MessageHandle> {
        Ok(outbound::send(&self.0, delivery).await?)
    }

    /// An ephemeral notice needs an interaction's token, which only the connected replica has.
    fn needs_other_replica(&self, delivery: &Delivery) -> bool {
        self.0.is_standby.load(Ordering::Relaxed)
            && matches!(&delivery.to, Destination::Ephemeral(place, _) if place.kind != RoomKind::Direct)
    }

    fn show_progress(&self, target: &ProgressTarget, progress: Progress) {
        match progress {
            Progress::Working => self.0.typing.start(&self.0.directory, target),
            Progress::Idle | Progress::HandedOver => self.0.typing.stop(target),
            Progress::Text(_) | Progress::Discard | Progress::Tool(_) => {}
        }
    }

    async fn history(&self, range: HistoryRange<'_>) -> SendResult<History> {
        let priority = if range.in_background { Priority::Optional } else { Priority::Essential };
        Ok(priority.scope(history::read(&self.0.directory, range)).await?)
    }

    fn rooms(&self) -> Option<&dyn Rooms> {
        Some(&*self.0.directory)
    }

    async fn room_name(&self, place: &Place) -> Option<String> {
        let id = match (place.kind, &place.thread) {
            (RoomKind::Direct, _) => return None,
            (RoomKind::PrivateThread, Some(thread)) => thread.as_str(),
            _ => place.channel.as_str(),
        };
        let id = id.parse().ok()?;
        self.0.directory.channel_name(id).await
    }

    fn looks_like_id(&self, text: &str) -> bool {
        text.len() >= 17 && text.parse::<u64>().is_ok()
    }

    async fn group_name(&self, id: &str) -> Option<String> {
        let role = id.strip_prefix(ids::ROLE_PREFIX)?.parse().ok()?;
        self.0.directory.role_name(role).await
    }

    async fn groups_of(
        &self,
        user: &UserId,
        freshness: Freshness,
    ) -> SendResult<Vec<DirectoryGroup>> {
        Ok(roles::of(&self.0.directory, user, freshness).await?)
    }

    async fn group_members(&self, id: &str) -> SendResult<Vec<UserId>> {
        let role = ids::parse(id.trim_start_matches(ids::ROLE_PREFIX))?;
        Ok(roles::holders(&self.0.directory, role).await?)
    }

    async fn has_left(&self, user: &UserId) -> SendResult<bool> {
        Ok(Priority::Optional.scope(roles::has_left(&self.0.directory, user)).await?)
    }

    async fn find_people(&self, name: &str) -> SendResult<Option<Vec<Profile>>> {
        Ok(Some(people::find(&self.0.directory, name).await?))
    }

    async fn direct_place(&self, user: &UserId) -> SendResult<Option<Place>> {
        let user = ids::parse(user.as_str())?;
        Ok(Some(Location::direct(self.0.directory.open_dm(user).await?).place()))
    }

    async fn can_read(&self, user: &UserId, place: &Place) -> bool {
        self.0.directory.can_read(user, place).await.unwrap_or(false)
    }

    async fn room_access(&self, user: &UserId, place: &Place) -> SendResult<Option<RoomKind>> {
        let check = self.0.directory.can_read(user, place);
        let reads = place.kind == RoomKind::Direct || Priority::Optional.scope(check).await?;
        Ok(reads.then_some(place.kind))
    }

    async fn download(&self, file: &Attachment, max_bytes: usize) -> DownloadResult {
        let response = files::open(&self.0.api, &file.handle).await.map_err(Failure::from)?;
        read_file(response, max_bytes).await
    }

    async fn check(&self) -> Vec<Check> {
        setup::check(&self.0.directory).await
    }
}
