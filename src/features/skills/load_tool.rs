//! `load_skill`: returns a skill's instructions to the model, and records it as loaded, which makes
//! its tools and permitted MCP servers available from the next step.

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::{context::SessionSkills, fields::safe_name, skill::Skill};
use crate::{
    domain::{Event, LoadedSkill, fence},
    engine::tools::{
        Agents, Effect, Gate, HandlerResult, JsonObject, Offer, Purpose, Tool, ToolContext,
        ToolHandler, ToolOutput, ToolProperties, typed,
    },
    text::tokens,
};

const MAX_FILES_NAMED: usize = 60;

pub fn tool() -> Tool {
    let description =
        "Load a skill's instructions and tools. Do it before a task that the skill is for.";
    let properties =
        ToolProperties::internal(Offer::Always, Agents::IfListed).with_purpose(Purpose::Control);
    Tool::built_in::<Arguments>(("load_skill", description), properties, LoadSkill)
}

#[derive(Deserialize, JsonSchema)]
struct Arguments {
    name: String,
}

struct LoadSkill;

#[async_trait]
impl ToolHandler for LoadSkill {
    fn searches_servers(&self) -> bool {
        true
    }

    fn normalise(&self, arguments: &mut Value) {
        if let Some(name) = arguments["name"].as_str() {
            arguments["name"] = safe_name(name).into();
        }
    }

    async fn run(&self, arguments: JsonObject, context: &ToolContext<'_>) -> HandlerResult {
        let Arguments { name } = typed(arguments)?;
        let skill = context.state::<SessionSkills>()?.find(&name, context.conversation)?;
        let loaded = load(&skill, context.gate, context.result_tokens).await;
        let text = match context.conversation.messages.iter().any(|it| it.holds(&loaded.text)) {
            true => "It is loaded already; its instructions are above.".into(),
            false => loaded.text.clone(),
        };
        Ok(ToolOutput::text(text).with(Effect::Record(Event::SkillLoaded(loaded).into())))
    }
}

/// Renders a skill for the prompt. Its body is trusted as instructions, so it is not tagged as
/// data. `gate` holds the tools and decides which MCP servers are permitted.
pub async fn load(skill: &Skill, gate: &Gate, max_tokens: u64) -> LoadedSkill {
    let (name, files) = (&skill.name, skill.files().await);
    let body = tokens::head(&skill.body, max_tokens);
    let mut notes = Vec::new();
    if body.len() < skill.body.len() {
        let manifest = format!("/skills/{name}/SKILL.md");
        notes.push(format!("The instructions go on in {manifest}; read_file has them."));
    }
    let others: Vec<_> =
        files.iter().map(|(path, _)| path.as_str()).filter(|path| *path != "SKILL.md").collect();
    if !others.is_empty() {
        let more = if others.len() > MAX_FILES_NAMED { ", and more" } else { "" };
        let named = others[..others.len().min(MAX_FILES_NAMED)].join(", ");
        notes.push(format!("Its files under /skills/{name}/: {named}{more}; read_file has them."));
    }

    let mut tools: Vec<_> = skill.tools.iter().chain(&skill.allowed_tools).cloned().collect();
    if others.iter().any(|path| path.starts_with("scripts/")) {
        tools.push("run_skill_script".into());
        if gate.registry.get("run_skill_script").is_none() {
            notes.push("There is no sandbox here, so its scripts cannot run.".into());
        } else if !gate.has("run_skill_script") {
            notes.push("You may not run its scripts here.".into());
        }
    }
    let mut servers = Vec::new();
    for server in &skill.mcp_servers {
        match gate.servers.admit(server) {
            Ok(server) => servers.push(server),
            Err(why) => notes.push(why),
        }
    }
    // Tools of the skill's own servers are not known until those are connected, at the next step.
    if servers.is_empty() {
        let problem = |name: &String| match gate.registry.tools_named_by(name) {
            Ok(tools) if !tools.is_empty() && tools.iter().all(|tool| gate.is_hidden(tool)) => {
                Some(format!("Its tool {name} is not available."))
            }
            found => found.err(),
        };
        notes.extend(skill.tools.iter().filter_map(problem));
    } else if skill.tools.is_empty() {
        tools.extend(servers.iter().map(|server| format!("{}__*", server.name)));
    }

    let heading = fence::note(&format!("The skill {name}:"));
    let mut text = format!("{heading}\n{}", fence::escape_fences(body));
    let notes = gate.usable_advice(&notes.join(" "));
    text.extend((!notes.is_empty()).then(|| format!("\n{}", fence::note(&notes))));
    let Skill { max_rounds, is_personal, .. } = *skill;
    LoadedSkill { name: name.clone(), text, tools, servers, max_rounds, is_personal }
}
