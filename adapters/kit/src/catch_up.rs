//! Has an adapter read the messages that were written while no process was listening.
//!
//! It periodically records in the core (`Gateway`) that events are being received. A break in the
//! connection opens a gap (a stored period to read) for the whole platform, which is split into one
//! for each channel. A gap is deleted once it has been read, or the platform refuses for good.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use async_trait::async_trait;
use parking_lot::Mutex;
use teamhand_protocol::{
    Bookmark, Gap, GapChannel, Gateway, HEARTBEAT_INTERVAL, NextGap, NotStored,
};
use tokio::{sync::Notify, time::timeout};
use tracing::{debug, info, warn};

use crate::{ApiError, Result, Retrier};

const RETRY_INTERVAL: Duration = Duration::from_secs(1);
/// A new connection waits this long for its break to be recorded.
const RECORD_TIMEOUT: Duration = Duration::from_secs(1);

/// A platform whose history can be read.
#[async_trait]
pub trait HistorySource: Send + Sync {
    fn is_connected(&self) -> bool;

    /// Lists channels, most urgent first, from bookmarks (the last stored message of each place).
    fn known_channels(&self, bookmarks: &[Bookmark]) -> Vec<GapChannel>;

    /// Adds the other channels that may have missed messages, and drops any known to have none.
    async fn list_channels(&self, channels: &mut Vec<GapChannel>, since: i64) -> Result<()>;

    /// Passes the messages that addressed the bot there to [`Gateway::missed`], oldest first.
    async fn read_channel(&self, channel: &GapChannel, since: i64) -> Result<()>;
}

pub struct CatchUp {
    /// The platform's name, for the log.
    platform: &'static str,
    gateway: Arc<dyn Gateway>,
    retrier: Retrier,
    /// How many breaks there have been, and how many of them the store knows of.
    breaks: AtomicU64,
    recorded_breaks: AtomicU64,
    earliest_gap: Mutex<Option<i64>>,
    wake_recorder: Notify,
    wake_reader: Notify,
}

impl CatchUp {
    pub fn new(platform: &'static str, gateway: Arc<dyn Gateway>, retrier: Retrier) -> Self {
        Self {
            platform,
            gateway,
            retrier,
            breaks: AtomicU64::new(0),
            recorded_breaks: AtomicU64::new(0),
            earliest_gap: Mutex::new(None),
            wake_recorder: Notify::new(),
            wake_reader: Notify::new(),
        }
    }

    /// Opens a gap, for a connection that does not continue an earlier one. If the store is
    /// unavailable, that is done once it is back.
    pub async fn record_break(&self) {
        self.breaks.fetch_add(1, Ordering::Relaxed);
        if !matches!(timeout(RECORD_TIMEOUT, self.record()).await, Ok(Ok(()))) {
            self.wake_recorder.notify_one();
        }
    }

    /// Starts the reading, which waits for a connection.
    pub fn notify_connected(&self) {
        self.wake_reader.notify_one();
    }

    /// The start of the earliest gap that is still open, in milliseconds since 1970. It waits for
    /// the store if that does not know of the last break yet.
    pub async fn unread_since(&self) -> Option<i64> {
        if self.has_unrecorded_break() {
            self.retrier.store(|| self.record()).await.ok();
        }
        *self.earliest_gap.lock()
    }

    /// Records that the adapter is listening, and reads open gaps. It never returns.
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
        *self.earliest_gap.lock() = earliest;
        if earliest.is_some() {
            self.wake_reader.notify_one();
        }
        Ok(())
    }

    async fn keep_recording(&self, source: &dyn HistorySource) {
        loop {
            let pause =
                if self.has_unrecorded_break() { RETRY_INTERVAL } else { HEARTBEAT_INTERVAL };
            timeout(pause, self.wake_recorder.notified()).await.ok();
            // An event held only in memory does not count as received: a crash would lose it.
            let is_receiving = source.is_connected() && !self.retrier.is_holding();
            if (is_receiving || self.has_unrecorded_break())
                && let Err(cause) = self.record().await
            {
                debug!(%cause, "Cannot record that {} is being listened to", self.platform);
            }
        }
    }

    async fn keep_reading(&self, source: &dyn HistorySource) {
        loop {
            self.wake_reader.notified().await;
            let mut has_read = false;
            while source.is_connected() {
                match self.gateway.claim_gap().await {
                    Ok(NextGap::Claimed(gap)) => has_read |= self.close(source, &gap).await,
                    Ok(NextGap::AllRead) => {
                        *self.earliest_gap.lock() = None;
                        if has_read {
                            info!("Caught up with {}", self.platform);
                        }
                        break;
                    }
                    Ok(NextGap::NotDue) | Err(_) => {
                        timeout(RETRY_INTERVAL, self.wake_reader.notified()).await.ok();
                    }
                }
            }
        }
    }

    /// Reads a gap, and returns whether it is closed. An open one falls due again by itself.
    async fn close(&self, source: &dyn HistorySource, gap: &Gap) -> bool {
        let read = match &gap.channel {
            Some(channel) => source.read_channel(channel, gap.since).await,
            None => self.split(source, gap).await,
        };
        let name = self.platform;
        let channel = gap.channel.as_ref().map(|channel| channel.place.channel.as_str());
        match read {
            Ok(()) => {}
            Err(cause) if cause.is_permanent() => {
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

    /// Opens a gap for each channel, in place of one for the whole platform.
    async fn split(&self, source: &dyn HistorySource, gap: &Gap) -> Result<()> {
        let transient = |error: NotStored| ApiError::Transient(error.to_string());
        let bookmarks = self.retrier.store(|| self.gateway.bookmarks()).await.map_err(transient)?;
        let known = source.known_channels(&bookmarks);
        let mut all = known.clone();
        let (channels, outcome) = match source.list_channels(&mut all, gap.since).await {
            Ok(()) => (all, Ok(())),
            // The known channels need not wait for the listing, nor be read again with each retry.
            Err(cause) if gap.attempts == 1 || cause.is_permanent() => (known, Err(cause)),
            Err(cause) => return Err(cause),
        };
        let open = || self.gateway.open_gaps(&channels, gap.since);
        self.retrier.store(open).await.map_err(transient)?;
        outcome
    }
}
