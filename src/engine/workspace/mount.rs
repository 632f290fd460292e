//! A read-only folder that a feature adds to the model's file tree.

use async_trait::async_trait;

use super::tree::FileTree;

/// A feature's folder. Its errors are messages for the model. `inside` is a path below the folder,
/// and may be empty.
#[async_trait]
pub trait Mount: Send + Sync {
    /// Its name at the top of the tree.
    fn folder(&self) -> &'static str;

    /// Whether its files are instructions to the model, and so are not marked as untrusted data.
    fn holds_instructions(&self) -> bool {
        false
    }

    async fn read(&self, tree: &FileTree<'_>, inside: &str) -> Result<Vec<u8>, String>;

    /// A file's size and content version, for files that may be too large to read on every access.
    /// With `None`, the caller reads the file instead.
    async fn version(
        &self,
        _tree: &FileTree<'_>,
        _inside: &str,
    ) -> Result<Option<(usize, String)>, String> {
        Ok(None)
    }

    /// Lists full paths with their sizes. It must include every file at or under `inside`, and may
    /// include others.
    async fn list(&self, tree: &FileTree<'_>, inside: &str) -> Result<Vec<(String, u64)>, String>;
}
