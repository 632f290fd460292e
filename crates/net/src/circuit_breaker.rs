//! Stops calls to a service for a while after it has failed, so that not every caller waits for it.

use std::time::{Duration, Instant};

use parking_lot::Mutex;

/// A circuit breaker. It is closed while the service works, and open for a period after a failure.
/// `E` is the cause of that failure, which callers get while it is open.
pub struct CircuitBreaker<E = ()>(Mutex<Option<Failure<E>>>);

struct Failure<E> {
    at: Instant,
    period: Duration,
    cause: E,
}

impl<E> Default for CircuitBreaker<E> {
    fn default() -> Self {
        Self(Mutex::new(None))
    }
}

impl<E: Clone> CircuitBreaker<E> {
    /// Records a failure, and refuses calls for `period`. Returns true for the first failure since
    /// the last [`close`](Self::close), so that an outage is logged once.
    pub fn open(&self, period: Duration, cause: E) -> bool {
        self.0.lock().replace(Failure { at: Instant::now(), period, cause }).is_none()
    }

    /// Records a success.
    pub fn close(&self) {
        *self.0.lock() = None;
    }

    /// Fails while the breaker is open. Once the period is over, every caller passes.
    pub fn check(&self) -> Result<(), E> {
        self.0.lock().as_ref().map_or(Ok(()), Failure::check)
    }

    /// Fails while the breaker is open. Once the period is over, one caller passes to probe the
    /// service, and the others are refused until it calls `close` or another period is over.
    pub fn check_or_probe(&self) -> Result<(), E> {
        if let Some(failure) = &mut *self.0.lock() {
            failure.check()?;
            failure.at = Instant::now();
        }
        Ok(())
    }
}

impl<E: Clone> Failure<E> {
    fn check(&self) -> Result<(), E> {
        if self.at.elapsed() < self.period { Err(self.cause.clone()) } else { Ok(()) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MINUTE: Duration = Duration::from_secs(60);

    #[test]
    fn an_open_breaker_gives_the_latest_cause_and_reports_an_outage_once() {
        let breaker = CircuitBreaker::default();
        assert_eq!(breaker.check(), Ok(()));
        assert!(breaker.open(MINUTE, "timeout"));
        assert!(!breaker.open(MINUTE, "refused"));
        assert_eq!((breaker.check(), breaker.check_or_probe()), (Err("refused"), Err("refused")));
        breaker.close();
        assert_eq!(breaker.check(), Ok(()));
        assert!(breaker.open(MINUTE, "timeout"));
    }

    #[test]
    fn after_the_period_all_pass_a_check_but_only_one_probes() {
        let failure = Failure { at: Instant::now() - MINUTE, period: MINUTE, cause: () };
        let breaker = CircuitBreaker(Mutex::new(Some(failure)));
        assert_eq!((breaker.check(), breaker.check()), (Ok(()), Ok(())));
        assert_eq!((breaker.check_or_probe(), breaker.check_or_probe()), (Ok(()), Err(())));
    }
}
