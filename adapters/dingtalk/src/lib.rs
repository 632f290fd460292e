//! Teamhand's DingTalk adapter. It receives over Stream mode, and sends through session webhooks,
//! the robot API and cards.
//!
//! It connects only to DingTalk or `dingtalk.api_url`, and knows nothing of the store or the model.

mod api;
mod config;
mod departments;
mod directory;
mod download;
mod handle;
mod ids;
mod inbound;
mod outbound;
mod pending_clicks;
mod setup;
mod stream;
mod webhooks;

use std::sync::{Arc, OnceLock, Weak};

use async_trait::async_trait;
use teamhand_kit::{Listener, read_file};
use teamhand_protocol::{
    Adapter, Attachment, Capabilities, ChatService, Check, Delivery, DirectoryGroup,
    DownloadResult, Freshness, Gateway, ListenResult, MessageHandle, Misconfigured, NotStored,
    PersonId, Place, Platform, Profile, Quota, RoomKind, Route, SendError, SendResult,
    SetupQuestion, UserId,
};
use tokio_util::sync::CancellationToken;

pub use self::config::DingTalkConfig;
use self::{
    api::{Api, QuotaKind},
    directory::Directory,
    pending_clicks::PendingClicks,
    webhooks::Webhooks,
};
use crate::departments::Departments;

const PLATFORM: Platform = Platform::chat("dingtalk");

pub struct DingTalkAdapter {
    shared: Arc<Shared>,
    listener: Listener,
}

/// The state that receiving and sending share. It is in memory only, and safe to lose.
struct Shared {
    api: Api,
    /// The organisation's id, from the configuration or from the first message.
    corp: OnceLock<String>,
    card_template: Option<String>,
    streaming: bool,
    webhooks: Webhooks,
    pending_clicks: PendingClicks,
    departments: Departments,
    directory: Directory,
}

impl Shared {
    fn remember_corp(&self, place: &Place) {
        if !place.is_unresolved() {
            self.corp.get_or_init(|| place.workspace.to_string());
        }
    }

    /// The organisation's id. If need be, it is learnt from a message that any process has stored.
    async fn load_corp(&self, gateway: &dyn Gateway) -> Result<Option<&String>, NotStored> {
        if self.corp.get().is_none() {
            gateway.bookmarks().await?.iter().for_each(|it| self.remember_corp(&it.place));
        }
        Ok(self.corp.get())
    }
}

impl ChatService for DingTalkAdapter {
    const PLATFORM: Platform = PLATFORM;
    const QUESTIONS: &[SetupQuestion] = setup::QUESTIONS;
    type Config = DingTalkConfig;

    fn new(config: DingTalkConfig) -> Result<Self, Misconfigured> {
        let is_set = |id: &String| !id.trim().is_empty();
        let shared = Shared {
            api: Api::new(&config)?,
            corp: config.corp_id.filter(is_set).map(OnceLock::from).unwrap_or_default(),
            card_template: config.card_template_id.filter(is_set),
            streaming: config.streaming,
            webhooks: Webhooks::new(),
            pending_clicks: PendingClicks::default(),
            directory: Directory::default(),
            departments: Departments::default(),
        };
        Ok(Self { shared: Arc::new(shared), listener: Listener::default() })
    }

    fn setup_steps(_secret: Option<&str>) -> String {
        setup::STEPS.to_owned()
    }
}

#[async_trait]
impl Adapter for DingTalkAdapter {
    fn route(&self) -> Route {
        PLATFORM.route()
    }

    fn capabilities(&self) -> Capabilities {
        Capabilities {
            status_card: false,
            drafts: self.shared.streaming,
            forms: false,
            shows_full_lists: false,
            long_answers_as_files: false,
            max_file_bytes: outbound::MAX_FILE_BYTES,
            layout: Some(outbound::LAYOUT),
            listens_during_shutdown: true,
        }
    }

    async fn listen(&self, gateway: Arc<dyn Gateway>, stop: CancellationToken) -> ListenResult {
        self.shared.webhooks.gateway.get_or_init(|| Arc::downgrade(&gateway));
        let intake = Arc::new(stream::Intake::new(self.shared.clone(), gateway));
        let outcome = stop.run_until_cancelled(self.listener.run(intake)).await;
        self.listener.shut_down().await;
        outcome.unwrap_or(Ok(()))
    }

    fn is_ready(&self) -> bool {
        self.listener.is_connected()
    }

    async fn profile(&self, PersonId { user, .. }: &PersonId) -> SendResult<Profile> {
        Ok(self.shared.directory.profile(&self.shared.api, user).await)
    }

    async fn send(&self, delivery: &Delivery) -> SendResult<MessageHandle> {
        Ok(outbound::send(&self.shared, delivery).await?.posted())
    }

    fn needs_other_replica(&self, delivery: &Delivery) -> bool {
        outbound::lacks_webhook(&self.shared, delivery)
    }

    async fn room_name(&self, place: &Place) -> Option<String> {
        self.shared.directory.titles.get(&place.channel)
    }

    async fn group_name(&self, id: &str) -> Option<String> {
        self.shared.departments.name(&self.shared.api, id).await
    }

    async fn groups_of(
        &self,
        user: &UserId,
        freshness: Freshness,
    ) -> SendResult<Vec<DirectoryGroup>> {
        Ok(self.shared.departments.of(&self.shared.api, user, freshness).await?)
    }

    async fn group_members(&self, id: &str) -> SendResult<Vec<UserId>> {
        Ok(departments::members(&self.shared.api, id).await?)
    }

    async fn has_left(&self, user: &UserId) -> SendResult<bool> {
        Ok(self.shared.directory.has_left(&self.shared.api, user).await?)
    }

    async fn find_people(&self, name: &str) -> SendResult<Option<Vec<Profile>>> {
        Ok(self.shared.directory.find_people(&self.shared.api, name).await?)
    }

    async fn direct_place(&self, user: &UserId) -> SendResult<Option<Place>> {
        if let Some(gateway) = self.shared.webhooks.gateway.get().and_then(Weak::upgrade) {
            let loaded = self.shared.load_corp(&*gateway).await;
            loaded.map_err(|cause| SendError::Transient(cause.to_string()))?;
        }
        // The robot cannot start a DM with an outsider.
        let chat = Some(ids::Chat::Direct(user.clone())).filter(|chat| !chat.is_outsiders_dm());
        Ok(chat.zip(self.shared.corp.get()).map(|(chat, corp)| chat.place(corp)))
    }

    async fn can_read(&self, user: &UserId, place: &Place) -> bool {
        place.kind == RoomKind::Direct && place.channel == ids::direct_channel(user)
    }

    async fn download(&self, file: &Attachment, max_bytes: usize) -> DownloadResult {
        read_file(download::open(&self.shared.api, &file.handle).await?, max_bytes).await
    }

    fn quotas(&self) -> Vec<Quota> {
        let quotas = &self.shared.api.quotas;
        let quota = |kind: QuotaKind| Quota { name: kind.label(), is_spent: quotas.is_spent(kind) };
        QuotaKind::ALL.map(quota).into()
    }

    async fn check(&self) -> Vec<Check> {
        setup::check(&self.shared).await
    }
}
