//! Limits incoming messages: the rate for each person and room, and the size of the queue.

use std::{
    num::NonZeroU32,
    time::{Duration, Instant},
};

use governor::{DefaultKeyedRateLimiter, Quota};
use moka::{policy::EvictionPolicy, sync::Cache};
use parking_lot::Mutex;
use teamhand_protocol::{Incoming, PersonId, RoomId, RoomKind};

use super::refusals::RefusalReason;
use crate::{
    domain::Limits,
    engine::rate_limit::RateLimit,
    store::{QueueSize, Store, Tx, queue},
};

/// A message over a rate limit is delayed by at most this long, or else refused.
const MAX_DELAY: Duration = Duration::from_secs(30);
const MAX_QUEUE_BYTES_PER_PERSON: i64 = 2 << 20;
const MAX_QUEUE_BYTES: i64 = 128 << 20;
/// Other replicas add to the queue too, so its size is counted again after this long.
const MAX_COUNT_AGE: Duration = Duration::from_secs(5);
/// A queue that looks full is counted again sooner, the shorter it is.
const COUNT_AGE_PER_ROW: Duration = Duration::from_micros(100);

/// The rate limit for another bot in one room, so that two bots cannot keep each other going.
const BOT_QUOTA: Quota = Quota::per_hour(NonZeroU32::new(6).unwrap());

/// A cache for the outcome of counting each recent event. An event whose commit fails is retried,
/// and must count only once.
fn outcome_cache<V: Copy + Send + Sync + 'static>() -> Cache<String, V> {
    // Each retry renews an entry, so that it lasts through an outage of any length.
    let builder = Cache::builder().time_to_idle(Duration::from_secs(120));
    builder.eviction_policy(EvictionPolicy::lru()).max_capacity(10_000).build()
}

pub(super) struct Throttle {
    person: RateLimit,
    room: RateLimit,
    /// For each recent event, when the rate limits let it through, or why they refused it.
    send_times: Cache<String, Result<Instant, RefusalReason>>,
    bots: DefaultKeyedRateLimiter<(PersonId, RoomId)>,
    bot_verdicts: Cache<String, bool>,
    max_per_person: QueueSize,
    max: QueueSize,
    /// The queue's size when it was last counted, plus what this process has added since.
    estimate: Mutex<(QueueSize, Option<Instant>)>,
}

impl Throttle {
    pub fn new(limits: &Limits) -> Self {
        let rate =
            |name, count| RateLimit::with_max_delay(name, Quota::per_minute(count), MAX_DELAY);
        let size = |rows: NonZeroU32, bytes| QueueSize { rows: rows.get().into(), bytes };
        Self {
            person: rate("person", limits.messages_per_minute),
            room: rate("room", limits.room_messages_per_minute()),
            send_times: outcome_cache(),
            bots: DefaultKeyedRateLimiter::keyed(BOT_QUOTA),
            bot_verdicts: outcome_cache(),
            max_per_person: size(limits.queued_per_person(), MAX_QUEUE_BYTES_PER_PERSON),
            max: size(limits.queued_messages, MAX_QUEUE_BYTES),
            estimate: Mutex::default(),
        }
    }

    /// Counts the message against the rate limits that replicas share, and returns its delay, or
    /// None without Redis. Call it outside any transaction. Duplicates of one `event` count once.
    pub async fn count_shared(
        &self,
        store: &Store,
        message: &Incoming,
        event: &str,
    ) -> Result<Option<Duration>, RefusalReason> {
        let person = self.person.shared(&message.author.to_string());
        let room = room_key(message).map(|room| self.room.shared(&room));
        let counts = Vec::from_iter([person].into_iter().chain(room));
        store.cache.reserve(&counts, Some(event)).await.map_err(|(nth, wait)| match nth {
            0 => RefusalReason::PersonRate(wait),
            _ => RefusalReason::RoomRate(wait),
        })
    }

    /// Like [`Self::count_shared`], for this process's own limits. An `event` counts once.
    pub fn count_local(&self, message: &Incoming, event: &str) -> Result<Duration, RefusalReason> {
        let reserve = || self.reserve_local(message).map(|delay| Instant::now() + delay);
        let send_time = self.send_times.get_with_by_ref(event, reserve)?;
        Ok(send_time.saturating_duration_since(Instant::now()))
    }

    /// Whether another bot's message is within its rate limit.
    pub fn admits_bot(&self, message: &Incoming, event: &str) -> bool {
        let key = (message.author.clone(), message.place.room());
        self.bot_verdicts.get_with_by_ref(event, || self.bots.check_key(&key).is_ok())
    }

    fn reserve_local(&self, message: &Incoming) -> Result<Duration, RefusalReason> {
        let own = self.person.reserve_here(&message.author.to_string());
        let own = own.map_err(RefusalReason::PersonRate)?;
        let Some(room) = room_key(message) else { return Ok(own) };
        Ok(own.max(self.room.reserve_here(&room).map_err(RefusalReason::RoomRate)?))
    }

    /// Counts the whole queue if the estimate is too old. Call it outside any transaction. Other
    /// messages go by the old estimate meanwhile.
    pub async fn refresh_estimate(&self, store: &Store) -> anyhow::Result<()> {
        let expected = {
            let (size, counted_at) = &mut *self.estimate.lock();
            let max_age = match reaches(*size, self.max_for_busy()) {
                true => COUNT_AGE_PER_ROW.saturating_mul(size.rows.try_into().unwrap_or(u32::MAX)),
                false => MAX_COUNT_AGE,
            };
            if counted_at.is_some_and(|at| at.elapsed() < max_age.min(MAX_COUNT_AGE)) {
                return Ok(());
            }
            *counted_at = Some(Instant::now());
            *size
        };
        let size = queue::queue_size(store, expected).await?;
        self.estimate.lock().0 = size;
        Ok(())
    }

    /// Checks that the message fits in the queue, and adds it to the estimate. Only the limits on
    /// bytes apply to an edit, since it replaces what was queued.
    pub async fn check_queue(
        &self,
        tx: &mut Tx<'_>,
        message: &Incoming,
        is_edit: bool,
    ) -> anyhow::Result<Result<(), RefusalReason>> {
        let is_full = |size: QueueSize, limit: QueueSize| {
            if is_edit { size.bytes >= limit.bytes } else { reaches(size, limit) }
        };
        let own = queue::own_queue_size(tx, &message.author).await?;
        let all = &mut self.estimate.lock().0;
        if is_full(own, self.max_per_person) {
            return Ok(Err(RefusalReason::OwnQueue));
        }
        if is_full(*all, if is_edit || own.rows == 0 { self.max } else { self.max_for_busy() }) {
            return Ok(Err(RefusalReason::Queue));
        }
        all.rows += i64::from(!is_edit);
        all.bytes += i64::try_from(message.markdown.len())?;
        Ok(Ok(()))
    }

    /// The queue's limit for people who have something in it. The last tenth is kept for the rest.
    fn max_for_busy(&self) -> QueueSize {
        let QueueSize { rows, bytes } = self.max;
        QueueSize { rows: rows - rows / 10, bytes: bytes - bytes / 10 }
    }
}

fn reaches(size: QueueSize, limit: QueueSize) -> bool {
    size.rows >= limit.rows || size.bytes >= limit.bytes
}

/// The key of the room's rate limit. None for a DM, which has only its person's limit.
fn room_key(message: &Incoming) -> Option<String> {
    (message.place.kind != RoomKind::Direct).then(|| message.place.room().to_string())
}
