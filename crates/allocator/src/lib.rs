//! Sets up the C library's allocator. That needs `unsafe`, which most other crates forbid.

/// Has a freed block of a mebibyte or more go back to the system at once. Call it before any thread starts.
///
/// By default glibc raises that threshold to the largest block that was ever freed, and then keeps
/// such blocks in each thread's arena. A few large files would stay resident long after they were sent.
pub fn return_large_blocks() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: `mallopt` takes two integers, and only changes how later allocations are made.
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, 1 << 20);
        // Fixing the first threshold fixes this one too, at a size that would trim the heap every turn.
        libc::mallopt(libc::M_TRIM_THRESHOLD, 2 << 20);
    }
}
