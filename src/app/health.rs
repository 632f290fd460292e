//! Serves `/healthz`, `/metrics` and `/readyz`, which makes a test write to the store.

use std::{
    collections::BTreeSet,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use axum::{
    Router,
    extract::State,
    http::{StatusCode, header::CONTENT_TYPE},
    response::IntoResponse,
    routing::get,
};
use prometheus::{CounterVec, GaugeVec, Opts, Registry, TextEncoder};
use teamhand_protocol::Adapter;
use tokio_util::sync::CancellationToken;

use crate::{
    engine::tools::Servers,
    store::{Store, backlog, outbox},
};

#[derive(Clone)]
pub struct Health {
    pub(super) store: Store,
    pub adapters: Vec<Arc<dyn Adapter>>,
    pub servers: Arc<Servers>,
    /// The names of the configured models.
    pub models: BTreeSet<String>,
    /// Set once every MCP server has had its first try.
    pub(super) working: Arc<AtomicBool>,
    pub(super) stop: CancellationToken,
}

impl Health {
    pub fn routes(self) -> Router {
        Router::new()
            .route("/healthz", get(|| async { "ok\n" }))
            .route("/readyz", get(ready))
            .route("/metrics", get(metrics))
            .with_state(self)
    }
}

async fn ready(State(health): State<Health>) -> (StatusCode, String) {
    if health.stop.is_cancelled() {
        return (StatusCode::SERVICE_UNAVAILABLE, "it is stopping\n".into());
    }
    let absent = health.adapters.iter().filter(|adapter| !adapter.is_ready());
    let mut missing: Vec<_> =
        absent.map(|adapter| format!("{} is not connected\n", adapter.route())).collect();
    if !health.working.load(Ordering::Relaxed) {
        missing.push("an MCP server is still starting\n".into());
    }
    if let Err(why) = health.store.check_available().await {
        missing.push(format!("{why}\n"));
    }
    match missing.is_empty() {
        true => (StatusCode::OK, "ready\n".into()),
        false => (StatusCode::SERVICE_UNAVAILABLE, missing.concat()),
    }
}

async fn metrics(State(health): State<Health>) -> impl IntoResponse {
    let text = scrape(&health).await.map_err(|_| StatusCode::SERVICE_UNAVAILABLE);
    ([(CONTENT_TYPE, prometheus::TEXT_FORMAT)], text)
}

/// Builds `/metrics`: this process's counters, and gauges of the current state.
async fn scrape(Health { store, adapters, servers, .. }: &Health) -> anyhow::Result<String> {
    let (backlogs, failures) =
        (backlog::backlogs(store).await?, outbox::send_failures(store).await?);
    let registry = Registry::new_custom(Some("teamhand".into()), None)?;
    let gauge = |name: &str, help: &str, labels: &[&str]| {
        let gauge = GaugeVec::new(Opts::new(name, help), labels)?;
        registry.register(Box::new(gauge.clone())).map(|()| gauge)
    };
    let counter = |name: &str, help: &str, labels: &[&str]| {
        let counter = CounterVec::new(Opts::new(name, help), labels)?;
        registry.register(Box::new(counter.clone())).map(|()| counter)
    };

    let depth = gauge("queue_depth", "What waits, on all replicas together.", &["queue"])?;
    let age = gauge("queue_age_seconds", "How long the oldest of that has waited.", &["queue"])?;
    for backlog in backlogs {
        depth.with_label_values(&[&backlog.queue]).set(backlog.depth as f64);
        age.with_label_values(&[&backlog.queue]).set(backlog.oldest_ms as f64 / 1e3);
    }
    let help = "Whether it is connected, or stands by.";
    let connected = gauge("platform_connected", help, &["platform"])?;
    let help = "Messages that a platform refused for good.";
    let refused = counter("send_failures_total", help, &["platform"])?;
    // A spent quota does not fail readiness, since no other replica would do better.
    let help = "Whether this process last found a platform's quota spent.";
    let spent = gauge("quota_spent", help, &["platform", "quota"])?;
    for adapter in adapters {
        let route = adapter.route();
        connected.with_label_values(&[route.as_str()]).set(adapter.is_ready().into());
        let count = failures.iter().find(|(failed, _)| *failed == route).map_or(0, |it| it.1);
        refused.with_label_values(&[route.as_str()]).inc_by(count as f64);
        for quota in adapter.quotas() {
            spent.with_label_values(&[route.as_str(), quota.name]).set(quota.is_spent.into());
        }
    }
    let up = gauge("mcp_connected", "Whether an MCP server answered its last try.", &["server"])?;
    for (name, is_up) in servers.states() {
        up.with_label_values(&[name]).set((is_up == Some(true)).into());
    }
    let help = "Reads that Redis answered in place of the database.";
    let hits = counter("cache_hits_total", help, &["kind"])?;
    for (kind, count) in store.cache.hits() {
        hits.with_label_values(&[kind]).inc_by(count as f64);
    }
    let families = [registry.gather(), store.metrics.registry.gather()].concat();
    Ok(TextEncoder::new().encode_to_string(&families)?)
}
