//! Joins one version of the settings to the process's adapters: the agent, the gateways and the HTTP
//! routes. A reload makes a new generation, and the old one is freed when its last step has ended.

use std::{
    net::SocketAddr,
    sync::{Arc, atomic::AtomicBool},
};

use axum::Router;
use teamhand_llm::ModelSet;
use teamhand_protocol::Adapter;
use tokio_util::sync::CancellationToken;

use super::configured::Configured;
use crate::{
    app::{
        console::{Console, WebAdapter},
        feature_list::search_policy,
        gateway::ChatGateway,
        health::Health,
    },
    engine::{
        agent::{Agent, Prompts},
        hooks::Hooks,
        session::Committer,
    },
};

/// What lasts for as long as the process does.
pub struct Process {
    pub adapters: Vec<Arc<dyn Adapter>>,
    /// The address of the HTTP server and the console's adapter, which is the last of `adapters`.
    pub web: Option<(SocketAddr, Arc<WebAdapter>)>,
    pub wants_traces: bool,
    /// Set for the health check once the MCP servers have started and the policy is checked.
    pub working: Arc<AtomicBool>,
    pub stop: CancellationToken,
}

pub struct Generation {
    pub configured: Configured,
    pub agent: Agent,
    /// One for each adapter, in their order.
    pub gateways: Vec<Arc<ChatGateway>>,
    pub routes: Router,
    /// It is cancelled when a later generation takes over, or the process stops.
    pub outdated: CancellationToken,
}

impl Generation {
    pub fn new(configured: Configured, process: &Process, earlier: Option<&Self>) -> Arc<Self> {
        let Configured { settings, models, parts, features, toolbox, .. } = &configured;
        let (config, store) = (&settings.config, configured.store.with_short_timeout());
        let same_limits = earlier.filter(|earlier| {
            earlier.configured.settings.document.value("limits")
                == settings.document.value("limits")
        });
        let gateways = process.adapters.iter().enumerate().map(|(nth, adapter)| {
            let gateway = ChatGateway::new(
                adapter.clone(),
                &process.adapters,
                &store,
                features,
                (&parts.secrets, &parts.room_rules),
                config,
            );
            Arc::new(match same_limits {
                Some(earlier) => gateway.counting_with(&earlier.gateways[nth]),
                None => gateway,
            })
        });
        let instructions = configured.instructions.clone();
        let agent = Agent {
            models: models.shared.clone(),
            own_models: models.by_subagent.clone(),
            room_models: models.for_rooms.clone(),
            room_rules: parts.room_rules.clone(),
            providers: models.providers.clone(),
            subagents: parts.subagents.clone(),
            adapters: process.adapters.clone(),
            toolbox: toolbox.clone(),
            features: features.clone(),
            hooks: Hooks::new(parts.secrets.clone(), &config.privacy),
            prompts: Prompts::new(&toolbox.on_demand(), &toolbox.servers.on_demand(), instructions),
            access: config.access.clone(),
            rights_version: Default::default(),
            committer: Committer::new(store.clone(), parts.budgets.clone(), process.wants_traces),
        };
        let (gateways, outdated) = (gateways.collect(), process.stop.child_token());
        let generation = Self { configured, agent, gateways, routes: Router::new(), outdated };
        Arc::new(Self { routes: generation.http_routes(process).unwrap_or_default(), ..generation })
    }

    fn http_routes(&self, process: &Process) -> Option<Router> {
        let Configured { settings, models, parts, toolbox, features, .. } = &self.configured;
        let ((address, web), store) = (process.web.clone()?, self.agent.store());
        let endpoints = models.model_sets().flat_map(ModelSet::endpoints);
        let health = Health {
            stop: process.stop.clone(),
            store: store.clone(),
            adapters: process.adapters.clone(),
            servers: toolbox.servers.clone(),
            models: endpoints.map(|it| it.name.clone()).collect(),
            working: process.working.clone(),
        };
        let console = Console {
            gateway: self.gateways.last()?.clone(),
            skills: parts.skills.clone(),
            knowledge: parts.knowledge.clone(),
            toolbox: toolbox.clone(),
            searchable: search_policy(&settings.config),
            health: health.clone(),
            locale: settings.config.locale,
            public_url: parts.public_url.lock().clone(),
            store: store.clone(),
            web,
        };
        let others = features
            .iter()
            .map(|feature| feature.routes(store))
            .fold(toolbox.servers.routes(address), Router::merge);
        Some(health.routes().merge(others).merge(console.routes()))
    }
}
