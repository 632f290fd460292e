//! Runs the parts side by side: adapters, workers and the outbox, from start to a clean stop.

mod chores;
mod courier;
mod health;
mod leases;
mod models;
mod scrape;
mod workers;

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use futures::{StreamExt, future::join_all, stream::FuturesUnordered};
use teamhand_protocol::{Adapter, Misconfigured, Platform};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use url::Url;

pub use self::{health::Health, models::check_price};
use self::{models::Models, workers::Workers};
use crate::{
    agent::{Agent, Prompts, hooks},
    config::Settings,
    console::{Console, Web},
    documents,
    eval::Replies,
    gateway::{Access, Door},
    knowledge::Knowledge,
    model::Roster,
    sandbox::Sandbox,
    schedules::{self, Webhooks},
    skills::Skills,
    store::Store,
    subagents::Definitions,
    telemetry::Tracer,
    text::Secrets,
    tools::{Recording, Servers, Toolbox},
};

/// How soon work that another process left or made is noticed.
const POLL: Duration = Duration::from_secs(1);
const TIME_TO_FLUSH: Duration = Duration::from_secs(5);

pub struct Runtime {
    settings: Settings,
    store: Store,
    models: Models,
    skills: Skills,
    knowledge: Knowledge,
    subagents: Definitions,
    prompts: Prompts,
    toolbox: Arc<Toolbox>,
    secrets: Secrets,
    webhooks: Webhooks,
    working: Arc<AtomicBool>,
    tracer: Option<Tracer>,
    public_url: Url,
}

/// What stands in for tools and models in an evaluation.
pub(crate) struct Replay {
    pub tools: Arc<Recording>,
    pub replies: Arc<Replies>,
}

impl Runtime {
    /// Checks everything that can be checked without a platform, and opens the store.
    pub async fn new(settings: Settings) -> anyhow::Result<Self> {
        Self::with(settings, None).await
    }

    pub(crate) async fn replaying(settings: Settings, replay: Replay) -> anyhow::Result<Self> {
        let runtime = Self::with(settings, Some(&replay.tools)).await?;
        runtime.models.rosters().for_each(|roster| roster.wrap(|real| replay.replies.before(real)));
        Ok(runtime)
    }

    async fn with(settings: Settings, recording: Option<&Arc<Recording>>) -> anyhow::Result<Self> {
        let (skills, subagents) = (Skills::open(&settings), Definitions::load(&settings)?);
        let webhooks = Webhooks::new(&settings)?;
        let models = Models::new(&settings, &subagents)?;
        let store = Store::open(&settings).await?;
        let sandbox = Sandbox::detect(&settings).await.unwrap_or_else(|why| {
            tracing::warn!("execute and skills' scripts are not offered: {why}");
            None
        });
        documents::use_sandbox(&settings);
        let knowledge = Knowledge::new(&settings, store.clone())?;
        let keys = models.shared.keys().chain(knowledge.keys());
        let secrets = Secrets::new(settings.document.secrets().iter().cloned().chain(keys));
        let servers = Arc::new(Servers::new(&settings, &secrets, Some(&store.hurried())));
        let toolbox = Arc::new(Toolbox::new(&settings, servers, sandbox, &subagents, recording)?);
        toolbox.check_restrictions()?;
        subagents.check(&skills, &toolbox, None).await?;
        let prompts = Prompts::new(
            &toolbox.on_demand(),
            &toolbox.servers.on_demand(),
            settings.instructions()?,
        );
        let config = &settings.config;
        Ok(Self {
            tracer: Tracer::new(&config.telemetry, models.rosters().flat_map(Roster::endpoints))?,
            public_url: config.http.public_url(config.http.listen)?,
            settings,
            store,
            models,
            skills,
            knowledge,
            subagents,
            prompts,
            toolbox,
            secrets,
            webhooks,
            working: Arc::default(),
        })
    }

    /// For a terminal, whose first question comes at once.
    pub async fn read_knowledge_folders(&self) -> anyhow::Result<()> {
        match self.knowledge.collections.folders().next() {
            Some(_) => self.knowledge.keep_folders_in_step().await,
            None => Ok(()),
        }
    }

    pub(crate) fn store(&self) -> &Store {
        &self.store
    }

    pub(crate) fn public_url(&self) -> &Url {
        &self.public_url
    }

    /// All that an HTTP server at `address` serves. The console's chat joins the adapters.
    pub fn pages(
        &mut self,
        address: std::net::SocketAddr,
        adapters: &mut Vec<Arc<dyn Adapter>>,
        stop: &CancellationToken,
    ) -> anyhow::Result<axum::Router> {
        let (config, store) = (&self.settings.config, self.store.hurried());
        self.public_url = config.http.public_url(address)?;
        let web = Arc::new(Web::new(store.clone(), adapters.clone()));
        adapters.push(web.clone());
        let health = Health {
            stop: stop.clone(),
            store: store.clone(),
            adapters: adapters.clone(),
            servers: self.toolbox.servers.clone(),
            models: self
                .models
                .rosters()
                .flat_map(Roster::endpoints)
                .map(|it| it.name.clone())
                .collect(),
            working: self.working.clone(),
        };
        let others = self.toolbox.servers.routes(address).merge(self.webhooks.routes(&store));
        let console = Console {
            door: Door::new(
                web.clone(),
                store.clone(),
                self.skills.clone(),
                config,
                self.public_url.clone(),
                self.secrets.clone(),
            ),
            access: Access::new(config.access.clone()),
            admins: config.admins.clone(),
            secrets: self.secrets.clone(),
            health: health.clone(),
            locale: config.locale,
            public_url: self.public_url.clone(),
            store,
            web,
        };
        Ok(health.routes().merge(others).merge(console.routes()))
    }

    /// Runs until `stop` is cancelled or every adapter has ended. Then it takes no more work, hands over or
    /// finishes what it has, and sends what it can.
    pub async fn run(
        self,
        adapters: Vec<Arc<dyn Adapter>>,
        stop: CancellationToken,
    ) -> anyhow::Result<()> {
        // It is too large for its callers' stacks.
        Box::pin(self.run_parts(adapters, stop)).await
    }

    async fn run_parts(
        self,
        adapters: Vec<Arc<dyn Adapter>>,
        stop: CancellationToken,
    ) -> anyhow::Result<()> {
        let Self {
            settings,
            store,
            models,
            skills,
            knowledge,
            subagents,
            prompts,
            toolbox,
            secrets,
            working,
            tracer,
            public_url,
            ..
        } = self;
        let config = &settings.config;
        let (unhurried, store) = (store.clone(), store.hurried());
        let (workers_done, last_call) = (CancellationToken::new(), CancellationToken::new());
        let routes: Vec<_> = adapters.iter().map(|adapter| adapter.route()).collect();
        // What a terminal missed is shown before its first prompt.
        Complaint::default().about("fire schedules", schedules::tick(&store, &routes).await);

        let door = |adapter| {
            Door::new(
                adapter,
                store.clone(),
                skills.clone(),
                config,
                public_url.clone(),
                secrets.clone(),
            )
        };
        let listening = listen(&adapters, door, &stop, &workers_done);
        if !toolbox.is_recorded() {
            toolbox.servers.start();
        }
        let starting = stop.run_until_cancelled(async {
            if toolbox.is_recorded() {
                return Ok(());
            }
            toolbox.servers.started(&|_, _| true).await;
            toolbox.check_restrictions().inspect_err(|_| stop.cancel())?;
            report_idle_names(&toolbox, &subagents, &skills).await;
            working.store(true, Ordering::Relaxed);
            anyhow::Ok(())
        });
        let agent = Agent {
            models: models.shared,
            own_models: models.of_subagents,
            providers: models.providers,
            subagents: subagents.clone(),
            adapters: adapters.clone(),
            toolbox: toolbox.clone(),
            skills: skills.clone(),
            knowledge,
            hooks: hooks::standard(secrets.clone(), &config.privacy),
            prompts,
            limits: config.limits.clone(),
            memory: config.memory.clone(),
            access: Access::new(config.access.clone()),
            store: store.clone(),
        };
        let working = async {
            let workers = Workers::new(agent, stop.clone());
            let chores = stop.run_until_cancelled(chores::keep_doing(
                &workers.agent,
                &unhurried,
                &routes,
                &config.retention,
                tracer.as_ref(),
            ));
            let (_, started, _) = tokio::join!(workers.clone().run(&adapters), starting, chores);
            workers_done.cancel();
            toolbox.servers.stop().await;
            started.unwrap_or(Ok(()))
        };
        let sending =
            join_all(adapters.iter().map(|adapter| courier::deliver(&store, adapter, &last_call)));

        let making_mail = async {
            let (listened, worked) = tokio::join!(listening, working);
            last_call.cancel();
            worked.and(listened.map_err(Into::into))
        };
        let (outcome, _) = tokio::join!(making_mail, sending);
        let _ = timeout(TIME_TO_FLUSH, store.close()).await;
        outcome
    }
}

/// Until `stop`, or until every platform has failed, which then cancels that.
async fn listen(
    adapters: &[Arc<dyn Adapter>],
    door: impl Fn(Arc<dyn Adapter>) -> Door,
    stop: &CancellationToken,
    workers_done: &CancellationToken,
) -> Result<(), Misconfigured> {
    // The console must not keep a process going whose every platform has failed.
    let listeners =
        adapters.iter().filter(|it| adapters.len() == 1 || it.route() != Platform::Web.route());
    let listeners = listeners.map(|adapter| {
        let until = if adapter.listens_to_the_end() { workers_done } else { stop };
        adapter.listen(Arc::new(door(adapter.clone())), until.clone())
    });
    // One platform's fault is logged while the others go on. The last one's ends the process.
    let mut listeners: FuturesUnordered<_> = listeners.collect();
    let mut last = Ok(());
    while let Some(ended) = listeners.next().await {
        last = ended;
        if let (Err(fault), false) = (&last, listeners.is_empty()) {
            tracing::error!("{fault}");
        }
    }
    stop.cancel();
    last
}

/// Names of servers' tools can be checked only once the servers have listed them.
async fn report_idle_names(toolbox: &Toolbox, subagents: &Definitions, skills: &Skills) {
    let listed = toolbox.servers.shared_tools();
    for pattern in toolbox.idle_rules(&listed) {
        tracing::error!(
            "the [[policy]] rule for `{pattern}` matches no tool. An MCP tool is named <server>__<tool>."
        );
    }
    if let Err(error) = subagents.check(skills, toolbox, Some(&listed)).await {
        tracing::error!("{error:#}");
    }
}

/// Logs a fault that keeps coming back once, and again only after things have worked in between.
#[derive(Default)]
struct Complaint {
    made: bool,
}

impl Complaint {
    fn about<T>(&mut self, what: &str, result: anyhow::Result<T>) -> Option<T> {
        let repeated = std::mem::replace(&mut self.made, result.is_err());
        let report = |error: &anyhow::Error| {
            if !repeated {
                tracing::error!("cannot {what}, and will keep trying: {error:#}");
            }
        };
        result.inspect_err(report).ok()
    }
}
