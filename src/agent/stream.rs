//! A reply's text as it arrives: through the hooks' filters, and on to whoever watches it grow.

use std::sync::Arc;

use teamhand_protocol::{Adapter, Progress, Waiter};

use super::{Work, drafts::Draft, hooks::Filters};
use crate::{knowledge::citations::Numbering, session::Conversation};

pub(super) struct Stream<'s> {
    adapter: &'s dyn Adapter,
    /// None for a subagent.
    waiter: Option<Waiter>,
    draft: Arc<Draft>,
    conversation: &'s Conversation,
    filters: Filters,
    numbering: Numbering<'s>,
    /// What the filters have let through.
    pub written: String,
    wrote_a_call: bool,
}

impl<'s> Stream<'s> {
    pub fn new<'w: 's>(work: &Work<'w>, conversation: &'s Conversation) -> Self {
        Self {
            adapter: work.adapter,
            waiter: work.role().is_none().then(|| work.waiter.clone()),
            draft: work.draft.clone(),
            conversation,
            filters: Filters::new(&work.agent.hooks),
            numbering: Numbering::new(&conversation.sources),
            written: String::new(),
            wrote_a_call: false,
        }
    }

    pub fn pass(&mut self, chunk: &str, is_last: bool) {
        let passed = self.filters.push(chunk, is_last);
        self.wrote_a_call = passed.held_a_call || (self.wrote_a_call && !passed.restart);
        if passed.restart {
            self.written.clear();
            self.numbering = Numbering::new(&self.conversation.sources);
            self.draft.restart();
            self.show(Progress::Discard);
        }
        self.written += &passed.text;
        let numbered = self.numbering.push(&passed.text, is_last);
        let shown = self.draft.extend(&numbered);
        if !shown.is_empty() {
            self.show(Progress::Text(shown.to_owned()));
        }
    }

    /// What was written, and whether a tool call was written as text.
    pub fn end(self) -> (String, bool) {
        self.draft.clear();
        (self.written, self.wrote_a_call)
    }

    fn show(&self, progress: Progress) {
        if let Some(waiter) = &self.waiter {
            self.adapter.show(waiter, progress);
        }
    }
}
