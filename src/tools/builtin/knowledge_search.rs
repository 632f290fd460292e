//! `knowledge_search`: looks through the team's documents.

use async_trait::async_trait;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::{built_in, typed};
use crate::{
    config::Offer,
    knowledge::{Chunk, Passage, Shortfall, citations::Source},
    session::{Conversation, Event, fence},
    text::{one_line, tokens},
    tools::{Context, Effect, Nature, Output, Runner, Tool, ToolError},
    workspace::{Location, store_failed},
};

const MOST_PASSAGES: usize = 6;
const NOTHING: &str = "Nothing matches. Try other words, or the other language. If that finds \
nothing either, tell the person that the team's documents do not cover it.";
const ADVICE: &str = "Best match first; some may be beside the point. read_file gives the section \
around one. Search again with other words if these do not answer, and say so if nothing does. After \
each claim, put the mark of the passage that supports it, exactly as in";

pub fn tool() -> Tool {
    let description = "Search the team's own documents, such as policies and runbooks. Use it before you answer about the company.";
    let parameters = json!({
        "type": "object",
        "properties": {"query": {"type": "string"}},
        "required": ["query"],
    });
    let about = ("knowledge_search", description);
    built_in(about, parameters, Nature::ReadOnly, Offer::Always, KnowledgeSearch)
}

#[derive(Deserialize)]
struct Arguments {
    query: String,
}

struct KnowledgeSearch;

#[async_trait]
impl Runner for KnowledgeSearch {
    fn asks_by_default(&self, _: &Map<String, Value>, _: &Conversation) -> bool {
        false
    }

    async fn run(
        &self,
        arguments: Map<String, Value>,
        context: &Context<'_>,
    ) -> Result<Output, ToolError> {
        let (Arguments { query }, tree) = (typed(arguments)?, context.tree);
        let found = tree.knowledge.search(&tree.readable, &query, MOST_PASSAGES).await;
        let found = found.map_err(store_failed).map_err(ToolError::ForModel)?;
        found.shortfalls.iter().for_each(Shortfall::log);
        let Some(best) = found.passages.first() else {
            return Ok(Output::text(fence::note(NOTHING)));
        };

        let (mut shown, mut sources, mut room) = (Vec::new(), Vec::new(), context.result_tokens);
        for passage in &found.passages {
            let text = quote(passage);
            if tokens::in_text(&text) > room && !shown.is_empty() {
                break;
            }
            shown.push(fence::data("knowledge_search", tokens::head(&text, room)));
            room = room.saturating_sub(tokens::in_text(&text));
            sources.push(Source::of(passage));
        }
        shown.push(fence::note(&format!(
            "{ADVICE} {}. The list of sources is added for you.",
            best.id
        )));
        Ok(Output::text(shown.join("\n")).with(Effect::Record(Event::Retrieved { sources }.into())))
    }
}

fn quote(Passage { id, document, filing, chunk, .. }: &Passage) -> String {
    let Chunk { heading, page, first_line, line_count, text } = chunk;
    let about = [
        Some(one_line(&filing.name, 200)),
        Some(heading.clone()).filter(|heading| !heading.is_empty()),
        page.map(|page| format!("page {page}")),
        filing.added_by.as_ref().map(|person| format!("added by {}", one_line(&person.name, 60))),
    ];
    let about = Vec::from_iter(about.into_iter().flatten()).join(" | ");
    let path = Location::Knowledge(*document).path();
    format!("{id} {about}\nSection: {path}, offset {first_line}, limit {line_count}\n{text}")
}
