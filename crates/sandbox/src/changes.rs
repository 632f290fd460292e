//! Decides what comes out of a sandbox's workspace, by the same rules for every back end.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Ran, WORKSPACE, config::Limits, ending::Ending, lies_in};
use crate::{
    store::File,
    text::clip,
    workspace::{LARGEST_FILE, Tree},
};

/// How many entries a back end lists before it gives up.
pub const MOST_ENTRIES: usize = 10_000;
const MOST_WRITTEN: usize = 1_000;
const MOST_NAMED: usize = 5;

/// What a command left, without the folders.
#[derive(Default, Serialize, Deserialize)]
pub struct Listing {
    pub entries: Vec<Entry>,
    pub is_partial: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Entry {
    pub path: String,
    /// None for anything but a regular file with a name that is text.
    pub size: Option<u64>,
}

pub trait Source {
    /// The contents of the files with these paths and sizes, in order.
    async fn fetch(&mut self, files: &[(String, u64)]) -> anyhow::Result<Vec<Vec<u8>>>;
}

pub struct Finished {
    pub ending: Ending,
    pub output: Vec<u8>,
    pub listing: Listing,
}

/// What may still be saved.
struct Room {
    files: usize,
    bytes: u64,
}

impl Room {
    fn take(&mut self, size: u64) -> bool {
        let fits = self.files > 0 && size <= self.bytes.min(LARGEST_FILE as u64);
        if fits {
            (self.files, self.bytes) = (self.files - 1, self.bytes - size);
        }
        fits
    }
}

impl Finished {
    pub async fn harvest(
        self,
        before: Vec<File>,
        limits: &Limits,
        source: &mut impl Source,
    ) -> anyhow::Result<Ran> {
        let Self { ending, output, listing: Listing { mut entries, is_partial } } = self;
        let mut missing: BTreeMap<_, _> =
            before.into_iter().map(|file| (file.path, file.content)).collect();
        let mut room = Room { files: MOST_WRITTEN, bytes: limits.saved_bytes };
        let (mut wanted, mut irregular, mut misnamed, mut excess) =
            (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        // Only their contents can tell whether these have changed.
        let mut same_size = BTreeMap::new();
        // Smallest first, so that one huge file does not cost the others their place.
        entries.sort_by(|a, b| (a.size, &a.path).cmp(&(b.size, &b.path)));
        for Entry { path, size } in entries {
            match (size.filter(|_| lies_in(WORKSPACE, &path)), missing.remove(&path)) {
                (None, _) if path.contains(char::REPLACEMENT_CHARACTER) => misnamed.push(path),
                (None, _) => irregular.push(path),
                (Some(_), None) if Tree::writable(&path).as_ref() != Ok(&path) => {
                    misnamed.push(path)
                }
                (Some(size), Some(old)) if old.len() as u64 == size => {
                    same_size.insert(path.clone(), old);
                    wanted.push((path, size));
                }
                (Some(size), _) if room.take(size) => wanted.push((path, size)),
                (Some(_), _) => excess.push(path),
            }
        }

        let contents = if wanted.is_empty() { Vec::new() } else { source.fetch(&wanted).await? };
        let mut written = Vec::new();
        for ((path, size), content) in wanted.into_iter().zip(contents) {
            match same_size.remove(&path) {
                Some(old) if old == content => {}
                Some(_) if !room.take(size) => excess.push(path),
                _ => written.push(File { path, content }),
            }
        }
        written.sort_by(|a, b| a.path.cmp(&b.path));

        // A missing file may have been moved to one that is not saved. It goes only if it is in the way.
        let count = missing.len();
        if is_partial || !misnamed.is_empty() || !excess.is_empty() {
            missing.retain(|old, _| {
                written.iter().any(|new| lies_in(old, &new.path) || lies_in(&new.path, old))
            });
        }
        let most = format!(
            "one command can save {MOST_WRITTEN} files of up to {} MiB each, and in all {} MiB",
            LARGEST_FILE >> 20,
            limits.saved_bytes >> 20
        );
        let notes = [
            ending.note(limits),
            not_saved(&irregular, "only regular files are kept"),
            not_saved(&misnamed, "the name is too long, reserved, not UTF-8 or has odd characters"),
            not_saved(&excess, &most),
            is_partial.then(|| {
                "Some files were not saved: there are too many, or they lie too deep".into()
            }),
            (missing.len() < count)
                .then(|| "Removed files are kept, since not everything was saved".into()),
        ];
        Ok(Ran {
            succeeded: ending == Ending::Exited(0),
            output: String::from_utf8_lossy(&output).into_owned(),
            notes: notes.into_iter().flatten().collect(),
            written,
            deleted: missing.into_keys().collect(),
        })
    }
}

fn not_saved(paths: &[String], why: &str) -> Option<String> {
    let mut names: Vec<_> =
        paths.iter().take(MOST_NAMED).map(|path| format!("{:?}", clip(path, 200))).collect();
    if paths.len() > MOST_NAMED {
        names.push(format!("and {} more", paths.len() - MOST_NAMED));
    }
    (!paths.is_empty()).then(|| format!("Not saved, since {why}: {}", names.join(", ")))
}
