//! Streams a reply's text to the chat, through filters that remove reasoning, secrets and tool
//! calls written as text. It also notes on the model whether it reasons without an opening tag.

use std::sync::Arc;

use teamhand_llm::{ConfiguredModel, FinishReason, Reply, UntaggedReasoning};
use teamhand_protocol::{Adapter, Progress, ProgressTarget};

use crate::{
    domain::{CitationNumbering, Conversation},
    engine::{
        hooks::TextFilters,
        session::{ActiveSession, Draft},
    },
};

pub(super) struct ReplyStream<'s> {
    adapter: &'s dyn Adapter,
    /// Where progress is shown. None for a subagent.
    target: Option<ProgressTarget>,
    draft: Arc<Draft>,
    conversation: &'s Conversation,
    filters: TextFilters,
    numbering: CitationNumbering<'s>,
    /// What the filters have let through.
    written: String,
    wrote_a_call: bool,
    model: &'s ConfiguredModel,
    /// What is written may yet turn out to be reasoning, so it is not shown.
    may_be_reasoning: bool,
    reasoning_ended: bool,
}

impl<'s> ReplyStream<'s> {
    pub fn new<'w: 's>(
        session: &ActiveSession<'w>,
        conversation: &'s Conversation,
        model: &'s ConfiguredModel,
    ) -> Self {
        Self {
            adapter: session.presenter.adapter,
            target: (!session.journal.is_subagent()).then(|| session.presenter.target.clone()),
            draft: session.presenter.draft.clone(),
            conversation,
            filters: session.hooks.filters(),
            numbering: CitationNumbering::new(&conversation.sources),
            written: String::new(),
            wrote_a_call: false,
            model,
            may_be_reasoning: model.untagged_reasoning() != UntaggedReasoning::No,
            reasoning_ended: false,
        }
    }

    pub fn pass(&mut self, chunk: &str, is_last: bool) {
        let passed = self.filters.push(chunk, is_last);
        self.wrote_a_call = passed.removed_a_call || (self.wrote_a_call && !passed.restart);
        if passed.restart {
            (self.may_be_reasoning, self.reasoning_ended) = (false, true);
            self.written.clear();
            self.numbering = CitationNumbering::new(&self.conversation.sources);
            self.draft.restart();
            self.show(Progress::Discard);
        }
        self.written += &passed.text;
        if !self.may_be_reasoning {
            self.show_text(&passed.text, is_last);
        }
    }

    /// Replaces the reply's text with what may be shown of it.
    pub fn finish(&mut self, reply: &mut Reply) {
        self.pass("", true);
        if self.reasoning_ended {
            self.model.learn_untagged_reasoning(UntaggedReasoning::Yes);
        } else if reply.ending == FinishReason::Length {
            // The output limit came before the reasoning was over.
            if self.may_be_reasoning && self.model.untagged_reasoning() == UntaggedReasoning::Yes {
                self.written.clear();
            }
        } else if !reply.message.text.trim().is_empty() {
            self.model.learn_untagged_reasoning(UntaggedReasoning::No);
        }
        if self.may_be_reasoning {
            self.show_text(&self.written.clone(), true);
        }
        reply.message.text = self.written.trim().to_owned();
    }

    fn show_text(&mut self, text: &str, is_last: bool) {
        let numbered = self.numbering.push(text, is_last);
        let shown = self.draft.extend(&numbered);
        if !shown.is_empty() {
            self.show(Progress::Text(shown.to_owned()));
        }
    }

    /// Returns the text, and whether a tool call was written as text.
    pub fn end(self) -> (String, bool) {
        self.draft.clear();
        (self.written, self.wrote_a_call)
    }

    fn show(&self, progress: Progress) {
        if let Some(target) = &self.target {
            self.adapter.show_progress(target, progress);
        }
    }
}
