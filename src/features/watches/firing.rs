//! The job that turns waiting messages into runs. It takes one watcher's messages as a batch, applies
//! its rate and budget, checks and screens them, and queues the runs in the transaction that marks the
//! messages as dealt with. Any replica may run it.

use std::time::Duration;

use anyhow::Context;
use futures::{StreamExt, stream};
use itertools::Itertools;
use jiff::{SignedDuration, Timestamp};
use rust_i18n::t;
use teamhand_protocol::{
    Adapter, Content, Destination, Membership, MessageDetails, MessageId, PastMessage, PersonId,
    Place, Rooms, SendError,
};
use tokio::time::sleep;

use super::{
    intake::{MAX_AGE, gathering_time},
    listening::is_unanswered,
    rule, screening,
    storage::{self, CLAIM_TIME, Started, WatchedMessage, Watcher},
    storms::{self, JOIN_WINDOW_MS},
};
use crate::{
    domain::{Listen, ScheduledRun, Trigger, Watch, WatchEvent, Watched},
    engine::{
        budgets::{self, DailyCap},
        jobs::{ErrorLog, JobContext, POLL_INTERVAL},
        scheduled_runs,
    },
    features::schedules::{self, Schedule},
    store::{Outgoing, Tx, outbox},
    text::urls,
};

const MAX_CONCURRENT: usize = 8;
const HOUR_MS: i64 = 3_600_000;
const ANSWERS_PER_HOUR: usize = 30;
/// The wait after a failure, which grows by as much each time.
const RETRY_DELAY: Duration = Duration::from_secs(15);
const MAX_ATTEMPTS: i64 = 20;
const MAX_MESSAGES_SHOWN: usize = 20;
/// A bot's message that comes during a run, or this soon after it, may be its reaction to that run.
const REACTION_TIME_MS: i64 = 60_000;
/// After so many runs in a row that such messages started, the next one starts none.
const MAX_CHAIN: i64 = 4;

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

fn ids_of(messages: &[WatchedMessage]) -> Vec<MessageId> {
    messages.iter().map(|it| it.address.id.clone()).collect()
}

/// One watcher's claimed messages are worked on with this.
struct Batch<'b> {
    context: &'b JobContext<'b>,
    watcher: &'b Watcher,
    /// None for a room that listens, and for a watch that was cancelled.
    schedule: Option<Schedule>,
    adapter: &'b dyn Adapter,
    rooms: &'b dyn Rooms,
}

/// A run that is ready to be queued.
struct Firing {
    first: MessageId,
    owner: PersonId,
    place: Place,
    run: ScheduledRun,
}

impl Batch<'_> {
    fn watch(&self) -> Option<&Watch> {
        self.schedule.as_ref()?.watch.as_ref()
    }

    /// Returns how long the messages that it has not dealt with have to wait.
    async fn start_runs(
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

        let mut groups = self.group(self.select(messages, &caps).await?, &started, now);
        let over_rate = ids_of(&groups.split_off(groups.len().min(rate - started.len())).concat());
        done.retain(|id| !over_rate.contains(id));
        let chain = self.chain(groups.first().map(|group| group[0].at), started.first()).await?;
        let mut firings = Vec::new();
        for group in groups.iter().filter(|_| chain <= MAX_CHAIN) {
            firings.extend(self.firing(group).await?);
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
        for Firing { first, owner, place, run } in firings {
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

    /// Keeps the messages that are worth a run. The cheaper check of each kind comes first.
    async fn select(
        &self,
        mut messages: Vec<WatchedMessage>,
        caps: &[DailyCap],
    ) -> anyhow::Result<Vec<WatchedMessage>> {
        messages.retain(|it| self.is_current(it));
        if self.watch().is_some_and(|watch| watch.on == WatchEvent::BotMessage) {
            return Ok(messages);
        }
        let (context, messages) = (self.context, self.by_admitted(messages).await?);
        let Some((schedule, watch)) = self.schedule.as_ref().zip(self.watch()) else {
            // After a failure the next author pays, since the last one's budget may be spent.
            let attempts = messages.first().map_or(0, |it| it.attempts as usize);
            let Some(payer) =
                messages.iter().map(|it| it.by.clone()).unique().cycle().nth(attempts)
            else {
                return Ok(messages);
            };
            return self
                .unanswered(
                    screening::screen(
                        context,
                        (&payer, caps),
                        screening::IS_FOR_DOCUMENTS,
                        messages,
                    )
                    .await?,
                )
                .await;
        };
        let payer = (&schedule.owner, caps);
        match watch.on {
            WatchEvent::Message if watch.contains.is_none() => {
                screening::screen(context, payer, &screening::is_for_task(&schedule.task), messages)
                    .await
            }
            WatchEvent::Unanswered { .. } => {
                screening::screen(
                    context,
                    payer,
                    screening::IS_QUESTION,
                    self.unanswered(messages).await?,
                )
                .await
            }
            _ => Ok(messages),
        }
    }

    /// False for a message that has waited too long, or that came before the watch was last switched on.
    fn is_current(&self, message: &WatchedMessage) -> bool {
        let wait = match self.watch() {
            Some(Watch { on: WatchEvent::Unanswered { minutes }, .. }) => {
                SignedDuration::from_mins(minutes.get().into())
            }
            _ => SignedDuration::ZERO,
        };
        Timestamp::now().duration_since(message.at) < MAX_AGE + wait
            && self.schedule.as_ref().is_none_or(|it| it.watching_since <= Some(message.at))
    }

    /// Keeps those of people who may use the bot there.
    async fn by_admitted(
        &self,
        messages: Vec<WatchedMessage>,
    ) -> anyhow::Result<Vec<WatchedMessage>> {
        let mut kept = Vec::new();
        for message in messages {
            let profile = unless_gone(self.adapter.profile(&message.by).await)?
                .filter(|it| it.membership != Membership::Bot);
            kept.extend(
                profile
                    .is_some_and(|it| {
                        self.context.platforms.access.admit(&it, &message.address.place).is_ok()
                    })
                    .then_some(message),
            );
        }
        Ok(kept)
    }

    async fn unanswered(
        &self,
        messages: Vec<WatchedMessage>,
    ) -> anyhow::Result<Vec<WatchedMessage>> {
        let mut kept = Vec::new();
        for message in messages {
            kept.extend(
                is_unanswered(self.context.store, self.adapter, &message.address, &message.by)
                    .await?
                    .then_some(message),
            );
        }
        Ok(kept)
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
        let recent =
            started.iter().filter(|run| now - run.at < JOIN_WINDOW_MS).map(|run| &run.wording);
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

    /// None if the group's first message is gone, or turns out not to meet the rule.
    async fn firing(&self, group: &[WatchedMessage]) -> anyhow::Result<Option<Firing>> {
        let WatchedMessage { address, by, text, at, .. } = &group[0];
        let Some(place) = unless_gone(self.rooms.thread_of(address).await)? else {
            return Ok(None);
        };
        let first = address.id.clone();
        let Some((schedule, watch)) = self.schedule.as_ref().zip(self.watch()) else {
            let run = ScheduledRun::new(
                Trigger::Question(address.clone()),
                text.clone(),
                *at,
                String::new(),
            );
            return Ok(Some(Firing {
                first,
                owner: by.clone(),
                place,
                run: ScheduledRun { typed_urls: urls(text).collect(), ..run },
            }));
        };
        let mut messages =
            Vec::from_iter(group.iter().take(MAX_MESSAGES_SHOWN).map(as_past_message));
        let mut cause = match (&watch.on, group.len()) {
            (WatchEvent::Reaction { emoji }, _) => {
                format!("<@{by}> reacted to that message with {emoji}.")
            }
            (WatchEvent::Unanswered { minutes }, _) => {
                format!("Nobody has replied to that question in {minutes} minutes.")
            }
            (_, 1) => "That message was posted in this room.".into(),
            (_, count) => format!(
                "{count} messages were posted in this room together. Treat them as one matter."
            ),
        };
        if group.len() > messages.len() {
            cause += " Those are the first. If you need the rest, find_tools brings in read_room.";
        }
        if let WatchEvent::Reaction { .. } = watch.on {
            let found = self
                .rooms
                .message(address)
                .await?
                .filter(|it| rule::has_required_text(watch, &it.markdown));
            let Some(mut message) = found else { return Ok(None) };
            self.context.hooks.after_tool(&mut message.markdown);
            messages = vec![message];
        }
        let watched = Some(Watched { limits: watch.limits.clone(), cause, messages });
        Ok(Some(Firing {
            first,
            owner: schedule.owner.clone(),
            place,
            run: ScheduledRun { watched, ..schedule.run(Timestamp::now()) },
        }))
    }
}

fn as_past_message(WatchedMessage { address, by, text, at, .. }: &WatchedMessage) -> PastMessage {
    let details = MessageDetails { author: Some(by.clone()), ..MessageDetails::default() };
    PastMessage {
        id: address.id.clone(),
        author: String::new(),
        is_own: false,
        at: at.as_millisecond(),
        markdown: text.clone(),
        files: Vec::new(),
        details,
    }
}

/// Turns a platform's final refusal into None, since trying again would not help.
fn unless_gone<T>(result: Result<T, SendError>) -> Result<Option<T>, SendError> {
    match result {
        Err(SendError::Permanent(_)) => Ok(None),
        other => other.map(Some),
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
