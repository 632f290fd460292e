//! The text within a Markdown block, as runs: stretches of text that each have one style.

use std::{ops::Range, rc::Rc};

use super::{mentions::Native, url};
use crate::UserId;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Mark {
    Strong,
    Emphasis,
    Strikethrough,
    /// A link to an address that is already encoded.
    Link(Rc<str>),
    /// A mention, whose markup is written in place of the text. It is always the innermost.
    Native(Rc<Native>),
}

#[derive(Clone, Debug)]
pub struct Run {
    pub text: String,
    pub is_code: bool,
    /// Its styles, outermost first.
    pub marks: Vec<Mark>,
}

#[derive(Clone, Debug, Default)]
pub struct Inline(Vec<Run>);

impl Inline {
    pub fn literal(text: &str) -> Self {
        let mut literal = Self::default();
        literal.push(text, false, &[]);
        literal
    }

    pub fn runs(&self) -> &[Run] {
        &self.0
    }

    pub fn push(&mut self, text: &str, is_code: bool, marks: &[Mark]) {
        match self.0.last_mut() {
            // Runs of one style are merged, so that a mention split across them is detected.
            Some(last) if last.is_code == is_code && last.marks == marks => last.text += text,
            _ if text.is_empty() => {}
            _ => self.0.push(Run { text: text.to_owned(), is_code, marks: marks.to_vec() }),
        }
    }

    pub fn append(&mut self, other: &Self) {
        for run in &other.0 {
            self.push(&run.text, run.is_code, &run.marks);
        }
    }

    /// The people whom it notifies.
    pub fn pings(&self) -> impl Iterator<Item = &UserId> {
        self.0.iter().filter_map(|run| run.native()?.0.pings.as_ref())
    }

    pub fn is_blank(&self) -> bool {
        self.0.iter().all(|run| run.text.trim().is_empty())
    }

    /// The text without styles. The byte offsets of [`Self::slice`] refer to it.
    pub fn text(&self) -> String {
        self.0.iter().map(|run| run.text.as_str()).collect()
    }

    pub fn slice(&self, bytes: Range<usize>) -> Self {
        let mut slice = Self::default();
        let mut at = 0;
        for run in &self.0 {
            let within = |offset: usize| offset.saturating_sub(at).min(run.text.len());
            slice.push(&run.text[within(bytes.start)..within(bytes.end)], run.is_code, &run.marks);
            at += run.text.len();
        }
        slice
    }

    /// The same text, all of it in one more style.
    pub fn with(&self, style: Mark) -> Self {
        let mut styled = Self::default();
        for run in &self.0 {
            let others = run.marks.iter().filter(|mark| **mark != style);
            let marks: Vec<_> = [&style].into_iter().chain(others).cloned().collect();
            styled.push(&run.text, run.is_code, &marks);
        }
        styled
    }

    /// The text, with each link's address after its label.
    pub fn plain(&self) -> String {
        self.with_links_as_text(|_, _| false).text()
    }

    /// Turns each link that `may_stay` refuses, by label and address, into text that shows both.
    pub fn with_links_as_text(&self, may_stay: impl Fn(&str, &str) -> bool) -> Self {
        let mut result = Self::default();
        for runs in self.0.chunk_by(|a, b| a.address() == b.address()) {
            let label = || runs.iter().map(|run| run.text.as_str()).collect::<String>();
            let address = runs.first().and_then(Run::address).filter(|to| !may_stay(&label(), to));
            for run in runs {
                let mut marks = run.marks.clone();
                marks.retain(|mark| address.is_none() || !mark.is_link());
                result.push(&run.text, run.is_code, &marks);
            }
            if let Some(address) = address
                && url::encode(&label()).is_none_or(|label| label != address)
            {
                result.push(&format!(" ({address})"), false, &[]);
            }
        }
        result
    }
}

impl Run {
    /// The mention that it is, with the styles around that.
    pub fn native(&self) -> Option<(&Native, &[Mark])> {
        match self.marks.split_last()? {
            (Mark::Native(native), styles) => Some((native, styles)),
            _ => None,
        }
    }

    pub fn address(&self) -> Option<&str> {
        self.marks.iter().find_map(|mark| match mark {
            Mark::Link(address) => Some(&**address),
            _ => None,
        })
    }
}

impl Mark {
    /// A link to a web or mail address.
    pub fn link(address: &str, max_bytes: usize) -> Option<Self> {
        let encoded = url::encode(address).filter(|encoded| encoded.len() <= max_bytes)?;
        Some(Self::Link(encoded.into()))
    }

    pub fn is_link(&self) -> bool {
        matches!(self, Self::Link(_))
    }

    /// The Markdown delimiter that opens this style.
    pub fn opener(&self) -> &'static str {
        match self {
            Self::Strong => "**",
            Self::Emphasis => "*",
            Self::Strikethrough => "~~",
            Self::Link(_) => "[",
            Self::Native(_) => "",
        }
    }
}
