//! Puts a tool's question to the person, and brings the answer back to the call.

use rust_i18n::t;

use super::Work;
use crate::{
    approvals::{ApprovalId, Completion, Deciders, Inquiry, Question},
    model::{CallId, ToolCall},
    session::{Amendment, Asking, Event, OpenCall},
};

/// For one call: once to link, and once more for a wider scope.
const MOST_SIGN_INS: u32 = 2;

impl Work<'_> {
    pub(super) fn ask_owner(&mut self, question: Question) -> ApprovalId {
        self.journal.ask(question, Deciders::only(&self.journal.session().owner))
    }

    /// Puts a tool's own question, unless this is a subagent that may not ask.
    pub(super) fn inquire(&mut self, call: &CallId, inquiry: Inquiry) {
        if self.gate.asker.may_ask() {
            self.put_question(call, inquiry, Vec::new(), None);
        } else {
            self.journal.record(Event::Answered {
                call: call.clone(),
                inquiry,
                values: Vec::new(),
            });
        }
    }

    /// Asks for the arguments that a call lacks.
    pub(super) fn complete(&mut self, call: &ToolCall, completion: Completion) {
        match completion.inquiry(&call.name) {
            Ok(inquiry) => self.put_question(&call.id, inquiry, Vec::new(), Some(completion)),
            Err(_) => self.decline(call, &format!("The call lacks {}.", completion.names())),
        }
    }

    /// `given` holds the fields so far, where they are asked one after another.
    fn put_question(
        &mut self,
        call: &CallId,
        mut inquiry: Inquiry,
        given: Vec<String>,
        completion: Option<Completion>,
    ) {
        inquiry.by_dm.drain(..).for_each(|notice| self.journal.say_by_dm(notice));
        let one_by_one = !inquiry.fields.is_empty() && !self.abilities.forms;
        let question = Question::Inquiry {
            inquiry: Inquiry { memo: None, ..inquiry.clone() },
            field: one_by_one.then_some(given.len()),
        };
        let approval = self.ask_owner(question);
        let asking = Asking { inquiry, given, one_by_one, completion };
        self.journal.record(Event::Inquired { call: call.clone(), approval, asking });
    }

    /// Asks for the next field, or lets the call go on with its answer.
    pub(super) fn answered(
        &mut self,
        OpenCall { call, asking, .. }: OpenCall,
        values: Vec<String>,
    ) {
        let Some(Asking { inquiry, mut given, one_by_one, completion }) = asking else { return };
        given.extend(values);
        if one_by_one && given.len() < inquiry.fields.len() {
            return self.put_question(&call.id, inquiry, given, completion);
        }
        let Some(mut completion) = completion else {
            return self.journal.record(Event::Answered { call: call.id, inquiry, values: given });
        };
        match completion.fill(&given, &call.arguments) {
            Some(arguments) => self.amend(&call, arguments.to_string(), Amendment::Completed),
            None => self.complete(&call, completion),
        }
    }

    /// Lets a call that is half-way go on without an answer.
    pub(super) fn unanswered(&mut self, open: OpenCall) {
        let Some(Asking { inquiry, .. }) = open.asking else { return };
        self.journal.record(Event::Answered { call: open.call.id, inquiry, values: Vec::new() });
    }

    /// The room sees only a card. The call is made again when the sign-in ends, on any replica.
    pub(super) fn ask_to_sign_in(&mut self, call: &CallId, server: String, link: &str) {
        if self
            .state()
            .calls
            .iter()
            .any(|open| open.call.id == *call && open.sign_ins >= MOST_SIGN_INS)
        {
            return self.refuse(
                call,
                "The server still refuses the person's account. The call did not run.",
            );
        }
        self.journal.say_by_dm(t!("mcp.sign_in_dm", server = server, link = link).into());
        let approval = self.ask_owner(Question::SignIn { server });
        self.journal.record(Event::Asked { call: call.clone(), approval, outcome_unknown: false });
    }

    /// Where fields are asked one after another, a typed message is the next one's value.
    pub(super) fn takes_as_field(&mut self, text: &str) -> bool {
        let by_field =
            |open: &&OpenCall| open.asking.as_ref().is_some_and(|asking| asking.one_by_one);
        let Some(open) = self.state().own_calls().iter().find(by_field).cloned() else {
            return false;
        };
        let value = open.asking.as_ref().and_then(|it| it.inquiry.value_in(it.given.len(), text));
        let Some(value) = value else { return false };
        open.waits_for().into_iter().for_each(|approval| self.journal.withdraw(approval.clone()));
        self.answered(open, vec![value]);
        true
    }

    /// The model judges whether a typed message answers its question, and can ask again if not.
    pub(super) fn close_questions(&mut self) {
        for open in self.state().own_calls().into_iter().filter(|open| open.asking.is_some()) {
            open.waits_for()
                .into_iter()
                .for_each(|approval| self.journal.withdraw(approval.clone()));
            if open.memo().is_some() {
                self.unanswered(open);
                continue;
            }
            if let Some(Asking { completion: Some(completion), inquiry, given, .. }) = &open.asking
            {
                let so_far = completion.so_far(inquiry, given);
                let word = format!(
                    "The call lacks {}. The person was asked{so_far} and wrote the next message instead of using \
                     the card. Make the call again with whatever that supplies.",
                    completion.names()
                );
                self.decline(&open.call, &word);
                continue;
            }
            let word = "The person did not use the card, and wrote the next message instead. It may or may not answer the question.";
            self.confirm(&open.call.id, word);
        }
    }
}
