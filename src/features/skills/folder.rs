//! Reads a skill's folder, with blocking I/O, through a handle that no link or `..` can leave.

use std::{
    collections::VecDeque,
    io::{self, ErrorKind, Read},
    path::{Path, PathBuf},
};

use cap_std::{
    ambient_authority,
    fs::{Dir, OpenOptions, OpenOptionsExt},
};

use super::skill::MANIFEST;

pub const MAX_SKILL_FILE_BYTES: u64 = 20 << 20;
pub const MAX_ENTRIES: usize = 2_000;
/// Made by tools, and no part of a skill.
const IGNORED_NAMES: [&str; 3] = ["node_modules", "__pycache__", "__MACOSX"];

#[derive(Default)]
pub struct Listing {
    pub files: Vec<(String, u64)>,
    /// What is there but cannot be read as a file of the skill.
    pub left_out: Vec<(String, FolderError)>,
    pub is_cut_short: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub enum FolderError {
    #[error("does not exist")]
    Missing,
    #[error("is closed to reading, or leads out of the skill's folder")]
    Closed,
    #[error("is not a plain file")]
    NotAFile,
    #[error("is over {} MiB", .0 >> 20)]
    TooLarge(u64),
    #[error("cannot be read ({0})")]
    Failed(ErrorKind),
}

pub fn read(folder: &Path, inside: &str, limit: u64) -> Result<Vec<u8>, FolderError> {
    let root = open(folder)?;
    let (path, _) = resolve(&root, inside, limit)?;
    // Opens without blocking, since a file that has become a pipe would wait for a writer.
    let mut options = OpenOptions::new();
    let file = root.open_with(path, options.read(true).custom_flags(libc::O_NONBLOCK))?;
    let mut content = Vec::new();
    file.take(limit + 1).read_to_end(&mut content)?;
    if content.len() as u64 > limit { Err(FolderError::TooLarge(limit)) } else { Ok(content) }
}

/// Lists the files breadth first, so that what the limit cuts off is the deepest.
pub fn list(folder: &Path) -> Listing {
    let mut listing = Listing::default();
    let Ok(root) = open(folder) else { return listing };
    let (mut waiting, mut seen) = (VecDeque::from([String::new()]), 0);
    'walk: while let Some(prefix) = waiting.pop_front() {
        let entries = match root.read_dir(format!("./{prefix}")) {
            Ok(entries) => entries,
            Err(error) => {
                listing.left_out.push((prefix, error.into()));
                continue;
            }
        };
        for name in entries.flatten().map(|entry| entry.file_name()) {
            let name = name.to_string_lossy();
            if is_ignored(&name) {
                continue;
            }
            seen += 1;
            if seen > MAX_ENTRIES {
                listing.is_cut_short = true;
                break 'walk;
            }
            let path = format!("{prefix}{name}");
            match resolve(&root, &path, MAX_SKILL_FILE_BYTES) {
                Ok((_, size)) => listing.files.push((path, size)),
                Err(FolderError::NotAFile) if leads_down(&root, &prefix, &path) => {
                    waiting.push_back(path + "/");
                }
                Err(why) => listing.left_out.push((path, why)),
            }
        }
    }
    if listing.is_cut_short && !listing.files.iter().any(|(path, _)| path == MANIFEST) {
        let manifest = resolve(&root, MANIFEST, MAX_SKILL_FILE_BYTES);
        listing.files.extend(manifest.map(|(_, size)| (MANIFEST.to_owned(), size)));
    }
    listing.files.sort();
    listing
}

/// Opens the folder, which may be a link. No handle is kept, as there may be hundreds of skills.
fn open(folder: &Path) -> io::Result<Dir> {
    Dir::open_ambient_dir(folder, ambient_authority())
}

pub fn is_ignored(name: &str) -> bool {
    name.starts_with('.') || IGNORED_NAMES.contains(&name)
}

/// Where a path ends up after links, and the size of the plain file there.
fn resolve(root: &Dir, inside: &str, limit: u64) -> Result<(PathBuf, u64), FolderError> {
    if inside.split('/').any(|name| name.starts_with('.')) {
        return Err(FolderError::Missing);
    }
    let path = root.canonicalize(Path::new(".").join(inside))?;
    // A link must not uncover `.env` or `.git`. Kubernetes mounts files through `..data`.
    let is_hidden = |name: &str| name != "." && name.starts_with('.') && !name.starts_with("..");
    if path.iter().any(|name| is_hidden(&name.to_string_lossy())) {
        return Err(FolderError::Closed);
    }
    match root.metadata(&path)? {
        metadata if !metadata.is_file() => Err(FolderError::NotAFile),
        metadata if metadata.len() > limit => Err(FolderError::TooLarge(limit)),
        metadata => Ok((path, metadata.len())),
    }
}

/// Whether the path is a folder, and not a link back to one that holds it.
fn leads_down(root: &Dir, parent: &str, path: &str) -> bool {
    let real =
        |path: &str| root.canonicalize(format!("./{path}")).map(|it| Path::new("/").join(it));
    let goes_up = real(parent).and_then(|parent| Ok(parent.starts_with(real(path)?)));
    root.is_dir(path) && goes_up.is_ok_and(|goes_up| !goes_up)
}

impl FolderError {
    pub fn remedy(self) -> &'static str {
        match self {
            Self::TooLarge(_) => "Split it into smaller files.",
            Self::Missing | Self::NotAFile => "Put a plain file there.",
            Self::Closed | Self::Failed(_) => "Put a readable copy there.",
        }
    }
}

impl From<io::Error> for FolderError {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            ErrorKind::NotFound | ErrorKind::NotADirectory => Self::Missing,
            ErrorKind::PermissionDenied => Self::Closed,
            kind => Self::Failed(kind),
        }
    }
}
