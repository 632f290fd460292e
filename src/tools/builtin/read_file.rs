//! `read_file`: pages through a stored file.

use async_trait::async_trait;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::{built_in, typed};
use crate::{
    config::Offer,
    session::{Conversation, fence},
    text::Pages,
    tools::{Context, Nature, Output, Runner, Tool, ToolError},
    workspace::{
        Location,
        reading::{self, Reading},
    },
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
        let bytes = context.tree.read(&path).await.map_err(ToolError::ForModel)?;
        let reading = match raw {
            Some(true) => reading::read_raw(&location.path(), bytes).await,
            _ => reading::read(&location.path(), bytes).await,
        };
        let content = match reading {
            Reading::Text(ref text) => text,
            Reading::Document(ref document) => &document.markdown,
            Reading::Picture(image) => {
                return Ok(Output {
                    images: vec![image],
                    ..Output::text("The file is a picture.")
                });
            }
            Reading::Unreadable(why) => {
                return Err(ToolError::ForModel(format!("The file cannot be read. {why}")));
            }
        };
        let first = offset.unwrap_or(1).max(1);
        let (text, position) =
            Pages::of(content).page(first, limit.unwrap_or(usize::MAX), context.result_tokens);
        // The operator's own files are instructions. Anything may have been put in the workspace.
        let text = match location {
            Location::Instructions | Location::Skill { .. } => fence::defuse(&text),
            _ => fence::data("read_file", &text),
        };
        Ok(Output::text(format!("{text}\n{}", fence::note(&position))))
    }
}
