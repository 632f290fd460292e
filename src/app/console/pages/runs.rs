//! The page that lists and searches runs.

use askama::Template;
use axum::extract::Query;
use serde::Deserialize;
use teamhand_protocol::markdown::with_plain_mentions;

use crate::{
    app::{
        audit_export::day_range,
        console::{
            address::Address,
            figures::{count, dollars, duration},
            frame::{Page, Ui},
            visitor::Visitor,
        },
    },
    domain::{Rating, RunFilter, RunStatus, RunSummary},
    engine::runs::{self},
};

const PAGE_SIZE: u32 = 50;
/// The causes that have a translation, so that a search can find them by it.
const CAUSES: [&str; 21] = [
    "rate_limit",
    "overloaded",
    "unreachable",
    "interrupted",
    "overflow",
    "auth",
    "billing",
    "model_missing",
    "content_filter",
    "bad_request",
    "steps",
    "rounds",
    "tokens",
    "cost",
    "budget",
    "time",
    "same_call",
    "back_and_forth",
    "same_error",
    "empty_replies",
    "workers_lost",
];

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Search {
    q: String,
    outcome: String,
    rating: String,
    cause: String,
    since: String,
    skip: u32,
}

/// A run, with its figures formatted for display.
pub struct RunView {
    pub run: RunSummary,
    pub request: String,
    pub outcome: &'static str,
    pub rating: &'static str,
    pub time: String,
}

impl RunView {
    pub fn of(run: RunSummary, ui: &Ui) -> Self {
        Self {
            request: match run.request.as_deref() {
                None => ui.t("run.private"),
                Some("") => ui.t("run.wordless"),
                Some(request) => with_plain_mentions(request),
            },
            outcome: run.outcome.as_str(),
            rating: run.rating.map_or("", Rating::as_str),
            time: run.worked_ms.map_or("–".into(), duration),
            run,
        }
    }
}

#[derive(Template)]
#[template(path = "runs.html")]
struct RunListPage<'l> {
    ui: &'l Ui,
    search: &'l Search,
    /// The filter's options, each with whether it is selected.
    outcomes: Vec<(&'static str, bool)>,
    ratings: Vec<(&'static str, bool)>,
    runs: Vec<RunView>,
    is_admin: bool,
    problem: Option<String>,
    newer: Option<Address>,
    older: Option<Address>,
}

pub async fn list(visitor: Visitor, Query(search): Query<Search>) -> Page {
    let (outcome, rating) = (RunStatus::named(&search.outcome), Rating::named(&search.rating));
    let ui = &visitor.ui;
    let cause = CAUSES
        .into_iter()
        .find(|it| !search.q.is_ascii() && ui.word("cause", it) == search.q.trim());
    let (words, skip) = (cause.unwrap_or(&search.q).into(), search.skip);
    let (mut runs, day) = (Vec::new(), ui.date(&search.since));
    if let Ok(day) = day {
        let (cause, (since, _)) = (search.cause.clone(), day_range(day, None, &ui.zone));
        let filter = RunFilter { words, outcome, rating, cause, since, skip, limit: PAGE_SIZE + 1 };
        runs = runs::runs(visitor.store(), &visitor.reader().await?, &filter).await?;
    }
    let from = |skip: u32| ui.address.clone().with("skip", skip);
    let older = (runs.len() > PAGE_SIZE as usize).then(|| from(skip.saturating_add(PAGE_SIZE)));
    runs.truncate(PAGE_SIZE as usize);
    let list = RunListPage {
        ui,
        search: &search,
        outcomes: RunStatus::ALL.map(|it| (it.as_str(), Some(it) == outcome)).into(),
        ratings: [Rating::Good, Rating::Bad].map(|it| (it.as_str(), Some(it) == rating)).into(),
        runs: runs.into_iter().map(|run| RunView::of(run, ui)).collect(),
        is_admin: visitor.is_admin,
        problem: day.err(),
        newer: (skip > 0).then(|| from(skip.saturating_sub(PAGE_SIZE))),
        older,
    };
    visitor.page("runs", list).await
}
