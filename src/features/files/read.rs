//! `read_file`: returns one page of a file's text, or its picture, to the model. It reads only the
//! run's file tree (the person's workspace and the features' folders), never the host's disk.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::{
    domain::fence,
    engine::{
        tools::{HandlerResult, ToolContext, ToolOutput},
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
    let page = context.tree.page(&path, raw.unwrap_or_default(), request).await?;
    let (text, position) = match page {
        FilePage::Text(text, position) => (text, position),
        FilePage::Picture(image) => {
            let output = ToolOutput::text("The file is a picture.");
            return Ok(ToolOutput { images: vec![image], ..output });
        }
    };
    // AGENTS.md and skills are instructions, and trusted. Other text is wrapped in tags as data.
    let text = if context.tree.is_instructions(&location) {
        fence::escape_fences(&text)
    } else {
        fence::data("read_file", &text)
    };
    Ok(ToolOutput::text(format!("{text}\n{}", fence::note(&position))))
}
