//! Shortens a long conversation's prompt: has a model summarise the older turns, and records the
//! result in the session's journal. The journal still keeps every earlier event.

mod cut;
mod head;
mod summary;
#[cfg(test)]
mod tests;

use teamhand_llm::{ConfiguredModel, Message};

use self::{cut::Cut, summary::SummaryRequest};
use super::{feature_states::FeatureStates, models::Models, prompt::PromptSize};
use crate::{
    domain::{Conversation, Event, Summarised},
    engine::session::ActiveSession,
    text::tokens,
};

/// With fewer tokens left for messages, the system message and the tools alone fill the window.
const MIN_MESSAGE_TOKENS: u64 = 200;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum CompactionReason<'a> {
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

/// Divides the prompt's token budget for messages. Together the parts take about half of it, so
/// that many steps pass before the next compaction.
#[derive(Clone, Copy)]
struct TokenShares(u64);

impl TokenShares {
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

/// Compacts one prompt for one model.
pub struct Compactor<'c> {
    pub models: Models<'c>,
    pub features: &'c FeatureStates,
    pub model: &'c ConfiguredModel,
    pub size: PromptSize,
}

impl Compactor<'_> {
    pub async fn compact(
        &self,
        session: &mut ActiveSession<'_>,
        reason: CompactionReason<'_>,
    ) -> anyhow::Result<Compaction> {
        let Self { model, size, .. } = *self;
        let worth_saving = size.estimated(size.tokens / 10);
        let limit = match reason {
            CompactionReason::Routine => {
                // After a try that saved too little, wait until there is enough that is new.
                let skipped_at = session.state().compaction_skipped_at.unwrap_or_default();
                if size.tokens
                    <= model.prompt_limit().max(skipped_at.saturating_add(skipped_at / 10))
                {
                    return Ok(Compaction::Skipped);
                }
                model.prompt_limit()
            }
            // Either the window or our estimate is wrong, so go by what was refused.
            CompactionReason::Overflow => model.prompt_limit().min(size.tokens / 4 * 3),
            CompactionReason::Asked { .. } => model.prompt_limit(),
        };
        let shares =
            TokenShares(size.estimated(limit).saturating_sub(size.fixed).max(MIN_MESSAGE_TOKENS));
        let (latest_turns, min_saving) = match reason {
            CompactionReason::Routine => (shares.latest_turns(), worth_saving),
            CompactionReason::Overflow => (shares.latest_turns(), 1),
            CompactionReason::Asked { .. } => (shares.latest_turns().min(size.messages / 4), 1),
        };

        let mut state = session.state().clone();
        let turns = state.messages.split_off(usize::from(state.summary.is_some()));
        let Cut { middle, tail } = cut::cut(&turns, latest_turns, shares.whole_tail());
        let saves_enough =
            |kept: &[Message]| tokens::in_messages(kept) + min_saving <= size.messages;
        if !saves_enough(&tail) {
            return Ok(skip(session, size.tokens));
        }

        let mut by = Summarised::Nothing;
        if !middle.is_empty() {
            let focus = if let CompactionReason::Asked { focus } = reason { focus } else { "" };
            let job = SummaryRequest {
                earlier: state.summary.as_deref(),
                turns: middle,
                focus,
                tokens: shares.summary(),
            };
            let Some((summary, how)) =
                summary::summarise(self, session, size.estimated(limit), &job).await?
            else {
                return Ok(Compaction::Interrupted);
            };
            (state.summary, by) = (Some(summary), how);
        }
        state.messages = head::message(&state, &tail, shares).into_iter().chain(tail).collect();
        if !saves_enough(&state.messages) {
            return Ok(skip(session, size.tokens));
        }

        let (from, to) = (size.tokens, size.fixed + tokens::in_messages(&state.messages));
        // What happened while the summary was written, such as paying for it, is kept.
        let Conversation { messages, summary, .. } = state;
        let mut state = session.state().clone();
        (state.messages, state.summary) = (messages, summary);
        let state = Box::new(state.into());
        session.journal.record(Event::Compacted { by, from_tokens: from, to_tokens: to, state });
        Ok(Compaction::Done { from, to })
    }
}

fn skip(session: &mut ActiveSession<'_>, tokens: u64) -> Compaction {
    session.journal.record(Event::CompactionSkipped { tokens });
    Compaction::Skipped
}
