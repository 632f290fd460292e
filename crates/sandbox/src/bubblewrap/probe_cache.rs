//! Remembers that a probe of the sandbox passed, for as long as all that it depends on is the same.
//!
//! A probe starts five processes, which is a third of the work of a start. A record that is wrong
//! only offers tools that then fail: no command runs outside a sandbox.

use std::{
    fs,
    path::{Path, PathBuf},
};

use teamhand_text::digest;

use crate::Setup;

/// A file in `data_dir` with a digest of the kernel, rights, programs and settings that passed.
pub struct ProbeCache {
    file: PathBuf,
    fingerprint: String,
}

impl ProbeCache {
    pub fn new(program: &Path, setup: &Setup) -> Self {
        let read = |file| fs::read_to_string(file).unwrap_or_default();
        let kernel = [
            "/proc/sys/kernel/random/boot_id",
            "/proc/sys/user/max_user_namespaces",
            "/proc/self/attr/current",
        ];
        let status = read("/proc/self/status");
        let rights = status.lines().filter(|line| {
            ["Uid", "CapEff", "NoNewPrivs", "Seccomp"].iter().any(|name| line.starts_with(name))
        });
        let namespaces = ["/proc/self/ns/user", "/proc/self/ns/mnt"].map(fs::read_link);
        let programs = [program, Path::new("/proc/self/exe")]
            .map(|file| (file, fs::metadata(file).and_then(|it| it.modified())));
        let all = (kernel.map(read), Vec::from_iter(rights), namespaces, programs);
        Self {
            file: setup.data_dir.join("sandbox.tried"),
            fingerprint: digest([format!("{all:?} {:?}", setup.config)]),
        }
    }

    pub fn has_passed(&self) -> bool {
        fs::read_to_string(&self.file).is_ok_and(|recorded| recorded == self.fingerprint)
    }

    /// Records the pass. If that fails, the next start only probes again.
    pub fn record_pass(&self) {
        fs::write(&self.file, &self.fingerprint).ok();
    }
}
