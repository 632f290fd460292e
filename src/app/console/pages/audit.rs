//! The audit log's page and its download, for admins. A download adds an entry to the log.

use askama::Template;
use axum::{body::Body, extract::Query, http::header, response::IntoResponse};
use serde::Deserialize;

use crate::{
    app::{
        audit_export::{AuditFormat, day_range, pages, record_read},
        console::{
            frame::{Page, Ui},
            visitor::Admin,
        },
    },
    store::{AuditAction, AuditFilter, AuditLine, audit},
};

const PAGE_SIZE: u32 = 100;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Search {
    person: String,
    tool: String,
    act: String,
    since: String,
    until: String,
    before: Option<i64>,
    format: String,
}

impl Search {
    fn filter(&self, ui: &Ui) -> AuditFilter {
        let (since, until) = day_range(self.since.parse().ok(), self.until.parse().ok(), &ui.zone);
        let (person, tool, act) = (self.person.clone(), self.tool.clone(), self.act.clone());
        AuditFilter { person, tool, act, since, until, before_id: self.before, run: String::new() }
    }
}

#[derive(Template)]
#[template(path = "audit.html")]
struct AuditPage<'l> {
    ui: &'l Ui,
    search: &'l Search,
    lines: Vec<AuditLine>,
    next: Option<i64>,
}

pub async fn page(Admin(visitor): Admin, Query(search): Query<Search>) -> Page {
    let (reader, ui) = (visitor.reader().await?, &visitor.ui);
    let lines = audit::audit_lines(visitor.store(), &reader, &search.filter(ui), PAGE_SIZE).await?;
    let next = lines.get(PAGE_SIZE as usize - 1).map(|line| line.id);
    visitor.page("audit", AuditPage { ui, search: &search, lines, next }).await
}

pub async fn export(Admin(visitor): Admin, Query(search): Query<Search>) -> Page {
    let (store, reader) = (visitor.store().clone(), visitor.reader().await?);
    let by = Some(&visitor.person.id);
    let exported = AuditAction { act: "audit_exported", by, on: "audit", whose: by, run: None };
    record_read(&store, exported).await?;
    let (format, kind, name) = match search.format.as_str() {
        "csv" => (AuditFormat::Csv, "text/csv; charset=utf-8", "attachment; filename=audit.csv"),
        _ => (AuditFormat::Jsonl, "application/jsonl", "attachment; filename=audit.jsonl"),
    };
    let body = Body::from_stream(pages(store, reader, search.filter(&visitor.ui), format));
    Ok(([(header::CONTENT_TYPE, kind), (header::CONTENT_DISPOSITION, name)], body).into_response())
}
