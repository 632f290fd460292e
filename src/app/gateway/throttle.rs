//! How fast a person and a room may send, and how much may wait.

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

/// A message that is over a rate waits for its turn, unless that is further off than this.
const MAX_DELAY: Duration = Duration::from_secs(30);
const MAX_BYTES_PER_PERSON: i64 = 2 << 20;
const MAX_BYTES: i64 = 128 << 20;
/// Other replicas add to the queue too, so its size is counted again after this long.
const MAX_COUNT_AGE: Duration = Duration::from_secs(5);
/// A queue that looks full is counted again sooner, the shorter it is.
const COUNT_AGE_PER_ROW: Duration = Duration::from_micros(100);

/// What an admitted bot may send in one room, so that two bots cannot keep each other going.
const BOT_QUOTA: Quota = Quota::per_hour(NonZeroU32::new(6).unwrap());

/// The outcome of counting each recent event. An event whose commit fails is retried, and must
/// count only once.
struct Counted<V>(Cache<String, V>);

impl<V: Copy + Send + Sync + 'static> Counted<V> {
    fn new() -> Self {
        // Each retry renews an entry, so that it lasts through an outage of any length.
        let builder = Cache::builder().time_to_idle(Duration::from_secs(120));
        Self(builder.eviction_policy(EvictionPolicy::lru()).max_capacity(10_000).build())
    }

    fn count_once(&self, event: &str, count: impl FnOnce() -> V) -> V {
        self.0.get_with_by_ref(event, count)
    }
}

pub(super) struct Throttle {
    person: RateLimit,
    room: RateLimit,
    send_times: Counted<Result<Instant, RefusalReason>>,
    bots: DefaultKeyedRateLimiter<(PersonId, RoomId)>,
    bot_verdicts: Counted<bool>,
    max_of_one: QueueSize,
    max: QueueSize,
    /// The queue's size when it was last counted, plus what this process has added since.
    estimate: Mutex<(QueueSize, Option<Instant>)>,
}

impl Throttle {
    pub fn new(limits: &Limits) -> Self {
        let rate =
            |name, count| RateLimit::with_max_delay(name, Quota::per_minute(count), MAX_DELAY);
        Self {
            person: rate("person", limits.messages_per_minute),
            room: rate("room", limits.room_messages_per_minute()),
            send_times: Counted::new(),
            bots: DefaultKeyedRateLimiter::keyed(BOT_QUOTA),
            bot_verdicts: Counted::new(),
            max_of_one: QueueSize {
                rows: limits.queued_per_person().get().into(),
                bytes: MAX_BYTES_PER_PERSON,
            },
            max: QueueSize { rows: limits.queued_messages.get().into(), bytes: MAX_BYTES },
            estimate: Mutex::default(),
        }
    }

    /// Says how long the message has to wait, or None without Redis. It asks Redis, and so comes
    /// before any transaction. Copies of one `event` count once.
    pub async fn count_shared(
        &self,
        store: &Store,
        message: &Incoming,
        event: &str,
    ) -> Result<Option<Duration>, RefusalReason> {
        let person = self.person.shared(&message.author.to_string());
        let room = room(message).map(|room| self.room.shared(&room));
        let counts = Vec::from_iter([person].into_iter().chain(room));
        store.cache.reserve(&counts, Some(event)).await.map_err(|(nth, wait)| match nth {
            0 => RefusalReason::PersonRate(wait),
            _ => RefusalReason::RoomRate(wait),
        })
    }

    /// The same in this process. Retries of one `event` count once.
    pub fn count_here(&self, message: &Incoming, event: &str) -> Result<Duration, RefusalReason> {
        let reserve = || self.reserve_here(message).map(|delay| Instant::now() + delay);
        let send_time = self.send_times.count_once(event, reserve)?;
        Ok(send_time.saturating_duration_since(Instant::now()))
    }

    /// Whether another bot's message is within its rate.
    pub fn admits_bot(&self, message: &Incoming, event: &str) -> bool {
        let key = (message.author.clone(), message.place.room());
        self.bot_verdicts.count_once(event, || self.bots.check_key(&key).is_ok())
    }

    fn reserve_here(&self, message: &Incoming) -> Result<Duration, RefusalReason> {
        let own = self.person.reserve_here(&message.author.to_string());
        let own = own.map_err(RefusalReason::PersonRate)?;
        let Some(room) = room(message) else { return Ok(own) };
        Ok(own.max(self.room.reserve_here(&room).map_err(RefusalReason::RoomRate)?))
    }

    /// Counts the whole queue if the estimate is too old. It comes before any transaction, and other
    /// messages go by the estimate meanwhile.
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

    pub async fn check_queue(
        &self,
        tx: &mut Tx<'_>,
        message: &Incoming,
    ) -> anyhow::Result<Result<(), RefusalReason>> {
        let own = queue::own_queue_size(tx, &message.author).await?;
        let all = &mut self.estimate.lock().0;
        if reaches(own, self.max_of_one) {
            return Ok(Err(RefusalReason::OwnQueue));
        }
        if reaches(*all, if own.rows == 0 { self.max } else { self.max_for_busy() }) {
            return Ok(Err(RefusalReason::Queue));
        }
        all.rows += 1;
        all.bytes += i64::try_from(message.markdown.len())?;
        Ok(Ok(()))
    }

    /// An edit takes the place of what waited before it, so only the bounds on bytes apply.
    pub async fn check_edit(
        &self,
        tx: &mut Tx<'_>,
        message: &Incoming,
    ) -> anyhow::Result<Result<(), RefusalReason>> {
        let own = queue::own_queue_size(tx, &message.author).await?;
        let all = &mut self.estimate.lock().0;
        if own.bytes >= self.max_of_one.bytes {
            return Ok(Err(RefusalReason::OwnQueue));
        }
        if all.bytes >= self.max.bytes {
            return Ok(Err(RefusalReason::Queue));
        }
        all.bytes += i64::try_from(message.markdown.len())?;
        Ok(Ok(()))
    }

    /// The last tenth of the queue is kept for people who have nothing in it.
    fn max_for_busy(&self) -> QueueSize {
        let QueueSize { rows, bytes } = self.max;
        QueueSize { rows: rows - rows / 10, bytes: bytes - bytes / 10 }
    }
}

fn reaches(size: QueueSize, limit: QueueSize) -> bool {
    size.rows >= limit.rows || size.bytes >= limit.bytes
}

/// A DM has only its person's limit.
fn room(message: &Incoming) -> Option<String> {
    (message.place.kind != RoomKind::Direct).then(|| message.place.room().to_string())
}
