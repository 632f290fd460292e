//! What has to be done from time to time. Any replica may do each.

use std::time::Duration;

use anyhow::anyhow;
use futures::{StreamExt, future::LocalBoxFuture, stream::FuturesUnordered};
use teamhand_protocol::Route;
use tokio::time::sleep;

use super::{Complaint, POLL};
use crate::{
    agent::Agent,
    approvals, gateway,
    knowledge::Knowledge,
    model::ModelError,
    schedules,
    store::{RetentionConfig, Store},
    telemetry::Tracer,
};

/// A search indexes what it needs by itself, so this can wait for batches to build up.
const BETWEEN_INDEXINGS: Duration = Duration::from_secs(10);
/// It then takes a fifth of the time at most.
const INDEXING_RESTS: u32 = 4;
const BETWEEN_EMBEDDINGS: Duration = Duration::from_secs(5);
const BETWEEN_PRUNINGS: Duration = Duration::from_secs(3_600);

/// Never returns.
pub async fn keep_doing(
    agent: &Agent,
    unhurried: &Store,
    routes: &[Route],
    retention: &RetentionConfig,
    tracer: Option<&Tracer>,
) {
    let store = &agent.store;
    let once = |done: anyhow::Result<()>| done.map(|()| false);
    let between_syncs = Duration::from_secs(agent.limits.seconds_between_syncs.get().into());
    // The turn that a process was started for goes first.
    sleep(POLL).await;
    let mut chores = vec![
        every(between_syncs, "read the knowledge folders", async || {
            once(agent.knowledge.keep_folders_in_step().await)
        }),
        Box::pin(keep_embedding(&agent.knowledge)),
        every(POLL, "remind people of requests", async || {
            once(approvals::remind_and_expire(store).await)
        }),
        every(POLL, "fire schedules", async || once(schedules::tick(store, routes).await)),
        every(POLL, "report refused messages", async || {
            once(gateway::report_refusals(store).await)
        }),
        every(POLL, "read quiet conversations", async || agent.reflect().await),
        every(BETWEEN_INDEXINGS, "index the history", async || {
            store.index_history(INDEXING_RESTS).await
        }),
        every(BETWEEN_PRUNINGS, "forget old rations", async || {
            once(store.forget_full_rations().await)
        }),
        every(BETWEEN_PRUNINGS, "apply [retention]", async || {
            unhurried.apply_retention(retention).await?;
            unhurried.prune_rated_calls().await?;
            once(unhurried.sweep_files().await)
        }),
    ];
    chores.extend(tracer.map(|it| every(POLL, "send traces", async || it.send_some(store).await)));
    // Unlike a join, this polls only the one that is due.
    FuturesUnordered::from_iter(chores).count().await;
}

async fn keep_embedding(Knowledge { store, embedder, .. }: &Knowledge) {
    let Some(embedder) = embedder else { return };
    // A provider's words can quote a document.
    let discreet = |error: anyhow::Error| match error.downcast_ref::<ModelError>() {
        Some(error) => {
            anyhow!("[model.embedding] failed ({:?}). `teamhand doctor` says more", error.class)
        }
        None => error,
    };
    tokio::join!(
        every(BETWEEN_EMBEDDINGS, "embed the knowledge", async || {
            embedder
                .catch_up(store, Duration::from_secs(60), |_, _| {})
                .await
                .map(|()| false)
                .map_err(discreet)
        }),
        every(BETWEEN_PRUNINGS, "delete old vectors", async || embedder
            .tidy(store)
            .await
            .map(|()| false)),
    );
}

/// A chore that says there may be more to do is done again at once.
fn every<'c>(
    period: Duration,
    what: &'c str,
    chore: impl AsyncFn() -> anyhow::Result<bool> + 'c,
) -> LocalBoxFuture<'c, ()> {
    Box::pin(async move {
        let mut complaint = Complaint::default();
        loop {
            match complaint.about(what, Box::pin(chore()).await) {
                Some(true) => tokio::task::yield_now().await,
                _ => sleep(period).await,
            }
        }
    })
}
