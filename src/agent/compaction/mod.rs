//! Makes room in the prompt. The journal keeps everything; only what the model is sent gets shorter.

mod cut;
mod head;
mod summary;

use rust_i18n::t;
use teamhand_protocol::Content;

use self::cut::Cut;
use super::Work;
use crate::{
    model::{Candidate, Message},
    session::{Conversation, Event, Summarised},
    text::tokens,
};

/// With less room than this, the system message and the tools alone fill the window.
const LEAST_ROOM: u64 = 200;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Reason<'a> {
    /// Only if the prompt is over the model's limit.
    Routine,
    /// The provider refused the prompt as too long.
    Overflow,
    Asked {
        focus: &'a str,
    },
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Compaction {
    Done { from: u64, to: u64 },
    Skipped,
    Interrupted,
}

/// How the room for messages is shared out. Together the parts take about half of it, so that
/// many steps pass before the next compaction.
#[derive(Clone, Copy)]
struct Room(u64);

impl Room {
    fn opening(self) -> u64 {
        (self.0 / 20).min(2_000)
    }

    fn request(self) -> u64 {
        self.0 / 8
    }

    fn summary(self) -> u64 {
        (self.0 / 6).min(4_000)
    }

    fn skills(self) -> u64 {
        self.0 / 6
    }

    fn latest_turns(self) -> u64 {
        self.0 / 4
    }

    /// For everything after the summary, when the newest step is large.
    fn whole_tail(self) -> u64 {
        self.0 / 2
    }
}

impl Work<'_> {
    pub(super) async fn compact_on_request(&mut self) -> anyhow::Result<()> {
        let focus = self.state().compaction_wanted.clone().unwrap_or_default();
        let by_model = self.state().compaction_by_model();
        self.stand_in_for_waiting_calls();
        let notice =
            match self.compact(self.models.first(), Reason::Asked { focus: &focus }).await? {
                Compaction::Done { from, to } => t!("session.compacted", from = from, to = to),
                Compaction::Skipped => t!("session.nothing_to_compact"),
                Compaction::Interrupted => return Ok(()),
            };
        if !by_model {
            self.journal.say(Content::Notice(notice.into()));
        }
        Ok(())
    }

    pub(super) async fn compact(
        &mut self,
        model: &Candidate,
        reason: Reason<'_>,
    ) -> anyhow::Result<Compaction> {
        let size = self.size();
        let worth_saving = size.estimated(size.tokens / 10);
        let limit = match reason {
            Reason::Routine => {
                // After a try that saved too little, wait until there is enough that is new.
                let skipped_at = self.state().compaction_skipped_at.unwrap_or_default();
                if size.tokens
                    <= model.prompt_limit().max(skipped_at.saturating_add(skipped_at / 10))
                {
                    return Ok(Compaction::Skipped);
                }
                model.prompt_limit()
            }
            // Either the window or our estimate is wrong, so go by what was refused.
            Reason::Overflow => model.prompt_limit().min(size.tokens / 4 * 3),
            Reason::Asked { .. } => model.prompt_limit(),
        };
        let room = Room(size.estimated(limit).saturating_sub(size.fixed).max(LEAST_ROOM));
        let (latest_turns, least_saving) = match reason {
            Reason::Routine => (room.latest_turns(), worth_saving),
            Reason::Overflow => (room.latest_turns(), 1),
            Reason::Asked { .. } => (room.latest_turns().min(size.messages / 4), 1),
        };

        let mut state = self.state().clone();
        let turns = state.messages.split_off(usize::from(state.summary.is_some()));
        let Cut { middle, tail } = cut::cut(&turns, latest_turns, room.whole_tail());
        let saves_enough =
            |kept: &[Message]| tokens::in_messages(kept) + least_saving <= size.messages;
        if !saves_enough(&tail) {
            return Ok(self.skip_compaction(size.tokens));
        }

        let mut by = Summarised::Nothing;
        if !middle.is_empty() {
            let focus = if let Reason::Asked { focus } = reason { focus } else { "" };
            let job = summary::Job {
                earlier: state.summary.as_deref(),
                turns: middle,
                focus,
                tokens: room.summary(),
            };
            let Some((summary, how)) = self.summarise(model, size.estimated(limit), &job).await?
            else {
                return Ok(Compaction::Interrupted);
            };
            (state.summary, by) = (Some(summary), how);
        }
        state.messages = head::message(&state, &tail, room).into_iter().chain(tail).collect();
        if !saves_enough(&state.messages) {
            return Ok(self.skip_compaction(size.tokens));
        }

        let (from, to) = (size.tokens, size.fixed + tokens::in_messages(&state.messages));
        // What happened while the summary was written, such as paying for it, is kept.
        let Conversation { messages, summary, .. } = state;
        let mut state = self.state().clone();
        (state.messages, state.summary) = (messages, summary);
        let state = Box::new(state.into());
        self.journal.record(Event::Compacted { by, from_tokens: from, to_tokens: to, state });
        Ok(Compaction::Done { from, to })
    }

    fn skip_compaction(&mut self, tokens: u64) -> Compaction {
        self.journal.record(Event::CompactionSkipped { tokens });
        Compaction::Skipped
    }
}
