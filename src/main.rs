//! The entry point: builds the adapters and runs the chosen command. After `forget`, it also has
//! the terminal adapter erase what it keeps of the person. Only this file names platform crates.

use std::{process::ExitCode, sync::Arc, time::Duration};

use clap::Parser;
use teamhand::app::{
    cli::{
        self, Cli, CliCommand,
        signals::{Interrupt, stop_signal},
    },
    config::{AdapterResult, ServiceEntry, Settings},
    runtime::Runtime,
};
use teamhand_local::{Mode, Terminal, me};
use teamhand_protocol::Platform;
use tokio::runtime::Builder;

const CHAT_SERVICES: &[ServiceEntry] = &[
    ServiceEntry::of::<teamhand_slack::SlackAdapter>(),
    ServiceEntry::of::<teamhand_discord::DiscordAdapter>(),
    ServiceEntry::of::<teamhand_dingtalk::DingTalkAdapter>(),
];

fn main() -> ExitCode {
    teamhand_allocator::return_large_blocks();
    Platform::set_chat_services(CHAT_SERVICES.iter().map(|it| it.platform).collect());
    let cli = Cli::parse();
    cli::start_logging(&cli.command);
    let outcome = match cli.command {
        CliCommand::SandboxStage { stage } => stage.run(),
        CliCommand::ReadDocument { kind } => teamhand_documents::run_reader_process(kind),
        _ => build_runtime(&cli.command).and_then(|runtime| runtime.block_on(Box::pin(run(cli)))),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

/// Builds the async runtime, with one thread for most commands: a turn is many short steps, and
/// waking another thread costs more than most of them. Slow work goes to the blocking pool.
fn build_runtime(command: &CliCommand) -> anyhow::Result<tokio::runtime::Runtime> {
    let mut builder = match command {
        // These commands call `block_in_place`, which needs a multi-threaded runtime.
        CliCommand::Export { .. } | CliCommand::Import { .. } => Builder::new_multi_thread(),
        _ => Builder::new_current_thread(),
    };
    Ok(builder.enable_all().build()?)
}

async fn run(cli: Cli) -> anyhow::Result<()> {
    // Chooses the crypto provider: our dependencies enable two, and rustls would panic.
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
    let file = cli.config.as_deref();
    let settings = || Settings::load(file);
    let load = || {
        let settings = settings()?;
        settings.config.locale.activate();
        anyhow::Ok((platforms(&settings)?, settings))
    };

    match cli.command {
        CliCommand::Completions { shell } => cli::completions(shell),
        CliCommand::Init => cli::init::run(file, CHAT_SERVICES),
        CliCommand::Doctor { json, timeout } => {
            let time_limit = Duration::from_secs(timeout.get().into());
            cli::doctor::run(file, CHAT_SERVICES, time_limit, json).await
        }
        CliCommand::Serve => {
            let (platforms, settings) = load()?;
            cli::serve::run(settings, platforms, None).await
        }
        CliCommand::Console { person, serve } => {
            let ((platforms, settings), person) = (load()?, person.map_or_else(me, Ok)?);
            if serve {
                cli::serve::run(settings, platforms, Some(person)).await
            } else {
                cli::console::run(&settings, &person).await
            }
        }
        CliCommand::Runs(command) => cli::runs::run(command, &settings()?, &me()?).await,
        CliCommand::Policy(command) => {
            let settings = settings()?;
            cli::policy::run(command, &settings, platforms(&settings)?, me()?).await
        }
        CliCommand::Rooms(command) => {
            let settings = settings()?;
            cli::rooms::run(command, &settings, platforms(&settings)?).await
        }
        CliCommand::Schedules(command) => cli::schedules::run(command, &settings()?, &me()?).await,
        CliCommand::Audit(options) => cli::audit::run(options, &settings()?, &me()?).await,
        CliCommand::Eval(options) => {
            load()?;
            cli::eval::run(options, file).await
        }
        CliCommand::Chat => {
            let (_, settings) = load()?;
            let mode = Mode::Chat { folder: settings.data_dir(), greeting: cli::greeting() };
            run_in_terminal(mode, settings).await
        }
        CliCommand::Ask { text } => {
            let (_, mut settings) = load()?;
            // Skips memory extraction, since the process would exit before the model replied.
            settings.config.memory.extract = false;
            run_in_terminal(Mode::Ask { question: text.join(" ") }, settings).await
        }
        CliCommand::Health { ready } => cli::health::run(&settings()?, ready).await,
        CliCommand::Export { file: backup } => cli::backup::export(&settings()?, &backup).await,
        CliCommand::Import { file: backup } => cli::backup::import(&settings()?, &backup).await,
        CliCommand::Restored => cli::backup::restored(&settings()?).await,
        CliCommand::Forget { person, yes } => {
            let settings = settings()?;
            let erased = cli::forget::run(&settings, &person, yes).await?;
            Ok(erased.iter().try_for_each(|it| teamhand_local::forget(&settings.data_dir(), it))?)
        }
        CliCommand::SandboxStage { .. } | CliCommand::ReadDocument { .. } => {
            unreachable!("it runs before any thread is started")
        }
        CliCommand::Skills(command) => cli::skills::run(command, file).await,
        CliCommand::Knowledge(command) => cli::knowledge::run(command, &settings()?).await,
        CliCommand::Usage(options) => cli::usage::run(options, &settings()?).await,
        CliCommand::LaunchPlan => {
            let (_, settings) = load()?;
            let command = if settings.platforms().is_empty() { "console" } else { "serve" };
            println!("{command} {}", if settings.model().is_some() { "model" } else { "none" });
            Ok(())
        }
    }
}

/// Builds the adapters of the chat services that have a section.
fn platforms(settings: &Settings) -> anyhow::Result<Vec<AdapterResult>> {
    CHAT_SERVICES.iter().filter_map(|service| (service.adapter)(settings).transpose()).collect()
}

async fn run_in_terminal(mode: Mode, settings: Settings) -> anyhow::Result<()> {
    let stop = stop_signal(Interrupt::IsForAdapter)?;
    let runtime = Runtime::new(settings).await?;
    runtime.sync_knowledge_folders().await?;
    let terminal = Arc::new(Terminal::open(mode)?);
    runtime.run(vec![terminal.clone()], stop).await?;
    Ok(terminal.outcome()?)
}
