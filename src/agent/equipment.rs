//! What a step has to work with: its tools, its skills and its files.

use std::sync::Arc;

use super::{Work, waiting::OnShutdown};
use crate::{session::LoadedSkill, tools::load_skill, workspace::Tree};

impl<'a> Work<'a> {
    /// Brings the gate up to date, waiting for the servers of the tools that are `wanted` or have
    /// open calls. None if it was interrupted.
    pub(super) async fn refresh_tools(
        &mut self,
        mut wanted: Vec<String>,
    ) -> anyhow::Result<Option<()>> {
        let (toolbox, conversation) = (&self.agent.toolbox, self.journal.snapshot());
        wanted.extend(conversation.calls.iter().map(|open| open.call.name.clone()));
        let gate = toolbox.gate(self.gate.asker.clone(), &conversation, &wanted);
        let gate = self.wait_if_slow(gate, OnShutdown::Drop).await?;
        Ok(gate.map(|gate| self.gate = Arc::new(gate)))
    }

    pub(super) fn tree(&self) -> Tree<'a> {
        let agent = self.agent;
        Tree {
            store: &agent.store,
            audience: self.audience.clone(),
            instructions: agent.prompts.instructions(),
            skills: self.skills.clone(),
            loaded: self.state().skills.iter().map(|skill| skill.name.clone()).collect(),
            limits: &agent.limits,
        }
    }

    /// For `!skill`, which also reaches the skills that the model may not load.
    pub(super) async fn skill_by_request(&self, name: &str) -> Option<LoadedSkill> {
        Some(load_skill(self.skills.get(name)?, &self.gate, self.result_tokens()).await)
    }
}
