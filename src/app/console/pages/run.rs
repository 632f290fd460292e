//! The page of one run, with its timeline.

use askama::Template;
use axum::{extract::Query, http::StatusCode};
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;
use teamhand_protocol::Place;
use teamhand_text::{clip, one_line};

use super::{buttons::CardView, runs::RunView};
use crate::{
    app::console::{
        address::Address,
        figures::{count, dollars, duration},
        frame::{Page, Ui},
        visitor::Visitor,
    },
    domain::{ReadScope, RunId, RunStatus, RunSummary, label},
    engine::runs::{self, StepKind, TimelineStep, timeline},
};

const MAX_TEXT_CHARS: usize = 20_000;
/// The full width of a timeline, in the units of its bars.
const TIMELINE_WIDTH: i64 = 1_000;

/// A step, with its bar on the timeline and its figures formatted for display.
struct StepView {
    step: TimelineStep,
    kind: String,
    outcome: String,
    time: String,
    left: i64,
    width: i64,
    preview: String,
    texts: Vec<String>,
}

impl StepView {
    /// Places a step on a timeline that goes from the run's start to `end`.
    fn of(step: TimelineStep, run: &RunSummary, end: Timestamp, ui: &Ui) -> Self {
        let offset = |time: Timestamp| time.as_millisecond() - run.started_at.as_millisecond();
        let length = offset(end).max(1);
        let place = |time| (offset(time) * TIMELINE_WIDTH / length).clamp(0, TIMELINE_WIDTH);
        let left = place(step.started_at).min(TIMELINE_WIDTH - 6);
        let indented = |text: &String| match serde_json::from_str::<Value>(text) {
            Ok(json @ (Value::Object(_) | Value::Array(_))) => format!("{json:#}"),
            _ => text.clone(),
        };
        let words = || step.input.iter().chain(&step.output);
        let so_far = || format!("{}…", duration((offset(end) - offset(step.started_at)).max(0)));
        let time = step.millis().map_or_else(so_far, duration);
        // The outcome of a wait is a choice, and then the names of those who made it.
        let outcome = step.outcome.as_deref().unwrap_or_default();
        let (code, names) = outcome.split_at(outcome.find(" · ").unwrap_or(outcome.len()));
        let words_for = |code| match step.kind {
            StepKind::Wait => ui.word("act", code),
            _ if RunStatus::named(code).is_some() => ui.word("outcome", code),
            _ => ui.word("cause", code),
        };
        let outcome = if code.is_empty() { String::new() } else { words_for(code) + names };
        Self {
            kind: label(step.kind),
            time: if step.kind == StepKind::Message { String::new() } else { time },
            left,
            width: (step.ended_at.map_or(TIMELINE_WIDTH, place) - left).max(6),
            preview: words().next().map(|text| one_line(text, 160)).unwrap_or_default(),
            texts: words().map(|text| clip(&indented(text), MAX_TEXT_CHARS).into()).collect(),
            outcome,
            step,
        }
    }
}

#[derive(Template)]
#[template(path = "run.html")]
struct RunPage<'o> {
    ui: &'o Ui,
    view: RunView,
    room: String,
    steps: Vec<StepView>,
    is_own: bool,
    /// The card that says what others could read if the run were shared, as HTML.
    sharing: Option<String>,
}

#[derive(Deserialize)]
pub struct RunQuery {
    #[serde(default)]
    id: String,
}

/// The working time of an open run: its age, less the time in which it waited for people or subagents.
fn worked_so_far(run: &RunSummary, steps: &[TimelineStep], now: Timestamp) -> i64 {
    let (mut worked, mut since) = (0, run.started_at.as_millisecond());
    for wait in steps.iter().filter(|it| matches!(it.kind, StepKind::Wait | StepKind::Subagent)) {
        worked += (wait.started_at.as_millisecond() - since).max(0);
        since = since.max(wait.ended_at.unwrap_or(now).as_millisecond());
    }
    worked + (now.as_millisecond() - since).max(0)
}

pub async fn show(visitor: Visitor, Query(RunQuery { id }): Query<RunQuery>) -> Page {
    let (console, ui, id) = (&visitor.console, &visitor.ui, RunId::new(id));
    let mut reader = visitor.reader().await?;
    let mut runs = runs::run_with_subagents(&console.store, &reader, &id).await?;
    // An admin may read the text of a run in a room that they are in themselves.
    if let Some(run) = runs.first().filter(|run| run.request.is_none() && !run.is_direct)
        && console.web.is_in_room(&visitor.person.id, &run.room).await
    {
        reader.reach = ReadScope::Rooms;
        runs = runs::run_with_subagents(&console.store, &reader, &id).await?;
    }
    let Some((run, subagents)) = runs.split_first() else {
        return Err(ui.refuse(StatusCode::NOT_FOUND, "not_found"));
    };
    let steps = timeline(run, &runs::events_of(&console.store, run).await?, subagents);
    let end = run.ended_at.unwrap_or_else(Timestamp::now);
    let worked_ms = run.worked_ms.or_else(|| Some(worked_so_far(run, &steps, end)));
    let steps = steps.into_iter().map(|step| StepView::of(step, run, end, ui)).collect();
    let is_own = reader.owns(run) && run.parent.is_none();
    let mut sharing = None;
    if is_own
        && !run.is_shared
        && let Some(it) = runs::disclosure(console.store.on(), &reader.accounts, &id).await?
    {
        let (card, back) =
            (&it.card(&id, ui.locale.as_str()), &Address::parse("run").with("id", &id));
        sharing = Some(CardView::new(ui, card, back, "sharing").render()?);
    }
    let view = RunView::of(RunSummary { worked_ms, ..run.clone() }, ui);
    let room = match Place::top_level_of(&run.room) {
        _ if run.is_direct => ui.t("run.direct"),
        // A room's name is only for those who may read what was said there.
        Some(place) if run.request.is_some() => {
            console.gateway.directories().room_name(&place).await
        }
        _ => run.room.to_string(),
    };
    visitor.page("runs", RunPage { ui, view, room, steps, is_own, sharing }).await
}
