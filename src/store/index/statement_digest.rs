//! Detects whether a text repeats a stated fact, in any word order, from hashes of its terms. The
//! statement of that fact need not be kept.

use std::collections::{BTreeMap, HashSet};

use serde::{Deserialize, Serialize};
use teamhand_text::digest;

use super::terms::{IndexedText, content_terms};

/// The share of a sentence's weight that a text must contain to repeat it.
const MIN_REPEAT_SHARE: f64 = 0.5;
/// The share at which a text is about the same thing.
const MIN_RELATED_SHARE: f64 = 0.2;

/// For each sentence of a statement, the digests of its terms with their weights.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct StatementDigest(Vec<BTreeMap<String, usize>>);

/// The digests of the terms in some texts.
pub struct TermDigests(HashSet<String>);

impl TermDigests {
    pub fn of<'t>(texts: impl IntoIterator<Item = &'t str>) -> Self {
        let documents = texts.into_iter().map(|text| IndexedText::new(String::new(), text));
        let terms: HashSet<_> = documents.flat_map(|it| it.counts.into_keys()).collect();
        Self(terms.iter().map(|term| digest([term])).collect())
    }
}

impl StatementDigest {
    /// `subject` names whom the statement is about. It is ignored, since it distinguishes no text.
    pub fn new(statement: &str, subject: &str) -> Self {
        let ignored = content_terms(&format!("{subject} user person 用户"));
        let sentences = statement.split(['\n', ';', '。', '；']).flat_map(|it| it.split(". "));
        let sentences = sentences.map(|sentence| weights(sentence, &ignored));
        Self(sentences.filter(|weights| !weights.is_empty()).collect())
    }

    pub fn is_repeated_in(&self, terms: &TermDigests) -> bool {
        self.share_in(terms) >= MIN_REPEAT_SHARE
    }

    pub fn is_related_to(&self, terms: &TermDigests) -> bool {
        self.share_in(terms) >= MIN_RELATED_SHARE
    }

    fn share_in(&self, terms: &TermDigests) -> f64 {
        let share = |weights: &BTreeMap<String, usize>| {
            let matched = weights.iter().filter(|(term, _)| terms.0.contains(*term));
            let matched: usize = matched.map(|(_, weight)| weight).sum();
            matched as f64 / weights.values().sum::<usize>() as f64
        };
        self.0.iter().map(share).fold(0.0, f64::max)
    }
}

/// Weighs a sentence's terms. Names, numbers, long words and the last word reveal most of a fact.
fn weights(sentence: &str, ignored: &[String]) -> BTreeMap<String, usize> {
    let mut weights = Vec::new();
    for (position, word) in sentence.split_whitespace().enumerate() {
        let is_name = position > 0 && word.contains(char::is_uppercase);
        for term in content_terms(word).into_iter().filter(|term| !ignored.contains(term)) {
            let factor = if is_name || term.contains(char::is_numeric) { 6 } else { 2 };
            weights.push((digest([&term]), term.len() * factor));
        }
    }
    if let Some((_, last)) = weights.last_mut() {
        *last += *last / 2;
    }
    weights.into_iter().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_text_repeats_a_statement_if_it_holds_what_that_gives_away() {
        let cases = [
            ("Mei's locker code is 4711", "It is 4711.", true),
            ("Mei's locker code is 4711", "Mei, please review this code.", false),
            ("Is allergic to peanuts", "Avoid the satay: it has a peanut sauce.", true),
            ("Lives in Oslo", "Is there live music tonight?", false),
            ("Likes green tea", "She likes hiking.", false),
            ("Has two cats. Was born in Bergen", "Bergen is where you are from.", true),
            ("用户对花生过敏", "你有花生过敏。", true),
            ("用户对花生过敏", "这位用户很满意。", false),
            ("Mei is", "Mei is here.", false),
        ];
        for (statement, text, repeats) in cases {
            let found =
                StatementDigest::new(statement, "Mei").is_repeated_in(&TermDigests::of([text]));
            assert_eq!(found, repeats, "{statement} in {text}");
        }
    }
}
