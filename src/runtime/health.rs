//! `/healthz`, `/readyz` and `/metrics`.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use axum::{Router, extract::State, http::StatusCode, routing::get};
use teamhand_protocol::Adapter;
use tokio_util::sync::CancellationToken;

use crate::store::Store;

#[derive(Clone)]
pub struct Health {
    pub(super) store: Store,
    pub(super) adapters: Vec<Arc<dyn Adapter>>,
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
    if !health.store.is_reachable().await {
        missing.push("the store does not answer\n".into());
    }
    match missing.is_empty() {
        true => (StatusCode::OK, "ready\n".into()),
        false => (StatusCode::SERVICE_UNAVAILABLE, missing.concat()),
    }
}

async fn metrics(State(health): State<Health>) -> Result<String, StatusCode> {
    let failures =
        health.store.send_failures().await.map_err(|_| StatusCode::SERVICE_UNAVAILABLE)?;
    let lines = health.adapters.iter().map(|adapter| {
        let route = adapter.route();
        let count =
            failures.iter().find(|(failed, _)| *failed == route).map_or(0, |(_, count)| *count);
        format!("teamhand_send_failures_total{{platform=\"{route}\"}} {count}\n")
    });
    let heading = "# HELP teamhand_send_failures_total Messages that a platform refused for good.\n\
        # TYPE teamhand_send_failures_total counter\n";
    Ok(lines.fold(quotas(&health) + &cache_hits(&health) + heading, |text, line| text + &line))
}

/// A spent quota does not fail readiness, since no other replica would do better.
fn quotas(health: &Health) -> String {
    let lines = health.adapters.iter().flat_map(|adapter| {
        adapter.quotas().into_iter().map(|quota| {
            let (route, name, spent) = (adapter.route(), quota.name, u8::from(quota.is_spent));
            format!("teamhand_quota_spent{{platform=\"{route}\",quota=\"{name}\"}} {spent}\n")
        })
    });
    let heading = "# HELP teamhand_quota_spent Whether this process last found a platform's quota spent.\n\
        # TYPE teamhand_quota_spent gauge\n";
    lines.fold(heading.to_owned(), |text, line| text + &line)
}

fn cache_hits(health: &Health) -> String {
    let hits = health.store.cache.hits().into_iter();
    let lines =
        hits.map(|(kind, count)| format!("teamhand_cache_hits_total{{kind=\"{kind}\"}} {count}\n"));
    let heading = "# HELP teamhand_cache_hits_total Reads that Redis answered in place of the database.\n\
        # TYPE teamhand_cache_hits_total counter\n";
    lines.fold(heading.to_owned(), |text, line| text + &line)
}
