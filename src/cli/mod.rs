//! The command line.

mod serve;
mod signals;

use std::{io::IsTerminal, path::PathBuf};

use clap::{Parser, Subcommand};
use tracing_subscriber::EnvFilter;

pub use self::{
    serve::serve,
    signals::{Interrupt, stop_signal},
};

/// A self-hosted AI agent that a whole team shares in chat.
#[derive(Parser)]
#[command(name = "teamhand", version)]
pub struct Cli {
    /// The configuration file [default: teamhand.toml here, else in your configuration folder]
    #[arg(long, global = true, env = "TEAMHAND_CONFIG", value_name = "FILE")]
    pub config: Option<PathBuf>,

    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Connect the configured platforms and answer people
    Serve,
    /// Talk with the agent in this terminal
    Chat,
    /// Print the agent's answer to one question
    Ask {
        /// The question
        #[arg(required = true)]
        text: Vec<String>,
    },
    /// Tell scripts/run what to start, and whether a model is configured
    #[command(hide = true)]
    LaunchPlan,
}

/// Logs go to standard error. Libraries are left out, since some log what passes through them.
pub fn start_logging(command: &Command) {
    let level = if matches!(command, Command::Serve) { "info" } else { "error" };
    let level = std::env::var("TEAMHAND_LOG").unwrap_or_else(|_| level.to_owned());
    tracing_subscriber::fmt()
        .with_env_filter(EnvFilter::new(format!("off,teamhand={level}")))
        .with_writer(std::io::stderr)
        .with_ansi(std::io::stderr().is_terminal())
        .with_target(false)
        .init();
}

/// What `chat` says first.
pub fn greeting() -> String {
    rust_i18n::t!("session.greeting").into()
}
