//! `find_tools`: brings on-demand tools into the prompt.

use std::cmp::Reverse;

use async_trait::async_trait;
use serde_json::{Map, Value, json};

use super::built_in;
use crate::{
    config::Offer,
    session::{Event, fence},
    text::one_line,
    tools::{Context, Effect, Nature, Output, Runner, Tool, ToolError},
};

const MOST_FOUND: usize = 8;
/// The ones found longest ago make way, so that a long conversation's prompt stays small.
const MOST_OFFERED: usize = 32;

pub fn tool() -> Tool {
    let description = "Search for more tools by name, server or need. You can call the matches from \
        your next step on.";
    let parameters = json!({"type": "object", "properties": {"query": {"type": "string"}}, "required": ["query"]});
    built_in(("find_tools", description), parameters, Nature::Idempotent, Offer::Always, FindTools)
}

struct FindTools;

#[async_trait]
impl Runner for FindTools {
    async fn run(
        &self,
        arguments: Map<String, Value>,
        context: &Context<'_>,
    ) -> Result<Output, ToolError> {
        let query = arguments.get("query").and_then(Value::as_str).unwrap_or_default();
        let gate = context.gate;
        let usable = || gate.registry.all().filter(|tool| !gate.policy.denies(tool));
        let found = match usable().find(|tool| tool.name() == query.trim()) {
            Some(named) => vec![named],
            None => ranked(usable(), query),
        };
        if found.is_empty() {
            let on_demand = usable().filter(|tool| tool.offer == Offer::OnDemand);
            let names: Vec<_> = on_demand.map(Tool::name).take(60).collect();
            return Ok(Output::text(format!(
                "Nothing matches. Search for one of: {}",
                names.join(", ")
            )));
        }

        let before = &context.conversation.offered;
        let new = found
            .iter()
            .filter(|tool| tool.offer == Offer::OnDemand && !before.contains(&tool.spec.name));
        let mut names: Vec<_> =
            before.iter().cloned().chain(new.map(|tool| tool.name().to_owned())).collect();
        names.drain(..names.len().saturating_sub(MOST_OFFERED));
        let lines: Vec<_> = found
            .iter()
            .map(|tool| format!("{}: {}", tool.name(), one_line(&tool.spec.description, 160)))
            .collect();
        let text = format!("You can now call:\n{}", fence::data("find_tools", &lines.join("\n")));
        Ok(Output {
            effect: (names != *before)
                .then(|| Effect::Record(Event::ToolsOffered { names }.into())),
            ..Output::text(text)
        })
    }
}

fn ranked<'t>(tools: impl Iterator<Item = &'t Tool>, query: &str) -> Vec<&'t Tool> {
    let terms = terms(query);
    let score = |tool: &Tool| -> usize {
        let (name, description) =
            (tool.name().to_lowercase(), tool.spec.description.to_lowercase());
        let of = |term: &String| {
            3 * usize::from(name.contains(term)) + usize::from(description.contains(term))
        };
        terms.iter().map(of).sum()
    };
    let mut scored: Vec<_> =
        tools.map(|tool| (score(tool), tool)).filter(|(score, _)| *score > 0).collect();
    scored.sort_by_key(|(score, _)| Reverse(*score));
    scored.into_iter().take(MOST_FOUND).map(|(_, tool)| tool).collect()
}

/// Words without a plural ending, and pairs of characters where a script has no spaces.
fn terms(query: &str) -> Vec<String> {
    let query = query.to_lowercase();
    let words = query.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| word.len() > 1);
    let words = words.map(|word| {
        word.strip_suffix('s').filter(|stem| stem.len() > 2).unwrap_or(word).to_owned()
    });
    let characters: Vec<_> = query.chars().collect();
    let pairs = characters
        .windows(2)
        .filter(|pair| pair.iter().all(|c| !c.is_ascii() && c.is_alphabetic()));
    words.chain(pairs.map(String::from_iter)).take(64).collect()
}
