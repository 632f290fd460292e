//! Accepts what adapters receive: it checks access and rate limits, runs commands and clicks, and
//! queues the rest, all stored before it returns. It never runs the agent.

mod clicks;
mod commands;
mod for_adapter;
mod intake;
mod messages;
mod refusals;
mod revisions;
mod throttle;

use std::sync::Arc;

use teamhand_protocol::{Adapter, Freshness, Person, Place, Platform, Route};

use self::{commands::CommandTable, throttle::Throttle};
pub use self::{for_adapter::AdapterGateway, refusals::report_refusals};
use crate::{
    app::config::Config,
    engine::{
        access::AccessConfig, commands::ActionRequest, directory::Directories, feature::Features,
        room_rules::RoomRules,
    },
    store::Store,
    text::Secrets,
};

/// The gateway of one adapter, under one configuration.
pub struct ChatGateway {
    adapter: Arc<dyn Adapter>,
    /// Every adapter of this process, since a console's visitor has an account on another.
    adapters: Vec<Arc<dyn Adapter>>,
    route: Route,
    store: Store,
    features: Features,
    commands: CommandTable,
    pub access: AccessConfig,
    pub rules: Arc<RoomRules>,
    pub secrets: Secrets,
    throttle: Arc<Throttle>,
}

impl ChatGateway {
    pub fn new(
        adapter: Arc<dyn Adapter>,
        adapters: &[Arc<dyn Adapter>],
        store: &Store,
        features: &Features,
        (secrets, rules): (&Secrets, &Arc<RoomRules>),
        config: &Config,
    ) -> Self {
        Self {
            route: adapter.route(),
            adapter,
            store: store.clone(),
            features: features.clone(),
            commands: CommandTable::new(features),
            secrets: secrets.clone(),
            adapters: adapters.to_vec(),
            access: config.access.clone(),
            rules: rules.clone(),
            throttle: Throttle::new(&config.limits).into(),
        }
    }

    pub fn directories(&self) -> Directories<'_> {
        Directories(&self.adapters)
    }

    /// What an action may know of who asks for it. On the console, a terminal's account is an admin,
    /// since only a reader of the configuration gets its link.
    pub async fn request<'r>(
        &'r self,
        by: &'r Person,
        place: &'r Place,
        freshness: Freshness,
    ) -> ActionRequest<'r> {
        let (store, directories, rules) = (&self.store, self.directories(), &*self.rules);
        let is_operator = (by.id.platform, place.platform) == (Platform::Terminal, Platform::Web);
        let is_admin = is_operator || directories.includes(&rules.admins, &by.id, freshness).await;
        ActionRequest { store, directories, rules, by, place, is_admin, freshness }
    }

    /// Goes on with the counts of an earlier configuration that had the same limits.
    pub fn counting_with(self, earlier: &Self) -> Self {
        Self { throttle: earlier.throttle.clone(), ..self }
    }
}
