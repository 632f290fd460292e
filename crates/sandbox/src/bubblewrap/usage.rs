//! Measures a sandbox's memory, processes and disk from within.
//! Kernel limits bound each process; this bounds their sum.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use crate::{config::Limits, exit::Limit};

/// The limit on files. An empty one takes no disk space, but does take the kernel's memory.
const MAX_FILES: u64 = 100_000;

pub fn limit_reached(limits: &Limits) -> io::Result<Option<Limit>> {
    let processes = processes()?;
    Ok(if memory_exceeds(&processes, limits.memory_bytes) {
        Some(Limit::Memory)
    } else if processes.iter().map(Vec::len).sum::<usize>() as u64 > limits.processes {
        Some(Limit::Processes)
    } else {
        disk_is_full()?.then_some(Limit::Disk)
    })
}

pub fn memory_is_over(limits: &Limits) -> io::Result<bool> {
    Ok(memory_exceeds(&processes()?, limits.memory_bytes))
}

/// The folders of each process's threads, without the supervisor's.
fn processes() -> io::Result<Vec<Vec<PathBuf>>> {
    let mut processes = Vec::new();
    for entry in fs::read_dir("/proc")? {
        let entry = entry?;
        let id = entry.file_name().to_str().and_then(|name| name.parse::<u32>().ok());
        if id.is_some_and(|id| id != 1)
            && let Ok(threads) = fs::read_dir(entry.path().join("task"))
        {
            processes.push(threads.flatten().map(|thread| thread.path()).collect());
        }
    }
    Ok(processes)
}

fn memory_exceeds(processes: &[Vec<PathBuf>], max: u64) -> bool {
    let total = |measure: &dyn Fn(&PathBuf) -> Option<u64>| -> u64 {
        // A first thread that has ended reports no memory, while the others go on.
        processes.iter().filter_map(|threads| threads.iter().find_map(measure)).sum()
    };
    let resident = |thread: &PathBuf| bytes(&thread.join("status"), RESIDENT);
    let proportional =
        |thread: &PathBuf| bytes(&thread.join("smaps_rollup"), PROPORTIONAL).or(resident(thread));
    // The resident size is cheap to read, but counts a page once for each fork that shares it.
    total(&resident) > max && total(&proportional) > max
}

pub fn disk_is_full() -> io::Result<bool> {
    let (disk, shared) = (rustix::fs::statvfs("/")?, rustix::fs::statvfs("/dev/shm"));
    let files = |disk: &rustix::fs::StatVfs| disk.f_files.saturating_sub(disk.f_ffree);
    Ok(disk.f_bavail == 0 || files(&disk) + files(&shared?) > MAX_FILES)
}

const RESIDENT: &[&str] = &["RssAnon", "RssShmem", "VmSwap"];
const PROPORTIONAL: &[&str] = &["Pss_Anon", "Pss_Shmem", "SwapPss"];

/// The sum of lines such as `RssAnon:  120 kB`, if the file has any.
fn bytes(file: &Path, names: &[&str]) -> Option<u64> {
    let text = fs::read(file).ok()?;
    let amount = |line: &str| {
        let (_, amount) = line.split_once(':').filter(|(name, _)| names.contains(name))?;
        Some(amount.split_whitespace().next()?.parse::<u64>().ok()? << 10)
    };
    String::from_utf8_lossy(&text).lines().filter_map(amount).reduce(u64::saturating_add)
}
