//! Keeps calls within Slack's budgets, and back for as long as Slack has asked.

use std::{collections::HashMap, num::NonZeroU32, time::Duration};

use governor::{
    DefaultDirectRateLimiter, Quota, RateLimiter, clock::Clock,
    middleware::StateInformationMiddleware,
};
use parking_lot::Mutex;
use teamhand_protocol::{
    ChannelId,
    rate_limit::{self, RetryQueue},
};
use tokio::time::{Instant, sleep};

use super::Method;

/// A budget left alone for this long is full again, so it can be forgotten.
const REFILLED: Duration = Duration::from_secs(60);
const UNLIMITED: Quota = Quota::per_second(NonZeroU32::new(1_000_000).unwrap());

/// How long a call may wait before it gives up. None waits in [`rate_limit::without_waiting`].
#[derive(Clone, Copy, Debug)]
pub struct Patience {
    for_budget: Duration,
    for_slack: Duration,
    pub(super) for_answer: Duration,
    /// It leaves half of the budget to calls that matter more.
    yields: bool,
}

impl Patience {
    /// Progress, which must not hold up the answer behind it.
    pub const NONE: Self = Self { for_answer: Duration::from_secs(5), ..Self::seconds(0, 0) };
    /// The same, from a budget that answers need too.
    pub const SPARE_NOW: Self = Self { yields: true, ..Self::NONE };
    /// Somebody's event is waiting to be acknowledged.
    pub const BRIEF: Self = Self::seconds(2, 2);
    /// A call that an answer needs.
    pub const USUAL: Self = Self::seconds(60, 2);
    /// Part of a message is out already.
    pub const MIDWAY: Self = Self::seconds(60, 30);
    /// Work in the background.
    pub const SPARE: Self = Self { yields: true, ..Self::seconds(300, 300) };

    const fn seconds(for_budget: u64, for_slack: u64) -> Self {
        Self {
            for_budget: Duration::from_secs(for_budget),
            for_slack: Duration::from_secs(for_slack),
            for_answer: Duration::from_secs(20),
            yields: false,
        }
    }
}

/// Posts are budgeted for each channel, and other calls for the whole workspace.
pub type Account = (Method, Option<ChannelId>);

struct Budget {
    quota: Quota,
    limiter: DefaultDirectRateLimiter<StateInformationMiddleware>,
    held_until: Instant,
    /// When the last call was let through, and how many more could have followed it at once.
    used: Instant,
    left: u32,
    retries: RetryQueue,
}

impl Budget {
    /// How long until more than half of it is left. The limiter cannot be asked without spending.
    fn until_spare(&self, now: Instant) -> Duration {
        let lacking = (self.quota.burst_size().get() / 2 + 1).saturating_sub(self.left);
        (self.used + self.quota.replenish_interval() * lacking).saturating_duration_since(now)
    }

    /// Or else says how long until it can be spent.
    fn spend(&mut self, now: Instant, yields: bool) -> Result<(), Duration> {
        if yields && !self.until_spare(now).is_zero() {
            return Err(self.until_spare(now));
        }
        let state = self
            .limiter
            .check()
            .map_err(|later| later.wait_time_from(self.limiter.clock().now()))?;
        (self.used, self.left) = (now, state.remaining_burst_capacity());
        Ok(())
    }
}

pub struct Pace {
    budgets: Mutex<HashMap<Account, Budget>>,
    is_on: bool,
}

impl Pace {
    pub fn new(is_on: bool) -> Self {
        Self { budgets: Mutex::default(), is_on }
    }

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
                Some((budget.spend(now, patience.yields).err()?, patience.for_budget))
            });
            match refusal {
                None => {
                    rate_limit::count_call();
                    return Ok(());
                }
                // A call that may never wait is dropped when it is refused, so it takes no turn.
                Some((wait, longest)) if !rate_limit::may_wait() && !longest.is_zero() => {
                    return Err(self.with(account, |budget, _| {
                        budget.retries.join(wait, budget.quota.replenish_interval())
                    }));
                }
                Some((wait, longest)) if since.elapsed() + wait > longest => return Err(wait),
                Some((wait, _)) => sleep(wait).await,
            }
        }
    }

    pub fn has_spare(&self, account: &Account) -> bool {
        self.with(account, |budget, now| {
            budget.held_until <= now && budget.until_spare(now).is_zero()
        })
    }

    pub fn hold(&self, account: &Account, wait: Duration) {
        self.with(account, |budget, now| budget.held_until = budget.held_until.max(now + wait));
    }

    fn with<T>(&self, account: &Account, act: impl FnOnce(&mut Budget, Instant) -> T) -> T {
        let now = Instant::now();
        let mut budgets = self.budgets.lock();
        if budgets.len() == budgets.capacity() {
            budgets.retain(|_, budget| budget.used.max(budget.held_until) + REFILLED > now);
        }
        let quota = if self.is_on { account.0.quota() } else { UNLIMITED };
        let budget = budgets.entry(account.clone()).or_insert_with(|| Budget {
            quota,
            limiter: RateLimiter::direct(quota).with_middleware(),
            left: quota.burst_size().get(),
            held_until: now,
            used: now,
            retries: RetryQueue::default(),
        });
        act(budget, now)
    }
}
