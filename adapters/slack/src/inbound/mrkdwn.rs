//! Converts Slack's mrkdwn to Markdown. Styles are left as typed, since the two read much alike.

use teamhand_protocol::{Addressing, UserId};

pub struct Text {
    pub markdown: String,
    pub addressing: Addressing,
}

/// Resolves mentions and links, drops the bot's own mention, and finds who is addressed.
pub fn read(mut rest: &str, bot: &UserId) -> Text {
    let mut markdown = String::with_capacity(rest.len());
    let (mut names_bot, mut names_others) = (false, false);
    // Slack escapes every bracket that a person types, so the ones left are its own.
    while let Some((before, after)) = rest.split_once('<')
        && let Some((token, after)) = after.split_once('>')
    {
        markdown += before;
        rest = after;
        let (target, label) = token.split_once('|').unwrap_or((token, ""));
        let or = |fallback| if label.is_empty() { fallback } else { label };
        match target.split_at_checked(1) {
            Some(("@", user)) if user == bot.as_str() => {
                names_bot = true;
                if markdown.is_empty() {
                    rest = rest.strip_prefix([':', ',', '：', '，']).unwrap_or(rest);
                } else if markdown.ends_with(' ') {
                    rest = rest.strip_prefix(' ').unwrap_or(rest);
                }
            }
            Some(("!", command)) if command.starts_with("date^") => markdown += label,
            Some(("@" | "!", name)) => {
                names_others = true;
                markdown.extend(["@", or(name).trim_start_matches('@')]);
            }
            Some(("#", channel)) => markdown.extend(["#", or(channel)]),
            // Slack makes a link of anything like `main.py`; this gives back what was typed.
            _ if is_automatic(target, label) => markdown += or(target),
            _ => {
                let label = label.replace('[', "\\[").replace(']', "\\]");
                markdown += &format!("[{label}]({target})");
            }
        }
    }
    markdown += rest;

    let addressing = match (names_bot, names_others) {
        (true, _) => Addressing::Bot,
        (false, true) => Addressing::Others,
        (false, false) => Addressing::Nobody,
    };
    let markdown = markdown.trim().replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&");
    Text { markdown, addressing }
}

fn is_automatic(target: &str, label: &str) -> bool {
    label.is_empty()
        || matches!(target.strip_suffix(label), Some("" | "http://" | "mailto:" | "tel:"))
}
