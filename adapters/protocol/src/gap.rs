//! Gaps: times in which no process was listening to a platform, so messages may have been missed.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{Place, ThreadId};

/// How often a connected adapter records that it is listening.
pub const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(30);

/// A time in which messages may have been missed. It reaches up to the present.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Gap {
    /// The channel to read, or None for the whole platform.
    pub channel: Option<GapChannel>,
    /// Its start, in milliseconds since 1970.
    pub since: i64,
    /// How often a process has claimed it for reading, this time included.
    pub attempts: i64,
    /// Changes when the gap is opened again, so that an earlier reading does not close it.
    pub version: String,
}

/// A channel, and the threads that an adapter reads together with it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct GapChannel {
    pub place: Place,
    /// The threads in which the bot was recently addressed.
    pub threads: Vec<ThreadId>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum NextGap {
    Claimed(Gap),
    /// The open gaps wait for a retry, or are being read by another process.
    NotDue,
    AllRead,
}
