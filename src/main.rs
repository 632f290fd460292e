//! Wiring. This is the only place that names the platform crates.

use std::{process::ExitCode, sync::Arc};

use clap::Parser;
use teamhand::{
    cli::{self, Cli, Command, Interrupt},
    config::Settings,
    runtime::Runtime,
};
use teamhand_local::{Mode, Terminal};
use teamhand_protocol::Adapter;
use teamhand_slack::{SlackAdapter, SlackConfig};

fn main() -> ExitCode {
    let cli = Cli::parse();
    cli::start_logging(&cli.command);
    match run(cli) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

#[tokio::main]
async fn run(cli: Cli) -> anyhow::Result<()> {
    // Our dependencies enable two providers, and rustls panics rather than choose.
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
    let settings = Settings::load(cli.config.as_deref())?;
    settings.config.locale.activate();
    let slack: Option<SlackConfig> = settings.document.section("slack")?;

    match cli.command {
        Command::Serve => {
            let mut adapters: Vec<Arc<dyn Adapter>> = Vec::new();
            if let Some(slack) = slack {
                adapters.push(Arc::new(SlackAdapter::new(slack)?));
            }
            cli::serve(settings, adapters).await
        }
        Command::Chat => talk(Mode::Chat { folder: settings.data_dir() }, settings).await,
        Command::Ask { text } => talk(Mode::Ask { question: text.join(" ") }, settings).await,
        Command::LaunchPlan => {
            let command = if settings.has_platform() { "serve" } else { "chat" };
            println!("{command} {}", if settings.model().is_some() { "model" } else { "none" });
            Ok(())
        }
    }
}

async fn talk(mode: Mode, settings: Settings) -> anyhow::Result<()> {
    let stop = cli::stop_signal(Interrupt::IsForAdapter)?;
    let runtime = Runtime::new(settings).await?;
    let terminal = Arc::new(Terminal::open(mode)?);
    runtime.run(vec![terminal.clone()], stop).await?;
    Ok(terminal.outcome()?)
}
