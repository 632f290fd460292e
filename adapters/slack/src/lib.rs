//! Teamhand's Slack adapter. It receives events over Socket Mode and sends through the Web API.
//!
//! It connects only to Slack or to `slack.api_url`, and knows nothing of the store or the model.

mod api;
mod config;
mod directory;
mod history;
mod identity;
mod inbound;
mod listing;
mod modal;
mod outbound;
mod rooms;
mod setup;
mod socket;
mod timestamp;
mod typing_indicator;

use std::sync::{Arc, OnceLock, Weak};

use async_trait::async_trait;
use teamhand_kit::Listener;
use teamhand_protocol::{
    Adapter, Attachment, Capabilities, ChatService, Check, Delivery, DirectoryGroup,
    DownloadResult, Freshness, Gateway, History, HistoryRange, ListenResult, MessageHandle,
    Misconfigured, PersonId, Place, Platform, Profile, Progress, ProgressTarget, RoomKind, Rooms,
    Route, SendResult, SetupQuestion, UserId,
};
use tokio_util::sync::CancellationToken;

pub use self::config::SlackConfig;
use self::{
    api::{Api, wait},
    rooms::SlackRooms,
    typing_indicator::TypingIndicators,
};
use crate::directory::Reach;

const PLATFORM: Platform = Platform::chat("slack");

pub struct SlackAdapter {
    api: Arc<Api>,
    rooms: Arc<SlackRooms>,
    indicators: Arc<TypingIndicators>,
    /// The core, for a send to tell that the reader stopped a streamed answer. It is weak, since
    /// the core holds the adapter.
    gateway: OnceLock<Weak<dyn Gateway>>,
    listener: Listener,
}

impl ChatService for SlackAdapter {
    const PLATFORM: Platform = PLATFORM;
    const QUESTIONS: &[SetupQuestion] = setup::QUESTIONS;
    type Config = SlackConfig;

    fn new(config: SlackConfig) -> Result<Self, Misconfigured> {
        let api = Arc::new(Api::new(&config)?);
        Ok(Self {
            rooms: Arc::new(SlackRooms::new(api.clone())),
            api,
            indicators: Arc::default(),
            gateway: OnceLock::new(),
            listener: Listener::default(),
        })
    }

    fn setup_steps(_secret: Option<&str>) -> String {
        setup::steps()
    }
}

#[async_trait]
impl Adapter for SlackAdapter {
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
            max_file_bytes: 1_000_000_000,
            layout: Some(outbound::LAYOUT),
            listens_during_shutdown: true,
        }
    }

    async fn listen(&self, gateway: Arc<dyn Gateway>, stop: CancellationToken) -> ListenResult {
        self.gateway.get_or_init(|| Arc::downgrade(&gateway));
        let outcome = tokio::select! {
            () = stop.cancelled() => Ok(()),
            misconfigured = self.api.token_rejected() => Err(misconfigured),
            outcome = socket::listen(self, gateway) => outcome,
        };
        self.listener.shut_down().await;
        outcome
    }

    fn is_ready(&self) -> bool {
        self.listener.is_connected()
    }

    async fn profile(&self, PersonId { user, .. }: &PersonId) -> SendResult<Profile> {
        Ok(self.rooms.directory.account(user, wait::BRIEF).await?.profile.clone())
    }

    async fn profile_in_background(&self, person: &PersonId) -> SendResult<Profile> {
        Ok(self.rooms.directory.account(&person.user, wait::IF_SPARE).await?.profile.clone())
    }

    async fn send(&self, delivery: &Delivery) -> SendResult<MessageHandle> {
        Ok(outbound::send(self, delivery).await?)
    }

    fn show_progress(&self, target: &ProgressTarget, progress: Progress) {
        match progress {
            Progress::Working => self.indicators.start(&self.api, target),
            Progress::Idle => self.indicators.stop(target),
            Progress::HandedOver => self.indicators.hand_over(target),
            Progress::Text(_) | Progress::Discard | Progress::Tool(_) => {}
        }
    }

    async fn history(&self, range: HistoryRange<'_>) -> SendResult<History> {
        Ok(self.rooms.history().read(range).await?)
    }

    fn rooms(&self) -> Option<&dyn Rooms> {
        Some(&*self.rooms)
    }

    async fn room_name(&self, place: &Place) -> Option<String> {
        self.rooms.name(&place.channel).await
    }

    fn looks_like_id(&self, text: &str) -> bool {
        let [b'U' | b'W' | b'C' | b'G', b'0'..=b'9', rest @ ..] = text.as_bytes() else {
            return false;
        };
        (3..=14).contains(&rest.len())
            && rest.iter().all(|it| it.is_ascii_uppercase() || it.is_ascii_digit())
    }

    async fn group_name(&self, id: &str) -> Option<String> {
        self.rooms.directory.groups.handle(id).await
    }

    async fn groups_of(
        &self,
        user: &UserId,
        freshness: Freshness,
    ) -> SendResult<Vec<DirectoryGroup>> {
        Ok(self.rooms.directory.groups.of(user, freshness).await?)
    }

    async fn group_members(&self, id: &str) -> SendResult<Vec<UserId>> {
        Ok(self.rooms.directory.groups.members(id).await?)
    }

    async fn has_left(&self, user: &UserId) -> SendResult<bool> {
        Ok(self.rooms.directory.account(user, wait::IF_SPARE).await?.reach == Reach::Nothing)
    }

    async fn find_people(&self, name: &str) -> SendResult<Option<Vec<Profile>>> {
        Ok(self.rooms.directory.find_people(name).await?)
    }

    async fn direct_place(&self, user: &UserId) -> SendResult<Option<Place>> {
        Ok(self.rooms.direct_place(user).await?)
    }

    async fn can_read(&self, user: &UserId, place: &Place) -> bool {
        self.rooms.can_read(user, &place.channel).await.unwrap_or_else(|error| {
            tracing::debug!(cause = %error, "Cannot tell who reads a channel");
            false
        })
    }

    async fn room_access(&self, user: &UserId, place: &Place) -> SendResult<Option<RoomKind>> {
        if place.kind == RoomKind::Direct {
            return Ok(Some(place.kind));
        }
        Ok(self.rooms.cached_access(user, &place.channel).await?)
    }

    async fn download(&self, file: &Attachment, max_bytes: usize) -> DownloadResult {
        self.api.download(file, max_bytes).await
    }

    async fn check(&self) -> Vec<Check> {
        setup::check(&self.api).await
    }
}
