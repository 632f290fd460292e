//! The launcher stage, which runs on the host, gives up root and starts `bwrap`.
//!
//! `bwrap` takes files as inherited descriptors. In Teamhand itself, every other child that started
//! at that moment would inherit them too.

use std::{
    fs::File,
    io::Seek,
    os::fd::{AsRawFd, OwnedFd},
    path::Path,
    process::{Command, Stdio},
};

use anyhow::Context;
use rustix::{
    fs::{MemfdFlags, Mode, OFlags, memfd_create},
    process::{Gid, Resource, Rlimit, Uid, geteuid, getrlimit, getuid, setrlimit},
    thread::{set_thread_groups, set_thread_res_gid, set_thread_res_uid},
};

use super::{
    mounts::Mounts,
    protocol::{LaunchPlan, StageSocket},
};
use crate::{SKILLS, WORKSPACE};

const ISOLATION: [&str; 15] = [
    "--unshare-all",
    "--unshare-user",
    "--disable-userns",
    "--die-with-parent",
    "--new-session",
    "--as-pid-1",
    "--cap-drop",
    "ALL",
    "--hostname",
    "sandbox",
    "--uid",
    "1000",
    "--gid",
    "1000",
    "--clearenv",
];
/// The size of `/dev/shm`, where Python's `multiprocessing` keeps its locks.
const SHARED_MEMORY_BYTES: u64 = 16 << 20;

/// This program, by descriptor, since the sandbox's user may be unable to reach its file by path.
pub struct OwnProgram(OwnedFd);

impl OwnProgram {
    pub fn path(&self) -> String {
        format!("/proc/self/fd/{}", self.0.as_raw_fd())
    }
}

/// Gives up root, and begins the `bwrap` command of a sandbox that shares nothing with the host.
pub fn isolate(
    bwrap: &Path,
    mounts: &mut Mounts,
    user_id: u32,
) -> anyhow::Result<(Command, OwnProgram)> {
    let program = rustix::fs::open("/proc/self/exe", OFlags::PATH, Mode::empty())?;
    mounts.resolve();
    if getuid().is_root() || geteuid().is_root() {
        become_user(user_id).with_context(|| {
            format!("cannot change from root to user {user_id} (`user_id` in [sandbox])")
        })?;
    }
    let mut bwrap = Command::new(bwrap);
    bwrap.args(ISOLATION);
    Ok((bwrap, OwnProgram(program)))
}

/// The main function of the launcher stage.
pub fn launch() -> anyhow::Result<()> {
    let mut socket = StageSocket::open()?;
    let mut plan: LaunchPlan = socket.receive()?;
    let (mut bwrap, program) = isolate(&plan.program, &mut plan.mounts, plan.user_id)?;
    let max = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: max, maximum: max })?;

    bwrap.args(["--setenv", "PATH"]).arg(plan.mounts.search_path()?);
    // One file system holds the workspace and /tmp, so that one limit covers both.
    bwrap.args(["--size", &plan.disk_bytes.to_string(), "--tmpfs", "/"]);
    bwrap.args(["--dir", WORKSPACE, "--dir", "/tmp", "--dir", "/etc", "--proc", "/proc"]);
    bwrap.args([
        "--dev",
        "/dev",
        "--size",
        &SHARED_MEMORY_BYTES.to_string(),
        "--tmpfs",
        "/dev/shm",
    ]);
    bwrap.args(["--remount-ro", "/dev"]);
    plan.mounts.mount(&mut bwrap)?;

    bwrap.args(["--tmpfs", SKILLS]);
    let mut files = Vec::new();
    for path in &plan.skills {
        let mut file = File::from(memfd_create("skill", MemfdFlags::empty())?);
        socket.receive_into(&mut file)?;
        file.rewind()?;
        bwrap.args(["--perms", "0555", "--file", &file.as_raw_fd().to_string(), path]);
        files.push(file);
    }
    bwrap.args(["--remount-ro", SKILLS]);

    bwrap.arg(program.path());
    bwrap.args(["sandbox-stage", "supervisor"]).stdout(Stdio::null());
    let mut bwrap =
        bwrap.spawn().with_context(|| format!("cannot run {}", plan.program.display()))?;
    drop(files);
    // We stay as the parent that `bwrap` dies with. Were that Teamhand, its death would leave the
    // supervisor no time for SIGTERM. A stage that fails has said why.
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
