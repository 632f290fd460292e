//! The launcher stage, which runs on the host, gives up root and starts `bwrap`.
//!
//! It is a process of its own because `bwrap` takes the skills' files as inherited descriptors. In
//! Teamhand itself, every other child that started at that moment would inherit them too.

use std::{
    fs::File,
    io::Seek,
    os::fd::{AsRawFd, IntoRawFd},
    path::PathBuf,
    process::{Command, Stdio},
};

use anyhow::Context;
use rustix::{
    fs::{MemfdFlags, Mode, OFlags, memfd_create},
    process::{Gid, Resource, Rlimit, Uid, geteuid, getrlimit, getuid, setrlimit},
    thread::{set_thread_groups, set_thread_res_gid, set_thread_res_uid},
};
use serde::{Deserialize, Serialize};

use super::{
    mounts::Mounts,
    protocol::{LaunchPlan, StageSocket},
};
use crate::{SKILLS, Setup, WORKSPACE};

/// The size of `/dev/shm`, where Python's `multiprocessing` keeps its locks.
const SHARED_MEMORY_BYTES: u64 = 16 << 20;

/// The settings of a sandbox that shares nothing with the host but read-only mounts.
#[derive(Clone, Serialize, Deserialize)]
pub struct Isolation {
    pub bwrap: PathBuf,
    pub mounts: Mounts,
    /// The user to change to from root.
    user_id: u32,
}

impl Isolation {
    pub fn new(bwrap: PathBuf, setup: &Setup) -> Result<Self, String> {
        Ok(Self { bwrap, mounts: Mounts::new(setup)?, user_id: setup.config.user_id.get() })
    }

    /// Gives up root, and begins the `bwrap` command. Also returns a path that leads to this
    /// program by an open descriptor, since the sandbox's user may be unable to reach its file.
    pub fn begin(&mut self) -> anyhow::Result<(Command, String)> {
        let program = rustix::fs::open("/proc/self/exe", OFlags::PATH, Mode::empty())?;
        self.mounts.resolve();
        if getuid().is_root() || geteuid().is_root() {
            become_user(self.user_id).with_context(|| {
                format!("cannot change from root to user {} (`user_id` in [sandbox])", self.user_id)
            })?;
        }
        let mut bwrap = Command::new(&self.bwrap);
        bwrap.args(["--unshare-all", "--unshare-user", "--disable-userns"]);
        bwrap.args(["--die-with-parent", "--new-session", "--as-pid-1", "--cap-drop", "ALL"]);
        bwrap.args(["--hostname", "sandbox", "--uid", "1000", "--gid", "1000", "--clearenv"]);
        // The descriptor stays open for as long as this short-lived process runs.
        Ok((bwrap, format!("/proc/self/fd/{}", program.into_raw_fd())))
    }
}

/// The main function of the launcher stage.
pub fn launch() -> anyhow::Result<()> {
    let mut socket = StageSocket::open()?;
    let LaunchPlan { mut isolation, disk_bytes, skills } = socket.receive()?;
    let (mut bwrap, program) = isolation.begin()?;
    let max = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: max, maximum: max })?;

    bwrap.args(["--setenv", "PATH"]).arg(isolation.mounts.search_path()?);
    // One file system holds the workspace and /tmp, so that one limit covers both.
    bwrap.args(["--size", &disk_bytes.to_string(), "--tmpfs", "/"]);
    bwrap.args(["--dir", WORKSPACE, "--dir", "/tmp", "--dir", "/etc", "--proc", "/proc"]);
    bwrap.args(["--dev", "/dev", "--size", &SHARED_MEMORY_BYTES.to_string()]);
    bwrap.args(["--tmpfs", "/dev/shm", "--remount-ro", "/dev"]);
    isolation.mounts.mount(&mut bwrap)?;

    bwrap.args(["--tmpfs", SKILLS]);
    let mut files = Vec::new();
    for path in &skills {
        let mut file = File::from(memfd_create("skill", MemfdFlags::empty())?);
        socket.receive_into(&mut file)?;
        file.rewind()?;
        bwrap.args(["--perms", "0555", "--file", &file.as_raw_fd().to_string(), path]);
        files.push(file);
    }
    bwrap.args(["--remount-ro", SKILLS]);

    bwrap.arg(program).args(["sandbox-stage", "supervisor"]);
    let spawned = bwrap.stdout(Stdio::null()).spawn();
    let mut bwrap = spawned.with_context(|| format!("cannot run {}", isolation.bwrap.display()))?;
    drop(files);
    // `bwrap` dies with its parent. That is this process rather than Teamhand, whose death would
    // leave the supervisor no time for SIGTERM. A stage that fails prints its own error.
    bwrap.wait()?;
    Ok(())
}

/// Changes to another user, since the kernel holds root to no process limit. These calls change one
/// thread, our only one.
fn become_user(id: u32) -> anyhow::Result<()> {
    // The calls take this value to mean "no change".
    anyhow::ensure!(id != u32::MAX, "there is no such user");
    let (user, group) = (Uid::from_raw(id), Gid::from_raw(id));
    set_thread_groups(&[])?;
    set_thread_res_gid(group, group, group)?;
    Ok(set_thread_res_uid(user, user, user)?)
}
