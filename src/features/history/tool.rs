//! `history_search`: searches the person's past conversations. It counts as read-only, since all
//! that `search::find` writes is the search index, for turns that are not in it yet. The excerpts
//! are returned inside tags (`fence`) that mark them as data, not instructions.

use async_trait::async_trait;
use itertools::Itertools;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{search, withheld::Withholding};
use crate::{
    domain::{Event, fence},
    engine::tools::{
        Agents, Effect, HandlerResult, InEvaluation, JsonObject, Offer, Purpose, ResultSource,
        SideEffects, Tool, ToolContext, ToolError, ToolHandler, ToolOutput, ToolProperties, typed,
    },
    text::tokens,
};

pub fn tool() -> Tool {
    let description = "Search your past conversations with this person by keywords, in the language they were held in.";
    let properties = ToolProperties {
        purpose: Purpose::Personal,
        side_effects: SideEffects::ReadOnly,
        source: ResultSource::BuiltIn,
        offer: Offer::Always,
        asks: false,
        is_destructive: false,
        vouches_for_addresses: false,
        agents: Agents::IfListed,
        in_evaluation: InEvaluation::SearchesStore,
    };
    Tool::built_in::<Arguments>(("history_search", description), properties, HistorySearch)
}

#[derive(Deserialize, JsonSchema)]
struct Arguments {
    query: String,
}

struct HistorySearch;

#[async_trait]
impl ToolHandler for HistorySearch {
    async fn run(&self, arguments: JsonObject, context: &ToolContext<'_>) -> HandlerResult {
        let Arguments { query } = typed(arguments)?;
        let (store, audience) = (context.tree.store, &context.tree.audience);
        let asker = Some((context.platforms, &context.session.place));
        let withholding = &mut Withholding::new(store, audience, asker);
        let found = search::find(store, audience, context.conversation, &query, withholding).await;
        let found = found.map_err(|error| {
            tracing::error!("cannot search the history: {error:#}");
            ToolError::ForModel("The history cannot be searched at the moment.".into())
        })?;
        let mut note = match found.passages.is_empty() {
            true => "Nothing matches. Try other words, or the other language.",
            false => "Best match first.",
        }
        .to_owned();
        if !audience.sees_other_rooms() {
            note += " Only this room was searched; in a DM, all of the person's rooms are.";
        }
        if !found.is_complete {
            note += " Some conversations are not indexed yet. Searching again covers more.";
        }
        if found.passages.is_empty() {
            return Ok(ToolOutput::text(fence::note(&note)));
        }
        let passages = found.passages.join("\n\n");
        let passages =
            fence::data("history_search", tokens::head(&passages, context.result_tokens));
        let mut output = ToolOutput::text(format!("{passages}\n{}", fence::note(&note)));
        output = output.with_events(Event::addresses_read(found.addresses));
        let rooms = Vec::from_iter(withholding.sources.iter().unique().cloned());
        if !rooms.is_empty() {
            output = output
                .with(Effect::Record(Event::MessagesRead { rooms, messages: Vec::new() }.into()));
        }
        Ok(output)
    }
}
