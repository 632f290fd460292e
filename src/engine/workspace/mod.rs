//! The files that the agent keeps, and how they are read as text or pictures for a model.

mod changes;
mod conflict;
mod entries;
pub mod kept;
mod location;
mod loss;
mod memory;
mod mount;
mod paging;
mod quota;
pub mod reading;
mod scrubbing;
mod storage;
mod tree;
mod uploads;

pub use self::{
    changes::FileChanges,
    conflict::VERSIONS,
    location::{Location, is_within},
    memory::{DOWNLOADS, MEDIUM_FILE_BYTES, MemoryPermit},
    mount::Mount,
    paging::FilePage,
    reading::{FileContent, Unreadable},
    scrubbing::{Scrubbed, scrub_file},
    storage::{
        FileConflict, Upload, Version, WorkspaceFile, change_files, sweep_files,
        versions::{delete_thread_files, delete_uploads, newest as newest_versions},
    },
    tree::{FileTree, MISSING, RESULTS, STORE_OUTAGE, store_failed},
    uploads::{separate_path, upload_names},
};

/// Attachments are kept here.
pub const UPLOADS: &str = "/workspace/uploads";
pub const CHARTS: &str = "/workspace/charts";
/// The largest file that is taken in or kept.
pub const MAX_FILE_BYTES: usize = 20 * 1024 * 1024;

/// Runs slow work on a file in the blocking pool. The error is for the model.
pub async fn run_blocking<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T, String> {
    let done = tokio::task::spawn_blocking(work).await;
    done.map_err(|_| "The work on the file broke off. Try again.".into())
}

/// A person's name for a file, made safe to be the last part of a path.
pub fn file_name(given: &str) -> String {
    let last = given.rsplit(['/', '\\']).next().unwrap_or_default();
    let safe = |c: char| if c.is_alphanumeric() || ".-_".contains(c) { c } else { '_' };
    let whole: String = last.trim().chars().map(safe).collect();
    // The end is kept, since that is where the extension is.
    let fits = |rest: &&str| rest.len() <= 190 && rest.chars().count() <= 80;
    let name = whole.char_indices().map(|(at, _)| &whole[at..]).find(fits).unwrap_or_default();
    let name = name.trim_start_matches(['.', '-']);
    if name.is_empty() { "file" } else { name }.to_owned()
}
