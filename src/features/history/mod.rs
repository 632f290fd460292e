//! Registers `history_search`, a job that copies past conversations from the journal (the event
//! log) into a search index, and their deletion on erasure or expiry.

pub mod excerpt;
mod search;
mod storage;
#[cfg(test)]
mod tests;
mod tool;
mod withheld;

use std::time::Duration;

use async_trait::async_trait;
use futures::future::LocalBoxFuture;
use teamhand_protocol::{Adapter, PersonId, Revision};

use crate::{
    engine::{
        feature::{Feature, RoomEvent},
        jobs::{JobContext, every},
        rooms::revisions,
        tools::Tool,
    },
    store::{Cutoffs, DAY_MS, Store, Tx, erasure, retention},
};

/// How often indexing runs. It can be infrequent, since a search first indexes what it needs.
const INDEX_INTERVAL: Duration = Duration::from_secs(10);
/// After a batch the job pauses this many times as long as the batch took, up to a cap.
const PAUSE_FACTOR: u32 = 4;

pub struct HistoryFeature;

#[async_trait]
impl Feature for HistoryFeature {
    fn tools(&self) -> Vec<Tool> {
        vec![tool::tool()]
    }

    fn jobs<'a>(&'a self, context: &'a JobContext<'a>) -> Vec<LocalBoxFuture<'a, ()>> {
        vec![every(INDEX_INTERVAL, "index the history", async || {
            storage::index_history(context.store, PAUSE_FACTOR).await
        })]
    }

    async fn observe(
        &self,
        store: &Store,
        _: &dyn Adapter,
        event: RoomEvent<'_>,
    ) -> anyhow::Result<()> {
        let (key, text) = match event {
            RoomEvent::Posted(..) | RoomEvent::Changed(_) | RoomEvent::Reacted(_) => return Ok(()),
            RoomEvent::Revised(Revision::Deleted { room, id }) => (revisions::key(room, id), None),
            RoomEvent::Revised(Revision::Edited { message, .. }) => {
                (revisions::key(&message.place.room(), &message.id), Some(&message.markdown))
            }
        };
        storage::revise(store, &key, text.map(String::as_str)).await
    }

    async fn erase(&self, tx: &mut Tx<'_>, person: &PersonId) -> anyhow::Result<u64> {
        erasure::delete_rows(tx, &["DELETE FROM history WHERE owner = $1"], person).await
    }

    async fn apply_retention(&self, store: &Store, cutoffs: &Cutoffs) -> anyhow::Result<()> {
        let Some(before) = cutoffs.history else { return Ok(()) };
        while storage::delete_history_before(store, before).await? > 0 {}
        // A `forgotten` record hides exchanges from searches, including repeats up to 30 days
        // later. It can be deleted once all of those have been.
        let delete = "DELETE FROM forgotten WHERE created_at < $1";
        retention::prune(store, &[delete], before - 30 * DAY_MS).await
    }
}
