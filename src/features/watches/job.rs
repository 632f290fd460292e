//! The background job that claims each watcher's due messages as a batch, keeps the claim while they
//! are worked on, and retries after a failure. Any replica may run it.

use std::time::Duration;

use anyhow::Context;
use futures::{StreamExt, stream};
use tokio::time::sleep;

use super::{
    firing::{Batch, ids_of},
    intake::gathering_time,
    storage::{self, CLAIM_TIME, Watcher},
};
use crate::{
    domain::WatchEvent,
    engine::jobs::{ErrorLog, JobContext, POLL_INTERVAL},
    features::schedules::{self},
};

const MAX_CONCURRENT: usize = 8;
/// The wait after a failure, which grows by as much each time.
const RETRY_DELAY: Duration = Duration::from_secs(15);
const MAX_ATTEMPTS: i64 = 20;

/// Runs for ever. A slow model call for one room holds up no other.
pub async fn run(context: &JobContext<'_>) {
    let polls = stream::unfold(ErrorLog::default(), async |mut errors| {
        sleep(POLL_INTERVAL).await;
        let due = errors
            .report("look for watched messages", storage::due(context.store, context.routes).await);
        Some((stream::iter(due.unwrap_or_default()), errors))
    });
    let handle = |watcher: Watcher| async move {
        if let Err(error) = Box::pin(handle(context, &watcher)).await {
            tracing::warn!(room = %watcher.room, watch = watcher.key(), "cannot act on a room's messages yet: {error:#}");
        }
    };
    polls.flatten().for_each_concurrent(MAX_CONCURRENT, handle).await;
}

async fn handle(context: &JobContext<'_>, watcher: &Watcher) -> anyhow::Result<()> {
    let store = context.store;
    let schedule = match &watcher.watch {
        Some(id) => schedules::storage::schedule(store.on(), id).await?,
        None => None,
    };
    let event = schedule.as_ref().and_then(|it| it.watch.as_ref()).map(|watch| &watch.on);
    let ahead = if let Some(WatchEvent::Unanswered { .. }) = event {
        Duration::ZERO
    } else {
        gathering_time(store)
    };
    let messages = storage::claim(store, watcher, ahead).await?;
    let Some(first) = messages.first() else { return Ok(()) };
    let (place, attempts, ids) = (first.address.place.clone(), first.attempts, ids_of(&messages));
    let given_up = Vec::from_iter(
        messages.iter().filter(|it| it.attempts >= MAX_ATTEMPTS).map(|it| it.address.id.clone()),
    );
    let adapter =
        context.platforms.adapter(place.platform).context("its platform is not connected")?;
    let rooms = adapter.rooms().context("its platform's rooms cannot be read")?;
    let batch = Batch { context, watcher, schedule, adapter, rooms };

    let renew_claim = async {
        loop {
            sleep(CLAIM_TIME / 3).await;
            storage::hold(store, watcher, &ids, CLAIM_TIME, false).await?;
        }
    };
    let outcome = tokio::select! {
        outcome = batch.start_runs(&place, messages) => outcome,
        failed = renew_claim => failed,
    };
    match &outcome {
        Ok(wait) => storage::hold(store, watcher, &ids, *wait, false).await?,
        Err(_) => {
            storage::finish(store.on(), watcher, &given_up).await?;
            storage::hold(store, watcher, &ids, RETRY_DELAY * (attempts as u32 + 1), true).await?
        }
    }
    outcome.map(drop)
}
