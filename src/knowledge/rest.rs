//! Leaves a model that is down alone for a while, so that not every search waits for it.

use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::model::{ErrorClass, ModelError};

const REST: Duration = Duration::from_secs(30);

#[derive(Default)]
pub(super) struct Rest(Mutex<Option<(Instant, ModelError)>>);

impl Rest {
    pub async fn unless_resting<T>(
        &self,
        call: impl Future<Output = Result<T, ModelError>>,
    ) -> Result<T, ModelError> {
        if let Some((_, error)) = self.0.lock().clone().filter(|(at, _)| at.elapsed() < REST) {
            return Err(error);
        }
        call.await.inspect_err(|error| {
            if matches!(error.class, ErrorClass::Interrupted | ErrorClass::RateLimit) {
                *self.0.lock() = Some((Instant::now(), error.clone()));
            }
        })
    }
}
