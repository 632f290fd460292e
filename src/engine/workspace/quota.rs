//! Enforces a workspace's quota, which a person's own files and their versions of threads' files
//! in one room share. The space for a change is reserved in the store, so that runs in other
//! threads and on other replicas count it.

use super::{
    MAX_FILE_BYTES,
    changes::FileChanges,
    location::{is_within, paths_clash},
    storage::{
        self, FileAction, NewVersion, StoredFile, StoredVersion, WorkspaceFile, WorkspaceUsage,
    },
    tree::{FileTree, RESULTS, store_failed},
};
use crate::domain::VersionKey;

pub(super) const MAX_FILES: usize = 2_000;
/// Deleted and replaced files that are kept. They have their own limit, so that deleting makes way for new files.
const MAX_KEPT_FILES: usize = 20_000;

/// One file of a change.
struct Needed<'a> {
    path: &'a str,
    size: usize,
    version: Option<&'a NewVersion>,
}

/// What has to go for a change to fit.
#[derive(Default)]
struct Evictions {
    results: Vec<String>,
    versions: Vec<VersionKey>,
}

impl Needed<'_> {
    fn is_deletion(&self) -> bool {
        self.version.is_some_and(|it| it.origin.action() == FileAction::Deleted)
    }

    fn follows(&self, stored: &StoredVersion) -> bool {
        self.path == stored.path && self.version.is_some_and(|it| it.thread == stored.thread)
    }
}

impl FileTree<'_> {
    /// Reserves space for the changes and these further files, until the changes are stored or the
    /// run ends. What must be evicted is added to the changes.
    pub(super) async fn reserve(
        &self,
        changes: &mut FileChanges,
        files: &[WorkspaceFile],
        versions: &[Option<NewVersion>],
    ) -> Result<(), String> {
        let earlier = changes.written.iter().map(|it| (&it.path, it.size, &it.version));
        let further =
            files.iter().zip(versions).map(|(it, version)| (&it.path, it.content.len(), version));
        let needed = earlier.chain(further).map(|(path, size, version)| Needed {
            path,
            size,
            version: version.as_ref(),
        });
        let needed = Vec::from_iter(needed);
        if let Some(Needed { path, .. }) = needed.iter().find(|it| it.size > MAX_FILE_BYTES) {
            let max_mib = MAX_FILE_BYTES >> 20;
            return Err(format!("{path} is over {max_mib} MiB, the most that one file can be."));
        }
        self.check_names_in_thread(&needed).await?;
        let bytes = needed.iter().map(|it| it.size as u64).sum();
        let fit = |usage| self.fit(usage, &needed, changes);
        let run = changes.writer.as_ref().map(|writer| &writer.run);
        let reserving =
            storage::reserve_workspace(self.store, (self.session, run), (bytes, needed.len()), fit);
        let Evictions { results, versions } = reserving.await.map_err(store_failed)??;

        changes.deleted.extend(results);
        changes.evicted_versions.extend(versions);
        Ok(())
    }

    async fn check_names_in_thread(&self, needed: &[Needed<'_>]) -> Result<(), String> {
        let shared = Vec::from_iter(needed.iter().filter(|it| it.version.is_some()));
        if shared.is_empty() {
            return Ok(());
        }
        let mut kept = self.newest_versions().await?;
        kept.retain(|old| !old.is_deletion() && shared.iter().all(|new| new.path != old.path));
        check_names(shared, &Vec::from_iter(kept.iter().map(|it| it.path.as_str())))
    }

    fn fit(
        &self,
        usage: WorkspaceUsage,
        needed: &[Needed<'_>],
        changes: &FileChanges,
    ) -> Result<Evictions, String> {
        let WorkspaceUsage {
            mut files,
            mut versions,
            reserved_bytes,
            reserved_files,
            mut kept_bytes,
            mut kept_files,
        } = usage;
        let mut keep = |size: u64| (kept_bytes, kept_files) = (kept_bytes + size, kept_files + 1);
        let own = Vec::from_iter(needed.iter().filter(|it| it.version.is_none()));
        let is_gone = |old: &mut StoredFile| {
            changes.deleted.contains(&old.path) || own.iter().any(|new| new.path == old.path)
        };
        for old in files.extract_if(.., is_gone) {
            if !old.is_from_this_request && !is_within(&old.path, RESULTS) {
                keep(old.size);
            }
        }
        check_names(own, &Vec::from_iter(files.iter().map(|it| it.path.as_str())))?;
        versions.retain(|old| !changes.evicted_versions.contains(&old.key));
        let is_gone = |old: &mut StoredVersion| {
            old.is_kept || needed.iter().any(|new| new.is_deletion() && new.follows(old))
        };
        for old in versions.extract_if(.., is_gone) {
            if old.is_kept || !old.is_from_this_request {
                keep(old.size);
            }
        }
        let added = needed.iter().map(|it| it.size as u64);
        let stored = files.iter().map(|it| it.size).chain(versions.iter().map(|it| it.size));
        let mut size = reserved_bytes + kept_bytes + added.chain(stored).sum::<u64>();
        let mut count = reserved_files + files.len() + versions.len();
        count += needed.iter().filter(|it| !it.is_deletion()).count();
        if kept_files > MAX_KEPT_FILES {
            return Err(self.full());
        }
        let mut results = files.into_iter().rev().filter(|it| is_within(&it.path, RESULTS));
        // An upload cannot be made again, so it stays for as long as its file does. A version that is
        // replaced now is about to be kept, unless this request made it.
        let mut outdated = versions.into_iter().rev().filter(|old| {
            old.is_outdated || old.is_from_this_request && needed.iter().any(|new| new.follows(old))
        });
        let mut evictions = Evictions::default();
        while size > self.quota() || count > MAX_FILES {
            if let Some(result) = results.next() {
                size -= result.size;
                evictions.results.push(result.path);
            } else if let Some(version) = outdated.next() {
                size -= version.size;
                evictions.versions.push(version.key);
            } else {
                return Err(self.full());
            }
            count -= 1;
        }
        Ok(evictions)
    }

    fn full(&self) -> String {
        format!(
            "The workspace is full: it holds {} MiB and {MAX_FILES} files. Files that were deleted or \
             overwritten are kept for a week and still count, and you cannot free their space. Ask which \
             files can go and remove them with delete_file. The person then frees the space by sending \
             `!files purge`.",
            self.store.limits.workspace_megabytes
        )
    }
}

fn check_names(new: Vec<&Needed<'_>>, kept: &[&str]) -> Result<(), String> {
    for Needed { path, .. } in new {
        if let Some(other) = kept.iter().find(|old| paths_clash(old, path)) {
            return Err(format!(
                "{path} clashes with {other}: one name cannot be a file and a folder."
            ));
        }
    }
    Ok(())
}
