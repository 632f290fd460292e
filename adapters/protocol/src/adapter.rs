//! The two sides of the boundary between the core and a platform.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use tokio_util::sync::CancellationToken;

use crate::{Click, Delivery, Incoming, Place, Posted, Profile, Progress, Route, UserId};

/// A platform, as the core sees it.
#[async_trait]
pub trait Adapter: Send + Sync + 'static {
    fn route(&self) -> Route;

    /// Connects and passes what people do to the gateway until `stop` is cancelled. Faults that
    /// may pass are retried inside; it fails only when the operator has to mend something.
    async fn listen(
        &self,
        gateway: Arc<dyn Gateway>,
        stop: CancellationToken,
    ) -> Result<(), Misconfigured>;

    /// Whether it is connected and able to send.
    fn is_ready(&self) -> bool;

    /// Looks somebody up, from a cache where it can.
    async fn profile(&self, user: &UserId) -> Result<Profile, SendError>;

    /// Sends a stored message, in as many parts as it takes, at the pace the platform allows.
    /// It may be called before `listen` has connected.
    async fn send(&self, delivery: &Delivery) -> Result<Posted, SendError>;

    /// Shows progress if the platform has a way to. It must return at once.
    fn show(&self, _place: &Place, _progress: Progress) {}

    /// Whether a long run should post a card that says what it is doing, with a Stop button.
    fn wants_status_card(&self) -> bool {
        true
    }
}

/// The core, as an adapter sees it. Acknowledge an event to the platform only after `Ok`.
#[async_trait]
pub trait Gateway: Send + Sync + 'static {
    async fn message(&self, message: Incoming) -> Result<(), NotStored>;

    async fn click(&self, click: Click) -> Result<(), NotStored>;

    /// Waits until the route has no work left to do and nothing left to send. It is for adapters
    /// that take turns, as a terminal does.
    async fn settled(&self, route: &Route) -> Result<(), NotStored>;
}

/// The event was not stored, so the platform should be left to deliver it again.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct NotStored(pub String);

/// One message for the operator that names the cause and the remedy.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Misconfigured(pub String);

/// Why a call to the platform failed. The text holds no message content and no secret.
#[derive(Debug, thiserror::Error)]
pub enum SendError {
    #[error("the platform asked to wait {} s", .0.as_secs())]
    Throttled(Duration),
    /// Worth another try. The call may have taken effect all the same.
    #[error("{0}")]
    Passing(String),
    /// Trying again would not help.
    #[error("{0}")]
    Permanent(String),
}
