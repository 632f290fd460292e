//! Bounds the bytes of large files that all runs together hold in memory.
//!
//! Runs get their turns in order and one file at a time, and a small file never waits.

use tokio::sync::{Semaphore, SemaphorePermit};

use super::LARGEST_FILE;

const SMALL_FILE: usize = 256 * 1024;
const MAX_BYTES: usize = 2 * LARGEST_FILE;

/// For reading kept files.
pub static READS: MemoryBudget = MemoryBudget(Semaphore::const_new(MAX_BYTES));
/// For attachments. They have their own, so that a slow platform holds up no read.
pub static DOWNLOADS: MemoryBudget = MemoryBudget(Semaphore::const_new(MAX_BYTES));

pub struct MemoryBudget(Semaphore);

/// To be kept for as long as the file is in memory.
#[derive(Debug)]
#[must_use]
pub struct MemoryPermit {
    _bytes: Option<SemaphorePermit<'static>>,
}

impl MemoryBudget {
    pub async fn acquire(&'static self, size: usize) -> MemoryPermit {
        let wanted =
            if size <= SMALL_FILE { None } else { u32::try_from(size.min(MAX_BYTES)).ok() };
        let _bytes = match wanted {
            Some(bytes) => self.0.acquire_many(bytes).await.ok(),
            None => None,
        };
        MemoryPermit { _bytes }
    }
}
