//! Computes the wait before an identify, the request that starts a new session on Discord's
//! WebSocket. Discord allows 1,000 a day, and resets the bot's token beyond that.

use std::time::{Duration, SystemTime};

use serenity::all::SessionStartLimit;
use tokio::time::Instant;

/// Discord takes one identify every five seconds.
const MIN_DELAY: Duration = Duration::from_secs(5);
const MAX_DELAY: Duration = Duration::from_secs(300);
/// Sessions that are never spent, because another program may be using the same token.
const RESERVED_SESSIONS: u64 = 10;

/// The back-off between the identifies of one process.
#[derive(Default)]
pub struct IdentifyBackoff {
    last: Option<Instant>,
    delay: Duration,
}

impl IdentifyBackoff {
    /// How long to wait before the next identify, given the last one of any replica.
    pub fn wait(&self, last_of_any: Option<SystemTime>) -> Duration {
        let since = last_of_any.map_or(MIN_DELAY, |last| last.elapsed().unwrap_or_default());
        let own =
            self.last.map_or(Duration::ZERO, |last| self.delay.saturating_sub(last.elapsed()));
        own.max(MIN_DELAY.saturating_sub(since))
    }

    /// Records an identify. After a long time without one, the back-off starts over.
    pub fn record(&mut self) {
        let previous = self.last.replace(Instant::now());
        let is_repeat = previous.is_some_and(|previous| previous.elapsed() <= MAX_DELAY * 2);
        self.delay = if is_repeat { MAX_DELAY.min(self.delay * 2) } else { MIN_DELAY };
    }
}

/// The back-off across restarts, from Discord's own count: once half of the day's sessions are
/// spent, the rest are spread over what is left of the day.
pub fn session_limit_delay(limit: &SessionStartLimit) -> Duration {
    if limit.remaining > limit.total / 2 {
        return Duration::ZERO;
    }
    let until_reset = Duration::from_millis(limit.reset_after.min(86_400_000));
    match u32::try_from(limit.remaining.saturating_sub(RESERVED_SESSIONS)) {
        Ok(0) => until_reset + MIN_DELAY,
        usable => until_reset / usable.unwrap_or(u32::MAX),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_day_of_restarts_never_spends_the_last_sessions() {
        let (mut remaining, mut left) = (1_000, Duration::from_secs(86_400));
        loop {
            let limit = json!({
                "total": 1_000, "remaining": remaining, "max_concurrency": 1,
                "reset_after": left.as_millis() as u64,
            });
            let pause = session_limit_delay(&serde_json::from_value(limit).unwrap());
            let Some(later) = left.checked_sub(pause + Duration::from_secs(1)) else { break };
            (remaining, left) = (remaining - 1, later);
            assert!(remaining >= RESERVED_SESSIONS);
        }
        assert!(remaining < 20, "it keeps connecting all day");
    }

    #[test]
    fn the_gap_between_identifies_doubles_up_to_a_bound() {
        let mut identifies = IdentifyBackoff::default();
        assert_eq!(identifies.wait(None), Duration::ZERO);
        let gaps = [(); 8].map(|()| {
            identifies.record();
            identifies.delay.as_secs()
        });
        assert_eq!(gaps, [5, 10, 20, 40, 80, 160, 300, 300]);
    }
}
