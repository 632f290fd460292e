//! Teamhand's Slack adapter: Socket Mode in, the Web API out. It knows nothing of the store or the
//! model.

mod api;
mod config;
mod directory;
mod download;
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
use teamhand_protocol::{
    Abilities, Adapter, Attachment, Check, Delivery, DownloadError, Gateway, History, MessageId,
    Misconfigured, PersonId, Place, Platform, Posted, Profile, Progress, RoomKind, Route,
    SendError, UserId, Waiter, markdown::Layout,
};
use tokio::sync::OnceCell;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use self::{
    api::{Api, Fault, Patience},
    directory::Directory,
    identity::Identity,
    typing_indicator::Signs,
};
pub use self::{config::SlackConfig, setup::setup_steps};

pub struct SlackAdapter {
    api: Arc<Api>,
    identity: OnceCell<Identity>,
    directory: Directory,
    room_cache: rooms::RoomCache,
    signs: Arc<Signs>,
    /// For what only a send finds out. It is weak, since the gateway holds the adapter.
    gateway: OnceLock<Weak<dyn Gateway>>,
    /// One task for each socket that Slack has greeted and that is still alive.
    sockets: TaskTracker,
}

impl SlackAdapter {
    /// Checks what can be checked without asking Slack.
    pub fn new(config: SlackConfig) -> Result<Self, Misconfigured> {
        Ok(Self {
            api: Arc::new(Api::new(&config)?),
            identity: OnceCell::new(),
            directory: Directory::default(),
            room_cache: rooms::RoomCache::default(),
            signs: Arc::default(),
            gateway: OnceLock::new(),
            sockets: TaskTracker::new(),
        })
    }

    async fn identity(&self) -> Result<&Identity, Fault> {
        self.identity.get_or_try_init(|| Identity::ask(&self.api)).await
    }
}

#[async_trait]
impl Adapter for SlackAdapter {
    fn route(&self) -> Route {
        Platform::Slack.route()
    }

    fn abilities(&self) -> Abilities {
        Abilities {
            status_card: true,
            drafts: true,
            forms: true,
            whole_lists: true,
            long_answers_as_files: true,
            largest_file: 1_000_000_000,
        }
    }

    fn layout(&self) -> Option<Layout> {
        Some(outbound::LAYOUT)
    }

    async fn listen(
        &self,
        gateway: Arc<dyn Gateway>,
        stop: CancellationToken,
    ) -> Result<(), Misconfigured> {
        self.gateway.get_or_init(|| Arc::downgrade(&gateway));
        socket::listen(self, gateway, stop).await
    }

    fn listens_to_the_end(&self) -> bool {
        true
    }

    fn is_ready(&self) -> bool {
        !self.sockets.is_closed() && !self.sockets.is_empty()
    }

    async fn profile(&self, PersonId { user, .. }: &PersonId) -> Result<Profile, SendError> {
        Ok(self.directory.profile(&self.api, self.identity().await?, user, Patience::BRIEF).await?)
    }

    async fn profile_in_background(&self, person: &PersonId) -> Result<Profile, SendError> {
        let me = self.identity().await?;
        Ok(self.directory.profile(&self.api, me, &person.user, Patience::SPARE_NOW).await?)
    }

    async fn send(&self, delivery: &Delivery) -> Result<Posted, SendError> {
        outbound::send(self, delivery).await
    }

    fn show(&self, waiter: &Waiter, progress: Progress) {
        match progress {
            Progress::Working => self.signs.raise(&self.api, waiter),
            Progress::Resting => self.signs.lower(waiter),
            Progress::HandedOver => self.signs.leave(waiter),
            Progress::Text(_) | Progress::Discard | Progress::Tool(_) => {}
        }
    }

    async fn history(
        &self,
        place: &Place,
        after: Option<&MessageId>,
        before: &MessageId,
    ) -> Result<History, SendError> {
        Ok(history::read(self, place, after, before).await?)
    }

    async fn can_read(&self, user: &UserId, place: &Place) -> bool {
        rooms::can_read(self, user, &place.channel).await.unwrap_or_else(|fault| {
            tracing::debug!(cause = %SendError::from(fault), "Cannot tell who reads a channel");
            false
        })
    }

    async fn survey(&self, user: &UserId, place: &Place) -> Result<Option<RoomKind>, SendError> {
        if place.kind == RoomKind::Direct {
            return Ok(Some(place.kind));
        }
        Ok(rooms::survey(self, user, &place.channel).await?)
    }

    async fn download(
        &self,
        file: &Attachment,
        most_bytes: usize,
    ) -> Result<Vec<u8>, DownloadError> {
        download::fetch(&self.api, file, most_bytes).await
    }

    async fn check(&self) -> Vec<Check> {
        setup::check(self).await
    }
}
