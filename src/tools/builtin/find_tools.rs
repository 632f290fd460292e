//! `find_tools`: brings on-demand tools into the prompt, and finds skills that it does not list.

use async_trait::async_trait;
use serde_json::{Map, Value, json};

use super::built_in;
use crate::{
    config::Offer,
    session::{Conversation, Event, fence},
    text::{one_line, ranking},
    tools::{Context, Effect, Nature, Output, Runner, Tool, ToolError},
};

const MOST_TOOLS: usize = 8;
const MOST_SKILLS: usize = 5;
/// The ones found longest ago make way, so that a long conversation's prompt stays small.
const MOST_OFFERED: usize = 32;

pub fn tool() -> Tool {
    let description = "Search for more tools and skills, by name or by need. You can call the matching tools from your next step on.";
    let parameters = json!({"type": "object", "properties": {"query": {"type": "string"}}, "required": ["query"]});
    built_in(("find_tools", description), parameters, Nature::Idempotent, Offer::Always, FindTools)
}

struct FindTools;

#[async_trait]
impl Runner for FindTools {
    fn asks_by_default(&self, _: &Map<String, Value>, _: &Conversation) -> bool {
        false
    }

    async fn run(
        &self,
        arguments: Map<String, Value>,
        context: &Context<'_>,
    ) -> Result<Output, ToolError> {
        let query = arguments.get("query").and_then(Value::as_str).unwrap_or_default();
        let gate = context.gate;
        let tools: Vec<_> = gate.registry.all().filter(|tool| !gate.is_hidden(tool)).collect();
        let skills: Vec<_> = context.tree.visible_skills().collect();
        let found_tools =
            ranking::best(&tools, |tool| (tool.name(), &tool.spec.description), query, MOST_TOOLS);
        let found_skills =
            ranking::best(&skills, |skill| (&skill.name, &skill.description), query, MOST_SKILLS);
        if found_tools.is_empty() && found_skills.is_empty() {
            return Ok(Output::text(
                "Nothing matches. Try other words, in English too, or a server's name.",
            ));
        }

        let line =
            |name: &str, description: &str| format!("{name}: {}", one_line(description, 200));
        let tool_lines: Vec<_> =
            found_tools.iter().map(|tool| line(tool.name(), &tool.spec.description)).collect();
        let skill_lines: Vec<_> =
            found_skills.iter().map(|skill| line(&skill.name, &skill.description)).collect();
        let sections = [
            ("Tools that you can now call:", tool_lines),
            ("Skills, for load_skill:", skill_lines),
        ];
        let sections = sections.iter().filter(|(_, lines)| !lines.is_empty());
        let text: Vec<_> = sections
            .map(|(heading, lines)| {
                format!("{heading}\n{}", fence::data("find_tools", &lines.join("\n")))
            })
            .collect();

        let before = &context.conversation.offered;
        let on_demand = found_tools
            .iter()
            .filter(|tool| tool.offer == Offer::OnDemand)
            .map(|tool| tool.name().to_owned());
        let found: Vec<_> = on_demand.collect();
        let output = Output::text(text.join("\n"));
        if found.iter().all(|name| before.contains(name)) {
            return Ok(output);
        }
        let mut names: Vec<_> =
            before.iter().filter(|name| !found.contains(name)).chain(&found).cloned().collect();
        names.drain(..names.len().saturating_sub(MOST_OFFERED));
        Ok(output.with(Effect::Record(Event::ToolsOffered { names }.into())))
    }
}
