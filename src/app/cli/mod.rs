//! The command line: its arguments, its logging, and a module for each command.

pub mod audit;
pub mod backup;
pub mod console;
pub mod doctor;
pub mod eval;
pub mod forget;
pub mod health;
pub mod init;
pub mod knowledge;
pub mod policy;
mod progress;
pub mod rooms;
pub mod runs;
pub mod schedules;
pub mod serve;
pub mod signals;
pub mod skills;
pub mod usage;

use std::{
    io::{IsTerminal, Write},
    num::NonZeroU16,
    path::PathBuf,
};

use clap::{CommandFactory, Parser, Subcommand};
use tracing_subscriber::EnvFilter;

use self::{
    audit::AuditOptions, eval::EvalOptions, knowledge::KnowledgeCommand, policy::PolicyCommand,
    runs::RunsCommand, schedules::SchedulesCommand, skills::SkillsCommand, usage::UsageOptions,
};

const EXAMPLES: &str = "\
Examples:
  teamhand init                        Connect a chat platform and a model
  teamhand doctor                      Check the configuration and every service in it
  teamhand serve                       Answer people, until it is stopped
  teamhand console --serve             Try it in the browser, with no platform
  teamhand ask 'What can you do?'      One answer, for a script
  teamhand knowledge add handbook/     Let it answer from these documents
  teamhand runs list --rating bad      Find the runs that people marked as bad
  teamhand export team.jsonl.gz        Make a backup";

/// A self-hosted AI agent that a whole team shares in chat.
#[derive(Parser)]
#[command(name = "teamhand", version, after_help = EXAMPLES)]
pub struct Cli {
    /// The configuration file [default: teamhand.toml here, else in your configuration folder]
    #[arg(long, global = true, env = "TEAMHAND_CONFIG", value_name = "FILE")]
    pub config: Option<PathBuf>,

    #[command(subcommand)]
    pub command: CliCommand,
}

#[derive(Subcommand)]
pub enum CliCommand {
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
    /// Choose a platform and a model, and write a first configuration
    Init,
    /// Check the configuration and every service that it names
    Doctor {
        /// Print the findings as a JSON array
        #[arg(long)]
        json: bool,
        /// How long each check may take
        #[arg(long, value_name = "SECONDS", default_value = "60")]
        timeout: NonZeroU16,
    },
    /// Find out which rule decides a call
    #[command(subcommand)]
    Policy(PolicyCommand),
    /// List, check and add skills
    #[command(subcommand)]
    Skills(SkillsCommand),
    /// Add, search and remove the team's documents
    #[command(subcommand)]
    Knowledge(KnowledgeCommand),
    /// Ask the `serve` process that has this configuration whether it is alive
    Health {
        /// Ask whether it is ready instead
        #[arg(long)]
        ready: bool,
    },
    /// Write a backup of the store, even while `serve` runs
    Export {
        /// A file that does not exist yet, such as teamhand.jsonl.gz
        file: PathBuf,
    },
    /// Fill an empty store from a backup of SQLite or Postgres
    Import {
        /// What `export` wrote
        file: PathBuf,
    },
    /// Say that the store was restored with other tools than `import`, before `serve` runs on it
    Restored,
    /// Print a link that signs in to the web console
    Console {
        /// As <platform>:<user id> [default: your account on this machine, as an admin]
        person: Option<teamhand_protocol::PersonId>,
        /// Also do what `serve` does, even with no platform
        #[arg(long)]
        serve: bool,
    },
    /// List, show and export past runs
    #[command(subcommand)]
    Runs(RunsCommand),
    /// List the rooms that the bot is in
    #[command(subcommand)]
    Rooms(rooms::RoomsCommand),
    /// List, pause, cancel and hand over everybody's schedules and watches
    #[command(subcommand)]
    Schedules(SchedulesCommand),
    /// Replay a folder of cases, with no side effects
    Eval(EvalOptions),
    /// Print the audit log, newest first
    Audit(AuditOptions),
    /// Print what was spent on models
    Usage(UsageOptions),
    /// Erase everything that is stored of one person
    Forget {
        /// As <platform>:<user id>, such as slack:U0MEI
        person: teamhand_protocol::PersonId,
        /// Do not ask first
        #[arg(long)]
        yes: bool,
    },
    /// Print the script that completes commands in a shell
    #[command(after_help = "\
Examples:
  teamhand completions bash > ~/.local/share/bash-completion/completions/teamhand
  teamhand completions zsh > \"${fpath[1]}/_teamhand\"
  teamhand completions fish > ~/.config/fish/completions/teamhand.fish")]
    Completions { shell: clap_complete::Shell },
    /// Tell scripts/run what to start, and whether a model is configured
    #[command(hide = true)]
    LaunchPlan,
    /// Be one of the processes that make up a sandbox
    #[command(hide = true)]
    SandboxStage { stage: teamhand_sandbox::Stage },
    /// Turn the document on standard input into Markdown
    #[command(hide = true)]
    ReadDocument { kind: teamhand_documents::Kind },
}

/// Sends logs to standard error. Libraries are left out, since some log what passes through them.
pub fn start_logging(command: &CliCommand) {
    let serves = matches!(command, CliCommand::Serve | CliCommand::Console { serve: true, .. });
    let usual = if serves { "info" } else { "error" };
    let level = std::env::var("TEAMHAND_LOG").unwrap_or_else(|_| usual.to_owned());
    let logs = tracing_subscriber::fmt()
        .with_env_filter(EnvFilter::new(format!("off,teamhand={level}")))
        .with_writer(std::io::stderr)
        // Reporting that the log cannot be written, as on a full disk, would panic.
        .log_internal_errors(false)
        .with_target(false);
    match std::env::var("TEAMHAND_LOG_FORMAT").as_deref() {
        Ok("json") => logs.json().flatten_event(true).with_current_span(false).init(),
        _ => logs.with_ansi(std::io::stderr().is_terminal()).init(),
    }
}

pub fn completions(shell: clap_complete::Shell) -> anyhow::Result<()> {
    let (all, mut script) = (Cli::command(), Vec::new());
    // The generator would offer hidden commands too.
    let shown = all.get_subcommands().filter(|command| !command.is_hide_set());
    let shown = clap::Command::new("teamhand")
        .version(env!("CARGO_PKG_VERSION"))
        .subcommands(shown.cloned());
    clap_complete::generate(shell, &mut shown.args(all.get_arguments()), "teamhand", &mut script);
    Ok(std::io::stdout().write_all(&script)?)
}

/// The first message of `teamhand chat`.
pub fn greeting() -> String {
    rust_i18n::t!("session.greeting").into()
}
