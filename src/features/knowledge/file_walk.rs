//! Walks folders on disk and lists the document files in them, without reading their contents.

use std::{
    collections::BTreeMap,
    ffi::OsStr,
    path::{Path, PathBuf},
};

use walkdir::{DirEntry, WalkDir};

/// The file types to read. Old Office formats are listed so that each is reported with a remedy.
const EXTENSIONS: [&str; 18] = [
    "md", "markdown", "mdx", "txt", "text", "rst", "adoc", "html", "htm", "xhtml", "pdf", "docx",
    "csv", "tsv", "xlsx", "xlsm", "doc", "xls",
];

#[derive(Default)]
pub struct FoundFiles {
    /// By absolute path, each with the name that readers are shown.
    pub files: BTreeMap<PathBuf, String>,
    /// Files of other kinds, and links that lead out of their folder.
    pub skipped: Vec<PathBuf>,
    /// Paths that could not be read, and why.
    pub faults: Vec<(PathBuf, String)>,
}

/// Makes a path absolute, resolving links as far as the path exists.
pub fn absolute(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| match (path.parent(), path.file_name()) {
        (Some(parent), Some(name)) => absolute(&Path::new(".").join(parent)).join(name),
        _ => path.into(),
    })
}

/// Whether it is a dotfile, or one of the `~$` files that Word leaves beside open documents.
fn is_hidden(name: &OsStr) -> bool {
    [b".".as_slice(), b"~$"].iter().any(|start| name.as_encoded_bytes().starts_with(start))
}

fn is_document(path: &Path) -> bool {
    let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
    EXTENSIONS.iter().any(|known| extension == *known)
}

/// Whether a walk would find this relative path, which is empty if the folder is really a file.
pub(super) fn is_found_in_a_walk(inside: &Path) -> bool {
    inside.as_os_str().is_empty() || is_document(inside) && !inside.iter().any(is_hidden)
}

impl FoundFiles {
    /// Walks the paths. A file that is named itself is taken whatever its extension.
    pub async fn under(paths: Vec<PathBuf>) -> anyhow::Result<Self> {
        let walking = move || {
            let mut found = Self::default();
            paths.iter().for_each(|path| found.walk(&absolute(path)));
            found
        };
        Ok(tokio::task::spawn_blocking(walking).await?)
    }

    fn walk(&mut self, root: &Path) {
        let is_visited = |entry: &DirEntry| entry.depth() == 0 || !is_hidden(entry.file_name());
        for entry in WalkDir::new(root).sort_by_file_name().into_iter().filter_entry(is_visited) {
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
