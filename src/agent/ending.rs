//! The ways in which a run ends. Each one tells the person.

use rust_i18n::t;
use teamhand_protocol::{Content, Progress};

use super::{Work, cards, guards};
use crate::{
    approvals::{Deciders, Question},
    model::{Candidate, Ending, ErrorClass, ModelError},
    session::{Event, Halt, Next, Note, Outcome},
    text::one_line,
};

impl Work<'_> {
    pub(super) fn answer(&mut self, mut text: String, ending: Ending) {
        if let Some(doubt) = self.doubt_about(&text).filter(|_| ending == Ending::Finished) {
            self.show(Progress::Discard);
            let word = format!(
                "The person has not seen that answer. {doubt} Then give your whole answer."
            );
            return self.note(Note::Verify, &word);
        }
        if ending == Ending::Length {
            text.extend(["\n\n", &t!("session.cut_short")]);
        }
        self.journal.say(Content::Answer(text));
        if self.state().planning {
            self.invite(Question::Go);
        }
        self.end_run(Outcome::Answered);
    }

    /// An answer is not sent back twice, nor when no budget is left to write it again.
    fn doubt_about(&self, answer: &str) -> Option<String> {
        let run = self.state().run.as_ref()?;
        if run.was_told(Note::Verify) || guards::spent(run, &self.agent.limits).is_some() {
            return None;
        }
        self.agent.hooks.iter().find_map(|hook| hook.after_run(self.state(), answer))
    }

    pub(super) fn halt_if_busy(&mut self, halt: Halt) {
        if self.state().next() != Next::Rest {
            self.abandon_calls();
            self.halt(halt);
        }
    }

    pub(super) fn halt(&mut self, halt: Halt) {
        tracing::warn!(?halt, "a guard stopped a run");
        self.invite(Question::Continue {
            report: cards::report(halt, self.state(), &self.agent.limits),
        });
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
        let detail = one_line(&self.scrubbed(&error.detail), 300).replace('`', "'");
        let notice = t!(key, name = endpoint.name, host = host);
        self.journal.say(Content::Failure(format!("{notice} (`{detail}`)")));
        self.end_run(Outcome::Failed);
    }

    pub(super) fn end_run(&mut self, outcome: Outcome) {
        self.take_status_down();
        self.journal.record(Event::RunEnded { outcome });
    }

    fn invite(&mut self, question: Question) {
        if let Some(earlier) = self.state().invitation.clone() {
            self.journal.withdraw(earlier);
        }
        let approval = self.journal.ask(question, Deciders::only(&self.journal.session().owner));
        self.journal.record(Event::Invited { approval });
    }
}
