//! Works out which files a command changed and which of those are saved, by the same rules for
//! every back end.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use teamhand_text::clip;

use crate::{File, JobOutput, WORKSPACE, config::Limits, exit::Exit, is_inside};

/// How many entries a back end lists before it gives up.
pub const MAX_ENTRIES: usize = 10_000;
const MAX_SAVED_FILES: usize = 1_000;
const MAX_NAMED_PATHS: usize = 5;
const PARTIAL_NOTE: &str = "Some files were not saved: there are too many, or they lie too deep";
const KEPT_NOTE: &str = "Removed files are kept, since not everything was saved";

/// Which of a command's files the caller can store.
#[derive(Clone, Copy)]
pub struct SaveRules {
    pub max_file_bytes: u64,
    /// Whether a new file may have this absolute path.
    pub is_valid_path: fn(&str) -> bool,
}

/// The entries that a command left in its workspace, without the folders.
#[derive(Default, Serialize, Deserialize)]
pub struct Listing {
    pub entries: Vec<Entry>,
    pub is_partial: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Entry {
    pub path: String,
    /// The size. None for anything but a regular file with a name that is text.
    pub size: Option<u64>,
}

/// Reads files from a sandbox after its command has ended.
pub trait FileSource {
    /// The contents of the files with these paths and sizes, in order.
    async fn fetch(&mut self, files: &[(String, u64)]) -> anyhow::Result<Vec<Vec<u8>>>;
}

/// A command that has ended, before its files are read.
#[derive(Serialize, Deserialize)]
pub struct Finished {
    pub exit: Exit,
    /// The local back end sends this in a frame of its own.
    #[serde(skip)]
    pub output: Vec<u8>,
    pub listing: Listing,
}

impl Finished {
    /// Compares the workspace with the files from `before`, and reads those that are to be saved.
    pub async fn collect_changes(
        self,
        before: Vec<File>,
        limits: &Limits,
        rules: SaveRules,
        source: &mut impl FileSource,
    ) -> anyhow::Result<JobOutput> {
        let Self { exit, output, listing: Listing { mut entries, is_partial } } = self;
        let mut missing: BTreeMap<_, _> =
            before.into_iter().map(|file| (file.path, file.content)).collect();
        let (mut files_left, mut bytes_left) = (MAX_SAVED_FILES, limits.saved_bytes);
        let mut reserve = |size: u64| {
            let fits = files_left > 0 && size <= bytes_left.min(rules.max_file_bytes);
            if fits {
                (files_left, bytes_left) = (files_left - 1, bytes_left - size);
            }
            fits
        };
        let mut wanted = Vec::new();
        let (mut irregular, mut misnamed, mut excess) = (Vec::new(), Vec::new(), Vec::new());
        // The old contents of files whose size is the same, to tell whether they have changed.
        let mut same_size = BTreeMap::new();
        // The smallest are saved first, so that one huge file does not use up the limit.
        entries.sort_by(|a, b| (a.size, &a.path).cmp(&(b.size, &b.path)));
        for Entry { path, size } in entries {
            match (size.filter(|_| is_inside(WORKSPACE, &path)), missing.remove(&path)) {
                (None, _) if path.contains(char::REPLACEMENT_CHARACTER) => misnamed.push(path),
                (None, _) => irregular.push(path),
                (Some(_), None) if !(rules.is_valid_path)(&path) => misnamed.push(path),
                (Some(size), Some(old)) if old.len() as u64 == size => {
                    same_size.insert(path.clone(), old);
                    wanted.push((path, size));
                }
                (Some(size), _) if reserve(size) => wanted.push((path, size)),
                (Some(_), _) => excess.push(path),
            }
        }

        let contents = if wanted.is_empty() { Vec::new() } else { source.fetch(&wanted).await? };
        let mut written = Vec::new();
        for ((path, size), content) in wanted.into_iter().zip(contents) {
            match same_size.remove(&path) {
                Some(old) if old == content => {}
                Some(_) if !reserve(size) => excess.push(path),
                _ => written.push(File { path, content }),
            }
        }
        written.sort_by(|a, b| a.path.cmp(&b.path));

        // A missing file may have been moved to an unsaved one, so it is kept unless in the way.
        let missing_count = missing.len();
        if is_partial || !misnamed.is_empty() || !excess.is_empty() {
            missing.retain(|old, _| {
                written.iter().any(|new| is_inside(old, &new.path) || is_inside(&new.path, old))
            });
        }
        let save_limits = format!(
            "one command can save {MAX_SAVED_FILES} files of up to {} MiB each, and in all {} MiB",
            rules.max_file_bytes >> 20,
            limits.saved_bytes >> 20
        );
        let notes = [
            exit.note(limits),
            not_saved(&irregular, "only regular files are kept"),
            not_saved(&misnamed, "the name is too long, reserved, not UTF-8 or has odd characters"),
            not_saved(&excess, &save_limits),
            is_partial.then(|| PARTIAL_NOTE.into()),
            (missing.len() < missing_count).then(|| KEPT_NOTE.into()),
        ];
        Ok(JobOutput {
            succeeded: exit == Exit::Code(0),
            output: String::from_utf8_lossy(&output).into_owned(),
            notes: notes.into_iter().flatten().collect(),
            written,
            deleted: missing.into_keys().collect(),
        })
    }
}

fn not_saved(paths: &[String], why: &str) -> Option<String> {
    let mut names: Vec<_> =
        paths.iter().take(MAX_NAMED_PATHS).map(|path| format!("{:?}", clip(path, 200))).collect();
    if paths.len() > MAX_NAMED_PATHS {
        names.push(format!("and {} more", paths.len() - MAX_NAMED_PATHS));
    }
    (!paths.is_empty()).then(|| format!("Not saved, since {why}: {}", names.join(", ")))
}
