//! Reads the configured folders, and adds, updates and removes stored documents to match them.

use std::{
    collections::HashMap,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use super::{
    DocumentInfo, Knowledge,
    file_walk::FoundFiles,
    intake::{Intake, IntakeOutcome},
    placement::PlacementCheck,
    reading::SourceContent,
    storage,
};

/// A file's size, modification time and change time.
type Stamp = (u64, [i64; 4]);

/// Each file as this process last saw it, with its digest, or None if it could not be added.
pub(super) type Seen = HashMap<PathBuf, (Stamp, Option<String>)>;

impl Knowledge {
    /// Adds, updates and removes documents to match the folders, and returns how many it removed.
    /// Reports each file that it read, with how many are done of how many.
    pub async fn sync_folders(
        &self,
        mut report: impl FnMut(&Path, &IntakeOutcome, (usize, usize)),
    ) -> anyhow::Result<usize> {
        let found = FoundFiles::under(self.collections.folders().cloned().collect()).await?;
        let existing = storage::documents(&self.store).await?;
        let placement = PlacementCheck::new(&self.collections, &existing).await;
        let mut intake = Intake::new(self, existing);
        let removed = self.remove_gone(&found, &intake).await?;

        let (before, mut seen) = (std::mem::take(&mut *self.seen.lock()), Seen::new());
        for (path, why) in &found.faults {
            if !before.contains_key(path) {
                report(path, &IntakeOutcome::Failed(why.clone()), (0, found.files.len()));
            }
            seen.insert(path.clone(), Default::default());
        }
        for ((path, name), nth) in found.files.iter().zip(1..) {
            let (document_info, stamp) =
                (self.collections.document_info(path, name, ""), stamp(path).await);
            if let Some(why) =
                placement.objection(&document_info, intake.collection_of(&document_info.source))
            {
                if before.get(path) != Some(&Default::default()) {
                    report(path, &IntakeOutcome::Failed(why), (nth, found.files.len()));
                }
                // No stamp matches this one, so the file is read once the objection is gone.
                seen.insert(path.clone(), Default::default());
                continue;
            }
            let is_known = |(then, digest): &&(Stamp, Option<String>)| {
                *then == stamp
                    && digest.as_ref().is_none_or(|digest| intake.has(&document_info, digest))
            };
            let digest = match before.get(path).filter(is_known) {
                Some((_, digest)) => digest.clone(),
                None => {
                    let content = SourceContent::of_file(path).await;
                    let digest = content.as_ref().ok().map(|content| content.digest.clone());
                    let outcome = intake.take(document_info, content).await?;
                    report(path, &outcome, (nth, found.files.len()));
                    digest.filter(|_| !matches!(outcome, IntakeOutcome::Failed(_)))
                }
            };
            seen.insert(path.clone(), (stamp, digest));
        }
        intake.finish().await?;
        *self.seen.lock() = seen;
        Ok(removed)
    }

    /// Removes the documents whose files have gone, and returns how many.
    async fn remove_gone(&self, found: &FoundFiles, intake: &Intake<'_>) -> anyhow::Result<usize> {
        // A folder that cannot be read may only be unmounted, so its documents stay.
        let is_gone = |document_info: &&DocumentInfo| {
            let path = Path::new(&document_info.source);
            let is_unsure = found.faults.iter().any(|(folder, _)| path.starts_with(folder))
                && self.collections.document_info(path, "", "").collection
                    == document_info.collection;
            document_info.is_synced && !found.files.contains_key(path) && !is_unsure
        };
        let gone = intake.existing.values().map(|stored| &stored.document_info).filter(is_gone);
        let gone = Vec::from_iter(gone.map(|document_info| document_info.source.as_str()));
        if !gone.is_empty() {
            storage::remove_documents(&self.store, &gone).await?;
        }
        Ok(gone.len())
    }

    /// [`Self::sync_folders`], reporting to the log.
    pub async fn sync_folders_and_log(&self) -> anyhow::Result<()> {
        let mut stored = 0;
        let log = |path: &Path, outcome: &IntakeOutcome, _| match outcome {
            IntakeOutcome::Failed(why) => {
                tracing::warn!("{} is left out of the knowledge. {why}", path.display())
            }
            IntakeOutcome::Stored { .. } => stored += 1,
            IntakeOutcome::Unchanged => {}
        };
        let removed = self.sync_folders(log).await?;
        if stored + removed > 0 {
            tracing::info!(stored, removed, "the knowledge folders are in step");
        }
        Ok(())
    }
}

async fn stamp(path: &Path) -> Stamp {
    let metadata = tokio::fs::metadata(path).await;
    let stamp =
        metadata.map(|it| (it.len(), [it.mtime(), it.mtime_nsec(), it.ctime(), it.ctime_nsec()]));
    stamp.unwrap_or_default()
}
