//! Checks that named subagents list only skills and tools that exist, and `clarify` only if they
//! may ask people questions.

use anyhow::{Context, bail};

use crate::{
    app::feature_list::FeatureParts,
    engine::{
        subagents::SubagentDefinition,
        tools::{ToolSet, Toolbox},
    },
    features::skills::Catalogue,
};

/// Fails on the first invalid subagent. `listed` are the MCP servers' tools, once they are known.
pub async fn check_subagents(
    parts: &FeatureParts,
    toolbox: &Toolbox,
    listed: Option<&[ToolSet]>,
) -> anyhow::Result<()> {
    for definition in parts.subagents.all() {
        let checked = check(definition, &*parts.skills.skills.current().await, toolbox, listed);
        checked.with_context(|| format!("the subagent in {}", definition.file.display()))?;
    }
    Ok(())
}

fn check(
    definition: &SubagentDefinition,
    skills: &Catalogue,
    toolbox: &Toolbox,
    listed: Option<&[ToolSet]>,
) -> anyhow::Result<()> {
    if let Some(name) = definition.skills.iter().find(|name| skills.get(name).is_none()) {
        bail!("there is no skill `{name}`. `teamhand skills list` shows the ones that load.");
    }
    if let Some(pattern) = definition.patterns().find(|it| !toolbox.may_match(it, listed)) {
        bail!(
            "`{pattern}` matches no tool. Correct or remove it; an MCP tool is named <server>__<tool>."
        );
    }
    if !definition.may_ask && definition.tools.iter().flatten().any(|it| it.pattern() == "clarify")
    {
        bail!("it lists `clarify`, but may not ask. Add `may_ask: true`.");
    }
    Ok(())
}
