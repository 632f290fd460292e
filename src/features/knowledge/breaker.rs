//! A circuit breaker for the retrieval models, so that searches do not wait for one that is down.

use std::time::Duration;

use teamhand_llm::{ErrorClass, ModelError};
use teamhand_net::CircuitBreaker;

const OPEN_PERIOD: Duration = Duration::from_secs(30);

pub type ModelBreaker = CircuitBreaker<ModelError>;

/// Makes the call, unless one has lately timed out or met a rate limit.
pub async fn with_breaker<T>(
    breaker: &ModelBreaker,
    call: impl Future<Output = Result<T, ModelError>>,
) -> Result<T, ModelError> {
    breaker.check()?;
    call.await.inspect_err(|error| {
        if matches!(error.class, ErrorClass::Interrupted | ErrorClass::RateLimit) {
            breaker.open(OPEN_PERIOD, error.clone());
        }
    })
}
