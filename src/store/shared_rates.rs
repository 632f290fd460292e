//! Rate limits that replicas count together. Those of people, rooms and providers are counted in
//! Redis, and allow everything without it. An adapter's, such as a chat webhook's, are token
//! buckets in the table `rate_buckets`.

use std::time::Duration;

use redis::pipe;
use teamhand_protocol::Route;
use teamhand_text::digest;

use super::{Dialect, Sql, Store, cache::RedisCache, millis};

const MINUTE: Duration = Duration::from_secs(60);
/// A Lua script for the generic cell rate algorithm, as in `governor`, on Redis's clock. It counts
/// all keys or none. The first key marks an event as counted, since every replica may be given a
/// duplicate. An event may pass with a delay, and its duplicates get the same delay.
const TAKE_SCRIPT: &str = "
local counted = ARGV[1] == '1' and redis.call('GET', KEYS[1])
if counted then return {0, tonumber(counted)} end
local time = redis.call('TIME')
local now, full, delay = time[1] * 1000000 + time[2], {}, 0
for i = 2, #KEYS do
  local step, burst, most = tonumber(ARGV[3 * i - 4]), tonumber(ARGV[3 * i - 3]), tonumber(ARGV[3 * i - 2])
  full[i] = math.max(tonumber(redis.call('GET', KEYS[i]) or 0), now) + step
  local over = full[i] - now - step * burst
  if over > most then return {i - 1, over - most} end
  delay = math.max(delay, over)
end
for i = 2, #KEYS do
  redis.call('SET', KEYS[i], string.format('%.0f', full[i]), 'PX', math.ceil((full[i] - now) / 1000) + 1)
end
if ARGV[1] == '1' then redis.call('SET', KEYS[1], string.format('%.0f', delay), 'EX', 600) end
return {0, delay}";

pub struct SharedRate {
    key: String,
    step: Duration,
    burst: u32,
    max_delay: Duration,
}

impl SharedRate {
    /// A limit that allows one event per `step`, with bursts of up to `burst`. It also allows an
    /// event over the limit that would have to wait no longer than `max_delay`.
    pub fn new(rate: &str, key: &str, step: Duration, burst: u32, max_delay: Duration) -> Self {
        let key = format!("teamhand:rate:{rate}:{}", digest([key]));
        Self { key, step, burst, max_delay }
    }
}

impl RedisCache {
    /// Counts one against each limit, and returns the delay until the reserved time, or None if
    /// Redis did not answer. Fails with the index of an exhausted limit, and how long to wait. An
    /// `event` is counted once.
    pub async fn reserve(
        &self,
        rates: &[SharedRate],
        event: Option<&str>,
    ) -> Result<Option<Duration>, (usize, Duration)> {
        if self.client.is_none() {
            return Ok(None);
        }
        let mut take = pipe();
        take.cmd("EVAL").arg(TAKE_SCRIPT).arg(rates.len() + 1);
        take.arg(format!("teamhand:rate:counted:{}", digest(event)));
        rates.iter().for_each(|rate| _ = take.arg(&rate.key));
        take.arg(u8::from(event.is_some()));
        for SharedRate { step, burst, max_delay, .. } in rates {
            take.arg(step.as_micros() as u64).arg(burst).arg(max_delay.as_micros() as u64);
        }
        match self.query::<((usize, u64),)>(&take).await {
            Ok(((nth @ 1.., wait),)) => Err((nth - 1, Duration::from_micros(wait))),
            Ok(((_, delay),)) => Ok(Some(Duration::from_micros(delay))),
            Err(_) => Ok(None),
        }
    }
}

/// Takes a token from a bucket that holds `per_minute` and refills at that rate. Returns false if
/// it is empty. On SQLite, which has no replicas, it always succeeds without a write.
pub async fn take_token(
    store: &Store,
    route: &Route,
    bucket: &str,
    per_minute: u32,
) -> anyhow::Result<bool> {
    let Dialect::Postgres = store.dialect() else { return Ok(true) };
    let take = Sql::write(
        "INSERT INTO rate_buckets (key, full_at) VALUES ($1, TIMER_MS + $2)
        ON CONFLICT (key) DO UPDATE SET full_at = GREATEST(rate_buckets.full_at, TIMER_MS) + $2
        WHERE rate_buckets.full_at + $2 <= TIMER_MS + $3",
    );
    let take = take.text(digest([route.as_str(), bucket])).int(millis(MINUTE / per_minute.max(1)));
    Ok(take.int(millis(MINUTE)).run(store.on()).await? == 1)
}

pub async fn prune_buckets(store: &Store) -> anyhow::Result<()> {
    Sql::write("DELETE FROM rate_buckets WHERE full_at < TIMER_MS").run(store.on()).await.map(drop)
}
