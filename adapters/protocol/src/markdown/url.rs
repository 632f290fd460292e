//! Finds URLs in running text, and encodes them for a link.

use std::ops::Range;

use super::dialect::{ZERO_WIDTH_SPACE, continues_entity};

/// Encodes a web or mail address so that nothing in it can end a link. None for any other scheme.
pub fn encode(address: &str) -> Option<String> {
    let (scheme, _) = address.split_once(':')?;
    matches!(scheme.to_ascii_lowercase().as_str(), "http" | "https" | "mailto")
        .then(|| escape_address(address))
}

/// Escapes the characters of an address that could end a link.
pub fn escape_address(address: &str) -> String {
    let mut encoded = String::new();
    for (at, byte) in address.bytes().enumerate() {
        let is_entity = byte == b'&' && continues_entity(&address[at + 1..]);
        if byte.is_ascii_graphic() && !b"<>()\\|`\"".contains(&byte) && !is_entity {
            encoded.push(char::from(byte));
        } else {
            encoded += &format!("%{byte:02X}");
        }
    }
    encoded
}

/// The first address that starts with `http://` or `https://`.
pub fn find(text: &str) -> Option<Range<usize>> {
    text.match_indices("://").find_map(|(at, _)| {
        let start = ["https", "http"].iter().find_map(|scheme| {
            let start = at.checked_sub(scheme.len())?;
            text.get(start..at)?.eq_ignore_ascii_case(scheme).then_some(start)
        })?;
        let end = start + length(&text[start..]);
        (end > at + "://".len()).then_some(start..end)
    })
}

/// The first thing that a platform might link, which includes a host name with no scheme.
pub fn find_loosely(text: &str) -> Option<Range<usize>> {
    let is_name = |c: char| c.is_ascii_alphanumeric() || c == '-' || c == '.';
    let (at, _) = text.match_indices(['.', ':']).find(|&(at, sign)| {
        let (before, after) = (&text[..at], &text[at + 1..]);
        let goes_on = match sign {
            ":" => after.starts_with("//"),
            _ => after.bytes().take(2).filter(u8::is_ascii_alphabetic).count() == 2,
        };
        goes_on && before.ends_with(|c: char| c.is_ascii_alphanumeric())
    })?;
    let before = text[..at].trim_end_matches(|c| is_name(c) || c == '_' || c == '@');
    let start = at - text[before.len()..at].trim_start_matches(['.', '-', '@']).len();
    let host_end = text.len() - text[at..].trim_start_matches(is_name).len();
    let end = if text[host_end..].starts_with([':', '/', '?', '#', '@', '_']) {
        start + length(&text[start..])
    } else {
        text[..host_end].trim_end_matches('.').len()
    };
    Some(start..end)
}

/// The length of the URL that starts the text, without its sentence's punctuation or a bracket that
/// it did not open.
fn length(text: &str) -> usize {
    let mut depth = 0_usize;
    let end = text.find(|c: char| match c {
        '(' | '[' => {
            depth += 1;
            false
        }
        ')' | ']' => depth.checked_sub(1).map(|less| depth = less).is_none(),
        '<' | '>' | '"' | '`' | '\\' | '|' => true,
        _ => !(c.is_ascii_graphic() || c.is_alphanumeric() || c == ZERO_WIDTH_SPACE),
    });
    let address = &text[..end.unwrap_or(text.len())];
    let address =
        address.trim_end_matches(['.', ',', ':', ';', '!', '?', '\'', '*', '~', '(', '[']);
    // Nor does it end in the middle of an entity, which has to be escaped as a whole.
    let is_cut = |&at: &usize| !address[at..].contains(';') && continues_entity(&text[at + 1..]);
    address.rfind('&').filter(is_cut).unwrap_or(address.len())
}
