//! A watch is a schedule that a room's messages trigger. This is its rule and its limits, as stored.

use std::num::{NonZeroU32, NonZeroU64};

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Watch {
    pub on: WatchEvent,
    /// Text that the message has to hold, in any case.
    pub contains: Option<String>,
    pub runs_per_hour: NonZeroU32,
    pub limits: WatchLimits,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum WatchEvent {
    /// A person's message.
    Message,
    BotMessage,
    Reaction {
        emoji: String,
    },
    /// A question to which nobody has replied for this long.
    Unanswered {
        minutes: NonZeroU32,
    },
}

/// What a watch's runs, with their subagents, may use.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct WatchLimits {
    /// Patterns of tools' names. Without a list, a tool that changes anything needs a click.
    pub tools: Option<Vec<String>>,
    pub tokens_per_day: NonZeroU64,
}

/// One spelling for an emoji, whether it is given as itself or by name, and in whatever skin tone.
/// A workspace's own emoji keeps its name.
pub fn canonical_emoji(given: &str) -> String {
    let name = given
        .split(':')
        .map(str::trim)
        .find(|part| !["", "<", "<a"].contains(part))
        .unwrap_or_default()
        .to_lowercase();
    match emojis::get(&name).or_else(|| emojis::get_by_shortcode(&name)) {
        Some(emoji) => {
            emoji.with_skin_tone(emojis::SkinTone::Default).unwrap_or(emoji).as_str().into()
        }
        None => name,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_emoji_has_one_spelling() {
        for (spellings, canonical) in [
            (&["ticket", ":ticket:", "🎫", " :Ticket: "][..], "🎫"),
            (&["-1", "thumbsdown", "-1::skin-tone-4", "👎🏽"], "👎"),
            (&["shipit", ":shipit:", "<:shipit:190000000000000009>"], "shipit"),
        ] {
            for spelling in spellings {
                assert_eq!(canonical_emoji(spelling), canonical, "{spelling}");
            }
        }
    }
}
