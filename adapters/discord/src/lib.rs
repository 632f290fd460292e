//! Teamhand's Discord adapter: the gateway in, the REST API out. It knows nothing of the store or
//! the model.

mod api;
mod commands;
mod config;
mod directory;
mod files;
mod history;
mod ids;
mod inbound;
mod models;
mod outbound;
mod permissions;
mod setup;
mod socket;

use std::sync::{
    Arc, OnceLock,
    atomic::{AtomicBool, Ordering},
};

use async_trait::async_trait;
use serenity::all::GuildId;
use teamhand_protocol::{
    Abilities, Adapter, Attachment, Check, Delivery, Destination, DownloadError, Gateway, History,
    MessageId, Misconfigured, PersonId, Place, Platform, Posted, Profile, Progress, RoomKind,
    Route, SendError, UserId, Waiter, cache, markdown::Layout,
};
use tokio_util::sync::CancellationToken;

use self::{
    api::Api,
    directory::Directory,
    outbound::{Followups, FreshFailures, Targets, Typing},
};
pub use self::{config::DiscordConfig, setup::setup_steps};

pub struct DiscordAdapter(Arc<Discord>);

/// What the adapter shares with its tasks.
struct Discord {
    api: Api,
    guilds: Vec<GuildId>,
    directory: Directory,
    targets: Targets,
    followups: Followups,
    failures: FreshFailures,
    typing: Typing,
    connected: AtomicBool,
    /// Another replica holds the gateway.
    stands_by: AtomicBool,
    /// The core's, from when the adapter starts to listen.
    scrubber: OnceLock<Arc<Scrub>>,
}

type Scrub = dyn Fn(&str) -> String + Send + Sync;

impl DiscordAdapter {
    /// Checks what can be checked without asking Discord.
    pub fn new(config: DiscordConfig) -> Result<Self, Misconfigured> {
        Ok(Self(Arc::new(Discord {
            api: Api::new(&config)?,
            guilds: config.guild_ids()?,
            directory: Directory::default(),
            targets: Targets::default(),
            followups: Followups::default(),
            failures: FreshFailures::default(),
            typing: Typing::default(),
            connected: AtomicBool::new(false),
            stands_by: AtomicBool::new(false),
            scrubber: OnceLock::new(),
        })))
    }
}

impl Discord {
    /// Direct messages belong to no server, and their authors are judged by their profile.
    fn serves(&self, guild: Option<GuildId>) -> bool {
        guild.is_none_or(|guild| self.guilds.contains(&guild))
    }
}

#[async_trait]
impl Adapter for DiscordAdapter {
    fn route(&self) -> Route {
        Platform::Discord.route()
    }

    fn abilities(&self) -> Abilities {
        Abilities {
            status_card: true,
            drafts: true,
            forms: true,
            whole_lists: true,
            long_answers_as_files: true,
            largest_file: files::LARGEST_UPLOAD,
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
        self.0.scrubber.get_or_init(|| gateway.scrubber());
        socket::listen(&self.0, gateway, stop).await
    }

    fn is_ready(&self) -> bool {
        self.0.connected.load(Ordering::Relaxed) || self.0.stands_by.load(Ordering::Relaxed)
    }

    async fn profile(&self, PersonId { user, .. }: &PersonId) -> Result<Profile, SendError> {
        Ok(self
            .0
            .profile(user, api::Need::Essential)
            .await
            .map_err(api::Fault::final_if_unreadable)?)
    }

    async fn profile_in_background(&self, person: &PersonId) -> Result<Profile, SendError> {
        Ok(self.0.profile(&person.user, api::Need::Optional).await?)
    }

    async fn send(&self, delivery: &Delivery) -> Result<Posted, SendError> {
        Ok(self.0.send(delivery).await?)
    }

    /// The token that makes a notice ephemeral comes over the gateway.
    fn lacks_means(&self, delivery: &Delivery) -> bool {
        self.0.stands_by.load(Ordering::Relaxed)
            && matches!(&delivery.to, Destination::Aside(place, _) if place.kind != RoomKind::Direct)
    }

    fn show(&self, waiter: &Waiter, progress: Progress) {
        match progress {
            Progress::Working => self.0.start_typing(waiter),
            Progress::Resting | Progress::HandedOver => self.0.stop_typing(waiter),
            Progress::Text(_) | Progress::Discard | Progress::Tool(_) => {}
        }
    }

    async fn history(
        &self,
        place: &Place,
        after: Option<&MessageId>,
        before: &MessageId,
    ) -> Result<History, SendError> {
        Ok(self.0.history(place, after, before).await?)
    }

    async fn can_read(&self, user: &UserId, place: &Place) -> bool {
        self.0.can_read(user, place, api::Need::Essential).await.unwrap_or(false)
    }

    async fn survey(&self, user: &UserId, place: &Place) -> Result<Option<RoomKind>, SendError> {
        let reads = place.kind == RoomKind::Direct
            || self.0.can_read(user, place, api::Need::Optional).await?;
        Ok(reads.then_some(place.kind))
    }

    async fn download(
        &self,
        file: &Attachment,
        most_bytes: usize,
    ) -> Result<Vec<u8>, DownloadError> {
        self.0.download(file, most_bytes).await
    }

    async fn check(&self) -> Vec<Check> {
        self.0.check().await
    }
}
