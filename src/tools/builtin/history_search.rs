//! `history_search`: looks through the person's past conversations.

use async_trait::async_trait;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::{built_in, typed};
use crate::{
    config::Offer,
    search::history,
    session::{Conversation, fence},
    text::tokens,
    tools::{Context, Nature, Output, Runner, Tool, ToolError},
};

pub fn tool() -> Tool {
    let description = "Search your past conversations with this person by keywords, in the language they were held in.";
    let parameters = json!({
        "type": "object",
        "properties": {"query": {"type": "string"}},
        "required": ["query"],
    });
    let about = ("history_search", description);
    built_in(about, parameters, Nature::ReadOnly, Offer::Always, HistorySearch)
}

#[derive(Deserialize)]
struct Arguments {
    query: String,
}

struct HistorySearch;

#[async_trait]
impl Runner for HistorySearch {
    fn asks_by_default(&self, _: &Map<String, Value>, _: &Conversation) -> bool {
        false
    }

    async fn run(
        &self,
        arguments: Map<String, Value>,
        context: &Context<'_>,
    ) -> Result<Output, ToolError> {
        let Arguments { query } = typed(arguments)?;
        let (store, audience) = (context.tree.store, &context.tree.audience);
        let found = history::find(store, audience, context.conversation, &query).await;
        let found = found.map_err(|error| {
            tracing::error!("cannot search the history: {error:#}");
            ToolError::ForModel("The history cannot be searched at the moment.".into())
        })?;
        let mut word = match found.passages.is_empty() {
            true => "Nothing matches. Try other words, or the other language.",
            false => "Best match first.",
        }
        .to_owned();
        if !audience.sees_other_rooms() {
            word += " Only this room was searched; in a DM, all of the person's rooms are.";
        }
        if !found.is_complete {
            word += " Some conversations are not indexed yet. Searching again covers more.";
        }
        if found.passages.is_empty() {
            return Ok(Output::text(fence::note(&word)));
        }
        let passages = found.passages.join("\n\n");
        let passages =
            fence::data("history_search", tokens::head(&passages, context.result_tokens));
        Ok(Output::text(format!("{passages}\n{}", fence::note(&word))))
    }
}
