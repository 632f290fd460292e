//! Decides what comes out of a sandbox's workspace, by the same rules for every back end.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Ran, WORKSPACE, config::Limits, ending::Ending, lies_in};
use crate::{store::File, text::clip};

/// Files and folders that a back end looks at before it gives up.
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
    async fn fetch(&mut self, path: &str, size: u64) -> anyhow::Result<Vec<u8>>;
}

pub struct Finished {
    pub ending: Ending,
    pub output: Vec<u8>,
    pub listing: Listing,
}

impl Finished {
    pub async fn harvest(
        self,
        before: Vec<File>,
        limits: &Limits,
        source: &mut impl Source,
    ) -> anyhow::Result<Ran> {
        let Self { ending, output, listing: Listing { mut entries, is_partial } } = self;
        let mut before: BTreeMap<_, _> =
            before.into_iter().map(|file| (file.path, file.content)).collect();
        let (mut written, mut irregular, mut excess) = (Vec::new(), Vec::new(), Vec::new());
        let mut room = limits.saved_bytes;
        // Smallest first, so that one huge file does not cost the others their place.
        entries.sort_by(|a, b| (a.size, &a.path).cmp(&(b.size, &b.path)));
        for Entry { path, size } in entries {
            let old = before.remove(&path);
            let Some(size) = size.filter(|_| lies_in(WORKSPACE, &path)) else {
                irregular.push(path);
                continue;
            };
            let fits = size <= room && written.len() < MOST_WRITTEN;
            if fits || old.as_ref().is_some_and(|old| old.len() as u64 == size) {
                let content = source.fetch(&path, size).await?;
                if old.is_some_and(|old| old == content) {
                    continue;
                }
                if fits {
                    room -= size;
                    written.push(File { path, content });
                    continue;
                }
            }
            excess.push(path);
        }
        written.sort_by(|a, b| a.path.cmp(&b.path));

        // A file that is missing may have been moved to one that is not saved.
        let keeps_all = is_partial || !excess.is_empty();
        if keeps_all {
            before.retain(|old, _| {
                written.iter().any(|new| lies_in(old, &new.path) || lies_in(&new.path, old))
            });
        }
        let most = format!(
            "one command can save {MOST_WRITTEN} files and {} MiB",
            limits.saved_bytes >> 20
        );
        let notes = [
            ending.note(limits),
            not_saved(&irregular, "only regular files with UTF-8 names are kept"),
            not_saved(&excess, &most),
            is_partial.then(|| {
                "Some files were not saved: there are too many, or they lie too deep".into()
            }),
            keeps_all
                .then(|| "Files that it removed are kept, since not everything was saved".into()),
        ];
        Ok(Ran {
            succeeded: ending == Ending::Exited(0),
            output: String::from_utf8_lossy(&output).into_owned(),
            notes: notes.into_iter().flatten().collect(),
            written,
            deleted: before.into_keys().collect(),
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
