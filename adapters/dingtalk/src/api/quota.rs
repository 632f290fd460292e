//! Tracks in memory whether the organisation's two monthly quotas are spent, and logs when one is.

use std::time::Duration;

use parking_lot::Mutex;
use teamhand_kit::ApiError;
use tokio::time::Instant;

const MIN_RETRY_DELAY: Duration = Duration::from_secs(1);
const MAX_RETRY_DELAY: Duration = Duration::from_secs(30 * 60);
const LOG_INTERVAL: Duration = Duration::from_secs(10 * 60);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum QuotaKind {
    Calls,
    Messages,
}

impl QuotaKind {
    pub const ALL: [Self; 2] = [Self::Calls, Self::Messages];

    /// Its name in metrics.
    pub fn label(self) -> &'static str {
        match self {
            Self::Calls => "api_calls",
            Self::Messages => "messages",
        }
    }

    pub fn spent_message(self) -> String {
        let (what, effect) = match self {
            Self::Calls => ("API calls", "what needs one waits to be sent"),
            Self::Messages => {
                ("webhook and Stream messages", "messages arrive without their content")
            }
        };
        format!(
            "the organisation's monthly DingTalk quota of {what} is spent, so {effect}; buy more \
             at https://open-dev.dingtalk.com, or wait for the next month"
        )
    }
}

#[derive(Default)]
pub struct Quotas(Mutex<[Option<Spent>; 2]>);

struct Spent {
    since: Instant,
    next_log: Instant,
}

impl Quotas {
    /// Returns the error to fail with. It asks to wait as long as the quota has been spent so far.
    pub fn record_spent(&self, kind: QuotaKind) -> ApiError {
        let (now, mut quotas) = (Instant::now(), self.0.lock());
        let spent = quotas[kind as usize].get_or_insert(Spent { since: now, next_log: now });
        if spent.next_log <= now {
            spent.next_log = now + LOG_INTERVAL;
            tracing::error!("{}", kind.spent_message());
        }
        let delay = (now - spent.since).clamp(MIN_RETRY_DELAY, MAX_RETRY_DELAY);
        ApiError::QuotaSpent(delay, kind.spent_message())
    }

    pub fn record_available(&self, kind: QuotaKind) {
        self.0.lock()[kind as usize] = None;
    }

    pub fn is_spent(&self, kind: QuotaKind) -> bool {
        self.0.lock()[kind as usize].is_some()
    }
}
