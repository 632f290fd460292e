//! `teamhand runs`: lists, shows and exports past runs. Reading a private run adds an entry to the
//! audit log, and an export starts the MCP servers to list their tools.

use std::{
    io::{Write, stdout},
    sync::Arc,
};

use anyhow::{Context, ensure};
use clap::{Args, Subcommand};
use futures::future::join_all;
use serde_json::json;
use teamhand_llm::Usage;
use teamhand_protocol::PersonId;
use teamhand_text::one_line;

use crate::{
    app::{
        audit_export::record_read,
        config::Settings,
        console::duration,
        eval,
        feature_list::{FeatureParts, all_features, built_in_tools},
    },
    domain::{Rating, ReadScope, RunFilter, RunId, RunReader, RunStatus, RunSummary, label},
    engine::{
        budgets::grouped,
        runs::{self, TimelineStep, timeline},
        tools::{Servers, Tool},
    },
    store::{AuditAction, Store, audience},
    text::printable_line,
};

#[derive(Subcommand)]
pub enum RunsCommand {
    /// List past runs, newest first
    List {
        /// A run's id, a cause, or part of a person's id or name or of a request
        words: Option<String>,
        #[arg(long, value_enum)]
        outcome: Option<RunStatus>,
        /// As its person marked it
        #[arg(long, value_enum)]
        rating: Option<Rating>,
        #[arg(long, value_name = "N", default_value = "50")]
        limit: u32,
        /// Print a JSON array
        #[arg(long)]
        json: bool,
    },
    /// Print one run's steps
    Show {
        #[command(flatten)]
        run: RunArgs,
        /// Print a JSON object
        #[arg(long)]
        json: bool,
    },
    /// Print a run as a case for `eval`
    Export(RunArgs),
}

#[derive(Args)]
pub struct RunArgs {
    id: String,
    /// Include the words of a DM that its person has not shared. The audit log records it
    #[arg(long)]
    private: bool,
}

/// What the operator may read: their own terminal's runs, those in rooms, and shared ones.
pub(super) async fn operator(store: &Store, me: &PersonId) -> anyhow::Result<RunReader> {
    Ok(RunReader { accounts: audience::accounts(store.on(), me).await?, reach: ReadScope::Rooms })
}

/// Records a read of private data in the audit log, and returns a reader who may see everything.
pub(super) async fn read_private(
    store: &Store,
    on: &'static str,
    run: Option<&RunSummary>,
) -> anyhow::Result<RunReader> {
    let (whose, run) = run.map(|run| (&run.person, &run.id)).unzip();
    record_read(store, AuditAction { act: "private_read", by: None, on, whose, run }).await?;
    Ok(RunReader::everything())
}

pub async fn run(command: RunsCommand, settings: &Settings, me: &PersonId) -> anyhow::Result<()> {
    let store = settings.open_store().await?;
    let reader = operator(&store, me).await?;
    let text = match command {
        RunsCommand::List { words, outcome, rating, limit, json } => {
            let filter = RunFilter {
                words: words.unwrap_or_default(),
                outcome,
                rating,
                limit,
                ..RunFilter::default()
            };
            let runs = runs::runs(&store, &reader, &filter).await?;
            if json { format!("{}\n", json!(runs)) } else { runs.iter().map(heading).collect() }
        }
        RunsCommand::Show { run, json } => {
            let (run, subagents, _) = find(&store, &reader, &run).await?;
            let steps = timeline(&run, &runs::events_of(&store, &run).await?, &subagents);
            let lines = steps.iter().map(|step| line(&run, step));
            match json {
                true => format!("{}\n", json!({"run": run, "steps": steps})),
                false => heading(&run) + &String::from_iter(lines),
            }
        }
        RunsCommand::Export(run) => export(&store, settings, &reader, &run).await?,
    };
    store.close().await;
    Ok(stdout().write_all(text.as_bytes())?)
}

/// Finds the run and its subagents' runs. Also returns the reader, which `--private` widens.
async fn find(
    store: &Store,
    reader: &RunReader,
    RunArgs { id, private }: &RunArgs,
) -> anyhow::Result<(RunSummary, Vec<RunSummary>, RunReader)> {
    let (id, mut reader) = (RunId::new(id), reader.clone());
    let mut runs = runs::run_with_subagents(store, &reader, &id).await?;
    let missing = || format!("there is no run {id}. `teamhand runs list` lists them.");
    let run = runs.first().with_context(missing)?;
    if *private && run.request.is_none() {
        reader = read_private(store, "runs", Some(run)).await?;
        runs = runs::run_with_subagents(store, &reader, &id).await?;
    }
    let mut runs = runs.into_iter();
    Ok((runs.next().context("the run was erased just now")?, runs.collect(), reader))
}

async fn export(
    store: &Store,
    settings: &Settings,
    operator: &RunReader,
    args: &RunArgs,
) -> anyhow::Result<String> {
    let (run, _, reader) = find(store, operator, args).await?;
    ensure!(run.parent.is_none(), "this is a subagent's run. Export {}, which holds it.", run.root);
    let mut chain = runs::runs_before(store, &reader, &run).await?;
    chain.push(run.clone());
    ensure!(
        chain.iter().all(|it| it.request.is_some()),
        "this run was in a DM. Ask its person to share it, with `!bad share` or in the console, or add --private."
    );
    // Sharing one run of a DM does not share the turns before it.
    let before = match chain.first().filter(|_| operator.owns(&run) || !run.is_direct) {
        Some(first) => runs::events_before(store, first).await?,
        None => Vec::new(),
    };
    let (mut own, mut family) = (Vec::new(), Vec::new());
    for link in &chain {
        own.extend(runs::events_of(store, link).await?);
        let parts = runs::run_with_subagents(store, &reader, &link.id).await?;
        for part in parts.into_iter().skip(1).filter(|it| it.request.is_some()) {
            let events = runs::events_of(store, &part).await?;
            family.push((part, events));
        }
    }
    family.insert(0, (run, own));
    let parts = FeatureParts::offline(settings)?;
    let servers = Arc::new(Servers::new(&settings.mcp(), &parts.secrets, None));
    let listings = join_all(servers.probes().map(|(_, listing)| listing)).await;
    let listed: Vec<Tool> = listings.into_iter().flatten().flatten().flatten().collect();
    servers.stop().await;
    let (built_in, _) = built_in_tools(&all_features(&settings.config, &parts));
    eval::export(&family, &before, (&built_in, &listed), &parts.secrets)
}

fn heading(run: &RunSummary) -> String {
    let marks = [Some(run.outcome.as_str()), run.cause.as_deref(), run.rating.map(Rating::as_str)];
    format!(
        "{}  {}  {}  {:<9} {:>8} {:>9} tokens{}  {}\n",
        run.id,
        run.started_at.strftime("%F %TZ"),
        run.person,
        Vec::from_iter(marks.into_iter().flatten()).join(","),
        run.worked_ms.map(duration).unwrap_or_default(),
        grouped((run.usage.input + run.usage.output).cast_signed()),
        run.usage.cost.map(|cost| format!(" ${cost:.4}")).unwrap_or_default(),
        printable_line(&one_line(run.request.as_deref().unwrap_or("(private)"), 60)),
    )
}

fn line(run: &RunSummary, step: &TimelineStep) -> String {
    let usage = |it: Usage| format!("{} in, {} cached, {} out", it.input, it.cache_read, it.output);
    let subagent = step.run.as_ref().map(ToString::to_string);
    let about = [Some(step.name.clone()), subagent, step.outcome.clone(), step.usage.map(usage)];
    let words = step.input.iter().chain(&step.output);
    let offset = step.started_at.as_millisecond() - run.started_at.as_millisecond();
    format!(
        "  {:>8} {:>8}  {:<11}{}{}{}\n",
        format!("+{}", duration(offset)),
        step.millis().map_or("open".into(), duration),
        label(step.kind),
        printable_line(&Vec::from_iter(about.into_iter().flatten()).join(" · ")),
        if step.is_error { " (failed)" } else { "" },
        String::from_iter(words.map(|text| format!("\n{:32}{}", "", printable_line(text)))),
    )
}
