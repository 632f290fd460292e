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
pub(super) type SeenFiles = HashMap<PathBuf, (Stamp, Option<String>)>;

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

        let (before, mut seen) = (std::mem::take(&mut *self.seen.lock()), SeenFiles::new());
        let total = found.files.len();
        for (path, why) in &found.faults {
            if !before.contains_key(path) {
                report(path, &IntakeOutcome::Failed(why.clone()), (0, total));
            }
            seen.insert(path.clone(), Default::default());
        }
        for ((path, name), nth) in found.files.iter().zip(1..) {
            let document = self.collections.document_info(path, name, "");
            let stamp = stamp(path).await.unwrap_or_default();
            if let Some(why) =
                placement.objection(&document, intake.collection_of(&document.source))
            {
                if before.get(path) != Some(&Default::default()) {
                    report(path, &IntakeOutcome::Failed(why), (nth, total));
                }
                // No stamp matches this one, so the file is read once the objection is gone.
                seen.insert(path.clone(), Default::default());
                continue;
            }
            let is_stored = |digest: &String| intake.has(&document, digest);
            let digest = match before.get(path) {
                Some((then, digest)) if *then == stamp && digest.iter().all(is_stored) => {
                    digest.clone()
                }
                _ => {
                    let content = SourceContent::of_file(path).await;
                    let digest = content.as_ref().ok().map(|content| content.digest.clone());
                    let outcome = intake.take(document, content).await?;
                    report(path, &outcome, (nth, total));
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
        let is_gone = |DocumentInfo { source, collection, is_synced, .. }: &&DocumentInfo| {
            let path = Path::new(source);
            let is_unsure = found.faults.iter().any(|(folder, _)| path.starts_with(folder))
                && self.collections.document_info(path, "", "").collection == *collection;
            *is_synced && !found.files.contains_key(path) && !is_unsure
        };
        let gone = intake.existing.values().map(|stored| &stored.document_info).filter(is_gone);
        let gone = Vec::from_iter(gone.map(|document_info| document_info.source.as_str()));
        if !gone.is_empty() {
            storage::remove_documents(&self.store, &gone).await?;
        }
        Ok(gone.len())
    }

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

async fn stamp(path: &Path) -> Option<Stamp> {
    let file = tokio::fs::metadata(path).await.ok()?;
    Some((file.len(), [file.mtime(), file.mtime_nsec(), file.ctime(), file.ctime_nsec()]))
}
