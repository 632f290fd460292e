//! `find_tools`: searches tools and skills by keyword. It records the matching on-demand tools in
//! the journal, so that the model is offered them from its next step.

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;
use teamhand_text::one_line;

use crate::{
    domain::{Event, fence},
    engine::{
        feature::Feature,
        tools::{
            Agents, Effect, HandlerResult, InEvaluation, JsonObject, Offer, ResultSource,
            SideEffects, Tool, ToolContext, ToolHandler, ToolOutput, ToolProperties, typed,
        },
    },
    features::skills::SessionSkills,
    text::ranking,
};

pub struct ToolSearchFeature;

impl Feature for ToolSearchFeature {
    fn tools(&self) -> Vec<Tool> {
        vec![tool()]
    }
}

const MAX_TOOLS: usize = 8;
const MAX_SKILLS: usize = 5;
/// Limits the found tools that stay offered. The oldest go, so a long conversation's prompt stays
/// small.
const MAX_OFFERED: usize = 32;

fn tool() -> Tool {
    let description = "Search for more tools and skills, by name or by need. You can call the matching tools from your next step on.";
    let properties = ToolProperties {
        side_effects: SideEffects::Idempotent,
        source: ResultSource::BuiltIn,
        offer: Offer::Always,
        asks: false,
        agents: Agents::IfListed,
        in_evaluation: InEvaluation::Runs,
    };
    Tool::built_in::<Arguments>(("find_tools", description), properties, FindTools)
}

#[derive(Deserialize, JsonSchema)]
struct Arguments {
    query: String,
}

struct FindTools;

#[async_trait]
impl ToolHandler for FindTools {
    fn searches_servers(&self) -> bool {
        true
    }

    async fn run(&self, arguments: JsonObject, context: &ToolContext<'_>) -> HandlerResult {
        let Arguments { query } = &typed(arguments)?;
        let gate = context.gate;
        let tools: Vec<_> = gate.registry.all().filter(|tool| !gate.is_hidden(tool)).collect();
        let skills = context.state::<SessionSkills>()?.visible(context.conversation);
        let found_tools =
            ranking::best(&tools, |tool| (tool.name(), &tool.spec.description), query, MAX_TOOLS);
        let found_skills =
            ranking::best(&skills, |skill| (&skill.name, &skill.description), query, MAX_SKILLS);
        if found_tools.is_empty() && found_skills.is_empty() {
            return Ok(ToolOutput::text(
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
            .filter(|tool| tool.properties.offer == Offer::OnDemand)
            .map(|tool| tool.name().to_owned());
        let found: Vec<_> = on_demand.collect();
        let output = ToolOutput::text(text.join("\n"));
        if found.iter().all(|name| before.contains(name)) {
            return Ok(output);
        }
        let mut names: Vec<_> =
            before.iter().filter(|name| !found.contains(name)).chain(&found).cloned().collect();
        names.drain(..names.len().saturating_sub(MAX_OFFERED));
        Ok(output.with(Effect::Record(Event::ToolsOffered { names }.into())))
    }
}
