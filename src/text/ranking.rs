//! Ranks a few hundred named things against a query. Rare words count most, and a name more than a
//! description.

use std::collections::BTreeSet;

use super::stem;

const MAX_TERMS: usize = 48;
const STOP_WORDS: [&str; 22] = [
    "a", "an", "and", "are", "by", "can", "for", "from", "how", "i", "in", "is", "it", "me", "my",
    "of", "on", "or", "the", "to", "what", "with",
];

/// The best matches, best first. A query that is exactly a name finds only that.
pub fn best<'t, T>(
    items: &'t [T],
    describe: impl Fn(&'t T) -> (&'t str, &'t str),
    query: &str,
    limit: usize,
) -> Vec<&'t T> {
    let name = query.trim();
    if let Some(named) = items.iter().find(|item| describe(item).0.eq_ignore_ascii_case(name)) {
        return vec![named];
    }
    let wanted: Vec<_> = terms(query).into_iter().take(MAX_TERMS).collect();
    let weights = |item| {
        let (name, description) = describe(item);
        let (name, description) = (terms(name), terms(description));
        let weight =
            |term| 2.0 * f64::from(name.contains(term)) + f64::from(description.contains(term));
        wanted.iter().map(weight).collect::<Vec<_>>()
    };
    let table: Vec<_> = items.iter().map(weights).collect();
    let rarity = |term: usize| {
        let matches = table.iter().filter(|row| row[term] > 0.0).count();
        (1.0 + items.len() as f64 / matches.max(1) as f64).ln()
    };
    let rarities: Vec<_> = (0..wanted.len()).map(rarity).collect();
    let score = |row: &Vec<f64>| {
        row.iter().zip(&rarities).map(|(weight, rarity)| weight * rarity).sum::<f64>()
    };

    let mut scored: Vec<_> =
        table.iter().map(score).zip(items).filter(|(score, _)| *score > 0.0).collect();
    scored.sort_by(|a, b| b.0.total_cmp(&a.0));
    // Drops matches under a quarter of the best score, since one common word is only noise.
    let min_score = scored.first().map_or(0.0, |(top, _)| top / 4.0);
    let good = scored.into_iter().take_while(|(score, _)| *score >= min_score);
    good.take(limit).map(|(_, item)| item).collect()
}

/// Stemmed words, and pairs of characters where a script has no spaces. Unlike the keyword index,
/// it splits camel case, which tools' names use.
fn terms(text: &str) -> BTreeSet<String> {
    let is_ideograph = |c: char| c >= '\u{2e80}' && c.is_alphabetic();
    let mut spaced = String::with_capacity(text.len());
    for c in text.chars() {
        if c.is_uppercase() && spaced.ends_with(char::is_lowercase) {
            spaced.push(' ');
        }
        spaced.push(c);
    }
    let lower = spaced.to_lowercase();
    let words = lower
        .split(|c: char| !c.is_alphanumeric() || is_ideograph(c))
        .filter(|word| !word.is_empty() && !STOP_WORDS.contains(word));
    let characters: Vec<_> = if text.is_ascii() { Vec::new() } else { text.chars().collect() };
    let pairs = characters.windows(2).filter(|pair| pair.iter().copied().all(is_ideograph));
    words.map(stem).chain(pairs.map(String::from_iter)).collect()
}
