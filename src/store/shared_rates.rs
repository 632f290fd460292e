//! Rates that replicas count together in Redis. Without it, everything passes here.

use std::time::Duration;

use redis::pipe;
use teamhand_text::digest;

use super::cache::RedisCache;

/// The generic cell rate algorithm, as `governor` has it, on Redis's clock. It counts all keys or
/// none. The first key marks an event that was counted, since every replica may be given a copy.
/// A count may pass with a delay, and its copies get the same.
const TAKE: &str = "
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
    /// One more is allowed after each `step`, and up to `burst` are saved up.
    pub fn new(rate: &str, key: &str, step: Duration, burst: u32) -> Self {
        Self {
            key: format!("teamhand:rate:{rate}:{}", digest([key])),
            step,
            burst,
            max_delay: Duration::ZERO,
        }
    }

    /// Lets one more pass if its turn comes within this time.
    pub fn with_max_delay(self, max_delay: Duration) -> Self {
        Self { max_delay, ..self }
    }
}

impl RedisCache {
    /// Counts one on each, or says which is used up and for how long. An `event` is counted once.
    pub async fn take(
        &self,
        counts: &[SharedRate],
        event: Option<&str>,
    ) -> Result<(), (usize, Duration)> {
        self.reserve(counts, event).await.map(drop)
    }

    /// The same, and says how long to wait for the turn that it has reserved. None if Redis gave no answer.
    pub async fn reserve(
        &self,
        counts: &[SharedRate],
        event: Option<&str>,
    ) -> Result<Option<Duration>, (usize, Duration)> {
        if !self.is_configured() {
            return Ok(None);
        }
        let mut take = pipe();
        take.cmd("EVAL").arg(TAKE).arg(counts.len() + 1);
        take.arg(format!("teamhand:rate:counted:{}", digest(event)));
        counts.iter().for_each(|count| _ = take.arg(&count.key));
        take.arg(u8::from(event.is_some()));
        for SharedRate { step, burst, max_delay, .. } in counts {
            take.arg(step.as_micros() as u64).arg(burst).arg(max_delay.as_micros() as u64);
        }
        match self.query::<((usize, u64),)>(&take).await {
            Ok(((nth @ 1.., wait),)) => Err((nth - 1, Duration::from_micros(wait))),
            Ok(((_, delay),)) => Ok(Some(Duration::from_micros(delay))),
            Err(_) => Ok(None),
        }
    }
}
