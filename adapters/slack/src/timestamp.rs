//! Converts Slack's `ts`, which is both a message's id and the time at which Slack received it.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

/// The time since 1970. None for the id of a click or a slash command.
pub fn parse(ts: &str) -> Option<Duration> {
    let (seconds, micros) = ts.split_once('.').filter(|(_, micros)| micros.len() == 6)?;
    Duration::from_secs(seconds.parse().ok()?)
        .checked_add(Duration::from_micros(micros.parse().ok()?))
}

pub fn format(time: Duration) -> String {
    format!("{}.{:06}", time.as_secs(), time.subsec_micros())
}

pub fn ago(span: Duration) -> Duration {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().saturating_sub(span)
}

/// Milliseconds since 1970, or 0 if it is no timestamp.
pub fn milliseconds(ts: &str) -> i64 {
    parse(ts).and_then(|time| time.as_millis().try_into().ok()).unwrap_or_default()
}
