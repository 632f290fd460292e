//! The page of a knowledge document that an answer cites, with the cited section marked.

use askama::Template;
use axum::{extract::Query, http::StatusCode};
use serde::Deserialize;

use crate::{
    app::console::{
        frame::{Page, Ui},
        markdown,
        visitor::Visitor,
    },
    domain::ChunkId,
    store::Audience,
};

/// How much is shown before the cited section, of it, and after it.
const MAX_PART_BYTES: usize = 100_000;

#[derive(Template)]
#[template(path = "source.html")]
struct SourcePage<'p> {
    ui: &'p Ui,
    name: String,
    /// The text before the cited section, that section, and the rest, as HTML.
    before: String,
    cited: Option<String>,
    after: String,
    is_partial: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct SourceQuery {
    passage: i64,
    document: String,
}

/// Splits the text after this many lines.
fn split_at_line(text: &str, lines: usize) -> (&str, &str) {
    text.split_at(text.split_inclusive('\n').take(lines).map(str::len).sum())
}

pub async fn show(visitor: Visitor, Query(query): Query<SourceQuery>) -> Page {
    let (console, ui) = (&visitor.console, &visitor.ui);
    let not_found = || ui.refuse(StatusCode::NOT_FOUND, "no_source");
    let knowledge = console.knowledge.as_ref().ok_or_else(not_found)?;
    let audience = Audience::of(&console.store, &visitor.person.id, &visitor.place()).await?;
    let (reader, directories) = ((&visitor.profile, &audience), console.gateway.directories());
    let found =
        knowledge.cited_document(reader, directories, ChunkId(query.passage), &query.document);
    let document = found.await?.ok_or_else(not_found)?;

    let (first, count) =
        document.passage.as_ref().map_or((1, 0), |it| (it.first_line, it.line_count));
    let (before, rest) = split_at_line(&document.text, first.saturating_sub(1));
    let (cited, after) = split_at_line(rest, count);
    let start = |text: &str| markdown::html(&text[..text.floor_char_boundary(MAX_PART_BYTES)]);
    let page = SourcePage {
        ui,
        name: document.name,
        before: markdown::html(
            &before[before.ceil_char_boundary(before.len().saturating_sub(MAX_PART_BYTES))..],
        ),
        cited: document.passage.map(|_| start(cited)),
        after: start(after),
        is_partial: [before, cited, after].iter().any(|part| part.len() > MAX_PART_BYTES),
    };
    visitor.page("chat", page).await
}
