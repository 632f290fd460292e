//! Keeps calls within DingTalk's budgets, and back after it has refused one as too fast.

use std::{num::NonZeroU32, time::Duration};

use governor::{DefaultDirectRateLimiter, Quota, RateLimiter, clock::Clock};
use parking_lot::Mutex;
use teamhand_protocol::rate_limit::{self, RetryQueue};
use tokio::time::{Instant, sleep};

use super::{Fault, Method};

/// Each API takes 20 calls a second. These two, with their bursts, share that.
const FIRM: Quota = per_second(12, 3);
const SPARE: Quota = per_second(3, 2);
/// One address may make 10,000 calls in 20 seconds.
const ALL_WEBHOOKS: Quota = per_second(300, 300);
const LONGEST_WAIT: Duration = Duration::from_secs(30);

const fn per_second(rate: u32, burst: u32) -> Quota {
    Quota::per_second(NonZeroU32::MIN.saturating_add(rate - 1))
        .allow_burst(NonZeroU32::MIN.saturating_add(burst - 1))
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Need {
    Firm,
    /// A draft, which has a budget of its own and never waits.
    Spare,
}

struct Budget {
    firm: DefaultDirectRateLimiter,
    spare: DefaultDirectRateLimiter,
    held_until: Mutex<Instant>,
    /// The time between two firm calls.
    interval: Duration,
    retries: Mutex<RetryQueue>,
}

pub struct Pace {
    budgets: [Budget; Method::COUNT],
    drafts_held_until: Mutex<Instant>,
}

impl Default for Pace {
    fn default() -> Self {
        let budget = |at| {
            let firm = if at == Method::Webhook as usize { ALL_WEBHOOKS } else { FIRM };
            Budget {
                firm: RateLimiter::direct(firm),
                spare: RateLimiter::direct(SPARE),
                held_until: Mutex::new(Instant::now()),
                interval: firm.replenish_interval(),
                retries: Mutex::default(),
            }
        };
        Self { budgets: std::array::from_fn(budget), drafts_held_until: Mutex::new(Instant::now()) }
    }
}

impl Pace {
    pub async fn admit(&self, method: Method, need: Need) -> Result<(), Fault> {
        let (budget, since) = (&self.budgets[method as usize], Instant::now());
        loop {
            let held_until = *budget.held_until.lock();
            let (limiter, held_until) = match need {
                Need::Firm => (&budget.firm, held_until),
                Need::Spare => (&budget.spare, held_until.max(*self.drafts_held_until.lock())),
            };
            let mut wait = held_until.saturating_duration_since(Instant::now());
            if wait.is_zero() {
                let Err(later) = limiter.check() else {
                    rate_limit::count_call();
                    return Ok(());
                };
                wait = later.wait_time_from(limiter.clock().now());
            }
            if need == Need::Firm && !rate_limit::may_wait() {
                return Err(Fault::Throttled(budget.retries.lock().join(wait, budget.interval)));
            }
            if need == Need::Spare || since.elapsed() + wait > LONGEST_WAIT {
                return Err(Fault::Throttled(wait));
            }
            sleep(wait).await;
        }
    }

    pub fn hold(&self, method: Method, wait: Duration) {
        let mut held_until = self.budgets[method as usize].held_until.lock();
        *held_until = (*held_until).max(Instant::now() + wait);
    }

    pub fn hold_drafts(&self, wait: Duration) {
        *self.drafts_held_until.lock() = Instant::now() + wait;
    }
}
