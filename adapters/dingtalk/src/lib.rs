//! Teamhand's DingTalk adapter: Stream mode in; session webhooks, the robot API and cards out. It
//! knows nothing of the store or the model.

mod api;
mod config;
mod download;
mod handle;
mod ids;
mod inbound;
mod outbound;
mod pending_clicks;
mod recent;
mod setup;
mod stream;
mod webhooks;

use std::sync::{Arc, OnceLock, Weak};

use async_trait::async_trait;
use teamhand_protocol::{
    Abilities, Adapter, Attachment, Check, Delivery, DownloadError, Gateway, Misconfigured, Person,
    PersonId, Place, Platform, Posted, Profile, Quota, RoomKind, Route, SendError, Standing,
    UserId, markdown::Layout,
};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use self::{
    api::{Allowance, Api},
    pending_clicks::Callbacks,
    recent::Recent,
    webhooks::Webhooks,
};
pub use self::{config::DingTalkConfig, setup::setup_steps};

pub struct DingTalkAdapter {
    shared: Arc<Shared>,
    /// One task for each socket that is alive.
    sockets: TaskTracker,
}

/// What the sockets and the senders have in common. All that it remembers can be lost.
struct Shared {
    api: Api,
    /// The organisation's id, from the configuration or from the first message.
    corp: OnceLock<String>,
    card_template: Option<String>,
    streaming: bool,
    /// For the budgets that replicas share. It is weak, since the gateway holds the adapter.
    gateway: OnceLock<Weak<dyn Gateway>>,
    webhooks: Webhooks,
    callbacks: Callbacks,
    names: Recent<UserId, String>,
}

impl DingTalkAdapter {
    /// Checks what can be checked without asking DingTalk.
    pub fn new(config: DingTalkConfig) -> Result<Self, Misconfigured> {
        let shared = Shared {
            api: Api::new(&config)?,
            corp: config
                .corp_id
                .filter(|id| !id.trim().is_empty())
                .map(OnceLock::from)
                .unwrap_or_default(),
            card_template: config.card_template_id.filter(|id| !id.trim().is_empty()),
            streaming: config.streaming,
            gateway: OnceLock::new(),
            webhooks: Webhooks::default(),
            callbacks: Callbacks::default(),
            names: Recent::default(),
        };
        Ok(Self { shared: Arc::new(shared), sockets: TaskTracker::new() })
    }
}

#[async_trait]
impl Adapter for DingTalkAdapter {
    fn route(&self) -> Route {
        Platform::DingTalk.route()
    }

    fn abilities(&self) -> Abilities {
        Abilities {
            status_card: false,
            drafts: self.shared.streaming,
            forms: false,
            whole_lists: false,
            long_answers_as_files: false,
            largest_file: outbound::LARGEST_FILE,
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
        self.shared.gateway.get_or_init(|| Arc::downgrade(&gateway));
        stream::listen(&self.shared, &self.sockets, gateway, stop).await
    }

    fn listens_to_the_end(&self) -> bool {
        true
    }

    fn is_ready(&self) -> bool {
        !self.sockets.is_closed() && !self.sockets.is_empty()
    }

    /// The id says whether somebody is staff, and their name comes with what they write.
    async fn profile(&self, PersonId { user, .. }: &PersonId) -> Result<Profile, SendError> {
        let name = self.shared.names.get(user).unwrap_or_else(|| user.to_string());
        let standing = ids::staff_id(user).map_or(Standing::Outsider, |_| Standing::Member);
        Ok(Profile { person: Person { id: ids::person(user.clone()), name }, standing })
    }

    async fn send(&self, delivery: &Delivery) -> Result<Posted, SendError> {
        outbound::send(&self.shared, delivery).await
    }

    fn lacks_means(&self, delivery: &Delivery) -> bool {
        outbound::lacks_webhook(&self.shared, delivery)
    }

    async fn can_read(&self, user: &UserId, place: &Place) -> bool {
        place.kind == RoomKind::Direct && place.channel == ids::direct_channel(user)
    }

    async fn download(
        &self,
        file: &Attachment,
        most_bytes: usize,
    ) -> Result<Vec<u8>, DownloadError> {
        download::download(&self.shared.api, &file.handle, most_bytes).await
    }

    fn quotas(&self) -> Vec<Quota> {
        let quota = |it: Allowance| Quota {
            name: it.label(),
            is_spent: self.shared.api.quota.is_spent(it),
        };
        Allowance::ALL.map(quota).into()
    }

    async fn check(&self) -> Vec<Check> {
        setup::check(&self.shared).await
    }
}
