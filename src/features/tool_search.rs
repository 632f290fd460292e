//! `find_tools`: searches tools and skills by keyword. It records the matching on-demand tools in
//! the journal, so that the model is offered them from its next step. Of a match that the
//! policy denies it gives the reason, so that the person hears why.

use async_trait::async_trait;
use itertools::Itertools;
use schemars::JsonSchema;
use serde::Deserialize;
use teamhand_text::one_line;

use crate::{
    domain::{Event, fence},
    engine::{
        feature::Feature,
        tools::{
            Agents, Effect, HandlerResult, JsonObject, Offer, Purpose, Tool, ToolContext,
            ToolHandler, ToolOutput, ToolProperties, typed,
        },
    },
    features::skills::SessionSkills,
    text::ranking,
};

const MAX_TOOLS: usize = 8;
const MAX_SKILLS: usize = 5;
/// Limits the found tools that stay callable. The oldest go, so that the prompt stays small.
const MAX_OFFERED: usize = 32;
const AFTER_REFUSAL: &str =
    "If the request needs a forbidden tool, tell the person why, and do not work around it.";

pub struct ToolSearchFeature;

impl Feature for ToolSearchFeature {
    fn tools(&self) -> Vec<Tool> {
        let description = "Search for more tools and skills, by name or by need. You can call the matching tools from your next step on.";
        let properties = ToolProperties::internal(Offer::Always, Agents::IfListed)
            .with_purpose(Purpose::Control);
        vec![Tool::built_in::<Arguments>(("find_tools", description), properties, FindTools)]
    }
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
        let tools: Vec<_> = gate
            .registry
            .all()
            .filter(|it| !gate.is_hidden(it) || gate.forbidding_rule(it).is_some())
            .collect();
        let mut skills = context.state::<SessionSkills>()?.visible(context.conversation);
        skills.retain(|_| gate.has("load_skill"));
        let mut found_tools =
            ranking::best(&tools, |tool| (tool.name(), &tool.spec.description), query, MAX_TOOLS);
        let found_skills =
            ranking::best(&skills, |skill| (&skill.name, &skill.description), query, MAX_SKILLS);
        if found_tools.is_empty() && found_skills.is_empty() {
            let advice = "Nothing matches. Try other words, in English too, or a server's name.";
            return Ok(ToolOutput::text(advice));
        }

        let denial = |tool: &Tool| gate.forbidding_rule(tool);
        // Only the best match is audited, since the model may not have wanted the others.
        let audit = found_tools.first().and_then(|tool| {
            let (number, rule) = denial(tool)?;
            Some(Effect::Denied { tool: tool.name().into(), rule: rule.name(number) })
        });
        let refusals =
            found_tools.iter().filter_map(|it| Some(denial(it)?.1.refusal(it.name()))).join("\n");
        found_tools.retain(|tool| denial(tool).is_none());
        let tool_entries = found_tools.iter().map(|it| (&it.spec.name, &it.spec.description));
        let skill_entries = found_skills.iter().map(|it| (&it.name, &it.description));
        let sections = [
            section("Tools that you can now call:", tool_entries),
            section("Skills, for load_skill:", skill_entries),
            (!refusals.is_empty()).then(|| format!("{refusals}\n{AFTER_REFUSAL}")),
        ];
        let text = sections.iter().flatten().join("\n");
        let output = ToolOutput { effects: audit.into_iter().collect(), ..ToolOutput::text(text) };

        let before = &context.conversation.offered;
        let on_demand = found_tools.iter().filter(|it| it.properties.offer == Offer::OnDemand);
        let found: Vec<_> = on_demand.map(|tool| tool.name().to_owned()).collect();
        if found.iter().all(|name| before.contains(name)) {
            return Ok(output);
        }
        let mut names: Vec<_> =
            before.iter().filter(|name| !found.contains(name)).chain(&found).cloned().collect();
        names.drain(..names.len().saturating_sub(MAX_OFFERED));
        Ok(output.with(Effect::Record(Event::ToolsOffered { names }.into())))
    }
}

/// Lists names with their descriptions under a heading. None if there are none.
fn section<'e>(
    heading: &str,
    entries: impl Iterator<Item = (&'e String, &'e String)>,
) -> Option<String> {
    let list = entries.map(|(name, about)| format!("{name}: {}", one_line(about, 200))).join("\n");
    (!list.is_empty()).then(|| format!("{heading}\n{}", fence::data("find_tools", &list)))
}
