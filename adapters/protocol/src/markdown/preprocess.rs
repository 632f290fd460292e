//! Two places where CommonMark misreads what an author meant, mended before parsing.
//!
//! Whether `*` and `_` count as markers depends on their neighbours. So a neutral neighbour is put
//! next to them, and taken out of whatever the parser hands back.

use super::url;

/// A code point that Unicode reserves for such use. It is neither punctuation nor white space.
const NEUTRAL: char = '\u{FDD0}';

pub fn clarify(markdown: &str) -> String {
    free_bold(&bind_addresses(markdown))
}

pub fn as_written(parsed: &str) -> String {
    parsed.replace(NEUTRAL, "")
}

/// The underscores of `https://host/__init__.py` are part of the address.
fn bind_addresses(mut text: &str) -> String {
    let mut bound = String::with_capacity(text.len());
    while let Some(found) = url::find(text) {
        bound += &text[..found.start];
        for c in text[found.clone()].chars() {
            if c == '_' && bound.ends_with(['/', '=', '-', '#', '?', '&']) {
                bound.push(NEUTRAL);
            }
            bound.push(c);
        }
        text = &text[found.end..];
    }
    bound + text
}

/// `**注意：**请` is bold, though Chinese puts no space after the colon.
fn free_bold(text: &str) -> String {
    let is_sign = |c: char| !c.is_alphanumeric() && !c.is_whitespace() && !"*\\".contains(c);
    let mut freed = String::with_capacity(text.len());
    for (index, piece) in text.split("**").enumerate() {
        match freed.chars().next_back().zip(piece.chars().next()) {
            _ if index == 0 => {}
            Some((before, after)) if before.is_ascii() && after.is_ascii() => freed += "**",
            Some((before, after)) if is_sign(before) && after.is_alphanumeric() => {
                freed.extend([NEUTRAL, '*', '*']);
            }
            Some((before, after)) if before.is_alphanumeric() && is_sign(after) => {
                freed.extend(['*', '*', NEUTRAL]);
            }
            _ => freed += "**",
        }
        freed += piece;
    }
    freed
}
