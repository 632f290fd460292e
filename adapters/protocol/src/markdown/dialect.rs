//! The differences between platforms' Markdown, and how to defuse text in each: to insert an
//! invisible space that keeps a mention, an image or an app link from taking effect.

/// Invisible, and enough to keep a platform from recognising a token.
pub(super) const ZERO_WIDTH_SPACE: char = '\u{200B}';

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    /// What Slack's `markdown` block takes.
    Slack,
    /// A message's `content`: no tables, rules, entities or nested quotes.
    Discord,
    /// A robot's Markdown message: no tables, rules or fenced code.
    DingTalk,
    /// A card's Markdown field, which adds tables and fenced code.
    DingTalkCard,
}

impl Dialect {
    /// Breaks up whatever could notify somebody, load something or act in running text.
    pub fn defuse(self, text: &str) -> String {
        match self {
            Self::Slack => break_where(text, |before, after| {
                is_slack_token(before, after) || is_slack_group(before, after)
            }),
            Self::Discord => break_where(text, is_discord_mention),
            // DingTalk documents no escapes, so safety cannot rest on a backslash.
            Self::DingTalk | Self::DingTalkCard => break_where(text, |before, after| {
                is_app_link(before, after) || is_image(before, after) || is_html(before, after)
            }),
        }
    }

    /// Defuses a code block. Code has no escapes and people copy it, so only the platform's own
    /// tokens are touched.
    pub(super) fn defuse_fenced(self, code: &str) -> String {
        match self {
            Self::Slack => break_where(code, is_slack_token),
            // Three backticks end a block wherever they stand.
            Self::Discord => break_where(code, |before, after| {
                is_discord_mention(before, after)
                    || before.ends_with('`') && after.starts_with("``")
            }),
            Self::DingTalk | Self::DingTalkCard => break_where(code, is_app_link),
        }
    }

    pub(super) fn defuse_span(self, code: &str) -> String {
        match self {
            Self::Slack => self.defuse_fenced(code),
            Self::Discord => break_where(code, |before, after| {
                is_discord_mention(before, after) || before.ends_with('`') && after.starts_with('`')
            }),
            // Code spans are not documented, so a client may read one as running text.
            Self::DingTalk | Self::DingTalkCard => self.defuse(code),
        }
    }

    /// Defuses a URL by percent-encoding, so that it still leads to the same page.
    pub(super) fn defuse_address(self, address: &str) -> String {
        let broken = self.defuse(address);
        let encoded = broken.replace("@\u{200B}", "%40").replace("\u{200B}:", "%3A");
        encoded.replace(ZERO_WIDTH_SPACE, "")
    }

    pub(super) fn is_dingtalk(self) -> bool {
        matches!(self, Self::DingTalk | Self::DingTalkCard)
    }

    pub(super) fn line_break(self) -> &'static str {
        if self.is_dingtalk() { "  \n  " } else { "\n" }
    }

    /// How many headings, rules and tables one message may hold.
    pub(super) fn max_dividers(self) -> usize {
        match self {
            // Slack makes a block of each, and of the text between two, and refuses more than 50.
            Self::Slack => 24,
            Self::Discord | Self::DingTalk | Self::DingTalkCard => usize::MAX,
        }
    }
}

/// Inserts an invisible space wherever `is_unsafe` holds for the text before and after.
fn break_where(text: &str, is_unsafe: impl Fn(&str, &str) -> bool) -> String {
    let mut broken = String::with_capacity(text.len());
    for (at, c) in text.char_indices() {
        broken.push(c);
        let (before, after) = text.split_at(at + c.len_utf8());
        if !after.starts_with(ZERO_WIDTH_SPACE) && is_unsafe(before, after) {
            broken.push(ZERO_WIDTH_SPACE);
        }
    }
    broken
}

fn is_slack_token(before: &str, after: &str) -> bool {
    let opens =
        |html: &&str| after.get(..html.len()).is_some_and(|start| start.eq_ignore_ascii_case(html));
    before.ends_with('<')
        && after.starts_with(['@', '!'])
        && !["!--", "![", "!doctype"].iter().any(opens)
}

fn is_slack_group(before: &str, after: &str) -> bool {
    let Some(before) = before.strip_suffix('@') else { return false };
    let word = after.split(|c: char| !c.is_ascii_alphanumeric()).next().unwrap_or_default();
    // An e-mail or web address must survive being copied.
    !before.ends_with(|c: char| c.is_ascii_alphanumeric() || c == '/')
        && ["channel", "everyone", "group", "here"].iter().any(|g| word.eq_ignore_ascii_case(g))
}

fn is_discord_mention(before: &str, after: &str) -> bool {
    before.ends_with('<') && after.starts_with('@')
        || before.ends_with('@') && (after.starts_with("everyone") || after.starts_with("here"))
}

/// Whether this is the colon of a DingTalk app link, a click on which sends a message in the
/// reader's name or opens a page of the app.
fn is_app_link(before: &str, after: &str) -> bool {
    let is_scheme = |scheme: &&str| {
        let end = before.get(before.len().saturating_sub(scheme.len())..);
        end.is_some_and(|end| end.eq_ignore_ascii_case(scheme))
    };
    after.strip_prefix(':').is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_graphic()))
        && ["dtmd", "dingtalk"].iter().any(is_scheme)
}

/// Whether this is one of the two joints of `![label](address)`. The likes of `vec![]` stay whole.
fn is_image(before: &str, after: &str) -> bool {
    let is_lone = |word: &str| !word.ends_with(|c: char| c.is_ascii_alphanumeric());
    before.ends_with(']') && after.starts_with('(')
        || before.strip_suffix('!').is_some_and(is_lone) && after.starts_with('[')
}

/// Whether a tag or an entity starts here, and not a comparison such as `<= 3`.
fn is_html(before: &str, after: &str) -> bool {
    let is_comparison = || {
        let rest = after.trim_start_matches(|c: char| c.is_ascii_digit() || "=.%".contains(c));
        !after.is_empty() && !rest.starts_with(|c: char| c.is_ascii_graphic())
    };
    before.ends_with('<') && !is_comparison() || before.ends_with('&') && continues_entity(after)
}

pub(super) fn continues_entity(rest: &str) -> bool {
    rest.trim_start_matches(|c: char| c.is_ascii_alphanumeric() || c == '#').starts_with(';')
}
