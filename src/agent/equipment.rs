//! What a step has to work with: its tools, its skills and its files.

use std::sync::Arc;

use super::{Work, prompt::within, waiting::OnShutdown};
use crate::{
    session::{Conversation, Event, LoadedSkill, OwnSkills, fence},
    skills::{Own, key},
    store::NewSkill,
    text::one_line,
    tools::load_skill,
    workspace::Tree,
};

const BYTES_FOR_OWN_SKILLS: usize = 2_000;

impl<'a> Work<'a> {
    /// Brings the gate up to date, waiting for the servers of the tools that are `wanted` or have
    /// open calls. None if it was interrupted.
    pub(super) async fn refresh_tools(
        &mut self,
        mut wanted: Vec<String>,
    ) -> anyhow::Result<Option<()>> {
        self.skills_are_fresh = false;
        let (toolbox, conversation) = (&self.agent.toolbox, self.journal.snapshot());
        // A reply that calls tools is kept only if they are found.
        let on_shutdown =
            if wanted.is_empty() { OnShutdown::Drop } else { OnShutdown::FinishInChat };
        wanted.extend(conversation.calls.iter().map(|open| open.call.name.clone()));
        let gate = toolbox.gate(self.gate.asker.clone(), &conversation, &wanted);
        let gate = self.wait_if_slow(gate, on_shutdown).await?;
        Ok(gate.map(|gate| self.gate = Arc::new(gate)))
    }

    pub(super) fn tree(&self) -> Tree<'a> {
        let agent = self.agent;
        Tree {
            store: &agent.store,
            session: self.journal.session(),
            audience: self.audience.clone(),
            knowledge: &agent.knowledge,
            readable: self.readable.clone(),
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

    /// What a subagent starts with: its definition's skills, and those that the person assigned to it.
    pub(super) fn skills_of_role(&self) -> Vec<&str> {
        let Some(role) = self.role() else { return Vec::new() };
        let assigned = self.skills.own().iter().filter(|it| it.agent.as_ref() == Some(&role.name));
        role.skills.iter().chain(assigned.map(|it| &it.skill.name)).map(String::as_str).collect()
    }

    /// A worker can outlast a run, and the person can change their skills meanwhile.
    pub(super) async fn refresh_own_skills(&mut self) -> anyhow::Result<()> {
        if !std::mem::replace(&mut self.skills_are_fresh, true) {
            self.journal.flush_news().await?;
            let in_use = self.agent.store.skills_in_use(&self.audience).await?;
            self.skills = self.skills.with_own(Own::all(in_use.own));
        }
        Ok(())
    }

    /// It can be loaded from the next step on.
    pub(super) fn keep_skill(&mut self, new: NewSkill) {
        let mut own = self.skills.own().to_vec();
        own.retain(|it| key(&it.skill.name) != new.name);
        own.extend(Own::new(&new.package, new.agent.clone()));
        own.sort_by_key(|it| key(&it.skill.name));
        self.skills = self.skills.with_own(own);
        self.journal.save_skill(new);
    }

    /// The system message is the same for everyone, so a person's own skills are named in the
    /// conversation. None if the model knows them already.
    pub(super) fn news_of_skills(&mut self) -> Option<String> {
        let (now, Conversation { own_skills: before, skills: loaded, .. }) =
            (self.own_skills(), self.state());
        if now == *before {
            return None;
        }
        let mut news = Vec::from_iter((now.list != before.list).then(|| match now.list.as_str() {
            "" => "This person has no skills of their own here now.".to_owned(),
            list => list.to_owned(),
        }));
        news.extend(loaded.iter().filter(|skill| before.outdates(&now, skill)).map(|skill| {
            format!(
                "What you loaded as {} no longer holds. Load it again if it is listed.",
                skill.name
            )
        }));
        self.journal.record(Event::OwnSkillsChanged(now));
        (!news.is_empty()).then(|| fence::note(&news.join("\n")))
    }

    fn own_skills(&self) -> OwnSkills {
        let is_used = |it: &&Own| self.skills.get(&it.skill.name).is_some_and(|it| it.is_personal);
        let used = || self.skills.own().iter().filter(is_used);
        let listed: Vec<_> = used().filter(|it| it.skill.model_may_invoke).collect();
        let each = (BYTES_FOR_OWN_SKILLS / listed.len().max(1)).saturating_sub(40).clamp(80, 300);
        let lines = listed.iter().map(|Own { skill, agent, .. }| {
            let agent = agent.as_ref().map(|name| format!(" (agent: {name})")).unwrap_or_default();
            format!("{}{agent}: {}", skill.name, one_line(&skill.description, each))
        });
        let list = match within(BYTES_FOR_OWN_SKILLS, lines) {
            none if none.is_empty() => none,
            lines => format!("This person's own skills, for load_skill, are now:{lines}"),
        };
        OwnSkills {
            list,
            digests: used().map(|it| (it.skill.name.clone(), it.digest.clone())).collect(),
        }
    }
}
