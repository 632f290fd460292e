//! Decides which collection (a set of documents with the same readers) a file goes to, so that no
//! oversight opens a restricted file to the team. It checks that folders exist, and writes nothing.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
};

use super::{
    DocumentInfo, StoredDocument, collections::Collections, file_walk::is_found_in_a_walk,
};

impl Collections {
    /// The innermost configured folder that holds the path, with its collection.
    fn folder_of(&self, path: &Path) -> Option<&(PathBuf, String)> {
        self.folders.iter().filter(|(folder, _)| path.starts_with(folder)).max()
    }

    /// Describes a file as a document. One in a configured folder belongs to that folder's
    /// collection, whatever is asked.
    pub fn document_info(&self, path: &Path, name: &str, collection: &str) -> DocumentInfo {
        let folder = self.folder_of(path);
        let inside = folder.and_then(|(folder, _)| path.strip_prefix(folder).ok());
        DocumentInfo {
            source: path.to_string_lossy().into(),
            name: name.into(),
            collection: folder.map_or(collection, |(_, of)| of).into(),
            added_by: None,
            is_synced: inside.is_some_and(is_found_in_a_walk),
        }
    }
}

/// Checks that a file for which the operator named no collection would not reach too many readers.
pub struct PlacementCheck<'c> {
    collections: &'c Collections,
    missing: Vec<&'c PathBuf>,
    /// Each folder above a restricted file that was added by hand, with that file's collection.
    restricted: HashMap<PathBuf, String>,
}

impl<'c> PlacementCheck<'c> {
    pub async fn new(collections: &'c Collections, existing: &[StoredDocument]) -> Self {
        let mut missing = Vec::new();
        for folder in collections.folders() {
            missing.extend(tokio::fs::metadata(folder).await.is_err().then_some(folder));
        }
        let by_hand = existing.iter().map(|it| &it.document_info).filter(|it| !it.is_synced);
        let restricted =
            by_hand.filter(|it| !collections.is_open_to_team(&it.collection)).flat_map(|it| {
                Path::new(&it.source).ancestors().map(|above| (above.into(), it.collection.clone()))
            });
        Self { collections, missing, restricted: restricted.collect() }
    }

    /// Returns why the file must not be added, if so. `now` is its current collection, if any.
    pub fn objection(&self, document_info: &DocumentInfo, now: Option<&str>) -> Option<String> {
        let (path, to) = (Path::new(&document_info.source), &document_info.collection);
        let is_open_to_team = |collection: &str| self.collections.is_open_to_team(collection);
        match (now, self.collections.folder_of(path)) {
            (Some(now), _) => (is_open_to_team(to) && !is_open_to_team(now)).then(|| {
                format!(
                    "It stays in `{now}`, since `{to}` is open to the team. To move it, run \
                     `teamhand knowledge add` on it with --collection {to}."
                )
            }),
            (None, Some((folder, _))) => {
                let inner = self.missing.iter().find(|inner| inner.starts_with(folder))?;
                Some(format!(
                    "It may belong in {}, which is configured and missing. Mend that first.",
                    inner.display()
                ))
            }
            (None, None) => {
                let given =
                    path.ancestors().nth(Path::new(&document_info.name).components().count())?;
                let other = self.restricted.get(given)?;
                Some(format!(
                    "It is new, and files near it are in `{other}`. Name it, and its --collection."
                ))
            }
        }
    }
}
