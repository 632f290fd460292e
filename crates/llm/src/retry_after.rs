//! Reads how long a provider asks us to wait, from its headers or its error text.

use std::{sync::LazyLock, time::Duration};

use jiff::{SignedDuration, Timestamp, fmt::rfc2822::DateTimeParser};
use regex::Regex;
use reqwest::header::HeaderMap;
use serde_json::Value;

/// A cap that keeps an absurd figure from overflowing the caller's clock.
const MAX_RETRY_AFTER: Duration = Duration::from_secs(7 * 24 * 3600);

pub(crate) fn from_headers(headers: &HeaderMap) -> Option<Duration> {
    let header = |name: &str| headers.get(name)?.to_str().ok().map(str::trim);
    let date = |name: &str| DateTimeParser::new().parse_timestamp(header(name)?).ok();
    let number = |name: &str| header(name)?.parse::<f64>().ok();
    (number("retry-after-ms").and_then(|millis| seconds(millis / 1000.0)))
        .or_else(|| seconds(number("retry-after")?))
        .or_else(|| {
            // The server's own clock is the one that its date was worked out from.
            let now = date("date").unwrap_or_else(Timestamp::now);
            seconds(date("retry-after")?.duration_since(now).as_secs_f64().max(0.0))
        })
}

/// Reads the delay from an error's JSON, or from `words`, its text in lower case.
pub(crate) fn from_body(error: &Value, words: &str) -> Option<Duration> {
    static PHRASE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?:try again|retry) (?:in|after) ((?:[0-9][0-9.]* ?[a-z]+)+)")
            .expect("the pattern is valid")
    });
    let mut details = error["details"].as_array().into_iter().flatten();
    let stated = (details.find_map(|detail| detail["retryDelay"].as_str()))
        .or_else(|| Some(PHRASE.captures(words)?.get(1)?.as_str()))?;
    seconds(stated.parse::<SignedDuration>().ok()?.as_secs_f64())
}

fn seconds(seconds: f64) -> Option<Duration> {
    (seconds >= 0.0).then(|| Duration::from_secs_f64(seconds.min(MAX_RETRY_AFTER.as_secs_f64())))
}
