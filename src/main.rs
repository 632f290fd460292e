//! Wiring. This is the only place that names the platform crates.

use std::{process::ExitCode, sync::Arc};

use clap::Parser;
use teamhand::{
    cli::{self, Cli, Command, Interrupt},
    config::Settings,
    runtime::Runtime,
};
use teamhand_local::{Mode, Terminal};
use teamhand_protocol::{Adapter, Misconfigured};
use teamhand_slack::SlackAdapter;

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
    let platforms = platforms(&settings)?;

    match cli.command {
        Command::Serve => cli::serve(settings, platforms).await,
        Command::Chat => {
            talk(Mode::Chat { folder: settings.data_dir(), greeting: cli::greeting() }, settings)
                .await
        }
        Command::Ask { text } => talk(Mode::Ask { question: text.join(" ") }, settings).await,
        Command::LaunchPlan => {
            let command = if settings.has_platform() { "serve" } else { "chat" };
            println!("{command} {}", if settings.model().is_some() { "model" } else { "none" });
            Ok(())
        }
    }
}

/// An adapter for each platform that has a section, or what is wrong with that section's values.
fn platforms(settings: &Settings) -> anyhow::Result<Vec<Result<Arc<dyn Adapter>, Misconfigured>>> {
    fn shared(adapter: impl Adapter) -> Arc<dyn Adapter> {
        Arc::new(adapter)
    }
    let document = &settings.document;
    let platforms =
        [document.section("slack")?.map(|config| SlackAdapter::new(config).map(shared))];
    Ok(platforms.into_iter().flatten().collect())
}

async fn talk(mode: Mode, settings: Settings) -> anyhow::Result<()> {
    let stop = cli::stop_signal(Interrupt::IsForAdapter)?;
    let runtime = Runtime::new(settings).await?;
    let terminal = Arc::new(Terminal::open(mode)?);
    runtime.run(vec![terminal.clone()], stop).await?;
    Ok(terminal.outcome()?)
}
