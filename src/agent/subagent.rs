//! What is different for a session that is a subagent: how it starts, and who hears how it ends.

use std::sync::Arc;

use rust_i18n::t;

use super::Work;
use crate::{
    model::Message,
    session::{Brief, Event, Outcome, Said, fence},
    subagents::{Conclusion, Definition, State},
    text::clip,
};

impl Work<'_> {
    /// None for the agent that people talk to.
    pub(super) fn role(&self) -> Option<&Arc<Definition>> {
        self.gate.asker.lineage.last()
    }

    pub(super) async fn take_brief(&mut self, Brief { with, task, at, heritage }: Brief) {
        let mut skills = Vec::new();
        for name in self.skills_of_role() {
            skills.extend(self.skill_by_request(name).await);
        }
        self.open_conversation(with.clone(), None);
        self.ensure_run();
        let mut context = Vec::from_iter(self.news_of_preferences(heritage.preferences.clone()));
        context.extend(self.news_of_skills());
        for skill in skills {
            context.push(skill.text.clone());
            self.journal.record(Event::SkillLoaded(skill));
        }
        context.push(fence::note("Your task follows."));
        let said = Said::task(with, self.bound_message(task), at, context.join("\n"));
        self.journal.record(Event::Briefed { said, heritage });
    }

    /// Whether it was cancelled, and nobody has asked it to go on since.
    pub(super) fn is_cancelled(&self) -> bool {
        self.state().conclusion.as_ref().is_some_and(|it| it.state == State::Cancelled)
    }

    pub(super) fn conclude_as(&mut self, state: State, text: String) {
        self.journal.record(Event::Concluded(Conclusion { state, text }));
    }

    pub(super) fn conclude_cancelled(&mut self) {
        let cut_off =
            self.state().calls.iter().map(|open| t!("subagents.cut_off", tool = open.call.name));
        let text: Vec<_> = [t!("subagents.was_cancelled")].into_iter().chain(cut_off).collect();
        self.conclude_as(State::Cancelled, text.join(" "));
    }

    /// A person has settled the call that a cancellation cut off. That is news for the parent, and
    /// no reason to take the task up again.
    pub(super) fn stay_cancelled(&mut self) {
        let news = match self.state().messages.last() {
            Some(Message::User { text, .. }) => fence::without_tags(text),
            _ => String::new(),
        };
        self.conclude_as(
            State::Cancelled,
            format!("{}\n\n{}", t!("subagents.was_cancelled"), clip(&news, 4_000)),
        );
        self.end_run(Outcome::Stopped);
    }
}
