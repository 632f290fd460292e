//! `read_file`: pages through a stored file.

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::normalise_path;
use crate::{
    domain::fence,
    engine::{
        tools::{
            Agents, HandlerResult, InEvaluation, JsonObject, Offer, SideEffects, Tool, ToolContext,
            ToolHandler, ToolOutput, ToolProperties, typed,
        },
        workspace::{FilePage, Location},
    },
    text::PageRequest,
};

pub fn tool() -> Tool {
    let description = "Read a file under /workspace/, /skills/, /memories/ or /knowledge/. `offset` is the first line, from 1; `limit` is how many lines. Documents come as Markdown; `raw` gives CSV or HTML source.";
    let properties = ToolProperties {
        side_effects: SideEffects::ReadOnly,
        in_evaluation: InEvaluation::ReadsStore,
        ..ToolProperties::internal(Offer::Always, Agents::All)
    };
    Tool::built_in::<Arguments>(("read_file", description), properties, ReadFile)
}

#[derive(Deserialize, JsonSchema)]
struct Arguments {
    path: String,
    offset: Option<usize>,
    #[schemars(range(min = 1))]
    limit: Option<usize>,
    raw: Option<bool>,
}

struct ReadFile;

#[async_trait]
impl ToolHandler for ReadFile {
    fn normalise(&self, arguments: &mut Value) {
        normalise_path(arguments);
    }

    /// Skills and /AGENTS.md are the same when a run is replayed for evaluation.
    fn is_reproducible(&self, arguments: &JsonObject) -> bool {
        let path = arguments.get("path").and_then(Value::as_str);
        path.is_some_and(|path| path.starts_with("/skills/") || path == "/AGENTS.md")
    }

    async fn run(&self, arguments: JsonObject, context: &ToolContext<'_>) -> HandlerResult {
        let Arguments { path, offset, limit, raw } = typed(arguments)?;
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
            FilePage::Unreadable(why) => {
                return Err(format!("The file cannot be read. {why}").into());
            }
        };
        // Instruction files are trusted. Any other text is wrapped in tags that mark it as data.
        let text = if context.tree.is_instructions(&location) {
            fence::escape_fences(&text)
        } else {
            fence::data("read_file", &text)
        };
        Ok(ToolOutput::text(format!("{text}\n{}", fence::note(&position))))
    }
}
