//! The filters that cost nothing: whether a message may be a question, and whether it meets a watch's rule.

use std::sync::LazyLock;

use regex::Regex;

use crate::{
    domain::{Watch, WatchEvent},
    text::pattern,
};

/// Code, links and quotes, whose question marks and words are not the author's question.
static NOT_PROSE: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?s:```.*?```)|`[^`]*`|https?://\S+|(?m:^>.*$)"));
/// A question mark, or the usual wording of a question that was typed without one.
static ASKING: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r"(?im)[?？؟]|\bany(?:one|body) knows?\b|请问|怎么|如何|在哪|吗\s*$",
        r"|^\W*(?:(?:how|where|what|when|who|why|which) (?:do|does|can|should|is|are|to)|(?:can|do|should) (?:i|we)|is there)\b",
    ))
});
/// Less than this cannot be understood without the talk around it.
const MIN_QUESTION_BYTES: usize = 12;

pub fn may_be_question(markdown: &str) -> bool {
    let prose = NOT_PROSE.replace_all(markdown, " ");
    markdown.trim().len() >= MIN_QUESTION_BYTES && ASKING.is_match(&prose)
}

pub fn has_required_text(watch: &Watch, markdown: &str) -> bool {
    watch
        .contains
        .as_ref()
        .is_none_or(|part| markdown.to_lowercase().contains(&part.to_lowercase()))
}

/// Whether a new message at the top of a room meets the rule.
pub fn matches(watch: &Watch, markdown: &str, is_by_bot: bool) -> bool {
    let is_of_kind = match watch.on {
        WatchEvent::Message => !is_by_bot,
        WatchEvent::BotMessage => is_by_bot,
        WatchEvent::Unanswered { .. } => !is_by_bot && may_be_question(markdown),
        WatchEvent::Reaction { .. } => false,
    };
    is_of_kind && has_required_text(watch, markdown)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_question_is_told_by_its_form() {
        for (text, expected) in [
            ("Where is the VPN guide?", true),
            ("how do I reset my password", true),
            ("Morning all.\nAnyone know the wifi password", true),
            ("报销流程在哪里", true),
            ("Wie beantrage ich Urlaub?", true),
            ("really?", false),
            ("What a day, the build is finally green", false),
            ("See https://example.com/search?q=vpn for that", false),
            ("Use `value?.name` there instead", false),
            ("> can we ship on Friday?\nYes, we can.", false),
        ] {
            assert_eq!(may_be_question(text), expected, "{text}");
        }
    }
}
