//! Keyword search in English and Chinese, ranked by BM25. The SQL is in `store/index.rs`.
//!
//! A shelf's documents are kept in segments, each of one owner and one room. A search reads the
//! postings of its terms from the segments that its audience may see, and scores them here.

pub mod bm25;
mod excerpt;
pub mod history;
pub mod postings;
mod terms;
mod wording;

pub use self::{
    terms::{Document, Query},
    wording::{Terms, Wording},
};

/// Documents that are searched together.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shelf {
    History,
    Memory,
    Knowledge,
}

impl Shelf {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::History => "history",
            Self::Memory => "memory",
            Self::Knowledge => "knowledge",
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Hit {
    pub reference: String,
    pub score: f64,
    /// The share of the query's weight that the document matches, from 0 to 1. Rare terms weigh most.
    pub coverage: f64,
}
