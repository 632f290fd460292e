//! Tells which of a bot's messages are alike, and groups a batch into runs so that a storm of alerts
//! makes one. People's messages are never grouped: "refund 1234" and "refund 5678" are two requests.

use std::{collections::BTreeSet, sync::LazyLock};

use itertools::Itertools;
use regex::Regex;
use serde::{Deserialize, Serialize};
use teamhand_text::digest;

use crate::text::pattern;

/// For this long after a run has started, messages with the same words as its first start no other.
pub const JOIN_WINDOW_MS: i64 = 30 * 60_000;
/// The same if one word differs. That may name another service, which later on is another incident.
const SIMILAR_WINDOW_MS: i64 = 5 * 60_000;
/// If bots post more kinds of message than this at once, it is one incident.
const MAX_KINDS_AT_ONCE: usize = 3;
const MAX_WORDS: usize = 60;

/// A message's author and words as digests. Words with digits, such as times and hosts, are left out.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Wording {
    author: String,
    words: BTreeSet<String>,
    /// It says that something is over, which one word may be all that it adds to the alert.
    is_all_clear: bool,
}

impl Wording {
    pub fn of(author: &str, markdown: &str) -> Self {
        static WORD: LazyLock<Regex> =
            LazyLock::new(|| pattern(r"https?://\S+|\p{Han}{1,4}|[[\w.:\-]--\p{Han}]+"));
        static ALL_CLEAR: LazyLock<Regex> =
            LazyLock::new(|| pattern(r"(?i)\b(?:resolved|recovered|cleared|ok)\b|恢复"));
        let short = |text: &str| digest([text]).chars().take(8).collect();
        let words = WORD.find_iter(markdown).map(|it| it.as_str().trim_matches(['.', ':', '-']));
        let words = words.filter(|word| {
            !word.is_empty()
                && !word.starts_with("http")
                && !word.contains(|c: char| c.is_ascii_digit())
        });
        Self {
            author: short(author),
            is_all_clear: ALL_CLEAR.is_match(markdown),
            words: words.take(MAX_WORDS).map(|word| short(&word.to_lowercase())).collect(),
        }
    }

    /// Whether the other, which came this much later, has the same author and belongs to the same storm.
    pub fn is_like(&self, other: &Self, later_ms: i64) -> bool {
        let common = self.words.intersection(&other.words).count();
        let window = match self.words.len().max(other.words.len()) - common {
            0 => JOIN_WINDOW_MS,
            1 if common >= 3 => SIMILAR_WINDOW_MS,
            _ => return false,
        };
        (&self.author, self.is_all_clear) == (&other.author, other.is_all_clear)
            && later_ms < window
    }
}

/// Groups like messages, oldest first, and leaves out those like one that has `started` a run so many
/// milliseconds ago.
pub fn group<M>(
    messages: Vec<M>,
    wording: impl Fn(&M) -> &Wording,
    started: &[(&Wording, i64)],
) -> Vec<Vec<M>> {
    let mut groups: Vec<Vec<M>> = Vec::new();
    for message in messages
        .into_iter()
        .filter(|it| !started.iter().any(|(run, ago)| run.is_like(wording(it), *ago)))
    {
        match groups.iter_mut().find(|group| wording(&group[0]).is_like(wording(&message), 0)) {
            Some(group) => group.push(message),
            None => groups.push(vec![message]),
        }
    }
    if groups.len() <= MAX_KINDS_AT_ONCE {
        return groups;
    }
    // One of each kind comes first, since a run is shown only the first few.
    let numbered = groups.into_iter().flat_map(|group| group.into_iter().enumerate());
    vec![numbered.sorted_by_key(|(nth, _)| *nth).map(|(_, message)| message).collect()]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn alerts_are_alike_if_only_numbers_or_one_word_differ() {
        for (one, other, expected) in [
            ("FIRING: disk 91% full on db-1", "FIRING: disk 97% full on db-23", true),
            ("High latency on checkout at 10:02", "High latency on search at 10:03", true),
            ("Error https://logs.example.com/a", "Error https://logs.example.com/b", true),
            ("告警：磁盘使用率 91% db-1", "告警：磁盘使用率 95% db-2", true),
            ("FIRING: disk 91% full on db-1", "FIRING: certificate expires on lb-1", false),
            ("checkout down", "search down", false),
            ("FIRING: disk is full on db-1", "RESOLVED: disk is full on db-1", false),
        ] {
            assert_eq!(
                Wording::of("bot", one).is_like(&Wording::of("bot", other), 0),
                expected,
                "{other}"
            );
        }
        assert!(
            !Wording::of("one bot", "disk full").is_like(&Wording::of("another", "disk full"), 0)
        );
        let first = Wording::of("bot", "High latency on checkout");
        for (service, minutes, expected) in
            [("search", 6, false), ("checkout", 29, true), ("checkout", 31, false)]
        {
            let later = Wording::of("bot", &format!("High latency on {service}"));
            assert_eq!(first.is_like(&later, minutes * 60_000), expected, "{service} {minutes}");
        }
    }

    #[test]
    fn a_batch_is_grouped_by_kind_unless_bots_post_many_kinds() {
        let sizes = |texts: &[&str], started: &str| {
            let messages = texts.iter().map(|text| Wording::of("bot", text)).collect();
            let groups = group(messages, |it| it, &[(&Wording::of("bot", started), 0)]);
            groups.iter().map(Vec::len).collect_vec()
        };
        assert_eq!(sizes(&["disk 1", "cpu", "disk 2"], "other"), [2, 1]);
        assert_eq!(sizes(&["disk 1", "cpu", "disk 2"], "disk 0"), [1]);
        assert_eq!(sizes(&["disk", "cpu", "dns", "tls"], "other"), [4]);
    }
}
