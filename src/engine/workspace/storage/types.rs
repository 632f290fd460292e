//! The types for files that are written to the store or read from it.

use teamhand_protocol::string_id;
use teamhand_text::digest;

use super::WorkspaceFile;

string_id!(ContentId);

/// A file whose row is still to be written.
#[derive(Debug)]
pub struct NewFile {
    pub path: String,
    pub size: usize,
    /// Empty if it has a `content_id`.
    pub(super) content: Vec<u8>,
    pub(super) content_id: Option<ContentId>,
}

impl From<WorkspaceFile> for NewFile {
    fn from(WorkspaceFile { path, content }: WorkspaceFile) -> Self {
        Self { path, size: content.len(), content, content_id: None }
    }
}

/// A stored file that the run is allowed to read.
pub struct StoredFile {
    pub size: usize,
    pub(super) content: StoredContent,
}

pub(super) enum StoredContent {
    Small(Vec<u8>),
    /// Large, and in its row all the same, as release 0.1.0 wrote every file.
    InRow {
        owner: String,
        room: String,
        path: String,
        changed_at: i64,
    },
    Chunks(ContentId),
}

impl StoredFile {
    /// Whether a part of it can be read without the rest.
    pub fn is_chunked(&self) -> bool {
        matches!(self.content, StoredContent::Chunks(_))
    }

    /// Changes whenever the content does. None for a small file, which is loaded already.
    pub fn version(&self) -> Option<String> {
        match &self.content {
            StoredContent::Small(_) => None,
            StoredContent::InRow { owner, room, path, changed_at } => {
                Some(digest([owner, room, path, &changed_at.to_string()]))
            }
            StoredContent::Chunks(id) => Some(id.to_string()),
        }
    }
}

/// What takes up a workspace's quota.
#[derive(Default)]
pub struct WorkspaceUsage {
    /// Paths and sizes, the newest first.
    pub files: Vec<(String, u64)>,
    /// What the person's other runs in the room are about to store.
    pub reserved_bytes: u64,
    pub reserved_files: usize,
}
