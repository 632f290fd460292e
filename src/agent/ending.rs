//! The ways in which a run ends. Each one tells the person, or a subagent's parent.

use rust_i18n::t;
use teamhand_protocol::{Content, File, markdown::Layout};

use super::{Work, cards, guards};
use crate::{
    approvals::Question,
    model::{Candidate, Ending, ErrorClass, ModelError},
    session::{Event, Halt, Next, Note, Outcome},
    subagents::State,
    text::{one_line, tokens},
};

/// In characters. A longer answer is sent as a file.
const LONGEST_IN_CHAT: usize = 20_000;
/// The most that is shown of an answer that is sent as a file.
const PREVIEW_TOKENS: u64 = 300;

/// In one conversation.
const MAX_RETRY_BUTTONS: usize = 10;

impl Work<'_> {
    pub(super) fn answer(&mut self, mut text: String, ending: Ending) {
        if let Some(doubt) = self.doubt_about(&text).filter(|_| ending == Ending::Finished) {
            self.discard_draft();
            let word = format!(
                "The person has not seen that answer. {doubt} Then give your whole answer."
            );
            return self.note(Note::Verify, &word);
        }
        // A short last word tends to point at the longer text before it.
        if let Some(unsent) = self.unsent().filter(|unsent| unsent.len() > 2 * text.len()) {
            text = format!("{unsent}\n\n{text}");
        }
        text = self.with_sources(&text);
        if ending == Ending::Length {
            text.extend(["\n\n", &t!("session.cut_short")]);
        }
        match self.role() {
            None => self.send_answer(text),
            Some(_) if self.state().calls.is_empty() => self.conclude_as(State::Done, text),
            // It will answer again when the calls that it waits for have ended.
            Some(_) => {}
        }
        if self.state().planning {
            self.invite(Question::Go);
        }
        self.end_run(Outcome::Answered);
    }

    fn send_answer(&mut self, text: String) {
        let layout = self.adapter.layout();
        let is_long =
            self.abilities.long_answers_as_files && text.chars().count() > LONGEST_IN_CHAT;
        if !is_long && layout.is_none_or(|layout| layout.fits(&text)) {
            return self.replace_draft(Content::Answer(text));
        }
        let start = preview(&text, layout);
        self.replace_draft(Content::Answer(format!("{}\n\n{start}", t!("files.long_answer"))));
        self.journal.say_in_document(File { name: "answer.md".into(), bytes: text.into() });
    }

    fn unsent(&self) -> Option<String> {
        self.state().run.as_ref().map(|run| run.unsent.clone()).filter(|text| !text.is_empty())
    }

    /// An answer that was held back beats none.
    fn send_unsent(&mut self) {
        self.unsent().into_iter().for_each(|text| self.send_answer(self.with_sources(&text)));
    }

    /// An answer is not sent back twice, nor when no budget is left to write it again.
    pub(super) fn may_send_back(&self, note: Note) -> bool {
        let run = self.state().run.as_ref();
        run.is_some_and(|run| !run.was_told(note) && guards::spent(run, &self.limits).is_none())
    }

    fn doubt_about(&self, answer: &str) -> Option<String> {
        let doubt = self.agent.hooks.iter().find_map(|hook| hook.after_run(self.state(), answer));
        doubt.filter(|_| self.may_send_back(Note::Verify))
    }

    pub(super) fn halt_if_busy(&mut self, halt: Halt) {
        if self.state().next() != Next::Rest {
            self.abandon_calls();
            self.halt(halt);
        }
    }

    pub(super) fn halt(&mut self, halt: Halt) {
        tracing::warn!(?halt, "a guard stopped a run");
        let report = cards::report(halt, self.state(), &self.limits, &self.agent.store.budgets);
        if self.role().is_some() {
            self.conclude_as(State::Failed, report.join("\n"));
        } else {
            self.send_unsent();
            self.invite(Question::Continue { report });
        }
        self.end_run(Outcome::Halted(halt));
    }

    pub(super) fn fail(&mut self, candidate: &Candidate, error: &ModelError) {
        let key = match error.class {
            ErrorClass::RateLimit => "model.rate_limit",
            ErrorClass::Overloaded => "model.overloaded",
            ErrorClass::Unreachable => "model.unreachable",
            ErrorClass::Interrupted => "model.interrupted",
            ErrorClass::Overflow => "model.overflow",
            ErrorClass::Auth => "model.auth",
            ErrorClass::Billing => "model.billing",
            ErrorClass::ModelMissing => "model.missing",
            ErrorClass::ContentFilter => "model.filtered",
            ErrorClass::BadRequest => "model.bad_request",
        };
        if error.class == ErrorClass::ContentFilter {
            self.journal.record(Event::InputRemoved);
        }
        let endpoint = &candidate.endpoint;
        let host = endpoint.base_url.origin().ascii_serialization();
        let notice = self.with_detail(&t!(key, name = endpoint.name, host = host), error);
        if self.role().is_some() {
            self.conclude_as(State::Failed, notice);
        } else {
            self.send_unsent();
            // Refused words are gone from the conversation, and a terminal's `ask` ends here.
            match error.class == ErrorClass::ContentFilter || self.is_in_terminal() {
                true => self.journal.say(Content::Failure(notice)),
                false => self.offer_retry(notice),
            }
        }
        self.end_run(Outcome::Failed);
    }

    /// Adds the provider's own words to a notice.
    pub(super) fn with_detail(&self, notice: &str, error: &ModelError) -> String {
        let detail = one_line(&self.scrubbed(&error.detail), 300).replace('`', "'");
        format!("{notice} (`{detail}`)")
    }

    pub(super) fn end_run(&mut self, outcome: Outcome) {
        self.take_status_down();
        // A worker that handed the run over may have left one.
        if self.state().draft_slot.is_some() {
            self.replace_draft(Content::Nothing);
        }
        self.report_firing(outcome);
        let uncounted = self.journal.lap();
        let worked_ms = self.state().run.as_ref().map_or(0, |run| run.worked_ms + uncounted);
        tracing::info!(
            run = self.journal.run_id().map(display),
            ?outcome,
            worked_ms,
            "a run ended"
        );
        self.journal.record(Event::RunEnded { outcome, worked_ms });
    }

    fn offer_retry(&mut self, notice: String) {
        self.withdraw_retries_beyond(MAX_RETRY_BUTTONS - 1);
        let approval = self.ask_owner(Question::TryAgain { notice });
        self.journal.record(Event::RetryOffered { approval });
    }

    /// Takes the oldest Try again buttons away, until no more than `kept` are left.
    pub(super) fn withdraw_retries_beyond(&mut self, kept: usize) {
        while self.state().failed.len() > kept {
            self.journal.withdraw(self.state().failed[0].approval.clone());
        }
    }

    fn invite(&mut self, question: Question) {
        self.withdraw_invitation();
        let approval = self.ask_owner(question);
        self.journal.record(Event::Invited { approval });
    }
}

/// The start of a text, in whole lines where it has them, and within one message.
fn preview(text: &str, layout: Option<Layout>) -> &str {
    let one_message = layout.map(|layout| Layout { max_messages: 1, ..layout });
    let mut starts = (0..8).map(|halvings| {
        let start = tokens::head(text, PREVIEW_TOKENS >> halvings);
        start.rsplit_once('\n').map_or(start, |(whole_lines, _)| whole_lines)
    });
    starts.find(|start| one_message.is_none_or(|layout| layout.fits(start))).unwrap_or_default()
}
