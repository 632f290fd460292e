//! Finds the documents in folders, and keeps those of the configuration in step.

use std::{
    collections::{BTreeMap, HashMap},
    ffi::OsStr,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use walkdir::WalkDir;

use super::{Caution, Content, Filing, Intake, Knowledge, Outcome};

/// The old Office formats are taken too, so that each is reported with what to do about it.
const EXTENSIONS: [&str; 18] = [
    "md", "markdown", "mdx", "txt", "text", "rst", "adoc", "html", "htm", "xhtml", "pdf", "docx",
    "csv", "tsv", "xlsx", "xlsm", "doc", "xls",
];

/// Its size, and when it and its content last changed.
type Stamp = (u64, [i64; 4]);

/// What this process last made of each file: its digest, or None if it could not be added.
pub(super) type Seen = HashMap<PathBuf, (Stamp, Option<String>)>;

#[derive(Default)]
pub struct Finds {
    /// By absolute path, each with the name that readers are shown.
    pub files: BTreeMap<PathBuf, String>,
    /// Files of other kinds, and links that lead out of their folder.
    pub skipped: Vec<PathBuf>,
    /// What could not be looked into, and why.
    pub faults: Vec<(PathBuf, String)>,
}

/// With links resolved, as far as the path exists.
pub fn absolute(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| match (path.parent(), path.file_name()) {
        (Some(parent), Some(name)) => absolute(&Path::new(".").join(parent)).join(name),
        _ => path.into(),
    })
}

/// Word leaves `~$` files beside those that are open.
fn is_hidden(name: &OsStr) -> bool {
    [b".".as_slice(), b"~$"].iter().any(|start| name.as_encoded_bytes().starts_with(start))
}

fn is_document(path: &Path) -> bool {
    let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
    EXTENSIONS.iter().any(|known| extension == *known)
}

/// For a path from the folder on, which is empty if the folder is really a file.
pub(super) fn is_found_in_a_walk(inside: &Path) -> bool {
    inside.as_os_str().is_empty() || is_document(inside) && !inside.iter().any(is_hidden)
}

impl Finds {
    /// A file that is named itself is taken whatever its extension.
    pub async fn under(paths: Vec<PathBuf>) -> anyhow::Result<Self> {
        let walking = move || {
            let mut finds = Self::default();
            paths.iter().for_each(|path| finds.walk(&absolute(path)));
            finds
        };
        Ok(tokio::task::spawn_blocking(walking).await?)
    }

    fn walk(&mut self, root: &Path) {
        let entries = WalkDir::new(root)
            .sort_by_file_name()
            .into_iter()
            .filter_entry(|entry| entry.depth() == 0 || !is_hidden(entry.file_name()));
        for entry in entries {
            let entry = match entry {
                Ok(entry) if entry.file_type().is_dir() => continue,
                Ok(entry) => entry,
                Err(error) => {
                    let cause = error.io_error().map_or(error.to_string(), ToString::to_string);
                    let path = error.path().unwrap_or(root).into();
                    self.faults.push((path, format!("It cannot be read: {cause}.")));
                    continue;
                }
            };
            let path = match entry.path_is_symlink() {
                true => absolute(entry.path()),
                false => entry.path().into(),
            };
            let is_wanted =
                entry.depth() == 0 || is_document(entry.path()) && path.starts_with(root);
            if is_wanted && path.to_str().is_none() {
                self.faults.push((path, "Its name is not UTF-8. Rename it.".into()));
            } else if is_wanted {
                let inside = entry.path().strip_prefix(root).ok().filter(|_| entry.depth() > 0);
                let name = inside.map_or(entry.file_name(), Path::as_os_str);
                self.files.insert(path, name.to_string_lossy().into());
            } else {
                self.skipped.push(entry.into_path());
            }
        }
    }
}

impl Knowledge {
    /// Reports each file that it read, with how many are done of how many. Returns how many it removed.
    pub async fn sync_folders(
        &self,
        mut report: impl FnMut(&Path, &Outcome, (usize, usize)),
    ) -> anyhow::Result<usize> {
        let finds = Finds::under(self.collections.folders().cloned().collect()).await?;
        let filed = self.store.documents().await?;
        let caution = Caution::new(&self.collections, &filed).await;
        let mut intake = Intake::new(self, filed);

        // A folder that cannot be read may be a mount that is away, so what came of it stays.
        let is_gone = |filing: &&Filing| {
            let path = Path::new(&filing.source);
            let is_unsure = finds.faults.iter().any(|(folder, _)| path.starts_with(folder))
                && self.collections.filing(path, "", "").collection == filing.collection;
            filing.is_synced && !finds.files.contains_key(path) && !is_unsure
        };
        let gone = intake.filed.values().map(|filed| &filed.filing).filter(is_gone);
        let gone = Vec::from_iter(gone.map(|filing| filing.source.as_str()));
        if !gone.is_empty() {
            self.store.remove_documents(&gone).await?;
        }
        let removed = gone.len();

        let (before, mut seen) = (std::mem::take(&mut *self.seen.lock()), Seen::new());
        for (path, why) in &finds.faults {
            if !before.contains_key(path) {
                report(path, &Outcome::Failed(why.clone()), (0, finds.files.len()));
            }
            seen.insert(path.clone(), Default::default());
        }
        for ((path, name), nth) in finds.files.iter().zip(1..) {
            let (filing, stamp) = (self.collections.filing(path, name, ""), stamp(path).await);
            if let Some(why) = caution.objection(&filing, intake.collection_of(&filing.source)) {
                if before.get(path) != Some(&Default::default()) {
                    report(path, &Outcome::Failed(why), (nth, finds.files.len()));
                }
                // No stamp matches this one, so the file is read once the objection is gone.
                seen.insert(path.clone(), Default::default());
                continue;
            }
            let is_known = |(then, digest): &&(Stamp, Option<String>)| {
                *then == stamp && digest.as_ref().is_none_or(|digest| intake.has(&filing, digest))
            };
            let digest = match before.get(path).filter(is_known) {
                Some((_, digest)) => digest.clone(),
                None => {
                    let content = Content::of_file(path).await;
                    let digest = content.as_ref().ok().map(|content| content.digest.clone());
                    let outcome = intake.take(filing, content).await?;
                    report(path, &outcome, (nth, finds.files.len()));
                    digest.filter(|_| !matches!(outcome, Outcome::Failed(_)))
                }
            };
            seen.insert(path.clone(), (stamp, digest));
        }
        intake.finish().await?;
        *self.seen.lock() = seen;
        Ok(removed)
    }

    /// The same, for the log.
    pub async fn keep_folders_in_step(&self) -> anyhow::Result<()> {
        let mut stored = 0;
        let log = |path: &Path, outcome: &Outcome, _| match outcome {
            Outcome::Failed(why) => {
                tracing::warn!("{} is left out of the knowledge. {why}", path.display())
            }
            Outcome::Stored { .. } => stored += 1,
            Outcome::Unchanged => {}
        };
        let removed = self.sync_folders(log).await?;
        if stored + removed > 0 {
            tracing::info!(stored, removed, "the knowledge folders are in step");
        }
        Ok(())
    }
}

async fn stamp(path: &Path) -> Stamp {
    let about = tokio::fs::metadata(path).await;
    let stamp =
        about.map(|it| (it.len(), [it.mtime(), it.mtime_nsec(), it.ctime(), it.ctime_nsec()]));
    stamp.unwrap_or_default()
}
