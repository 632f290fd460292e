//! Keeps calls within Slack's budgets, and back for as long as Slack has asked.

use std::{collections::HashMap, time::Duration};

use governor::{DefaultDirectRateLimiter, RateLimiter, clock::Clock};
use parking_lot::Mutex;
use teamhand_protocol::ChannelId;
use tokio::time::{Instant, sleep};

use super::Method;

/// A budget left alone for this long is full again, so it can be forgotten.
const REFILLED: Duration = Duration::from_secs(60);

/// How long a call may wait before it gives up as throttled.
#[derive(Clone, Copy, Debug)]
pub struct Patience {
    for_budget: Duration,
    for_slack: Duration,
}

impl Patience {
    /// Somebody's event is waiting to be acknowledged.
    pub const BRIEF: Self = Self::seconds(2, 2);
    /// Waiting for our own budget beats giving up, since a second attempt costs a read-back.
    pub const USUAL: Self = Self::seconds(60, 2);
    /// Part of a message is out already.
    pub const MIDWAY: Self = Self::seconds(60, 30);

    const fn seconds(for_budget: u64, for_slack: u64) -> Self {
        Self {
            for_budget: Duration::from_secs(for_budget),
            for_slack: Duration::from_secs(for_slack),
        }
    }
}

/// Posts are budgeted for each channel, and other calls for the whole workspace.
pub type Account = (Method, Option<ChannelId>);

struct Budget {
    limiter: DefaultDirectRateLimiter,
    held_until: Instant,
    used: Instant,
}

#[derive(Default)]
pub struct Pace(Mutex<HashMap<Account, Budget>>);

impl Pace {
    /// Waits for a turn, or says how far off the next one is.
    pub async fn admit(
        &self,
        account: &Account,
        since: Instant,
        patience: Patience,
    ) -> Result<(), Duration> {
        loop {
            let refusal = self.with(account, |budget, now| {
                if budget.held_until > now {
                    return Some((budget.held_until - now, patience.for_slack));
                }
                let later = budget.limiter.check().err()?;
                Some((later.wait_time_from(budget.limiter.clock().now()), patience.for_budget))
            });
            match refusal {
                None => return Ok(()),
                Some((wait, longest)) if since.elapsed() + wait > longest => return Err(wait),
                Some((wait, _)) => sleep(wait).await,
            }
        }
    }

    pub fn hold(&self, account: &Account, wait: Duration) {
        self.with(account, |budget, now| budget.held_until = budget.held_until.max(now + wait));
    }

    fn with<T>(&self, account: &Account, act: impl FnOnce(&mut Budget, Instant) -> T) -> T {
        let now = Instant::now();
        let mut budgets = self.0.lock();
        if budgets.len() == budgets.capacity() {
            budgets.retain(|_, budget| budget.used.max(budget.held_until) + REFILLED > now);
        }
        let budget = budgets.entry(account.clone()).or_insert_with(|| Budget {
            limiter: RateLimiter::direct(account.0.quota()),
            held_until: now,
            used: now,
        });
        budget.used = now;
        act(budget, now)
    }
}
