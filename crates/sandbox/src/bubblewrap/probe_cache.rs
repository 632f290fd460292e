//! Remembers that a trial of the sandbox passed, for as long as all that it depends on is the same.
//!
//! A trial starts five processes, which is a third of the work of a start. A note that is wrong
//! only offers tools that then fail: no command runs outside a sandbox.

use std::{
    fs,
    path::{Path, PathBuf},
};

use crate::{config::Settings, text::digest};

pub struct Trial {
    note: PathBuf,
    circumstances: String,
}

impl Trial {
    pub fn of(program: &Path, settings: &Settings) -> Self {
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
            note: settings.data_dir().join("sandbox.tried"),
            circumstances: digest([format!("{all:?} {:?}", settings.config.sandbox)]),
        }
    }

    pub fn has_passed(&self) -> bool {
        fs::read_to_string(&self.note).is_ok_and(|noted| noted == self.circumstances)
    }

    /// Without the note, the next start only tries again.
    pub fn note_pass(&self) {
        fs::write(&self.note, &self.circumstances).ok();
    }
}
