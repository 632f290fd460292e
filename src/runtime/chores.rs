//! What has to be done from time to time. Any replica may do each.

use std::time::Duration;

use teamhand_protocol::Route;
use tokio::time::sleep;

use super::{Complaint, POLL};
use crate::{agent::Agent, approvals, schedules, store::RetentionConfig};

/// A search indexes what it needs by itself, so this can wait for batches to build up.
const BETWEEN_INDEXINGS: Duration = Duration::from_secs(10);
const BETWEEN_PRUNINGS: Duration = Duration::from_secs(3_600);

/// Never returns.
pub async fn keep_doing(agent: &Agent, routes: &[Route], retention: &RetentionConfig) {
    let store = &agent.store;
    let once = |done: anyhow::Result<()>| done.map(|()| false);
    // The turn that a process was started for goes first.
    sleep(POLL).await;
    tokio::join!(
        every(POLL, "remind people of requests", async || once(
            approvals::remind_and_expire(store).await
        )),
        every(POLL, "fire schedules", async || once(schedules::tick(store, routes).await)),
        every(POLL, "read quiet conversations", async || agent.reflect().await),
        every(BETWEEN_INDEXINGS, "index the history", async || store.index_history().await),
        every(BETWEEN_PRUNINGS, "apply [retention]", async || once(
            store.apply_retention(retention).await
        )),
    );
}

/// A chore that says there may be more to do is done again at once.
async fn every(period: Duration, what: &str, chore: impl AsyncFn() -> anyhow::Result<bool>) {
    let mut complaint = Complaint::default();
    loop {
        if complaint.about(what, chore().await) != Some(true) {
            sleep(period).await;
        }
    }
}
