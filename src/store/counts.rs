//! Rates that replicas count together in Redis. Without it, everything passes here.

use std::time::Duration;

use redis::pipe;

use super::cache::Cache;
use crate::text::digest;

/// The generic cell rate algorithm, as `governor` has it, on Redis's clock. It counts all keys or
/// none. The first key marks an event that was counted, since every replica may be given a copy.
const TAKE: &str = "
if ARGV[1] == '1' and redis.call('EXISTS', KEYS[1]) == 1 then return {0, 0} end
local time = redis.call('TIME')
local now, full = time[1] * 1000000 + time[2], {}
for i = 2, #KEYS do
  local step, burst = tonumber(ARGV[2 * i - 2]), tonumber(ARGV[2 * i - 1])
  full[i] = math.max(tonumber(redis.call('GET', KEYS[i]) or 0), now) + step
  if full[i] - now > step * burst then return {i - 1, full[i] - now - step * burst} end
end
for i = 2, #KEYS do
  redis.call('SET', KEYS[i], string.format('%.0f', full[i]), 'PX', math.ceil((full[i] - now) / 1000) + 1)
end
if ARGV[1] == '1' then redis.call('SET', KEYS[1], 1, 'EX', 600) end
return {0, 0}";

pub struct Count {
    key: String,
    step: Duration,
    burst: u32,
}

impl Count {
    /// One more is allowed after each `step`, and up to `burst` are saved up.
    pub fn new(rate: &str, key: &str, step: Duration, burst: u32) -> Self {
        Self { key: format!("teamhand:rate:{rate}:{}", digest([key])), step, burst }
    }
}

impl Cache {
    /// Counts one on each, or says which is used up and for how long. An `event` is counted once.
    pub async fn take(
        &self,
        counts: &[Count],
        event: Option<&str>,
    ) -> Result<(), (usize, Duration)> {
        if !self.is_configured() {
            return Ok(());
        }
        let mut take = pipe();
        take.cmd("EVAL").arg(TAKE).arg(counts.len() + 1);
        take.arg(format!("teamhand:rate:counted:{}", digest(event)));
        counts.iter().for_each(|count| _ = take.arg(&count.key));
        take.arg(u8::from(event.is_some()));
        counts
            .iter()
            .for_each(|count| _ = take.arg(count.step.as_micros() as u64).arg(count.burst));
        match self.query::<((usize, u64),)>(&take).await {
            Ok(((nth @ 1.., wait),)) => Err((nth - 1, Duration::from_micros(wait))),
            Ok(_) | Err(_) => Ok(()),
        }
    }
}
