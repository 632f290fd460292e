//! `knowledge_search`: searches the team's documents, which may call the retrieval models. Returns
//! passages in tags (`fence`) that mark them as data, and records their sources for citation.

use async_trait::async_trait;
use itertools::Itertools;
use schemars::JsonSchema;
use serde::Deserialize;
use teamhand_text::one_line;

use super::{
    DocumentInfo, Passage,
    chunks::Chunk,
    context::{SessionKnowledge, document_path},
    search::Degradation,
};
use crate::{
    domain::{Event, fence},
    engine::{
        tools::{
            Agents, Effect, HandlerResult, InEvaluation, JsonObject, Offer, Purpose, ResultSource,
            SideEffects, Tool, ToolContext, ToolHandler, ToolOutput, ToolProperties, typed,
        },
        workspace::store_failed,
    },
    text::tokens,
};

const MAX_PASSAGES: usize = 6;
const NOTHING: &str = "Nothing matches. Try other words, or the other language. If that finds \
nothing either, tell the person that the team's documents do not cover it.";
const NOTHING_OVERHEARD: &str = "Nothing matches. Try other words once, and then call stay_silent.";
const ADVICE: &str = "Best match first; some may be beside the point. read_file gives the section \
around one. Search again with other words if these do not answer, and say so if nothing does. After \
each claim, put the mark of the passage that supports it, exactly as in";

pub const SEARCH_TOOL: &str = "knowledge_search";

pub fn tool() -> Tool {
    let description = "Search the team's own documents, such as policies and runbooks. Use it before you answer about the company.";
    let properties = ToolProperties {
        purpose: Purpose::Work,
        side_effects: SideEffects::ReadOnly,
        source: ResultSource::BuiltIn,
        offer: Offer::Always,
        asks: false,
        is_destructive: false,
        vouches_for_addresses: true,
        agents: Agents::IfListed,
        in_evaluation: InEvaluation::Recorded,
    };
    Tool::built_in::<Arguments>((SEARCH_TOOL, description), properties, KnowledgeSearch)
}

#[derive(Deserialize, JsonSchema)]
struct Arguments {
    query: String,
}

struct KnowledgeSearch;

#[async_trait]
impl ToolHandler for KnowledgeSearch {
    async fn run(&self, arguments: JsonObject, context: &ToolContext<'_>) -> HandlerResult {
        let Arguments { query } = typed(arguments)?;
        let SessionKnowledge { knowledge, readable, .. } = context.state()?;
        let found = knowledge.search(readable, &query, MAX_PASSAGES).await.map_err(store_failed)?;
        found.degradations.iter().for_each(Degradation::log);
        let Some(best) = found.passages.first() else {
            let advice =
                if context.gate.caller.is_listening() { NOTHING_OVERHEARD } else { NOTHING };
            return Ok(ToolOutput::text(fence::note(advice)));
        };

        let (mut shown, mut sources, mut room) = (Vec::new(), Vec::new(), context.result_tokens);
        for passage in &found.passages {
            let text = quote(passage);
            if tokens::in_text(&text) > room && !shown.is_empty() {
                break;
            }
            shown.push(fence::data("knowledge_search", tokens::head(&text, room)));
            room = room.saturating_sub(tokens::in_text(&text));
            sources.push(passage.citation());
        }
        let advice = format!("{ADVICE} {}. The list of sources is added for you.", best.id);
        shown.push(fence::note(&advice));
        let retrieved = Effect::Record(Event::Retrieved { sources }.into());
        Ok(ToolOutput::text(shown.join("\n")).with(retrieved))
    }
}

fn quote(Passage { id, document, document_info, chunk, .. }: &Passage) -> String {
    let Chunk { heading, page, first_line, line_count, text } = chunk;
    let DocumentInfo { name, added_by, .. } = document_info;
    let about = [
        Some(one_line(name, 200)),
        Some(heading.clone()).filter(|heading| !heading.is_empty()),
        page.map(|page| format!("page {page}")),
        added_by.as_ref().map(|person| format!("added by {}", one_line(&person.name, 60))),
    ];
    let about = about.into_iter().flatten().join(" | ");
    let path = document_path(*document);
    format!("{id} {about}\nSection: {path}, offset {first_line}, limit {line_count}\n{text}")
}
