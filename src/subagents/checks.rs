//! Checks the definitions against the skills and tools that there are.

use anyhow::{Context, bail};

use super::{Definition, Definitions};
use crate::{
    skills::{Catalogue, Skills},
    tools::{ToolSet, Toolbox},
};

impl Definitions {
    /// `listed` are the servers' tools. Until those are known, any name in a server's range passes.
    pub async fn check(
        &self,
        skills: &Skills,
        toolbox: &Toolbox,
        listed: Option<&[ToolSet]>,
    ) -> anyhow::Result<()> {
        for definition in self.all() {
            let checked = definition.check(&*skills.current().await, toolbox, listed);
            checked.with_context(|| format!("the subagent in {}", definition.file.display()))?;
        }
        Ok(())
    }
}

impl Definition {
    fn check(
        &self,
        skills: &Catalogue,
        toolbox: &Toolbox,
        listed: Option<&[ToolSet]>,
    ) -> anyhow::Result<()> {
        if let Some(name) = self.skills.iter().find(|name| skills.get(name).is_none()) {
            bail!("there is no skill `{name}`. `teamhand skills list` shows the ones that load.");
        }
        if let Some(pattern) = self.patterns().find(|it| !toolbox.may_match(it, listed)) {
            bail!(
                "`{pattern}` matches no tool. Correct or remove it; an MCP tool is named <server>__<tool>."
            );
        }
        if !self.may_ask && self.tools.iter().flatten().any(|it| it.pattern() == "clarify") {
            bail!("it lists `clarify`, but may not ask. Add `may_ask: true`.");
        }
        Ok(())
    }
}
