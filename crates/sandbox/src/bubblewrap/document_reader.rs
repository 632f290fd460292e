//! Runs a document reader in a sandbox with no network and none of the host's own files. The reader
//! needs only its standard input and output, so there is no supervisor.

use std::{os::unix::process::CommandExt, time::Duration};

use anyhow::Context;
use rustix::process::Resource;
use tokio::process::Command;

use super::{find_bwrap, launcher::Isolation, syscalls};
use crate::{Setup, own_program};

/// The variable in which the stage gets its [`Isolation`] and the reader's command, as JSON.
const PLAN: &str = "TEAMHAND_READER_PLAN";

pub struct ReaderSandbox(Isolation);

impl ReaderSandbox {
    /// None without bubblewrap. Whether the kernel allows a sandbox shows only when one is tried.
    pub fn new(setup: &Setup) -> Option<Self> {
        Isolation::new(find_bwrap()?, setup).ok().map(Self)
    }

    /// A command that runs this program in the sandbox, with these arguments and variables.
    pub fn command(&self, arguments: &[&str], env: &[(&str, &str)]) -> std::io::Result<Command> {
        let mut stage = Command::new(own_program()?);
        let plan = serde_json::to_string(&(&self.0, arguments, env))?;
        stage.args(["sandbox-stage", "reader"]).env_clear().env(PLAN, plan);
        Ok(stage)
    }
}

/// Limits this process's processor time and memory, and its system calls where the kernel allows. A
/// reader calls it first, whether or not it is in a sandbox.
pub fn confine_reader(cpu_time: Duration) -> std::io::Result<()> {
    syscalls::lower_limits([
        (Resource::Core, 0),
        (Resource::Cpu, cpu_time.as_secs()),
        (Resource::Data, 1 << 30),
    ])?;
    // Asks the kernel to kill this process before the bot when memory runs short.
    let _ = std::fs::write("/proc/self/oom_score_adj", "1000");
    // A failure is ignored, so that a system without such filters still reads documents.
    syscalls::restrict().ok();
    Ok(())
}

/// The main function of the reader stage. It becomes `bwrap`, so killing it ends the reader.
pub fn launch() -> anyhow::Result<()> {
    let (mut isolation, arguments, env): (Isolation, Vec<String>, Vec<(String, String)>) =
        serde_json::from_str(&std::env::var(PLAN)?)?;
    let (mut bwrap, program) = isolation.begin()?;
    bwrap.args(["--proc", "/proc", "--dev", "/dev", "--remount-ro", "/dev"]);
    isolation.mounts.mount(&mut bwrap)?;
    for (name, value) in &env {
        bwrap.args(["--setenv", name, value]);
    }
    bwrap.args(["--remount-ro", "/"]).arg(program).args(arguments).env_clear();
    Err(bwrap.exec()).with_context(|| format!("cannot run {}", isolation.bwrap.display()))
}
