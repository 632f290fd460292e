//! Backups: every row of a store in one file, which either database can import.

mod cells;
mod connection;
mod export;
mod file;
mod import;
mod restored;
mod schema;

use std::collections::BTreeMap;

pub use self::{
    export::export,
    import::import,
    restored::{mark_restored, predates_restore, read_restore},
};

/// How many rows of each table were copied.
#[derive(Default)]
pub struct RowCounts(BTreeMap<String, u64>);

impl RowCounts {
    pub fn rows(&self) -> u64 {
        self.0.values().sum()
    }

    /// Counts people's MCP accounts, which are of no use without the key that encrypted them.
    pub fn sealed_accounts(&self) -> u64 {
        self.0.get("mcp_accounts").copied().unwrap_or_default()
    }

    pub fn has_vectors(&self) -> bool {
        self.0.get("knowledge_vectors").is_some_and(|rows| *rows > 0)
    }
}
