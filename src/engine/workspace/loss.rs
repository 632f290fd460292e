//! Measures how much of a file a write takes out, which tells a small edit from a replacement.

use std::{collections::HashMap, time::Duration};

use similar::{ChangeTag, TextDiff};

use super::{
    FileTree, MEDIUM_FILE_BYTES, RESULTS, WorkspaceFile,
    entries::{Entry, Holder},
    is_within, run_blocking, storage,
};

/// A call that overwrites more files than this makes no small edit, so the rest are not compared.
const MAX_FILES_COMPARED: usize = 20;
const MAX_BYTES_DIFFED: usize = 256 * 1024;
const DIFF_TIMEOUT: Duration = Duration::from_millis(500);
const MAX_LOST_IN_SMALL_EDIT: u64 = 2_000;

/// Whether taking so many bytes out of a file of this size leaves nearly all of it.
pub(super) fn is_small_edit(lost_bytes: u64, size: u64) -> bool {
    lost_bytes <= MAX_LOST_IN_SMALL_EDIT.min(size / 4)
}

impl FileTree<'_> {
    /// The bytes that each write takes out of the file at its path. A file that could not be
    /// compared is left out, and counts as replaced.
    pub(super) async fn lost_bytes(
        &self,
        written: &[WorkspaceFile],
        entries: &[Entry],
    ) -> HashMap<String, u64> {
        let overwritten = written.iter().filter(|file| !is_within(&file.path, RESULTS));
        let overwritten = overwritten.filter_map(|file| {
            Some((file, entries.iter().find(|entry| entry.is_here && entry.path == file.path)?))
        });
        let mut lost = HashMap::new();
        for (file, entry) in Vec::from_iter(overwritten.take(MAX_FILES_COMPARED)) {
            if file.content.len().max(entry.size as usize) <= MEDIUM_FILE_BYTES
                && let Some(old) = self.content_for_comparing(entry).await
            {
                let new = file.content.clone();
                let removed = run_blocking(move || removed_bytes(&old, &new)).await;
                lost.extend(removed.map(|bytes| (file.path.clone(), bytes as u64)));
            }
        }
        lost
    }

    /// The model sees none of it, so a private file does not make the conversation private.
    async fn content_for_comparing(&self, entry: &Entry) -> Option<Vec<u8>> {
        let file = match &entry.holder {
            Holder::Person { .. } => {
                storage::find_file(self.store, &self.audience, &entry.path).await
            }
            Holder::ThisThread(version) => storage::versions::open(self.store, version).await,
            Holder::OtherThread(_) => return None,
        };
        self.content(file.ok()??).await.ok()?
    }
}

fn removed_bytes(old: &[u8], new: &[u8]) -> usize {
    // One changed byte can ruin a file that is not text.
    if old != new && [old, new].iter().any(|it| str::from_utf8(it).is_err()) {
        return old.len();
    }
    let start = old.iter().zip(new).take_while(|(one, other)| one == other).count();
    let (old, new) = (&old[start..], &new[start..]);
    let end =
        old.iter().rev().zip(new.iter().rev()).take_while(|(one, other)| one == other).count();
    let (old, new) = (&old[..old.len() - end], &new[..new.len() - end]);
    if old.is_empty() || old.len().max(new.len()) > MAX_BYTES_DIFFED {
        return old.len();
    }
    let (Ok(old_text), Ok(new_text)) = (str::from_utf8(old), str::from_utf8(new)) else {
        return old.len();
    };
    let diff = TextDiff::configure().timeout(DIFF_TIMEOUT).diff_words(old_text, new_text);
    let removed = diff.iter_all_changes().filter(|change| change.tag() == ChangeTag::Delete);
    removed.map(|change| change.value().len()).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_is_taken_out_counts() {
        let cases = [
            ("one two three", "one two three", 0),
            ("one two three", "one two three four", 0),
            ("one two three", "zero one two three four", 0),
            ("one two three", "1 two 3", 8),
            ("one two three", "", 13),
            ("周一开会", "周二开会", 2),
        ];
        for (old, new, removed) in cases {
            assert_eq!(removed_bytes(old.as_bytes(), new.as_bytes()), removed, "{old} to {new}");
        }
        assert_eq!(removed_bytes(b"PK\x03\xff", b"PK\x03\x00\xff"), 4);
    }
}
