//! Rations new sessions. Discord allows 1,000 a day, and resets the bot's token beyond that.

use std::time::{Duration, SystemTime};

use serenity::all::SessionStartLimit;
use tokio::time::Instant;

/// Discord takes one identify every five seconds.
const SHORTEST_GAP: Duration = Duration::from_secs(5);
const LONGEST_GAP: Duration = Duration::from_secs(300);
/// Another program with the same token may be about to identify as well.
const KEPT_BACK: u64 = 10;

/// The back-off within one process.
#[derive(Default)]
pub struct Identifies {
    last: Option<Instant>,
    gap: Duration,
}

impl Identifies {
    /// `by_anybody` is when the last identify of any replica was sent.
    pub fn pause(&self, by_anybody: Option<SystemTime>) -> Duration {
        let since = by_anybody.map_or(SHORTEST_GAP, |last| last.elapsed().unwrap_or_default());
        let own = self.last.map_or(Duration::ZERO, |last| self.gap.saturating_sub(last.elapsed()));
        own.max(SHORTEST_GAP.saturating_sub(since))
    }

    pub fn note(&mut self) {
        let was_calm = self.last.is_none_or(|last| last.elapsed() > LONGEST_GAP * 2);
        self.gap = if was_calm { SHORTEST_GAP } else { LONGEST_GAP.min(self.gap * 2) };
        self.last = Some(Instant::now());
    }
}

/// The back-off across restarts, from Discord's own count: once half of the day's sessions are
/// spent, the rest are spread over what is left of the day.
pub fn quota_pause(limit: &SessionStartLimit) -> Duration {
    if limit.remaining > limit.total / 2 {
        return Duration::ZERO;
    }
    let until_reset = Duration::from_millis(limit.reset_after.min(86_400_000));
    match u32::try_from(limit.remaining.saturating_sub(KEPT_BACK)) {
        Ok(0) => until_reset + SHORTEST_GAP,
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
            let pause = quota_pause(&serde_json::from_value(limit).unwrap());
            let Some(later) = left.checked_sub(pause + Duration::from_secs(1)) else { break };
            (remaining, left) = (remaining - 1, later);
            assert!(remaining >= KEPT_BACK);
        }
        assert!(remaining < 20, "it keeps connecting all day");
    }

    #[test]
    fn the_gap_between_identifies_doubles_up_to_a_bound() {
        let mut identifies = Identifies::default();
        assert_eq!(identifies.pause(None), Duration::ZERO);
        let gaps = [(); 8].map(|()| {
            identifies.note();
            identifies.gap.as_secs()
        });
        assert_eq!(gaps, [5, 10, 20, 40, 80, 160, 300, 300]);
    }
}
