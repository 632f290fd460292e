//! Teamhand's Slack adapter: Socket Mode in, the Web API out. It knows nothing of the store or the
//! model.

mod api;
mod config;
mod directory;
mod identity;
mod inbound;
mod outbound;
mod socket;

use std::sync::Arc;

use async_trait::async_trait;
use teamhand_protocol::{
    Abilities, Adapter, Delivery, Gateway, Misconfigured, Platform, Posted, Profile, Route,
    SendError, UserId,
};
use tokio::sync::OnceCell;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

pub use self::config::SlackConfig;
use self::{
    api::{Api, Fault},
    directory::Directory,
    identity::Identity,
};

pub struct SlackAdapter {
    api: Api,
    identity: OnceCell<Identity>,
    directory: Directory,
    /// One task for each socket that Slack has greeted and that is still alive.
    sockets: TaskTracker,
}

impl SlackAdapter {
    /// Checks what can be checked without asking Slack.
    pub fn new(config: SlackConfig) -> Result<Self, Misconfigured> {
        Ok(Self {
            api: Api::new(&config)?,
            identity: OnceCell::new(),
            directory: Directory::default(),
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
            status_card: false,
            drafts: false,
            forms: false,
            long_answers_as_files: false,
            largest_file: 0,
        }
    }

    async fn listen(
        &self,
        gateway: Arc<dyn Gateway>,
        stop: CancellationToken,
    ) -> Result<(), Misconfigured> {
        socket::listen(self, gateway, stop).await
    }

    fn is_ready(&self) -> bool {
        !self.sockets.is_closed() && !self.sockets.is_empty()
    }

    async fn profile(&self, user: &UserId) -> Result<Profile, SendError> {
        Ok(self.directory.profile(&self.api, self.identity().await?, user).await?)
    }

    async fn send(&self, delivery: &Delivery) -> Result<Posted, SendError> {
        outbound::send(self, delivery).await
    }
}
