//! Work that a room's messages start: watches, and the questions of a room that listens. A message is
//! filtered by rule as it comes in, then by the small model where a rule cannot tell, and only then
//! starts a run.

mod dislikes;
mod firing;
mod intake;
mod job;
mod listening;
mod new_run;
mod preview;
mod rule;
mod screening;
mod selection;
mod storage;
mod storms;
mod tool;

use std::sync::Arc;

use async_trait::async_trait;
use futures::future::LocalBoxFuture;
use teamhand_protocol::{Adapter, PersonId};

use crate::{
    domain::Limits,
    engine::{
        feature::{Feature, RoomEvent, SessionState},
        jobs::JobContext,
        room_rules::RoomRules,
        session::ActiveSession,
        tools::Tool,
    },
    store::{Cutoffs, Store, Tx, erasure, retention},
};

pub struct WatchesFeature {
    rules: Arc<RoomRules>,
    limits: Arc<Limits>,
}

impl WatchesFeature {
    pub fn new(rules: Arc<RoomRules>, limits: &Limits) -> Self {
        Self { rules, limits: limits.clone().into() }
    }
}

#[async_trait]
impl Feature for WatchesFeature {
    fn tools(&self) -> Vec<Tool> {
        vec![tool::tool(self.limits.clone())]
    }

    async fn session_state(
        &self,
        session: &ActiveSession<'_>,
    ) -> anyhow::Result<Option<Box<dyn SessionState>>> {
        Ok(session.gate.caller.is_listening().then(|| Box::new(listening::AnswerCheck) as _))
    }

    async fn observe(
        &self,
        store: &Store,
        adapter: &dyn Adapter,
        event: RoomEvent<'_>,
    ) -> anyhow::Result<()> {
        match event {
            _ if adapter.rooms().is_none() => Ok(()),
            RoomEvent::Posted(message, at) => {
                Box::pin(intake::posted(store, &self.rules, message, at)).await
            }
            RoomEvent::Reacted(reaction) => Box::pin(intake::reacted(store, reaction)).await,
            RoomEvent::Revised(revision) => Box::pin(intake::revised(store, revision)).await,
            RoomEvent::Changed(_) => Ok(()),
        }
    }

    fn jobs<'a>(&'a self, context: &'a JobContext<'a>) -> Vec<LocalBoxFuture<'a, ()>> {
        vec![Box::pin(job::run(context))]
    }

    async fn erase(&self, tx: &mut Tx<'_>, person: &PersonId) -> anyhow::Result<u64> {
        erasure::delete_rows(tx, &["DELETE FROM watched_messages WHERE owner = $1"], person).await
    }

    async fn apply_retention(&self, store: &Store, cutoffs: &Cutoffs) -> anyhow::Result<()> {
        // A question can wait for a reply for a week, and then for its watch's rate for a day.
        let old = "DELETE FROM watched_messages
            WHERE happened_at < $1 AND (due_at IS NULL OR happened_at < $1 - 86400000)";
        retention::prune(store, &[old], cutoffs.leftovers).await
    }
}
