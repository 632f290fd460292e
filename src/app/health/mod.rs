//! Serves `/healthz`, `/readyz` and `/metrics`. The readiness check makes a test write to the
//! store.

mod scrape;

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
use teamhand_protocol::Adapter;
use tokio_util::sync::CancellationToken;

use crate::{engine::tools::Servers, store::Store};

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
    pub fn is_stopping(&self) -> bool {
        self.stop.is_cancelled()
    }

    pub fn routes(self) -> Router {
        Router::new()
            .route("/healthz", get(|| async { "ok\n" }))
            .route("/readyz", get(ready))
            .route("/metrics", get(metrics))
            .with_state(self)
    }
}

async fn ready(State(health): State<Health>) -> (StatusCode, String) {
    if health.is_stopping() {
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
    let text = health.scrape().await.map_err(|_| StatusCode::SERVICE_UNAVAILABLE);
    ([(CONTENT_TYPE, prometheus::TEXT_FORMAT)], text)
}
