//! Keeps calls within a platform's rate limits, and pauses them when the platform asks for that.

use std::{collections::HashMap, hash::Hash, num::NonZeroU32, time::Duration};

use governor::{
    DefaultDirectRateLimiter, Quota, clock::Clock, middleware::StateInformationMiddleware,
};
use parking_lot::Mutex;
use teamhand_protocol::rate_limit::{count_call, may_wait};
use tokio::time::{Instant, sleep};

use crate::{ApiError, Result, RetryQueue};

/// A bucket that was unused for this long is full again, so it can be dropped, unless retries
/// are still scheduled on it.
const REFILL_TIME: Duration = Duration::from_secs(60);

/// How long low-priority calls wait after a pause. Other replicas share the platform's limit, so a
/// bucket that looks full would let them take every call that it frees.
const LOW_PRIORITY_DELAY: Duration = Duration::from_secs(10);

pub const fn per_second(calls: u32, burst: u32) -> Quota {
    Quota::per_second(at_least_one(calls)).allow_burst(at_least_one(burst))
}

pub const fn per_minute(calls: u32, burst: u32) -> Quota {
    Quota::per_minute(at_least_one(calls)).allow_burst(at_least_one(burst))
}

const fn at_least_one(count: u32) -> NonZeroU32 {
    NonZeroU32::MIN.saturating_add(count.saturating_sub(1))
}

/// How long a call may wait for the rate limit before it fails as throttled. No call waits inside
/// [`without_waiting`](teamhand_protocol::rate_limit::without_waiting).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct WaitPolicy {
    /// The longest wait for the bucket to refill.
    pub max_wait: Duration,
    /// The longest wait for the end of a pause that the platform asked for.
    pub max_pause: Duration,
    /// The call leaves half of the bucket to calls that matter more.
    pub is_low_priority: bool,
}

impl WaitPolicy {
    /// The call goes at once or not at all.
    pub const NO_WAIT: Self = Self::seconds(0, 0);

    pub const fn seconds(max_wait: u64, max_pause: u64) -> Self {
        let (max_wait, max_pause) = (Duration::from_secs(max_wait), Duration::from_secs(max_pause));
        Self { max_wait, max_pause, is_low_priority: false }
    }

    pub const fn low_priority(self) -> Self {
        Self { is_low_priority: true, ..self }
    }
}

/// One token bucket for each key, such as an API method.
pub struct RateLimiter<K> {
    buckets: Mutex<HashMap<K, Bucket>>,
    quota_of: fn(&K) -> Quota,
}

struct Bucket {
    quota: Quota,
    limiter: DefaultDirectRateLimiter<StateInformationMiddleware>,
    paused_until: Instant,
    low_priority_from: Instant,
    /// When a token was last taken, and how many were left. governor tells only when one is taken.
    last_used: Instant,
    remaining: u32,
    retries: RetryQueue,
}

impl<K: Clone + Eq + Hash> RateLimiter<K> {
    pub fn new(quota_of: fn(&K) -> Quota) -> Self {
        Self { buckets: Mutex::default(), quota_of }
    }

    /// Takes a token, or fails with [`ApiError::Throttled`]. The policy's limits count from
    /// `since`, so that the retries of one call share them.
    pub async fn acquire(&self, key: &K, policy: WaitPolicy, since: Instant) -> Result<()> {
        while let Err((wait, limit)) = self.with(key, |bucket, now| bucket.take(now, policy)) {
            // A call that may never wait is not retried either, so it does not join the queue.
            if !may_wait() && !limit.is_zero() {
                return Err(ApiError::Throttled(self.with(key, |bucket, _| {
                    bucket.retries.join(wait, bucket.quota.replenish_interval())
                })));
            }
            if since.elapsed() + wait > limit {
                return Err(ApiError::Throttled(wait));
            }
            sleep(wait).await;
        }
        count_call();
        Ok(())
    }

    /// Takes a token if there is one now. It does not count as a call that a retry would repeat.
    pub fn try_acquire(&self, key: &K) -> bool {
        self.with(key, |bucket, now| bucket.take(now, WaitPolicy::NO_WAIT)).is_ok()
    }

    /// Whether a low-priority call would get a token now. It takes none.
    pub fn has_spare(&self, key: &K) -> bool {
        self.with(key, |it, now| it.until_spare(now).is_zero())
    }

    /// Gives out no token for this long, as after a 429.
    pub fn pause(&self, key: &K, duration: Duration) {
        self.with(key, |it, now| {
            it.paused_until = it.paused_until.max(now + duration);
            it.low_priority_from = it.paused_until + LOW_PRIORITY_DELAY;
        });
    }

    fn with<T>(&self, key: &K, act: impl FnOnce(&mut Bucket, Instant) -> T) -> T {
        let (now, mut buckets) = (Instant::now(), self.buckets.lock());
        if buckets.len() == buckets.capacity() {
            let is_recent = |it: &Bucket| it.last_used.max(it.paused_until) + REFILL_TIME > now;
            buckets.retain(|_, it| is_recent(it) || it.retries.has_pending(now));
        }
        let quota = (self.quota_of)(key);
        let bucket = buckets.entry(key.clone()).or_insert_with(|| Bucket {
            quota,
            limiter: governor::RateLimiter::direct(quota).with_middleware(),
            paused_until: now,
            low_priority_from: now,
            last_used: now,
            remaining: quota.burst_size().get(),
            retries: RetryQueue::default(),
        });
        act(bucket, now)
    }
}

impl Bucket {
    /// Takes a token, or returns the wait for one and the policy's limit on that wait.
    fn take(&mut self, now: Instant, policy: WaitPolicy) -> Result<(), (Duration, Duration)> {
        if self.paused_until > now {
            return Err((self.paused_until - now, policy.max_pause));
        }
        if policy.is_low_priority && !self.until_spare(now).is_zero() {
            return Err((self.until_spare(now), policy.max_wait));
        }
        let clock = self.limiter.clock();
        let taken = self.limiter.check();
        let state = taken.map_err(|later| (later.wait_time_from(clock.now()), policy.max_wait))?;
        (self.last_used, self.remaining) = (now, state.remaining_burst_capacity());
        Ok(())
    }

    /// How long until the bucket is half full, and no pause is recent.
    fn until_spare(&self, now: Instant) -> Duration {
        let missing = (self.quota.burst_size().get() / 2 + 1).saturating_sub(self.remaining);
        let half_full_at = self.last_used + self.quota.replenish_interval() * missing;
        half_full_at.max(self.low_priority_from).saturating_duration_since(now)
    }
}

#[cfg(test)]
mod tests {
    use teamhand_protocol::rate_limit::without_waiting;

    use super::*;

    /// The wait in whole seconds, if the call is throttled.
    async fn wait(limiter: &RateLimiter<u8>, key: u8, policy: WaitPolicy) -> Option<u64> {
        match limiter.acquire(&key, policy, Instant::now()).await.err()? {
            ApiError::Throttled(wait) => Some(wait.as_secs_f64().round() as u64),
            other => panic!("{other}"),
        }
    }

    #[tokio::test]
    async fn low_priority_calls_leave_half_of_the_bucket_to_the_others() {
        let limiter = RateLimiter::new(|_| per_minute(1, 4));
        let (low, normal) = (WaitPolicy::NO_WAIT.low_priority(), WaitPolicy::NO_WAIT);
        for (policy, expected) in
            [(low, None), (low, None), (low, Some(60)), (normal, None), (normal, None)]
        {
            assert_eq!(wait(&limiter, 0, policy).await, expected);
        }
        assert_eq!(wait(&limiter, 0, normal).await, Some(60));
        assert!(!limiter.has_spare(&0) && limiter.has_spare(&1));
    }

    #[tokio::test]
    async fn after_a_pause_low_priority_calls_let_the_others_go_first() {
        let limiter = RateLimiter::new(|_| per_minute(50, 50));
        limiter.pause(&0, Duration::ZERO);
        assert_eq!(wait(&limiter, 0, WaitPolicy::NO_WAIT.low_priority()).await, Some(10));
        assert_eq!(wait(&limiter, 0, WaitPolicy::NO_WAIT).await, None);
    }

    #[tokio::test]
    async fn a_pause_holds_one_key_and_callers_that_may_not_wait_get_times_in_order() {
        let limiter = RateLimiter::new(|_| per_minute(15, 4));
        limiter.pause(&0, Duration::from_secs(10));
        assert_eq!(wait(&limiter, 0, WaitPolicy::seconds(60, 2)).await, Some(10));
        assert_eq!(wait(&limiter, 1, WaitPolicy::NO_WAIT).await, None);
        for expected in [10, 15, 20] {
            let queued = without_waiting(wait(&limiter, 0, WaitPolicy::seconds(60, 60)));
            assert_eq!(queued.await, Some(expected));
        }
    }

    #[tokio::test]
    async fn a_sweep_keeps_an_idle_bucket_only_while_it_has_retries_scheduled() {
        let limiter = RateLimiter::new(|_| per_minute(1, 1));
        for key in [0, 1] {
            limiter.with(&key, |bucket, now| {
                (bucket.last_used, bucket.paused_until) = (now - REFILL_TIME, now - REFILL_TIME);
                if key == 0 {
                    bucket.retries.join(REFILL_TIME * 5, Duration::ZERO);
                }
            });
        }
        // Enough other keys to make the limiter sweep its buckets.
        assert!((2..100).all(|key| limiter.try_acquire(&key)));
        let buckets = limiter.buckets.lock();
        assert_eq!([0, 1].map(|key| buckets.contains_key(&key)), [true, false]);
    }
}
