//! The audit log's page and its download, for admins. A download adds an entry to the log.

use std::collections::HashMap;

use askama::Template;
use axum::{body::Body, extract::Query, http::header, response::IntoResponse};
use itertools::Itertools;
use serde::Deserialize;
use teamhand_protocol::PersonId;
use teamhand_text::one_line;

use crate::{
    app::{
        audit_export::{AuditFormat, day_range, pages, record_read},
        console::{
            address::Address,
            frame::{Page, Ui},
            visitor::{Admin, Visitor},
        },
    },
    domain::Member,
    engine::runs,
    store::{AuditAction, AuditFilter, AuditLine, audit},
};

const PAGE_SIZE: u32 = 100;
/// How many people who have never started a run are looked up on their platforms for one page.
const MAX_LOOK_UPS: usize = 50;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Search {
    /// An id, or part of a name.
    person: String,
    tool: String,
    act: String,
    since: String,
    until: String,
    before: Option<i64>,
    format: String,
}

/// Why a search was not made.
struct Problem {
    text: String,
    /// The people that a name could stand for, each with their id.
    people: Vec<(String, String)>,
}

impl From<String> for Problem {
    fn from(text: String) -> Self {
        Self { text, people: Vec::new() }
    }
}

/// The names of those among these people whose names are known.
async fn names_of(visitor: &Visitor, people: &[String]) -> anyhow::Result<HashMap<String, String>> {
    let mut names = runs::latest_names(visitor.store(), people).await?;
    let unknown =
        people.iter().filter(|id| !names.contains_key(*id)).filter_map(|id| id.parse().ok());
    let unknown: Vec<PersonId> = unknown.take(MAX_LOOK_UPS).collect();
    let members = Vec::from_iter(unknown.iter().cloned().map(Member::Person));
    let found = visitor.console.gateway.directories().names_of(members).await;
    let found = unknown.iter().map(PersonId::to_string).zip(found);
    names.extend(found.filter(|(id, name)| id != name));
    Ok(names)
}

impl Search {
    /// The id of the one person whom the search names. Empty for everybody.
    async fn person(&self, visitor: &Visitor) -> anyhow::Result<Result<String, Problem>> {
        let given = self.person.trim();
        if ["", "operator"].contains(&given) || given.parse::<PersonId>().is_ok() {
            return Ok(Ok(given.into()));
        }
        let names = names_of(visitor, &audit::recorded_people(visitor.store()).await?).await?;
        let wanted = given.to_lowercase();
        let matching = names.into_iter().filter(|(_, name)| name.to_lowercase().contains(&wanted));
        let people = Vec::from_iter(matching.map(|(id, name)| (name, id)).sorted());
        let key = match &people[..] {
            [(_, id)] => return Ok(Ok(id.clone())),
            [] => "audit.nobody",
            _ => "audit.several",
        };
        Ok(Err(Problem { text: visitor.ui.about(key, one_line(given, 80)), people }))
    }

    async fn filter(&self, visitor: &Visitor) -> anyhow::Result<Result<AuditFilter, Problem>> {
        let (ui, person) = (&visitor.ui, self.person(visitor).await?);
        Ok(person.and_then(|person| {
            let (since, until) = day_range(ui.date(&self.since)?, ui.date(&self.until)?, &ui.zone);
            let (tool, act, run) = (self.tool.clone(), self.act.clone(), String::new());
            Ok(AuditFilter { person, tool, act, since, until, before_id: self.before, run })
        }))
    }
}

#[derive(Template)]
#[template(path = "audit.html")]
struct AuditPage<'l> {
    ui: &'l Ui,
    search: &'l Search,
    acts: Vec<String>,
    problem: Option<Problem>,
    lines: Vec<AuditLine>,
    names: HashMap<String, String>,
    newest: Option<Address>,
    older: Option<Address>,
}

impl AuditPage<'_> {
    fn name<'n>(&'n self, id: &'n str) -> &'n str {
        self.names.get(id).map_or(id, String::as_str)
    }
}

pub async fn page(Admin(visitor): Admin, Query(search): Query<Search>) -> Page {
    let (store, ui) = (visitor.store(), &visitor.ui);
    let (lines, problem) = match search.filter(&visitor).await? {
        Ok(filter) => {
            (audit::audit_lines(store, &visitor.reader().await?, &filter, PAGE_SIZE).await?, None)
        }
        Err(problem) => (Vec::new(), Some(problem)),
    };
    let people =
        Vec::from_iter(lines.iter().flat_map(|it| [&it.person, &it.actor]).unique().cloned());
    let mut acts = audit::recorded_acts(store).await?;
    acts.extend(
        (!search.act.is_empty() && !acts.contains(&search.act)).then(|| search.act.clone()),
    );
    let page = AuditPage {
        ui,
        search: &search,
        acts,
        problem,
        names: names_of(&visitor, &people).await?,
        newest: search.before.map(|_| ui.address.clone().with("before", "")),
        older: lines.get(PAGE_SIZE as usize - 1).map(|it| ui.address.clone().with("before", it.id)),
        lines,
    };
    visitor.page("audit", page).await
}

pub async fn export(Admin(visitor): Admin, Query(search): Query<Search>) -> Page {
    let Ok(filter) = search.filter(&visitor).await? else {
        // The page says what is wrong with the filter.
        return Ok(visitor.ui.address.clone().on_page("audit").redirect().into_response());
    };
    let (store, reader) = (visitor.store().clone(), visitor.reader().await?);
    let by = Some(&visitor.person.id);
    let exported = AuditAction { act: "audit_exported", by, on: "audit", whose: by, run: None };
    record_read(&store, exported).await?;
    let (format, kind, name) = match search.format.as_str() {
        "csv" => (AuditFormat::Csv, "text/csv; charset=utf-8", "attachment; filename=audit.csv"),
        _ => (AuditFormat::Jsonl, "application/jsonl", "attachment; filename=audit.jsonl"),
    };
    let body = Body::from_stream(pages(store, reader, filter, format));
    Ok(([(header::CONTENT_TYPE, kind), (header::CONTENT_DISPOSITION, name)], body).into_response())
}
