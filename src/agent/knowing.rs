//! Which of the team's documents a run may read, and how its answer cites them.

use std::time::Duration;

use rust_i18n::t;
use teamhand_protocol::{Adapter, RoomKind, Standing};

use super::{Agent, Work};
use crate::{
    gateway::{Audience, look_up},
    knowledge::{
        Readable,
        citations::{self, Numbering},
    },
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
            || look_up(adapter, &person.user, TIME_FOR_THE_DIRECTORY)
                .await
                .is_ok_and(|profile| matches!(profile.standing, Standing::Member | Standing::Bot));
        self.knowledge.collections.open_to(audience, is_member && room != RoomKind::Shared)
    }
}

impl Work<'_> {
    /// The answer as its reader gets it.
    pub(super) fn with_sources(&self, answer: &str) -> String {
        let state = self.state();
        let was_shown = |name: &str| {
            let name = name.to_lowercase();
            let given = state.messages.iter().filter_map(|message| match message {
                Message::User { text, .. } => Some(text),
                Message::Tool(result) => Some(&result.text),
                Message::Assistant(_) => None,
            });
            let mut given = given.chain(state.sources.iter().map(|source| &source.name));
            given.any(|text| text.to_lowercase().contains(&name))
        };
        let has_searched = !state.sources.is_empty()
            || state.run.as_ref().is_some_and(|run| run.done.contains_key("knowledge_search"));
        let mut numbering = Numbering::new(&state.sources);
        let text = match has_searched {
            true => numbering.push(&citations::without_invented(answer, was_shown), true),
            false => numbering.push(answer, true),
        };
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
