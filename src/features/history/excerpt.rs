//! Picks the part of a text that shows why it was found.

use crate::store::{IndexedText, MAX_INDEXED_CHARS, SearchQuery};

/// Returns at most `max_chars` characters on one line, around the best match or from the start.
pub fn excerpt(text: &str, query: &SearchQuery, max_chars: usize) -> String {
    let words = text.split_whitespace().flat_map(|word| [" ", word]).skip(1);
    let line: Vec<char> = words.flat_map(str::chars).take(MAX_INDEXED_CHARS).collect();
    if line.len() <= max_chars {
        return String::from_iter(line);
    }
    // Windows overlap, so no word is cut in all of them. What is shown reaches beyond the window
    // on both sides.
    let step = (max_chars / 4).max(1);
    let score = |start: &usize| {
        let window = String::from_iter(line.iter().skip(*start).take(2 * step));
        let terms = IndexedText::new(String::new(), &window).counts;
        let matched = terms.keys().filter(|term| query.terms.contains_key(*term));
        matched.map(String::len).sum::<usize>()
    };
    let best = (0..line.len()).step_by(step).rev().max_by_key(score).unwrap_or_default();
    let start = best.saturating_sub(step).min(line.len() - max_chars);
    let mut shown = line[start..start + max_chars].to_vec();
    if let Some(first) = shown.first_mut().filter(|_| start > 0) {
        *first = '…';
    }
    if let Some(last) = shown.last_mut().filter(|_| start + max_chars < line.len()) {
        *last = '…';
    }
    String::from_iter(shown)
}
