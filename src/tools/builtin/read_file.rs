//! `read_file`: pages through a stored file.

use async_trait::async_trait;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::{built_in, typed};
use crate::{
    config::Offer,
    session::fence,
    text::tokens,
    tools::{Context, Nature, Output, Runner, Tool, ToolError},
    workspace::{
        Location,
        reading::{self, Reading},
    },
};

/// A longer line counts as several, so that a file of one huge line can be paged too.
const TOKENS_IN_A_LINE: u64 = 100;

pub fn tool() -> Tool {
    let description = "Read a file under /workspace/, /skills/ or /memories/. `offset` is the first line, from 1; `limit` is how many lines. Documents come as Markdown; `raw` gives CSV or HTML source.";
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

pub struct Pages<'a> {
    lines: Vec<&'a str>,
}

impl<'a> Pages<'a> {
    pub fn of(text: &'a str) -> Self {
        let mut lines = Vec::new();
        for mut rest in text.split_inclusive('\n') {
            while !rest.is_empty() {
                let line = tokens::head(rest, TOKENS_IN_A_LINE);
                lines.push(line);
                rest = &rest[line.len()..];
            }
        }
        Self { lines }
    }

    pub fn count(&self) -> usize {
        self.lines.len()
    }

    /// The lines from `first` on, as many as fit and at least one, and a word on where they end.
    pub fn page(&self, first: usize, most: usize, mut room: u64) -> (String, String) {
        let rest = self.lines.get(first - 1..).unwrap_or_default();
        let fitting = rest.iter().take(most).take_while(|line| {
            room.checked_sub(tokens::in_text(line)).map(|left| room = left).is_some()
        });
        let shown = &rest[..fitting.count().max(1).min(rest.len())];
        let (next, total) = (first + shown.len(), self.lines.len());
        let position = match (shown.len(), next <= total) {
            (0, _) => format!("The file has only {total} lines."),
            (_, true) => {
                format!("Lines {first} to {} of {total}. Read on with offset {next}.", next - 1)
            }
            (_, false) => format!("Lines {first} to {total}: the end of the file."),
        };
        (shown.concat(), position)
    }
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
