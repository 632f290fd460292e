//! Fixes two cases where CommonMark misreads what an author meant, before parsing.
//!
//! Whether `*` and `_` count as markers depends on their neighbours. So a placeholder is put next
//! to them, and removed from whatever the parser hands back.

use super::url;

/// A code point that Unicode reserves for such use. It is neither punctuation nor white space.
const PLACEHOLDER: char = '\u{FDD0}';

pub fn add_placeholders(markdown: &str) -> String {
    fix_cjk_bold(&protect_urls(markdown))
}

pub fn remove_placeholders(parsed: &str) -> String {
    parsed.replace(PLACEHOLDER, "")
}

/// Keeps the underscores of `https://host/__init__.py` from being read as emphasis.
fn protect_urls(mut text: &str) -> String {
    let mut protected = String::with_capacity(text.len());
    while let Some(found) = url::find(text) {
        protected += &text[..found.start];
        for c in text[found.clone()].chars() {
            if c == '_' && protected.ends_with(['/', '=', '-', '#', '?', '&']) {
                protected.push(PLACEHOLDER);
            }
            protected.push(c);
        }
        text = &text[found.end..];
    }
    protected + text
}

/// Makes `**注意：**请` bold, though Chinese puts no space after the colon.
fn fix_cjk_bold(text: &str) -> String {
    let is_punctuation = |c: char| !c.is_alphanumeric() && !c.is_whitespace() && !"*\\".contains(c);
    let mut fixed = String::with_capacity(text.len());
    for (index, piece) in text.split("**").enumerate() {
        match fixed.chars().next_back().zip(piece.chars().next()) {
            _ if index == 0 => {}
            Some((before, after)) if before.is_ascii() && after.is_ascii() => fixed += "**",
            Some((before, after)) if is_punctuation(before) && after.is_alphanumeric() => {
                fixed.extend([PLACEHOLDER, '*', '*']);
            }
            Some((before, after)) if before.is_alphanumeric() && is_punctuation(after) => {
                fixed.extend(['*', '*', PLACEHOLDER]);
            }
            _ => fixed += "**",
        }
        fixed += piece;
    }
    fixed
}
