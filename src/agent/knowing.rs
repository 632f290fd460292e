//! Which of the team's documents a run may read, and how its answer cites them.

use std::time::Duration;

use rust_i18n::t;
use teamhand_protocol::{Adapter, RoomKind, Standing};

use super::{Agent, Work};
use crate::{
    gateway::{Audience, look_up},
    knowledge::{Readable, citations::Numbering, without_inventions},
    model::Message,
};

const TIME_FOR_THE_DIRECTORY: Duration = Duration::from_secs(5);

impl Agent {
    /// What is open to the team is closed to guests, outsiders and rooms that are shared with them.
    pub(super) async fn readable(
        &self,
        adapter: &dyn Adapter,
        audience: &Audience,
        room: RoomKind,
    ) -> Readable {
        let person = audience.person();
        let is_member = !self.access.may_admit_as_stranger(person)
            || look_up(adapter, person, TIME_FOR_THE_DIRECTORY)
                .await
                .is_ok_and(|profile| matches!(profile.standing, Standing::Member | Standing::Bot));
        self.knowledge.collections.open_to(audience, is_member && room != RoomKind::Shared)
    }
}

impl Work<'_> {
    /// The answer as its reader gets it.
    pub(super) fn with_sources(&self, answer: &str) -> String {
        let state = self.state();
        let has_searched = !state.sources.is_empty()
            || state.run.as_ref().is_some_and(|run| run.done.contains_key("knowledge_search"));
        let mut text = answer.to_owned();
        if has_searched {
            let shown = state.messages.iter().filter_map(|message| match message {
                Message::User { text, .. } => Some(text.as_str()),
                Message::Tool(result) => Some(&result.text),
                Message::Assistant(_) => None,
            });
            let retrieved = Vec::from_iter(state.sources.iter().map(|source| source.name.as_str()));
            text = without_inventions(answer, &Vec::from_iter(shown), &retrieved);
        }
        // A subagent's marks stay, for its parent to cite in turn.
        if self.role().is_some() {
            return text;
        }
        let mut numbering = Numbering::new(&state.sources);
        let text = numbering.push(&text, true);
        let mut list = numbering.list();
        if !list.is_empty() {
            self.agent.hooks.iter().for_each(|hook| hook.after_tool(&mut list));
        }
        match text.trim().is_empty() {
            true => t!("knowledge.nothing").into(),
            false => text + &list,
        }
    }
}
