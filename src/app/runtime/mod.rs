//! Runs the program: the adapters, the HTTP server, workers, background jobs and outbox senders,
//! until a clean stop. Each of them works under the configuration that is in force.

mod background;
mod configured;
mod connected_models;
mod generation;
mod leases;
mod outbox_sender;
mod reload;
mod subagent_checks;
mod workers;

use std::{
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use axum::{Router, extract::Request};
use futures::{StreamExt, future::join_all, stream::FuturesUnordered};
use teamhand_llm::ModelSet;
use teamhand_protocol::{Adapter, Misconfigured, Platform};
use tokio::{
    net::TcpListener,
    signal::unix::{Signal, SignalKind, signal},
    sync::watch,
    time::timeout,
};
use tokio_util::sync::CancellationToken;
use tower::ServiceExt;
use url::Url;

use self::{
    configured::Configured,
    generation::{Generation, Process},
    reload::{Current, FileStamps},
    workers::Workers,
};
pub use self::{connected_models::check_price, subagent_checks::check_subagents};
use crate::{
    app::{config::Settings, console::WebAdapter, gateway::AdapterGateway, telemetry::Tracer},
    engine::{jobs::ErrorLog, tools::Recording},
    store::Store,
};

const FLUSH_TIMEOUT: Duration = Duration::from_secs(5);

type Adapters = Vec<Arc<dyn Adapter>>;

pub struct Runtime {
    configured: Configured,
    tracer: Option<Tracer>,
    /// The settings' files as they were when they were read.
    stamps: FileStamps,
    /// For `serve`: where it listens, and the signal that makes it reload.
    serving: Option<(TcpListener, Signal)>,
}

impl Runtime {
    /// Checks everything that can be checked without a platform, and opens the store.
    pub async fn new(settings: Settings) -> anyhow::Result<Self> {
        Self::build(settings, None).await
    }

    /// Like [`Self::new`]. With a `recording`, as in an evaluation, tools give its results.
    pub(crate) async fn build(
        settings: Settings,
        recording: Option<&Arc<Recording>>,
    ) -> anyhow::Result<Self> {
        let stamps = FileStamps::of(&settings);
        let configured = Configured::first(settings, recording).await?;
        let endpoints = configured.models.model_sets().flat_map(ModelSet::endpoints);
        let tracer = Tracer::new(&configured.settings.config.telemetry, endpoints)?;
        Ok(Self { configured, tracer, stamps, serving: None })
    }

    /// Syncs the knowledge folders now, since a terminal's first question comes at once.
    pub async fn sync_knowledge_folders(&self) -> anyhow::Result<()> {
        match &self.configured.parts.knowledge {
            Some(knowledge) if knowledge.collections.folders().next().is_some() => {
                knowledge.sync_folders_and_log().await
            }
            _ => Ok(()),
        }
    }

    pub(crate) fn store(&self) -> &Store {
        &self.configured.store
    }

    pub(crate) fn model_sets(&self) -> impl Iterator<Item = &ModelSet> {
        self.configured.models.model_sets()
    }

    pub(crate) fn public_url(&self) -> Url {
        self.configured.parts.public_url.lock().clone()
    }

    /// Has [`Self::run`] serve HTTP and the console's chat, and reload a changed configuration.
    pub fn serve_on(&mut self, listener: TcpListener) -> anyhow::Result<()> {
        let Configured { settings, parts, .. } = &self.configured;
        *parts.public_url.lock() = settings.config.http.public_url(listener.local_addr()?)?;
        self.serving = Some((listener, signal(SignalKind::hangup())?));
        Ok(())
    }

    /// Runs until `stop` is cancelled or every adapter has ended. Then it accepts no more work,
    /// finishes or releases its active sessions, and drains the outbox as far as it can.
    pub async fn run(self, adapters: Adapters, stop: CancellationToken) -> anyhow::Result<()> {
        // The future is too large for its callers' stacks.
        Box::pin(self.run_parts(adapters, stop)).await
    }

    async fn run_parts(
        self,
        mut adapters: Adapters,
        stop: CancellationToken,
    ) -> anyhow::Result<()> {
        let Self { configured, tracer, stamps, serving } = self;
        let (store, (listener, hangup)) = (configured.store.with_short_timeout(), serving.unzip());
        let address = listener.as_ref().map(TcpListener::local_addr).transpose()?;
        let web_adapter = || Arc::new(WebAdapter::new(store.clone(), adapters.clone()));
        let web = address.map(|address| (address, web_adapter()));
        adapters.extend(web.as_ref().map(|(_, web)| web.clone() as _));
        let (wants_traces, working) = (tracer.is_some(), Arc::default());
        let process = Process { adapters, web, wants_traces, working, stop };
        let Process { adapters, stop, .. } = &process;
        let current = Current::new(Generation::new(configured, &process, None));
        if let Some(listener) = listener {
            tokio::spawn(
                axum::serve(listener, routes_of(current.generation.subscribe())).into_future(),
            );
        }

        let (workers_done, draining) = (CancellationToken::new(), CancellationToken::new());
        let routes: Vec<_> = adapters.iter().map(|adapter| adapter.route()).collect();
        for feature in current.get().configured.features.clone().iter() {
            ErrorLog::default().report("do what is overdue", feature.start(&store, &routes).await);
        }
        let listening = listen(adapters, &current, stop, &workers_done);
        if !current.get().configured.toolbox.is_recorded() {
            current.get().configured.toolbox.servers.start();
        }
        let starting = stop.run_until_cancelled(async {
            await_servers(current.get(), &process).await?;
            if let Some(hangup) = hangup {
                reload::watch(&current, &process, hangup, stamps).await;
            }
            anyhow::Ok(())
        });
        let workers = Workers::new(current.generation.subscribe(), stop.clone());
        let working = async {
            let jobs =
                stop.run_until_cancelled(background::run_jobs(&current, &routes, tracer.as_ref()));
            let (_, started, _) = tokio::join!(workers.clone().run(adapters), starting, jobs);
            workers_done.cancel();
            current.get().configured.toolbox.servers.stop().await;
            started.unwrap_or(Ok(()))
        };
        let senders = adapters.iter().map(|it| outbox_sender::deliver(&current, it, &draining));
        let producing = async {
            let (listened, worked) = tokio::join!(listening, working);
            draining.cancel();
            worked.and(listened.map_err(Into::into))
        };
        let (outcome, _) = tokio::join!(producing, join_all(senders));
        let last = current.get();
        let _ = timeout(FLUSH_TIMEOUT, last.configured.parts.room_posts.flush(&store)).await;
        let _ = timeout(FLUSH_TIMEOUT, store.close()).await;
        outcome
    }
}

/// Passes each request to the routes of the generation that is in force.
fn routes_of(current: watch::Receiver<Arc<Generation>>) -> Router {
    Router::new().fallback(move |request: Request| {
        let routes = current.borrow().routes.clone();
        routes.oneshot(request)
    })
}

/// Waits for the MCP servers' first attempt, and stops the process if a rule then guards nothing.
async fn await_servers(first: Arc<Generation>, process: &Process) -> anyhow::Result<()> {
    let toolbox = &first.configured.toolbox;
    if !toolbox.is_recorded() {
        toolbox.servers.started(&|_, _| true).await;
        toolbox.check_restrictions().inspect_err(|_| process.stop.cancel())?;
        first.configured.report_unmatched_tool_names().await;
        process.working.store(true, Ordering::Relaxed);
    }
    Ok(())
}

/// Runs the adapters' listeners until `stop`. If every platform fails, it cancels `stop` itself.
async fn listen(
    adapters: &[Arc<dyn Adapter>],
    current: &Current,
    stop: &CancellationToken,
    workers_done: &CancellationToken,
) -> Result<(), Misconfigured> {
    // The console must not keep a process going whose every platform has failed.
    let is_listener =
        |it: &Arc<dyn Adapter>| adapters.len() == 1 || it.route() != Platform::Web.route();
    let listeners =
        adapters.iter().zip(&current.gateways).filter(|(adapter, _)| is_listener(adapter));
    let listeners = listeners.map(|(adapter, gateway)| {
        let until =
            if adapter.capabilities().listens_during_shutdown { workers_done } else { stop };
        adapter.listen(Arc::new(AdapterGateway::new(gateway.subscribe())), until.clone())
    });
    // One platform's failure is logged while the others go on. The last one's ends the process.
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
