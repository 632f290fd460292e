//! Bounds the bytes of files that all runs together hold in memory.
//!
//! Runs get their turns in order and one file at a time. A small file never waits, and one of
//! medium size, such as a photo, never waits for a large one.

use tokio::sync::{Semaphore, SemaphorePermit};

use super::MAX_FILE_BYTES;

const SMALL_FILE_BYTES: usize = 256 * 1024;
pub const MEDIUM_FILE_BYTES: usize = 4 << 20;
const MAX_MEDIUM_BYTES: usize = 6 * MEDIUM_FILE_BYTES;
const MAX_LARGE_BYTES: usize = 2 * MAX_FILE_BYTES;

/// The budget for reading stored files.
pub static READS: MemoryBudget = MemoryBudget::new();
/// The budget for attachments. It is separate, so that a slow platform holds up no read.
pub static DOWNLOADS: MemoryBudget = MemoryBudget::new();

pub struct MemoryBudget {
    medium: Semaphore,
    large: Semaphore,
}

/// A file's share of a budget. Hold it for as long as the file is in memory.
#[derive(Debug)]
#[must_use]
pub struct MemoryPermit {
    _bytes: Option<SemaphorePermit<'static>>,
}

impl MemoryBudget {
    const fn new() -> Self {
        Self {
            medium: Semaphore::const_new(MAX_MEDIUM_BYTES),
            large: Semaphore::const_new(MAX_LARGE_BYTES),
        }
    }

    pub async fn acquire(&'static self, size: usize) -> MemoryPermit {
        if size <= SMALL_FILE_BYTES {
            return MemoryPermit { _bytes: None };
        }
        let pool = if size <= MEDIUM_FILE_BYTES { &self.medium } else { &self.large };
        MemoryPermit { _bytes: pool.acquire_many(size.min(MAX_LARGE_BYTES) as u32).await.ok() }
    }
}
