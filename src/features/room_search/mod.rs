//! Keeps the messages of searchable rooms in the keyword index, and registers `search_rooms` and
//! `!searchable`. Its jobs follow the bot's rooms, read their history, index it and remove it.

mod backfill;
mod buffer;
mod command;
mod indexing;
mod intake;
mod policy;
mod registry;
mod removal;
mod search;
mod tool;

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use futures::future::LocalBoxFuture;
use teamhand_protocol::{Adapter, PersonId};
use tokio::time::{sleep, timeout};

use self::intake::Intake;
pub use self::{
    buffer::PostBuffer,
    policy::SearchPolicy,
    registry::{record_choice, searchability},
};
use crate::{
    engine::{
        commands::Command,
        feature::{Feature, RoomEvent},
        jobs::{ErrorLog, JobContext, POLL_INTERVAL, every},
        rooms::drop_stale_caches,
        tools::Tool,
    },
    store::{Cutoffs, Store, Tx, Wakeup},
    text::Secrets,
};

/// How often indexing runs. It can be infrequent, since a search first indexes what it needs.
const INDEX_INTERVAL: Duration = Duration::from_secs(10);
/// How often the other jobs look for work that no event has told this process of.
const IDLE_INTERVAL: Duration = Duration::from_secs(60);
/// The rooms are not listed more often than this, however many people join and leave.
const MIN_SYNC_INTERVAL: Duration = Duration::from_secs(3);

pub struct RoomSearchFeature {
    policy: Arc<SearchPolicy>,
    secrets: Secrets,
    intake: Intake,
}

impl RoomSearchFeature {
    pub fn new(policy: Arc<SearchPolicy>, secrets: Secrets, buffer: Arc<PostBuffer>) -> Self {
        Self { policy, secrets, intake: Intake::new(buffer) }
    }

    /// Syncs every platform's rooms. One platform's failure does not hold up the others.
    async fn sync_rooms(&self, context: &JobContext<'_>) -> anyhow::Result<()> {
        let mut outcome = drop_stale_caches(context.platforms, context.store).await;
        for adapter in context.platforms.adapters {
            outcome = outcome.and(registry::sync(context.store, &self.policy, &**adapter).await);
        }
        outcome
    }
}

#[async_trait]
impl Feature for RoomSearchFeature {
    fn tools(&self) -> Vec<Tool> {
        vec![tool::tool(self.policy.clone(), self.intake.buffer.clone())]
    }

    fn commands(&self) -> Vec<Command> {
        vec![command::command(self.policy.clone())]
    }

    async fn observe(
        &self,
        store: &Store,
        adapter: &dyn Adapter,
        event: RoomEvent<'_>,
    ) -> anyhow::Result<()> {
        self.intake.observe((store, &self.policy), adapter, event).await
    }

    fn jobs<'a>(&'a self, context: &'a JobContext<'a>) -> Vec<LocalBoxFuture<'a, ()>> {
        let (store, policy) = (context.store, &*self.policy);
        let mut jobs = vec![
            on_wakeup(store, Wakeup::RoomList, "list the rooms to index", async move || {
                self.sync_rooms(context).await?;
                sleep(MIN_SYNC_INTERVAL).await;
                Ok(None)
            }),
            on_wakeup(store, Wakeup::RoomHistory, "remove a room's messages", async move || {
                Ok(removal::remove_from_closed_room(store, policy).await?.then_some(Duration::ZERO))
            }),
            Box::pin(self.intake.buffer.flush_regularly(store)),
            every(INDEX_INTERVAL, "index rooms' messages", async move || {
                indexing::index_waiting(store, context.routes).await
            }),
        ];
        for adapter in context.platforms.adapters.iter().filter(|it| it.rooms().is_some()) {
            jobs.push(on_wakeup(
                store,
                Wakeup::RoomHistory,
                "read rooms' history",
                async move || {
                    backfill::read_next_page((store, policy), &self.secrets, &**adapter).await
                },
            ));
        }
        jobs
    }

    async fn erase(&self, tx: &mut Tx<'_>, person: &PersonId) -> anyhow::Result<u64> {
        removal::erase(tx, person).await
    }

    async fn apply_retention(&self, store: &Store, cutoffs: &Cutoffs) -> anyhow::Result<()> {
        removal::apply_retention(store, &self.policy, cutoffs).await
    }
}

/// Runs a job for ever: at each wakeup, after the time that it returns, and else once a minute.
/// After a failure it waits longer each time. `what` completes the words "cannot" in the log.
fn on_wakeup<'a>(
    store: &Store,
    wakeup: Wakeup,
    what: &'a str,
    job: impl AsyncFn() -> anyhow::Result<Option<Duration>> + 'a,
) -> LocalBoxFuture<'a, ()> {
    let mut woken = store.wakeups.listen(wakeup);
    Box::pin(async move {
        let (mut errors, mut retry_delay) = (ErrorLog::default(), POLL_INTERVAL);
        loop {
            woken.mark_unchanged();
            match errors.report(what, Box::pin(job()).await) {
                Some(wait) => {
                    retry_delay = POLL_INTERVAL;
                    let wait = wait.unwrap_or(IDLE_INTERVAL).min(IDLE_INTERVAL);
                    let _ = timeout(wait, woken.changed()).await;
                }
                None => {
                    sleep(retry_delay).await;
                    retry_delay = IDLE_INTERVAL.min(retry_delay * 2);
                }
            }
        }
    })
}
