//! The file tree that a run sees: its workspace, /AGENTS.md and the features' folders. Its errors
//! are messages for the model.

use std::sync::Arc;

use super::{
    location::{Location, is_within},
    memory::{MemoryPermit, READS},
    mount::Mount,
    quota::MAX_FILES,
    storage::{self, FileInfo, StoredFile, WorkspaceFile},
};
use crate::{
    domain::{Conversation, Session},
    store::{Audience, Store},
};

pub const MISSING: &str = "There is no file at that path. list_files shows what there is.";
pub(super) const CHANGED: &str = "The file was changed or deleted while it was read. Try again.";
/// Long tool results are kept here. They can be fetched again, so they are evicted when space is
/// short.
pub const RESULTS: &str = "/workspace/.results";

#[derive(Clone)]
pub struct FileTree<'a> {
    pub store: &'a Store,
    pub session: &'a Session,
    pub audience: Audience,
    /// The conversation as it was when the tree was made.
    pub conversation: Arc<Conversation>,
    pub instructions: Option<&'a str>,
    pub mounts: Vec<&'a dyn Mount>,
}

/// A file that the run may read. A large one's content has not been loaded yet.
pub(super) enum OpenFile {
    Loaded(Vec<u8>),
    Stored(StoredFile),
    Mounted { folder: String, inside: String, size: usize, version: String },
}

impl OpenFile {
    pub fn size(&self) -> usize {
        match self {
            Self::Loaded(bytes) => bytes.len(),
            Self::Stored(file) => file.size,
            Self::Mounted { size, .. } => *size,
        }
    }

    /// Changes whenever the content does. None where the content is at hand anyway.
    pub fn version(&self) -> Option<String> {
        match self {
            Self::Loaded(_) => None,
            Self::Stored(file) => file.version(),
            Self::Mounted { folder, version, .. } => Some(format!("{folder}/{version}")),
        }
    }
}

impl FileTree<'_> {
    fn mount(&self, folder: &str) -> Result<&dyn Mount, String> {
        let found = self.mounts.iter().copied().find(|mount| mount.folder() == folder);
        found.ok_or_else(|| {
            "There is no such path. Files are under /workspace/, /skills/ and /memories/.".into()
        })
    }

    /// Whether the file holds the operator's or the person's instructions to the model, and not
    /// data.
    pub fn is_instructions(&self, location: &Location) -> bool {
        match location {
            Location::Instructions => true,
            Location::Mounted { folder, .. } => {
                self.mount(folder).is_ok_and(Mount::holds_instructions)
            }
            Location::Root | Location::Workspace(_) => false,
        }
    }

    /// Reads a file, for a caller that bounds by itself how many files it holds.
    pub async fn read(&self, path: &str) -> Result<Vec<u8>, String> {
        self.bytes_of(&self.open(path).await?).await
    }

    /// Reads a file, once the memory budget allows it.
    pub async fn load(&self, path: &str) -> Result<(Vec<u8>, MemoryPermit), String> {
        let source = self.open(path).await?;
        let permit = READS.acquire(source.size()).await;
        Ok((self.bytes_of(&source).await?, permit))
    }

    pub(super) async fn open(&self, path: &str) -> Result<OpenFile, String> {
        let loaded = |text: &str| OpenFile::Loaded(text.into());
        let source = match Location::parse(path)? {
            Location::Instructions => self.instructions.map(loaded),
            Location::Mounted { folder, inside } => {
                let mount = self.mount(&folder)?;
                Some(match mount.version(self, &inside).await? {
                    Some((size, version)) => OpenFile::Mounted { folder, inside, size, version },
                    None => OpenFile::Loaded(mount.read(self, &inside).await?),
                })
            }
            file @ Location::Workspace(_) => {
                let found = storage::find_file(self.store, &self.audience, &file.path()).await;
                found.map_err(store_failed)?.map(OpenFile::Stored)
            }
            Location::Root => None,
        };
        Ok(source.ok_or(MISSING)?)
    }

    pub(super) async fn bytes_of(&self, source: &OpenFile) -> Result<Vec<u8>, String> {
        Ok(match source {
            OpenFile::Loaded(bytes) => bytes.clone(),
            OpenFile::Stored(file) => {
                let bytes = storage::file_bytes(self.store, file, 0..file.size).await;
                bytes.map_err(store_failed)?.ok_or(CHANGED)?
            }
            OpenFile::Mounted { folder, inside, .. } => {
                self.mount(folder)?.read(self, inside).await?
            }
        })
    }

    /// The files at or under the path, in order.
    pub async fn list(&self, path: &str) -> Result<Vec<(String, u64)>, String> {
        let location = Location::parse(path)?;
        let instructions =
            self.instructions.map(|text| ("/AGENTS.md".to_owned(), text.len() as u64));
        let mut found: Vec<_> = match &location {
            Location::Root | Location::Instructions | Location::Workspace(_) => {
                let entries =
                    self.entries().await?.into_iter().map(|entry| (entry.path, entry.size));
                entries.chain(instructions).collect()
            }
            Location::Mounted { folder, inside } => self.mount(folder)?.list(self, inside).await?,
        };
        found.retain(|(path, _)| is_within(path, &location.path()));
        found.sort();
        found.dedup_by(|a, b| a.0 == b.0);
        Ok(found)
    }

    /// This room's files first, and then the newest first.
    async fn entries(&self) -> Result<Vec<FileInfo>, String> {
        storage::list_files(self.store, &self.audience).await.map_err(store_failed)
    }

    /// What a sandbox starts with: this room's files and, in a DM, as many others as the quota
    /// holds.
    pub async fn workspace(&self) -> Result<Vec<WorkspaceFile>, String> {
        let (mut files, mut left) = (Vec::<WorkspaceFile>::new(), self.quota());
        for entry in self.entries().await?.into_iter().take(MAX_FILES) {
            let clashes = || {
                files.iter().any(|file| {
                    is_within(&file.path, &entry.path) || is_within(&entry.path, &file.path)
                })
            };
            if entry.is_here || (entry.size <= left && !clashes()) {
                left = left.saturating_sub(entry.size);
                let content = storage::read_file(self.store, &self.audience, &entry.path).await;
                let content = content.map_err(store_failed)?;
                files.extend(content.map(|content| WorkspaceFile { path: entry.path, content }));
            }
        }
        Ok(files)
    }

    pub(super) fn quota(&self) -> u64 {
        u64::from(self.store.limits.workspace_megabytes.get()) << 20
    }

    /// The path in its canonical form, if it is one that can be written.
    pub fn writable(path: &str) -> Result<String, String> {
        match Location::parse(path)? {
            Location::Workspace(inside) if format!("/workspace/{inside}") == RESULTS => {
                Err(format!("{RESULTS} is the folder for long results. Choose another name."))
            }
            Location::Workspace(inside) if !inside.is_empty() => Ok(format!("/workspace/{inside}")),
            _ => Err("Only files under /workspace/ can be changed.".into()),
        }
    }

    pub async fn is_here(&self, path: &str) -> Result<bool, String> {
        Ok(self.entries().await?.iter().any(|entry| entry.is_here && entry.path == path))
    }
}

pub fn store_failed(error: anyhow::Error) -> String {
    tracing::warn!("a tool cannot read the store: {error:#}");
    "The store did not answer. Try again.".into()
}
