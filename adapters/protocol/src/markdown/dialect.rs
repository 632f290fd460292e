//! What sets one platform's Markdown apart from another's.

/// Invisible, and enough to keep a platform from recognising a mention.
const ZERO_WIDTH_SPACE: char = '\u{200B}';

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    /// What Slack's `markdown` block takes.
    Slack,
}

impl Dialect {
    /// Breaks up whatever could notify somebody in running text.
    pub fn defuse(self, text: &str) -> String {
        match self {
            Self::Slack => break_after(&self.defuse_code(text), '@', |before, after| {
                let word = after.split(|c: char| !c.is_ascii_alphanumeric()).next();
                let is_group = |group: &&str| word.is_some_and(|w| w.eq_ignore_ascii_case(group));
                // An e-mail or web address must survive being copied.
                !before.ends_with(|c: char| c.is_ascii_alphanumeric() || c == '/')
                    && ["channel", "everyone", "group", "here"].iter().any(is_group)
            }),
        }
    }

    /// Code has no escapes, and people copy it, so only the platform's own tokens are touched.
    pub(super) fn defuse_code(self, code: &str) -> String {
        match self {
            Self::Slack => break_after(code, '<', |_, after| {
                let opens = |html: &&str| {
                    after.get(..html.len()).is_some_and(|start| start.eq_ignore_ascii_case(html))
                };
                after.starts_with(['@', '!']) && !["!--", "![", "!doctype"].iter().any(opens)
            }),
        }
    }

    /// How many headings, rules and tables one message may hold.
    pub(super) fn most_dividers(self) -> usize {
        match self {
            // Slack makes a block of each, and of the text between two, and refuses more than 50.
            Self::Slack => 24,
        }
    }
}

fn break_after(text: &str, sign: char, is_live: impl Fn(&str, &str) -> bool) -> String {
    let mut broken = String::with_capacity(text.len());
    for (at, c) in text.char_indices() {
        broken.push(c);
        if c == sign && is_live(&text[..at], &text[at + c.len_utf8()..]) {
            broken.push(ZERO_WIDTH_SPACE);
        }
    }
    broken
}
