//! Finds the folders that hold a SKILL.md. It does blocking I/O.

use std::{
    collections::VecDeque,
    fs::{self, Metadata},
    io::ErrorKind,
    path::{Path, PathBuf},
};

use super::{folder::is_ignored, skill::MANIFEST};

const MAX_DEPTH: usize = 5;
const MAX_FOLDERS: usize = 10_000;
/// Hidden folders in which projects keep their skills.
const CONVENTIONAL: [&str; 2] = [".agents", ".claude"];

#[derive(Default)]
pub struct SkillFolders {
    /// Each skill's folder, with the state of its SKILL.md. The shallowest come first.
    pub skills: Vec<(PathBuf, Metadata)>,
    /// Where the search could not go, with cause and remedy.
    pub obstacles: Vec<String>,
}

/// Searches under `root`, which may be missing or a skill itself. It does not look inside skills.
pub fn search(root: &Path) -> SkillFolders {
    let mut found = SkillFolders::default();
    let (mut waiting, mut folders_left) = (VecDeque::from([(root.to_owned(), 0)]), MAX_FOLDERS);
    while let Some((folder, depth)) = waiting.pop_front() {
        let manifest = folder.join(MANIFEST);
        if let Ok(state) = fs::metadata(&manifest).or_else(|_| fs::symlink_metadata(&manifest)) {
            found.skills.push((folder, state));
            continue;
        }
        let entries = match fs::read_dir(&folder) {
            Ok(entries) => entries,
            Err(error) if error.kind() == ErrorKind::NotFound => continue,
            Err(error) => {
                let cause = format!("cannot read {}: {error}", folder.display());
                found.obstacles.push(format!("{cause}. Make it a folder that this user may read."));
                continue;
            }
        };
        let mut inner = Vec::new();
        for entry in entries.flatten() {
            let (name, path) = (entry.file_name().to_string_lossy().into_owned(), entry.path());
            if name.eq_ignore_ascii_case(MANIFEST) {
                let cause = format!("{} is not loaded", path.display());
                found.obstacles.push(format!("{cause}. Rename it to {MANIFEST}."));
            }
            let is_folder =
                |kind: fs::FileType| kind.is_dir() || kind.is_symlink() && path.is_dir();
            let wanted =
                depth < MAX_DEPTH && (!is_ignored(&name) || CONVENTIONAL.contains(&&*name));
            if wanted && entry.file_type().is_ok_and(is_folder) {
                inner.push((path, depth + 1));
            }
        }
        inner.sort();
        if inner.len() > folders_left {
            let text = format!(
                "only {MAX_FOLDERS} folders under {} are searched. Keep skills apart from other \
                 files.",
                root.display()
            );
            if !found.obstacles.contains(&text) {
                found.obstacles.push(text);
            }
            inner.truncate(folders_left);
        }
        folders_left -= inner.len();
        waiting.extend(inner);
    }
    found
}

/// Whether links make the two paths one folder.
pub fn is_same(one: &Path, other: &Path) -> bool {
    one.canonicalize().is_ok_and(|one| other.canonicalize().is_ok_and(|other| one == other))
}
