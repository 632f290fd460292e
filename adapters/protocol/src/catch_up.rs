//! Reads what was written while no process listened.
//!
//! The core stores up to when the platform was heard. A break in that opens a gap for the whole
//! platform, which is split into one for each channel. A gap is deleted only once it has been read.

use std::{
    sync::{
        Arc,
        atomic::{AtomicI64, AtomicU64, Ordering},
    },
    time::Duration,
};

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use tokio::{sync::Notify, time::timeout};
use tracing::{debug, info, warn};

use crate::{Bookmark, Gateway, NotStored, Place, Retrier, SendError, ThreadId};

/// How often a connected adapter records that it is listening.
pub const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(30);
const RETRY_INTERVAL: Duration = Duration::from_secs(1);
/// A new connection waits this long for its break to be recorded.
const RECORD_TIMEOUT: Duration = Duration::from_secs(1);
const NO_GAP: i64 = i64::MAX;

/// A time in which messages may have been missed. It reaches up to the present.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Gap {
    /// None for the whole platform.
    pub channel: Option<GapChannel>,
    /// Milliseconds since 1970.
    pub since: i64,
    /// How often it has been claimed, this time included.
    pub attempts: i64,
    /// Changes when the gap is opened again, so that an earlier reading does not close it.
    pub version: String,
}

/// What an adapter reads in one go.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct GapChannel {
    pub place: Place,
    /// Threads in which the bot was addressed of late, where they are read with their channel.
    pub threads: Vec<ThreadId>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum NextGap {
    Claimed(Gap),
    /// Those that are open wait for a retry, or are being read by another process.
    NotDue,
    AllRead,
}

/// A platform whose history can be read.
#[async_trait]
pub trait HistorySource: Send + Sync {
    /// The platform's name, for the log.
    fn name(&self) -> &'static str;

    fn is_connected(&self) -> bool;

    /// The channels in which the bot has been addressed, the most urgent first.
    fn known_channels(&self, bookmarks: &[Bookmark]) -> Vec<GapChannel>;

    /// Adds the others in which it may have been, and removes any that are known to have been quiet.
    async fn list_channels(
        &self,
        known: Vec<GapChannel>,
        since: i64,
    ) -> Result<Vec<GapChannel>, SendError>;

    /// Passes all that addressed the bot there to [`Gateway::missed`], oldest first.
    async fn read_channel(&self, channel: &GapChannel, since: i64) -> Result<(), SendError>;
}

pub struct CatchUp {
    gateway: Arc<dyn Gateway>,
    retrier: Arc<Retrier>,
    /// How many breaks there have been, and how many of them the store knows of.
    breaks: AtomicU64,
    recorded_breaks: AtomicU64,
    earliest_gap: AtomicI64,
    recorder: Notify,
    reader: Notify,
}

impl CatchUp {
    pub fn new(gateway: Arc<dyn Gateway>, retrier: Arc<Retrier>) -> Self {
        Self {
            gateway,
            retrier,
            breaks: AtomicU64::new(0),
            recorded_breaks: AtomicU64::new(0),
            earliest_gap: AtomicI64::new(NO_GAP),
            recorder: Notify::new(),
            reader: Notify::new(),
        }
    }

    /// Opens a gap, for a connection that does not continue an earlier one. If the store is away,
    /// that is done once it is back.
    pub async fn note_break(&self) {
        self.breaks.fetch_add(1, Ordering::Relaxed);
        if !matches!(timeout(RECORD_TIMEOUT, self.record()).await, Ok(Ok(()))) {
            self.recorder.notify_one();
        }
    }

    /// Starts the reading, which waits for a connection.
    pub fn notify_connected(&self) {
        self.reader.notify_one();
    }

    /// The start of the earliest gap that is still open.
    pub fn unread_since(&self) -> Option<i64> {
        Some(self.earliest_gap.load(Ordering::Relaxed)).filter(|since| *since != NO_GAP)
    }

    /// Never returns.
    pub async fn run(&self, source: &dyn HistorySource) {
        tokio::join!(self.keep_recording(source), self.keep_reading(source));
    }

    fn has_unrecorded_break(&self) -> bool {
        self.breaks.load(Ordering::Relaxed) > self.recorded_breaks.load(Ordering::Relaxed)
    }

    async fn record(&self) -> Result<(), NotStored> {
        let breaks = self.breaks.load(Ordering::Relaxed);
        let earliest = self.gateway.record_listening(self.has_unrecorded_break()).await?;
        self.recorded_breaks.fetch_max(breaks, Ordering::Relaxed);
        self.earliest_gap.store(earliest.unwrap_or(NO_GAP), Ordering::Relaxed);
        if earliest.is_some() {
            self.reader.notify_one();
        }
        Ok(())
    }

    async fn keep_recording(&self, source: &dyn HistorySource) {
        loop {
            let pause =
                if self.has_unrecorded_break() { RETRY_INTERVAL } else { HEARTBEAT_INTERVAL };
            timeout(pause, self.recorder.notified()).await.ok();
            // An event that is only held in memory has not been heard yet, as far as a successor goes.
            let hears_all = source.is_connected() && !self.retrier.is_holding();
            if (hears_all || self.has_unrecorded_break())
                && let Err(cause) = self.record().await
            {
                debug!(%cause, "Cannot record that {} is being heard", source.name());
            }
        }
    }

    async fn keep_reading(&self, source: &dyn HistorySource) {
        loop {
            self.reader.notified().await;
            let mut has_read = false;
            while source.is_connected() {
                match self.gateway.claim_gap().await {
                    Ok(NextGap::Claimed(gap)) => has_read |= self.close(source, &gap).await,
                    Ok(NextGap::AllRead) => {
                        self.earliest_gap.store(NO_GAP, Ordering::Relaxed);
                        if has_read {
                            info!("Caught up with {}", source.name());
                        }
                        break;
                    }
                    Ok(NextGap::NotDue) | Err(_) => {
                        timeout(RETRY_INTERVAL, self.reader.notified()).await.ok();
                    }
                }
            }
        }
    }

    /// Says whether it is closed. One that is left open falls due again by itself.
    async fn close(&self, source: &dyn HistorySource, gap: &Gap) -> bool {
        let read = match &gap.channel {
            Some(channel) => source.read_channel(channel, gap.since).await,
            None => self.split(source, gap).await,
        };
        let name = source.name();
        let channel = gap.channel.as_ref().map(|channel| channel.place.channel.as_str());
        match read {
            Ok(()) => {}
            Err(SendError::Permanent(cause)) => {
                warn!(channel, %cause, "{name} does not let the bot look for missed messages");
            }
            Err(cause) => {
                if gap.attempts == 1 {
                    warn!(channel, %cause, "Cannot look for missed {name} messages yet");
                }
                return false;
            }
        }
        self.retrier.store(|| self.gateway.close_gap(gap)).await.is_ok()
    }

    /// Opens a gap for each channel.
    async fn split(&self, source: &dyn HistorySource, gap: &Gap) -> Result<(), SendError> {
        let passing = |error: NotStored| SendError::Passing(error.to_string());
        let bookmarks = self.retrier.store(|| self.gateway.bookmarks()).await.map_err(passing)?;
        let known = source.known_channels(&bookmarks);
        let (channels, outcome) = match source.list_channels(known.clone(), gap.since).await {
            Ok(all) => (all, Ok(())),
            // The known channels need not wait for the listing, nor be read again with each retry.
            Err(cause) if gap.attempts == 1 || matches!(cause, SendError::Permanent(_)) => {
                (known, Err(cause))
            }
            Err(cause) => return Err(cause),
        };
        let open = || self.gateway.open_gaps(&channels, gap.since);
        self.retrier.store(open).await.map_err(passing)?;
        outcome
    }
}
