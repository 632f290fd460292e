//! What is known of the organisation's two monthly quotas.

use std::{fmt, time::Duration};

use parking_lot::Mutex;
use tokio::time::Instant;

const SHORTEST_WAIT: Duration = Duration::from_secs(1);
const LONGEST_WAIT: Duration = Duration::from_secs(30 * 60);
const BETWEEN_REPORTS: Duration = Duration::from_secs(10 * 60);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Allowance {
    Calls,
    Messages,
}

impl Allowance {
    pub const ALL: [Self; 2] = [Self::Calls, Self::Messages];

    pub fn label(self) -> &'static str {
        match self {
            Self::Calls => "api_calls",
            Self::Messages => "messages",
        }
    }
}

impl fmt::Display for Allowance {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (what, effect) = match self {
            Self::Calls => ("API calls", "what needs one waits to be sent"),
            Self::Messages => {
                ("webhook and Stream messages", "messages arrive without their content")
            }
        };
        write!(
            f,
            "the organisation's monthly DingTalk quota of {what} is spent, so {effect}; buy more \
             at https://open-dev.dingtalk.com, or wait for the next month"
        )
    }
}

#[derive(Default)]
pub struct Quota(Mutex<[Option<Spent>; 2]>);

struct Spent {
    since: Instant,
    reported: Instant,
}

impl Quota {
    pub fn note_spent(&self, allowance: Allowance) {
        let (now, mut all) = (Instant::now(), self.0.lock());
        match &mut all[allowance as usize] {
            Some(spent) if now - spent.reported < BETWEEN_REPORTS => return,
            Some(spent) => spent.reported = now,
            unspent => *unspent = Some(Spent { since: now, reported: now }),
        }
        drop(all);
        tracing::error!("{allowance}");
    }

    pub fn note_available(&self, allowance: Allowance) {
        self.0.lock()[allowance as usize] = None;
    }

    pub fn is_spent(&self, allowance: Allowance) -> bool {
        self.0.lock()[allowance as usize].is_some()
    }

    /// As long again as it has been spent, so that the waits double.
    pub fn wait(&self, allowance: Allowance) -> Duration {
        let so_far = self.0.lock()[allowance as usize].as_ref().map(|spent| spent.since.elapsed());
        so_far.unwrap_or_default().clamp(SHORTEST_WAIT, LONGEST_WAIT)
    }
}
