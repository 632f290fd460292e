//! What a text is found by: stemmed words, characters where a script has no spaces, and pairs of
//! either that are written together.

use std::collections::{BTreeMap, HashSet};

use unicode_normalization::UnicodeNormalization;

pub const MAX_INDEXED_CHARS: usize = 50_000;
const MAX_QUERY_CHARS: usize = 4_000;
const MAX_WORD_BYTES: usize = 48;
const MAX_QUERY_TERMS: usize = 48;
const LINKS_SPARED: usize = 12;
/// What stands between the parts of an identifier, such as `ERR_CONN_42` or `db-7.internal`.
const JOINERS: [char; 5] = ['_', '-', '.', '/', ':'];
const FILLERS: &str = "a about am an and any are as at be been but by can could did do does for \
    from had has have he her him his how i if in is it its me my of on or our please s she should \
    so t than that the their them then there these they this those to us was we were what when \
    where which who why will with would you your";

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Word,
    /// A word that says nothing about the subject.
    Filler,
    Character,
    Pair,
    /// A word in an identifier.
    Part,
    /// Two parts of an identifier, joined.
    Link,
}

impl Kind {
    fn weight(self) -> f64 {
        match self {
            Self::Word | Self::Filler | Self::Character | Self::Link => 1.0,
            // Its two halves are counted already.
            Self::Pair => 0.5,
            // Whoever types an identifier is looking for the whole of it.
            Self::Part => 0.25,
        }
    }
}

/// A text as the index takes it.
pub struct IndexedText {
    pub reference: String,
    /// How often each term occurs. No term holds white space.
    pub counts: BTreeMap<String, u32>,
}

impl IndexedText {
    pub fn new(reference: String, text: &str) -> Self {
        let mut counts = BTreeMap::new();
        for (term, _) in terms(text.chars().take(MAX_INDEXED_CHARS), |_| false) {
            *counts.entry(term).or_default() += 1;
        }
        Self { reference, counts }
    }

    pub fn length(&self) -> u32 {
        self.counts.values().sum()
    }
}

/// A bounded number of terms to look for, each with its weight.
pub struct SearchQuery {
    terms: BTreeMap<String, f64>,
    has_identifier: bool,
}

impl SearchQuery {
    pub fn new(text: &str) -> Self {
        let mut terms = terms(text.chars().take(MAX_QUERY_CHARS), is_filler);
        if terms.iter().any(|(_, kind)| *kind != Kind::Filler) {
            terms.retain(|(_, kind)| *kind != Kind::Filler);
        }
        let mut seen = HashSet::new();
        terms.retain(|(term, _)| seen.insert(term.clone()));
        // Single characters are dropped first, being the commonest. Then the middle is, but for its
        // identifiers: a long message has its question at the start or the end.
        let (count, mut links) = (terms.len(), 0);
        let rank = |(at, (term, kind)): (usize, (String, Kind))| {
            links += usize::from(kind == Kind::Link);
            let is_spared = kind == Kind::Link && links <= LINKS_SPARED;
            ((kind == Kind::Character, !is_spared, at.min(count - at)), term, kind.weight())
        };
        let mut ranked = Vec::from_iter(terms.into_iter().enumerate().map(rank));
        ranked.sort_by_key(|(rank, ..)| *rank);
        let kept = ranked.into_iter().take(MAX_QUERY_TERMS);
        Self {
            terms: kept.map(|(_, term, weight)| (term, weight)).collect(),
            has_identifier: links > 0,
        }
    }

    pub fn has_identifier(&self) -> bool {
        self.has_identifier
    }

    pub fn terms(&self) -> &BTreeMap<String, f64> {
        &self.terms
    }
}

/// The words that say something about a text's subject, and in a script without spaces its pairs.
pub fn content_terms(text: &str) -> Vec<String> {
    let says_something = |(term, kind): &(String, Kind)| match kind {
        Kind::Word | Kind::Part => true,
        Kind::Pair => term.starts_with(is_unspaced),
        Kind::Filler | Kind::Character | Kind::Link => false,
    };
    terms(text.chars(), is_filler)
        .into_iter()
        .filter(says_something)
        .map(|(term, _)| term)
        .collect()
}

fn is_filler(word: &str) -> bool {
    FILLERS.split(' ').any(|filler| filler == word)
}

fn is_unspaced(c: char) -> bool {
    c >= '\u{2e80}' && c.is_alphabetic()
}

fn terms(
    text: impl Iterator<Item = char>,
    is_filler: impl Fn(&str) -> bool,
) -> Vec<(String, Kind)> {
    let is_in_word = |c: char| c.is_alphanumeric() && !is_unspaced(c);

    // Compatibility forms are folded, so full-width letters and digits match plain ones.
    let mut rest = text.nfkc().flat_map(char::to_lowercase).peekable();
    let mut found: Vec<(String, Kind)> = Vec::new();
    let (mut character_before, mut joiner_before) = (None, None);
    while let Some(c) = rest.next() {
        let (character, joiner) = (character_before.take(), joiner_before.take());
        if is_unspaced(c) {
            found.extend(character.map(|before| (String::from_iter([before, c]), Kind::Pair)));
            found.push((c.into(), Kind::Character));
            character_before = Some(c);
        } else if is_in_word(c) {
            let mut written = String::from(c);
            written.extend(std::iter::from_fn(|| rest.next_if(|c| is_in_word(*c))));
            written.truncate(written.floor_char_boundary(MAX_WORD_BYTES));
            let stem = crate::text::stem(&written);
            let mut kind = if is_filler(&written) { Kind::Filler } else { Kind::Word };
            if let (Some(joiner), Some((before, its_kind))) = (joiner, found.last_mut()) {
                let pair = format!("{before}_{stem}");
                let is_identifier = joiner == '_' || pair.contains(char::is_numeric);
                if is_identifier {
                    (*its_kind, kind) = (Kind::Part, Kind::Part);
                }
                found.push((pair, if is_identifier { Kind::Link } else { Kind::Pair }));
            }
            found.push((stem, kind));
            joiner_before = rest.next_if(|c| JOINERS.contains(c));
        }
    }
    found
}
