//! A read-only folder that a feature adds to the model's file tree.

use async_trait::async_trait;

use super::tree::FileTree;

/// A feature's folder. Its errors are messages for the model. `inside` is a path below the folder,
/// and may be empty.
#[async_trait]
pub trait Mount: Send + Sync {
    /// Its name at the top of the tree.
    fn folder(&self) -> &'static str;

    /// Whether its files are instructions to the model, and so are not fenced as data.
    fn holds_instructions(&self) -> bool {
        false
    }

    async fn read(&self, tree: &FileTree<'_>, inside: &str) -> Result<Vec<u8>, String>;

    /// A file's size and the version of its content, if it can be too large to read on every
    /// access.
    async fn version(
        &self,
        _tree: &FileTree<'_>,
        _inside: &str,
    ) -> Result<Option<(usize, String)>, String> {
        Ok(None)
    }

    /// Whole paths with their sizes, among them all that lie at or under `inside`.
    async fn list(&self, tree: &FileTree<'_>, inside: &str) -> Result<Vec<(String, u64)>, String>;
}
