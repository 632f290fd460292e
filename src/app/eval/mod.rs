//! Replays cases through the real loop, gate and policy, on a throw-away store and with recorded tools.

mod case;
mod export;
mod platform;
mod replies;
mod scrubbing;
mod verdict;

use std::{path::Path, sync::Arc};

use tokio_util::sync::CancellationToken;

pub use self::{case::Case, export::export, verdict::CaseVerdict};
use self::{platform::ScriptedPlatform, replies::Replies, verdict::ObservedRun};
use crate::{
    app::{config::Settings, runtime::Runtime},
    domain::{RunFilter, RunReader},
    engine::{runs, tools::Recording},
};

/// Plays a case under the configuration in `file`. Unless it is `live`, the model's replies are the case's.
pub async fn play(case: &Case, file: Option<&Path>, live: bool) -> anyhow::Result<CaseVerdict> {
    let folder = tempfile::tempdir()?;
    let settings = || Settings::load(file)?.isolated(folder.path(), live);
    let recording = Recording::new(case.tools.clone(), case.results.clone());
    let stage = Arc::new(ScriptedPlatform::new(case.clone()));
    let mut played = settings()?;
    played.config.limits.seconds_waiting_for_model = 0;
    if played.config.web.search.is_none() && case.results.iter().any(|it| it.tool == "web_search") {
        // The tool exists only where a provider is named. This one is never asked.
        let provider = "provider = 'searxng'\nurl = 'http://recorded.invalid'";
        played.config.web.search = Some(toml::from_str(provider)?);
    }
    // Every caller's frame would hold copies of these futures, which overflows a debug build's stack.
    let runtime = Box::pin(Runtime::replaying(played, &recording)).await?;
    let replies = Replies::new(case, live);
    runtime.rosters().for_each(|roster| roster.wrap(|real| replies.before(real)));
    Box::pin(runtime.run(vec![stage.clone()], CancellationToken::new())).await?;

    let (store, reader) = (settings()?.open_store().await?, RunReader::everything());
    let mut runs =
        runs::runs(&store, &reader, &RunFilter { most: 1_000, ..RunFilter::default() }).await?;
    runs.truncate(runs.len().saturating_sub(case.earlier.len()));
    let mut conduct = ObservedRun { answers: stage.answers(), ..ObservedRun::default() };
    if runs.is_empty() {
        conduct.faults.push("its message started no run. Is the command or skill known?".into());
    }
    for (nth, run) in runs.iter().enumerate().rev() {
        let is_continued = runs[..nth].iter().any(|later| later.origin == run.origin);
        for part in runs::run_with_subagents(&store, &reader, &run.id).await? {
            let events = runs::events_of(&store, &part).await?;
            conduct.take(&part, &events);
            if !is_continued || part.parent.is_some() {
                conduct.take_ending(&part, &events);
            }
        }
    }
    store.close().await;
    Ok(conduct.judge(case))
}
