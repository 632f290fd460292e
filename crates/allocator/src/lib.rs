//! Sets up the C library's allocator. That needs `unsafe`, which most other crates forbid.

/// Returns freed blocks of 1 MiB or more to the system at once. Call it before any thread starts.
///
/// By default glibc raises that threshold to the largest block ever freed, and keeps such blocks in
/// each thread's arena. A few large files would stay resident long after they were sent.
pub fn return_large_blocks() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: `mallopt` takes two integers, and only changes how later allocations are made.
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, 1 << 20);
        // Setting the first threshold freezes this one, at a size that trims the heap every turn.
        libc::mallopt(libc::M_TRIM_THRESHOLD, 2 << 20);
    }
}
