//! Puts a tool's question to the person, and brings the answer back to the call.

use super::Work;
use crate::{
    approvals::{Deciders, Inquiry, Question},
    model::CallId,
    session::{Asking, Event, OpenCall},
};

impl Work<'_> {
    /// `given` holds the fields so far, where they are asked one after another.
    pub(super) fn inquire(&mut self, call: &CallId, inquiry: Inquiry, given: Vec<String>) {
        let one_by_one = !inquiry.fields.is_empty() && !self.adapter.abilities().forms;
        let question = Question::Inquiry {
            inquiry: inquiry.clone(),
            field: one_by_one.then_some(given.len()),
        };
        let approval = self.journal.ask(question, Deciders::only(&self.journal.session().owner));
        let asking = Asking { inquiry, given, one_by_one };
        self.journal.record(Event::Inquired { call: call.clone(), approval, asking });
    }

    /// Asks for the next field, or lets the call go on with its answer.
    pub(super) fn answered(&mut self, open: OpenCall, values: Vec<String>) {
        let Some(Asking { inquiry, mut given, one_by_one }) = open.asking else { return };
        given.extend(values);
        if one_by_one && given.len() < inquiry.fields.len() {
            return self.inquire(&open.call.id, inquiry, given);
        }
        self.journal.record(Event::Answered { call: open.call.id, inquiry, values: given });
    }

    /// Where fields are asked one after another, a typed message is the next one's value.
    pub(super) fn takes_as_field(&mut self, text: &str) -> bool {
        let by_field =
            |open: &&OpenCall| open.asking.as_ref().is_some_and(|asking| asking.one_by_one);
        let Some(open) = self.state().calls.iter().find(by_field).cloned() else { return false };
        open.waits_for().into_iter().for_each(|approval| self.journal.withdraw(approval.clone()));
        self.answered(open, vec![crate::text::clip(text, Inquiry::LONGEST_VALUE).into_owned()]);
        true
    }

    /// The model judges whether a typed message answers its question, and can ask again if not.
    pub(super) fn close_questions(&mut self) {
        for open in self.state().calls.clone().into_iter().filter(|open| open.asking.is_some()) {
            open.waits_for()
                .into_iter()
                .for_each(|approval| self.journal.withdraw(approval.clone()));
            let word = "The person did not use the card, and wrote the next message instead. It may or may not answer the question.";
            self.confirm(&open.call.id, word);
        }
    }
}
