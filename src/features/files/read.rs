//! `read_file`: returns one page of a file's text, or its picture, to the model. It reads only the
//! run's file tree (the person's workspace and the features' folders), never the host's disk.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::{
    domain::{AddressKey, Event, ThreadUpdate, fence},
    engine::{
        tools::{Effect, HandlerResult, ToolContext, ToolOutput},
        workspace::{FilePage, Location},
    },
    text::PageRequest,
};

#[derive(Deserialize, JsonSchema)]
pub struct Arguments {
    path: String,
    offset: Option<usize>,
    #[schemars(range(min = 1))]
    limit: Option<usize>,
    // Leaves CSV and HTML as they are written, and does not turn them into Markdown.
    raw: Option<bool>,
}

pub async fn read(arguments: Arguments, context: &ToolContext<'_>) -> HandlerResult {
    let Arguments { path, offset, limit, raw } = arguments;
    let location = Location::parse(&path)?;
    let request = PageRequest {
        first: offset.unwrap_or(1).max(1),
        max_lines: limit.unwrap_or(usize::MAX),
        tokens: context.result_tokens,
    };
    // Found before the content, so that the model is never taken to know more than it has read.
    let version = match location {
        Location::Workspace(_) => context.tree.versions_at(Some(&location.path())).await?.pop(),
        _ => None,
    };
    // A few lines of a new version do not show what has changed since the one that the model knew.
    let is_excerpt = request.first > 1 || limit.is_some();
    let known = &context.conversation.thread;
    let learned = version
        .filter(|it| !known.has(&it.key) && (!is_excerpt || known.version_of(&it.path).is_none()))
        .map(|it| Event::ThreadUpdated { update: ThreadUpdate::FileRead(it.known()) });
    let mut effects = Vec::from_iter(learned.map(|event| Effect::Record(event.into())));
    let page = context.tree.page(&path, raw.unwrap_or_default(), request).await?;
    let (text, position) = match page {
        FilePage::Text(text, position) => (text, position),
        FilePage::Picture(image) => {
            let output = ToolOutput::text("The file is a picture.");
            return Ok(ToolOutput { images: vec![image], effects, ..output });
        }
    };
    // The model can write to none of these without a click.
    if context.tree.is_instructions(&location) || location.path().starts_with("/knowledge/") {
        let found = Event::addresses_read(AddressKey::all_in(&text));
        effects.extend(found.map(|event| Effect::Record(event.into())));
    }
    // AGENTS.md and skills are instructions, and trusted. Other text is wrapped in tags as data.
    let text = if context.tree.is_instructions(&location) {
        fence::escape_fences(&text)
    } else {
        fence::data("read_file", &text)
    };
    Ok(ToolOutput { effects, ..ToolOutput::text(format!("{text}\n{}", fence::note(&position))) })
}
