//! Text helpers that several crates share: excerpts and digests. It does no I/O.

use std::borrow::Cow;

use sha2::{Digest, Sha256};

/// Shortens the text to `max_chars` characters, the last of them an ellipsis if anything is cut.
pub fn clip(text: &str, max_chars: usize) -> Cow<'_, str> {
    match text.chars().nth(max_chars) {
        None => text.into(),
        Some(_) => text.chars().take(max_chars.saturating_sub(1)).chain(['…']).collect(),
    }
}

/// Joins the text's words on one line, and [clips](clip) it.
pub fn one_line(text: &str, max_chars: usize) -> String {
    let words = text.split_whitespace().flat_map(|word| [" ", word]).skip(1);
    let line: String = words.flat_map(str::chars).take(max_chars + 1).collect();
    clip(&line, max_chars).into_owned()
}

/// A hash of the texts in 24 hex digits. Digests are stored, so the algorithm must not change.
pub fn digest(parts: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let mut hash = Sha256::new();
    for part in parts {
        hash.update(part.as_ref());
        hash.update([0xff]);
    }
    hex::encode(&hash.finalize()[..12])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_excerpt_is_one_line_within_its_limit() {
        for (text, max_chars, expected) in
            [(" a\n\tb ", 3, "a b"), ("a b c", 4, "a b…"), ("你好世界", 3, "你好…"), ("", 3, "")]
        {
            assert_eq!(one_line(text, max_chars), expected);
        }
    }

    #[test]
    fn a_digest_depends_on_where_the_parts_are_split() {
        assert_ne!(digest(["ab", "c"]), digest(["a", "bc"]));
    }
}
