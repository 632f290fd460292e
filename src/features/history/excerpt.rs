//! Picks the part of a text that shows why it was found.

use crate::store::{IndexedText, MAX_INDEXED_CHARS, SearchQuery};

/// At most `most` characters on one line, around the best match or else from the start.
pub fn excerpt(text: &str, query: &SearchQuery, most: usize) -> String {
    let words = text.split_whitespace().flat_map(|word| [" ", word]).skip(1);
    let line: Vec<char> = words.flat_map(str::chars).take(MAX_INDEXED_CHARS).collect();
    if line.len() <= most {
        return String::from_iter(line);
    }
    // Windows overlap, so no word is cut in all of them. What is shown reaches beyond the window
    // on both sides.
    let step = (most / 4).max(1);
    let worth = |start: &usize| {
        let window = String::from_iter(line.iter().skip(*start).take(2 * step));
        let terms = IndexedText::new(String::new(), &window).counts;
        terms
            .keys()
            .filter(|term| query.terms().contains_key(*term))
            .map(String::len)
            .sum::<usize>()
    };
    let best = (0..line.len()).step_by(step).rev().max_by_key(worth).unwrap_or_default();
    let start = best.saturating_sub(step).min(line.len() - most);
    let mut shown = line[start..start + most].to_vec();
    if let Some(first) = shown.first_mut().filter(|_| start > 0) {
        *first = '…';
    }
    if let Some(last) = shown.last_mut().filter(|_| start + most < line.len()) {
        *last = '…';
    }
    String::from_iter(shown)
}
