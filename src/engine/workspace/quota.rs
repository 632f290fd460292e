//! Enforces a workspace's quota. The space for a change is reserved in the store, so that runs in
//! other threads and on other replicas count it, and large contents are written ahead in chunks.

use super::{
    MAX_FILE_BYTES,
    location::{is_within, paths_clash},
    storage::{self, NewFile, WorkspaceFile, WorkspaceUsage},
    tree::{FileTree, RESULTS, store_failed},
};

pub(super) const MAX_FILES: usize = 2_000;

/// Changes to the workspace that are known to fit, to be stored with the event that made them.
#[derive(Debug, Default)]
pub struct FileChanges {
    pub written: Vec<NewFile>,
    pub deleted: Vec<String>,
}

impl FileTree<'_> {
    /// Reserves quota for the changes and stages their contents in the store. Old tool results are
    /// added to the deletions where the changes would not fit otherwise.
    pub async fn admit(
        &self,
        written: Vec<WorkspaceFile>,
        mut deleted: Vec<String>,
    ) -> Result<FileChanges, String> {
        let sizes = Vec::from_iter(written.iter().map(|it| (it.path.as_str(), it.content.len())));
        if !sizes.is_empty() {
            deleted.extend(self.reserve(&sizes, &deleted).await?);
        }
        Ok(FileChanges { written: self.stage(&written).await?, deleted })
    }

    /// Reserves space for all the files of one change, by path and size, until the change is stored
    /// or the run ends. Returns the old results that must be evicted.
    pub async fn reserve(
        &self,
        files: &[(&str, usize)],
        deleted: &[String],
    ) -> Result<Vec<String>, String> {
        if let Some((path, _)) = files.iter().find(|(_, size)| *size > MAX_FILE_BYTES) {
            let max_mib = MAX_FILE_BYTES >> 20;
            return Err(format!("{path} is over {max_mib} MiB, the most that one file can be."));
        }
        let bytes = files.iter().map(|(_, size)| *size as u64).sum();
        let fit = |usage| self.fit(usage, files, deleted);
        storage::reserve_workspace(self.store, self.session, (bytes, files.len()), fit)
            .await
            .map_err(store_failed)?
    }

    fn fit(
        &self,
        usage: WorkspaceUsage,
        files: &[(&str, usize)],
        deleted: &[String],
    ) -> Result<Vec<String>, String> {
        let WorkspaceUsage { files: mut kept, reserved_bytes, reserved_files } = usage;
        kept.retain(|(old, _)| !deleted.contains(old) && files.iter().all(|(new, _)| new != old));
        for (path, _) in files {
            if let Some((other, _)) = kept.iter().find(|(old, _)| paths_clash(old, path)) {
                return Err(format!(
                    "{path} clashes with {other}: one name cannot be a file and a folder."
                ));
            }
        }
        let added: u64 = files.iter().map(|(_, size)| *size as u64).sum();
        let mut size = added + reserved_bytes + kept.iter().map(|(_, size)| size).sum::<u64>();
        let mut evicted = Vec::new();
        while size > self.quota() || kept.len() + reserved_files + files.len() > MAX_FILES {
            let Some(oldest) = kept.iter().rposition(|(path, _)| is_within(path, RESULTS)) else {
                return Err(format!(
                    "The workspace is full: it holds {} MiB and {MAX_FILES} files. Ask which files can go, and remove them with delete_file.",
                    self.store.limits.workspace_megabytes
                ));
            };
            let (path, freed) = kept.remove(oldest);
            size -= freed;
            evicted.push(path);
        }
        Ok(evicted)
    }
}
