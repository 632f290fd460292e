//! Runs a document reader in a sandbox with no network and none of the host's own files. The reader
//! needs only its standard input and output, so there is no supervisor.

use std::{os::unix::process::CommandExt, path::PathBuf};

use anyhow::Context;
use serde::{Deserialize, Serialize};
use tokio::process::Command;

use super::{find_program, launcher, layout::Layout};
use crate::config::Settings;

/// The variable in which the stage gets its [`ReaderSandbox`] and the reader's arguments, as JSON.
const PLAN: &str = "TEAMHAND_READER_PLAN";

#[derive(Serialize, Deserialize)]
pub struct ReaderSandbox {
    program: PathBuf,
    layout: Layout,
    user_id: u32,
}

impl ReaderSandbox {
    /// None without bubblewrap. Whether the kernel allows a sandbox shows only when one is tried.
    pub fn new(settings: &Settings) -> Option<Self> {
        let user_id = settings.config.sandbox.user_id.get();
        Some(Self { program: find_program()?, layout: Layout::new(settings).ok()?, user_id })
    }

    /// A command that runs this program in the sandbox, with these arguments and variables.
    pub fn command(&self, arguments: &[&str], env: &[(&str, &str)]) -> std::io::Result<Command> {
        let mut stage = Command::new("/proc/self/exe");
        let plan = serde_json::to_string(&(self, arguments, env))?;
        stage.args(["sandbox-stage", "reader"]).env_clear().env(PLAN, plan);
        Ok(stage)
    }
}

/// The stage on the host. It becomes `bwrap`, so killing it ends the reader.
pub fn launch_reader() -> anyhow::Result<()> {
    let (ReaderSandbox { program, mut layout, user_id }, arguments, env): (
        _,
        Vec<String>,
        Vec<(String, String)>,
    ) = serde_json::from_str(&std::env::var(PLAN)?)?;
    let (mut bwrap, own_program) = launcher::isolate(&program, &mut layout, user_id)?;
    bwrap.args(["--proc", "/proc", "--dev", "/dev", "--remount-ro", "/dev"]);
    layout.mount(&mut bwrap)?;
    for (name, value) in &env {
        bwrap.args(["--setenv", name, value]);
    }
    bwrap.args(["--remount-ro", "/"]).arg(own_program.path()).args(arguments).env_clear();
    Err(bwrap.exec()).with_context(|| format!("cannot run {}", program.display()))
}
