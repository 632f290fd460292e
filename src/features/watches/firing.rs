//! Turns one watcher's claimed messages into runs. It applies the rate and the budgets, joins storms and
//! breaks loops, and queues the runs in the transaction that marks the messages as dealt with.

use std::time::Duration;

use jiff::Timestamp;
use rust_i18n::t;
use teamhand_protocol::{Adapter, Content, Destination, MessageId, Place, Rooms};

use super::{
    new_run::NewRun,
    selection::Selector,
    storage::{self, Started, WatchedMessage, Watcher},
    storms::{self},
};
use crate::{
    domain::{Listen, Watch, WatchEvent},
    engine::{
        budgets::{self, DailyCap},
        jobs::JobContext,
        scheduled_runs,
    },
    features::schedules::{self, Schedule},
    store::{Outgoing, Tx, outbox},
};

const HOUR_MS: i64 = 3_600_000;
const ANSWERS_PER_HOUR: usize = 30;
/// A bot's message that comes during a run, or this soon after it, may be its reaction to that run.
const REACTION_TIME_MS: i64 = 60_000;
/// After so many runs in a row that such messages started, the next one starts none.
const MAX_CHAIN: i64 = 4;

pub fn ids_of(messages: &[WatchedMessage]) -> Vec<MessageId> {
    messages.iter().map(|it| it.address.id.clone()).collect()
}

/// What one watcher's batch of messages is worked on with.
pub struct Batch<'b> {
    pub context: &'b JobContext<'b>,
    pub watcher: &'b Watcher,
    /// None for a room that listens, and for a watch that was cancelled.
    pub schedule: Option<Schedule>,
    pub adapter: &'b dyn Adapter,
    pub rooms: &'b dyn Rooms,
}

impl Batch<'_> {
    fn watch(&self) -> Option<&Watch> {
        self.schedule.as_ref()?.watch.as_ref()
    }

    /// Returns how long the messages that it has not dealt with have to wait.
    pub async fn start_runs(
        &self,
        place: &Place,
        messages: Vec<WatchedMessage>,
    ) -> anyhow::Result<Duration> {
        let (store, watcher, mut done) = (self.context.store, self.watcher, ids_of(&messages));
        let Some(caps) = self.caps_if_active(place).await? else {
            return storage::finish(store.on(), watcher, &done).await.map(|()| Duration::ZERO);
        };
        let now = Timestamp::now().as_millisecond();
        let started = storage::started_since(store.on(), watcher, now - HOUR_MS).await?;
        let rate =
            self.watch().map_or(ANSWERS_PER_HOUR, |watch| watch.runs_per_hour.get() as usize);
        if let Some(oldest) = started.get(rate - 1) {
            return Ok(Duration::from_millis((oldest.at + HOUR_MS - now).unsigned_abs()));
        }

        let selector = Selector {
            context: self.context,
            adapter: self.adapter,
            schedule: self.schedule.as_ref(),
        };
        let mut groups = self.group(selector.select(messages, &caps).await?, &started, now);
        let over_rate = ids_of(&groups.split_off(groups.len().min(rate - started.len())).concat());
        done.retain(|id| !over_rate.contains(id));
        let chain = self.chain(groups.first().map(|group| group[0].at), started.first()).await?;
        let mut runs = Vec::new();
        for group in groups.iter().filter(|_| chain <= MAX_CHAIN) {
            runs.extend(
                NewRun::of((self.rooms, self.context.hooks), self.schedule.as_ref(), group).await?,
            );
        }

        let mut tx = store.begin().await?;
        if let Some(schedule) = &self.schedule {
            // Another replica may have started a run that these should join, or the watch may have changed.
            let current = schedules::storage::lock_schedule(&mut tx, &schedule.id).await?;
            let is_same = current.is_some_and(|it| {
                (it.owner, it.watching_since) == (schedule.owner.clone(), schedule.watching_since)
            });
            if !is_same
                || storage::started_since(tx.on(), watcher, now - HOUR_MS).await?.len()
                    != started.len()
            {
                return Ok(Duration::ZERO);
            }
            if chain > MAX_CHAIN {
                notify_once_a_day(&mut tx, schedule, "watches.loop_broken").await?;
            }
        }
        for NewRun { first, owner, place, run } in runs {
            if storage::mark_started(&mut tx, watcher, &first, chain).await? {
                scheduled_runs::enqueue(&mut tx, &watcher.run_key(&first), &owner, &place, run)
                    .await?;
            }
        }
        storage::finish(tx.on(), watcher, &done).await?;
        tx.commit().await.map(|()| Duration::ZERO)
    }

    /// The budgets that its work counts against. None if it is switched off, or one of them is spent.
    async fn caps_if_active(&self, place: &Place) -> anyhow::Result<Option<Vec<DailyCap>>> {
        let JobContext { store, platforms, budgets, .. } = self.context;
        let setup = platforms.rules.setup(store, place).await?;
        let is_on = match &self.schedule {
            Some(schedule) => !schedule.is_paused(),
            None => self.watcher.watch.is_none() && setup.listen == Listen::Questions,
        };
        if !is_on || platforms.access.admit_room(place).is_err() {
            return Ok(None);
        }
        let mut caps = DailyCap::all(place, setup.tokens_per_day, None);
        caps.extend(
            self.watch().map(|watch| DailyCap::of_watch(self.watcher.key(), &watch.limits)),
        );
        let mut tx = store.begin().await?;
        if budgets::spent_cap(&mut tx, budgets, &caps).await?.is_none() {
            return Ok(Some(caps));
        }
        if let Some(schedule) = &self.schedule {
            notify_once_a_day(&mut tx, schedule, "watches.out_of_budget").await?;
        }
        tx.commit().await.map(|()| None)
    }

    fn group(
        &self,
        messages: Vec<WatchedMessage>,
        started: &[Started],
        now: i64,
    ) -> Vec<Vec<WatchedMessage>> {
        let Some(Watch { on: WatchEvent::BotMessage, .. }) = self.watch() else {
            return messages.into_iter().map(|message| vec![message]).collect();
        };
        let recent = started.iter().map(|run| (&run.wording, now - run.at));
        storms::group(messages, |it| &it.wording, &Vec::from_iter(recent))
    }

    /// How many runs in a row, with the one that a message of this time would start, look like a loop with another bot.
    async fn chain(
        &self,
        posted_at: Option<Timestamp>,
        last: Option<&Started>,
    ) -> anyhow::Result<i64> {
        let is_by_bot = self.watch().is_some_and(|watch| watch.on == WatchEvent::BotMessage);
        let Some((posted_at, last)) =
            posted_at.map(Timestamp::as_millisecond).zip(last).filter(|_| is_by_bot)
        else {
            return Ok(0);
        };
        let ended_at =
            storage::end_of_run(self.context.store, &self.watcher.run_key(&last.message)).await?;
        // A run that waits for a click causes nothing meanwhile.
        let end = ended_at.unwrap_or(last.at + REACTION_TIME_MS);
        let follows = (last.at + 1..end + REACTION_TIME_MS).contains(&posted_at);
        Ok(if follows { last.chain + 1 } else { 0 })
    }
}

async fn notify_once_a_day(tx: &mut Tx<'_>, schedule: &Schedule, key: &str) -> anyhow::Result<()> {
    let Schedule { id, owner, place, task, .. } = schedule;
    let notice = Content::Failure(t!(key, what = schedule.trigger().title(task)).into());
    let notice = Outgoing::new(Destination::private(owner, place), notice);
    outbox::post(
        tx,
        owner,
        place,
        &notice.once(format!("{key}/{id}/{}", Timestamp::now().strftime("%F"))),
    )
    .await
}
