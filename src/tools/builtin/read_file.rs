//! `read_file`: pages through a stored file.

use async_trait::async_trait;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::{built_in, typed};
use crate::{
    config::Offer,
    session::{Conversation, fence},
    text::pages::PageRequest,
    tools::{Context, Nature, Output, Runner, Tool, ToolError},
    workspace::{Location, Page},
};

pub fn tool() -> Tool {
    let description = "Read a file under /workspace/, /skills/, /memories/ or /knowledge/. `offset` is the first line, from 1; `limit` is how many lines. Documents come as Markdown; `raw` gives CSV or HTML source.";
    let parameters = json!({
        "type": "object",
        "properties": {
            "path": {"type": "string"},
            "offset": {"type": "integer", "minimum": 0},
            "limit": {"type": "integer", "minimum": 1},
            "raw": {"type": "boolean"},
        },
        "required": ["path"],
    });
    built_in(("read_file", description), parameters, Nature::ReadOnly, Offer::Always, ReadFile)
}

#[derive(Deserialize)]
struct Arguments {
    path: String,
    offset: Option<usize>,
    limit: Option<usize>,
    raw: Option<bool>,
}

struct ReadFile;

#[async_trait]
impl Runner for ReadFile {
    fn normalise(&self, arguments: &mut Value) {
        super::normalise_path(arguments);
    }

    fn asks_by_default(&self, _: &Map<String, Value>, _: &Conversation) -> bool {
        false
    }

    async fn run(
        &self,
        arguments: Map<String, Value>,
        context: &Context<'_>,
    ) -> Result<Output, ToolError> {
        let Arguments { path, offset, limit, raw } = typed(arguments)?;
        let location = Location::parse(&path).map_err(ToolError::ForModel)?;
        let request = PageRequest {
            first: offset.unwrap_or(1).max(1),
            max_lines: limit.unwrap_or(usize::MAX),
            tokens: context.result_tokens,
        };
        let page = context.tree.page(&path, raw.unwrap_or_default(), request).await;
        let (text, position) = match page.map_err(ToolError::ForModel)? {
            Page::Text(text, position) => (text, position),
            Page::Picture(image) => {
                return Ok(Output {
                    images: vec![image],
                    ..Output::text("The file is a picture.")
                });
            }
            Page::Unreadable(why) => {
                return Err(ToolError::ForModel(format!("The file cannot be read. {why}")));
            }
        };
        // The operator's own files are instructions. Anything may have been put in the workspace.
        let text = match location {
            Location::Instructions | Location::Skill { .. } => fence::defuse(&text),
            _ => fence::data("read_file", &text),
        };
        Ok(Output::text(format!("{text}\n{}", fence::note(&position))))
    }
}
