//! Keeps calls within Discord's global cap, and within the budgets that its replies announce.

use std::{collections::HashMap, num::NonZeroU32, time::Duration};

use governor::{DefaultDirectRateLimiter, Quota, RateLimiter, clock::Clock};
use parking_lot::Mutex;
use reqwest::header::HeaderMap;
use serenity::http::{LightMethod, RatelimitingBucket};
use teamhand_protocol::rate_limit::{self, RetryQueue};
use tokio::time::{Instant, sleep};

/// Rate and burst together stay within 50 calls in any second.
const GLOBAL: Quota = per_second(40, 10);
/// The share of that which drafts and typing may take.
const SPARE: Quota = per_second(10, 5);
/// The calls in each route's budget that are kept for answers and cards.
const RESERVE: u32 = 2;
/// A call that would wait longer is refused.
const LONGEST_WAIT: Duration = Duration::from_secs(10);
/// How long a new window is taken to last until a reply tells.
const ASSUMED_WINDOW: Duration = Duration::from_secs(1);

const fn per_second(rate: u32, burst: u32) -> Quota {
    Quota::per_second(NonZeroU32::MIN.saturating_add(rate - 1))
        .allow_burst(NonZeroU32::MIN.saturating_add(burst - 1))
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Need {
    /// It waits for its turn, except in [`rate_limit::without_waiting`].
    Essential,
    /// It goes at once or not at all.
    Optional,
}

pub type Account = (LightMethod, RatelimitingBucket);

struct Budget {
    limit: u32,
    remaining: u32,
    resets: Instant,
    retries: RetryQueue,
}

pub struct Pace {
    global: DefaultDirectRateLimiter,
    spare: DefaultDirectRateLimiter,
    /// Essential calls line up here for the global cap.
    line: tokio::sync::Mutex<()>,
    all_held_until: Mutex<Instant>,
    global_retries: Mutex<RetryQueue>,
    budgets: Mutex<HashMap<Account, Budget>>,
}

impl Pace {
    pub fn new() -> Self {
        Self {
            global: RateLimiter::direct(GLOBAL),
            spare: RateLimiter::direct(SPARE),
            line: tokio::sync::Mutex::new(()),
            all_held_until: Mutex::new(Instant::now()),
            global_retries: Mutex::default(),
            budgets: Mutex::default(),
        }
    }

    /// Takes a turn, or says how far off the next one is.
    pub async fn admit(&self, account: Account, need: Need) -> Result<(), Duration> {
        if need == Need::Optional {
            let idle = self.line.try_lock().is_ok() && self.spare.check().is_ok();
            let admitted =
                idle && self.spend(account, RESERVE).is_ok() && self.global.check().is_ok();
            return if admitted { Ok(()) } else { Err(ASSUMED_WINDOW) };
        }
        if !rate_limit::may_wait() {
            return self.admit_now(account).inspect(|()| rate_limit::count_call());
        }
        let started = Instant::now();
        while let Err(wait) = self.spend(account, 0) {
            if started.elapsed() + wait > LONGEST_WAIT {
                return Err(wait);
            }
            sleep(wait).await;
        }
        let _turn = self.line.lock().await;
        while let Err(later) = self.global.check() {
            sleep(later.wait_time_from(self.global.clock().now())).await;
        }
        Ok(())
    }

    /// Admits an essential call at once, or gives it a time to come back.
    fn admit_now(&self, account: Account) -> Result<(), Duration> {
        let retry_globally =
            |wait| self.global_retries.lock().join(wait, GLOBAL.replenish_interval());
        let refusal = self.spend(account, 0).err();
        let is_all_held = *self.all_held_until.lock() > Instant::now();
        let mut budgets = self.budgets.lock();
        match (refusal, budgets.get_mut(&account)) {
            (Some(wait), Some(budget)) if !is_all_held => {
                Err(budget.retries.join(wait, ASSUMED_WINDOW / budget.limit.max(1)))
            }
            (Some(wait), _) => Err(retry_globally(wait)),
            (None, budget) => self.global.check().map_err(|later| {
                // The call is not made, so its route gets it back.
                budget.into_iter().for_each(|budget| budget.remaining += 1);
                retry_globally(later.wait_time_from(self.global.clock().now()))
            }),
        }
    }

    fn spend(&self, account: Account, reserve: u32) -> Result<(), Duration> {
        let (now, held_until) = (Instant::now(), *self.all_held_until.lock());
        if held_until > now {
            return Err(held_until - now);
        }
        let mut budgets = self.budgets.lock();
        let Some(budget) = budgets.get_mut(&account) else { return Ok(()) };
        if budget.resets <= now {
            (budget.remaining, budget.resets) = (budget.limit, now + ASSUMED_WINDOW);
        } else if budget.remaining <= reserve {
            return Err(budget.resets - now);
        }
        budget.remaining = budget.remaining.saturating_sub(1);
        Ok(())
    }

    pub fn learn(&self, account: Account, headers: &HeaderMap) {
        let number = |name| headers.get(name)?.to_str().ok()?.parse::<f64>().ok();
        if let Some(limit) = number("x-ratelimit-limit")
            && let Some(remaining) = number("x-ratelimit-remaining")
            && let Some(window) = number("x-ratelimit-reset-after")
        {
            self.note(account, limit as u32, remaining as u32, seconds(window));
        }
    }

    pub fn hold(&self, account: Account, wait: Duration) {
        let limit = self.budgets.lock().get(&account).map_or(1, |budget| budget.limit);
        self.note(account, limit, 0, wait);
    }

    pub fn hold_all(&self, wait: Duration) {
        *self.all_held_until.lock() = Instant::now() + wait;
    }

    fn note(&self, account: Account, limit: u32, remaining: u32, window: Duration) {
        let now = Instant::now();
        let mut budgets = self.budgets.lock();
        if budgets.len() == budgets.capacity() {
            budgets.retain(|_, budget| budget.resets > now);
        }
        // Calls that are still under way are counted here and not yet in the reply.
        let known = budgets.get(&account).filter(|known| known.resets > now);
        let (remaining, resets) = match known {
            Some(known) if known.limit == limit => (remaining.min(known.remaining), now + window),
            Some(known) if known.remaining == 0 => (0, known.resets.max(now + window)),
            _ => (remaining, now + window),
        };
        let retries = budgets.get(&account).map(|known| known.retries).unwrap_or_default();
        budgets.insert(account, Budget { limit, remaining, resets, retries });
    }
}

/// A wait that Discord names, within reason.
pub fn seconds(wait: f64) -> Duration {
    Duration::try_from_secs_f64(wait).unwrap_or(ASSUMED_WINDOW).min(Duration::from_secs(86_400))
}
