//! What the conversations are played on.

pub mod model;
pub mod slack;

use std::time::Duration;

/// How long a test waits for an event before it calls it missing. It never times anything.
pub const PATIENCE: Duration = Duration::from_secs(90);
