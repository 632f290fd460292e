//! Works out which parts of an open page have changed. The page holds a short digest of each part
//! that it shows, and sends them along when it asks for news, so the server keeps no state for it.

use std::collections::BTreeSet;

use itertools::Itertools;
use serde::Serialize;
use teamhand_text::digest;

/// Short enough that the digests of a full chat fit in an address.
const DIGEST_CHARS: usize = 8;

/// An element that replaces the page's element with this id, or else is added to its list.
#[derive(Serialize)]
pub struct Part {
    pub id: String,
    pub html: String,
}

#[derive(Default)]
pub struct Changes {
    before: BTreeSet<String>,
    now: BTreeSet<String>,
}

impl Changes {
    pub fn since(seen: &str) -> Self {
        Self { before: seen.split_terminator('.').map(Into::into).collect(), now: BTreeSet::new() }
    }

    /// Notes the version of a part, and returns whether the page lacks it.
    pub fn is_new(&mut self, part: &str, version: &str) -> bool {
        let short = String::from_iter(digest([part, version]).chars().take(DIGEST_CHARS));
        let is_new = !self.before.contains(&short);
        self.now.insert(short);
        is_new
    }

    pub fn is_empty(&self) -> bool {
        self.before == self.now
    }

    /// What the page has seen once it shows the new parts.
    pub fn seen(&self) -> String {
        self.now.iter().join(".")
    }
}
