//! Text helpers, translations, and reading a text file. This is the lowest layer, and uses no
//! other.

mod failure;
mod locale;
pub mod pages;
pub mod ranking;
mod secrets;
pub mod tokens;

use std::{fmt::Display, io::ErrorKind, path::Path, sync::LazyLock};

use anyhow::bail;
use jiff::{Timestamp, tz::TimeZone};
use rust_stemmers::{Algorithm, Stemmer};
use serde_json::Value;
use teamhand_protocol::Mention;
use teamhand_text::one_line;

pub use self::{
    failure::explain,
    locale::{Locale, ScopedLocale},
    pages::{LineIndex, PageRequest},
    secrets::{Secrets, is_credential_name, is_secret_name},
};

/// Replaces each control character with a space, since a terminal would obey escape codes.
pub fn printable(text: &str) -> String {
    text.replace(char::is_control, " ")
}

/// The start of untrusted text, safe to print as one line of a terminal.
pub fn printable_line(text: &str) -> String {
    one_line(text, 400).replace(char::is_control, "")
}

/// The text with its mentions as a person would type them, such as `@Omar`. It is for places that
/// show no Markdown, and for other systems.
pub fn plain_mentions(text: &str) -> String {
    Mention::replace_all(text, |mention| mention.plain())
}

/// Formats "1 chunk" or "2 chunks". Only for English nouns whose plural adds an s.
pub fn counted(count: impl Display, noun: &str) -> String {
    let count = count.to_string();
    let ending = if count == "1" { "" } else { "s" };
    format!("{count} {noun}{ending}")
}

/// A JSON string without its quotes, or any other value as JSON.
pub fn unquoted(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

/// A Markdown block that shows the text as it is.
pub fn code_block(text: &str) -> String {
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or_default();
    let fence = "`".repeat(longest.max(2) + 1);
    format!("{fence}\n{text}\n{fence}")
}

/// Markdown that shows one line of text as it is.
pub fn inline_code(text: &str) -> String {
    format!("`{}`", printable(text).replace('`', "'"))
}

/// The first character that a reader would not see.
pub fn first_invisible(text: &str) -> Option<regex::Match<'_>> {
    // The first alternatives are the emoji and the scripts that are written with joiners.
    static HIDDEN: LazyLock<regex::Regex> = LazyLock::new(|| {
        pattern(concat!(
            r"\p{Extended_Pictographic}\p{Emoji_Modifier}?\x{FE0F}?",
            r"(?:\x{200D}\p{Extended_Pictographic}\p{Emoji_Modifier}?\x{FE0F}?)*|\x{FE0F}\x{20E3}",
            r"|[[\p{Arabic}\p{Devanagari}]--\p{Cf}][\x{200C}\x{200D}]",
            r"|([\p{Cc}\p{Cf}\p{Zl}\p{Zp}\p{Default_Ignorable_Code_Point}--[\n\t]])",
        ))
    });
    HIDDEN.captures_iter(text).find_map(|found| found.get(1))
}

/// Spells out the characters that a reader would not see.
pub fn with_invisible_escaped(mut text: &str) -> String {
    let mut escaped = String::new();
    while let Some(found) = first_invisible(text) {
        escaped += &text[..found.start()];
        escaped.extend(found.as_str().escape_unicode());
        text = &text[found.end()..];
    }
    escaped + text
}

/// The text of a key in the active language, if there is one.
pub fn translation(key: &str) -> Option<String> {
    Some(rust_i18n::t!(key)).filter(|text| !text.ends_with(key)).map(Into::into)
}

/// Compiles a pattern that is written in the source, and so cannot fail on input.
pub fn pattern(source: &'static str) -> regex::Regex {
    regex::Regex::new(source).expect("the pattern is valid")
}

/// The web addresses in a person's text, each as typed and without what may be the sentence's own
/// punctuation.
pub fn urls(text: &str) -> impl Iterator<Item = String> {
    static URL: LazyLock<regex::Regex> =
        LazyLock::new(|| pattern(r#"(?i)https?://[^\s<>"`\]，。；！？、（）“”]+"#));
    let found = text.contains("://").then(|| URL.find_iter(text)).into_iter().flatten();
    found.flat_map(|found| {
        let whole = found.as_str();
        let bare = whole.trim_end_matches(['.', ',', ';', ':', '!', '?', '*', '\'']);
        let mut candidates = vec![whole, bare, bare.strip_suffix(')').unwrap_or(bare)];
        candidates.dedup();
        candidates.into_iter().filter_map(|url| url::Url::parse(url).ok().map(String::from))
    })
}

pub fn local_time(time: Timestamp, zone: &TimeZone) -> String {
    time.to_zoned_datetime(zone.clone()).strftime("%a %F %H:%M %Q").to_string()
}

/// Reads a text file the same whether or not Windows saved it.
pub fn read_text(file: &Path) -> anyhow::Result<String> {
    match std::fs::read_to_string(file) {
        Ok(text) => Ok(text.trim_start_matches('\u{feff}').replace("\r\n", "\n")),
        Err(error) if error.kind() == ErrorKind::InvalidData => {
            bail!("{} is not UTF-8 text. Save it again as UTF-8.", file.display())
        }
        Err(error) => bail!("cannot read {}: {error}. Check the path.", file.display()),
    }
}

/// The stem of a lowercase English word, so that "reports" matches "reporting".
pub fn stem(word: &str) -> String {
    Stemmer::create(Algorithm::English).stem(word).into_owned()
}
