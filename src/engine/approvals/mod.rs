//! Approval requests, and other questions that a person must decide. Each is a row in the store, so
//! waiting holds no worker. Nothing here runs a call.
//!
//! An [`Approval`] is about one call or question. A [`Request`] is the approvals that share a card.

mod call_details;
mod card;
mod choose;
mod copies;
mod decide;
mod deciders;
mod details;
mod edit;
mod entries;
mod layout;
mod messages;
mod pending;
mod reminders;
mod request;
mod storage;
mod timers;
mod votes;

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use teamhand_protocol::{Destination, Person, PersonId, Place, RoomKind};

pub use self::{
    call_details::{CallDetails, TextChange, title_from_name},
    card::full_card,
    choose::{AWAITS_NUMBERS, Selection},
    copies::{copy_to_deciders, show_again},
    decide::{decide, end_sign_in, withdraw},
    deciders::{Approver, Deciders},
    details::details,
    edit::Edit,
    layout::code_rows,
    messages::first_messages,
    pending::pending,
    request::{Request, card_of},
    storage::{
        awaited_edit, awaits_typed_answer, duplicate_in_tree, has_group_deciders, open_request,
        open_subagent_question, requests_of_participant,
    },
    timers::remind_and_expire,
    votes::{Ballot, Vote},
};
use crate::{
    domain::{ApprovalId, Choice, Decision, Inquiry, RunId, Trigger},
    store::{AuditKind, CallAudit},
};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Approval {
    pub id: ApprovalId,
    asker: ApprovalOrigin,
    question: Question,
    deciders: Deciders,
    /// The deciders whose names are known.
    named: Vec<Person>,
    /// Everywhere that its card was sent.
    copies: Vec<Destination>,
    /// Everywhere that somebody was asked what they want to edit.
    edited_in: Vec<Destination>,
    votes: Vec<(Person, Choice)>,
    pub closed: Option<Closed>,
    /// The time until it expires, by the database's clock when it was read.
    #[serde(skip)]
    pub time_left: Option<Duration>,
}

/// The person and the run that a question comes from.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ApprovalOrigin {
    pub requester: Person,
    pub run: Option<RunId>,
    pub subagent: Option<String>,
    /// What started the work, if the requester did not.
    pub trigger: Option<Trigger>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub own_words: Option<OwnWords>,
}

/// The start of what the requester wrote.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct OwnWords {
    pub text: String,
    /// The copies of the card whose readers could also read the message.
    pub shown_in: Vec<Destination>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Question {
    /// May this call run?
    Approve {
        call: CallDetails,
        #[serde(rename = "ground")]
        ask_reason: AskReason,
        /// An open request for another call to the same tool.
        #[serde(rename = "beside")]
        other_request: Option<ApprovalId>,
        /// The same call was interrupted before, and may have taken effect.
        repeats: bool,
        /// It was asked about before, when it would have gone to another server.
        #[serde(default)]
        server_changed: bool,
        /// It cannot run before an earlier call of its step, which is on another card.
        #[serde(default)]
        is_queued: bool,
    },
    /// This call was interrupted. Did it take effect?
    Outcome { call: CallDetails },
    /// The run was halted, for example at a limit. Should it go on?
    Continue { report: Vec<String> },
    /// The run failed, as this Markdown says. Should it be tried again?
    TryAgain { notice: String },
    /// A backup was restored at this time. Was this call made before?
    Restored { call: CallDetails, at: Timestamp },
    /// Should the plan be carried out?
    Go,
    /// What a tool wants to know: all of it, or one field.
    Inquiry { inquiry: Inquiry, field: Option<usize> },
    /// A call waits until the person has signed in to this server.
    SignIn { server: String },
}

/// Why a call needs a click.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AskReason {
    /// A rule asks for it, and may let approvers allow such calls for the whole conversation.
    Policy { may_allow_here: bool },
    /// It would use the requester's own account in a room.
    OwnAccount,
    /// Somebody else changed what the requester asked for.
    EditedBy(Person),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Closed {
    Decided(Decision),
    Withdrawn,
}

impl Question {
    fn choices(&self) -> Vec<Choice> {
        match self {
            Self::Approve { ask_reason: AskReason::Policy { may_allow_here: true }, .. } => {
                vec![Choice::Approve, Choice::Reject, Choice::Edit, Choice::AllowHere]
            }
            Self::Approve { .. } => vec![Choice::Approve, Choice::Reject, Choice::Edit],
            Self::Outcome { .. } | Self::Restored { .. } => {
                vec![Choice::RunAgain, Choice::WasDone, Choice::Skip]
            }
            Self::Continue { .. } => vec![Choice::Continue],
            Self::TryAgain { .. } => vec![Choice::TryAgain],
            Self::SignIn { .. } => vec![Choice::Cancel],
            Self::Go => vec![Choice::Go, Choice::Cancel],
            Self::Inquiry { inquiry, field } => inquiry.choices(*field),
        }
    }
}

impl Approval {
    pub fn call(&self) -> Option<&CallDetails> {
        match &self.question {
            Question::Approve { call, .. }
            | Question::Outcome { call }
            | Question::Restored { call, .. } => Some(call),
            Question::Continue { .. }
            | Question::TryAgain { .. }
            | Question::Go
            | Question::Inquiry { .. }
            | Question::SignIn { .. } => None,
        }
    }

    fn is_shown_in(&self, place: &Place) -> bool {
        let room = place.room();
        self.copies.iter().any(|to| matches!(to, Destination::Place(it) if it.room() == room))
    }

    /// Whether the person has a copy of its card where they are.
    fn is_visible_to(&self, person: &PersonId, place: &Place) -> bool {
        self.is_shown_in(place)
            || place.kind == RoomKind::Direct
                && self.copies.contains(&Destination::Person(person.clone()))
    }

    fn has_vote_of(&self, person: &PersonId) -> bool {
        self.votes.iter().any(|(voter, _)| voter.id == *person)
    }

    fn is_open(&self) -> bool {
        self.closed.is_none()
    }

    /// The people who may decide it, by name where that is known.
    fn named_deciders(&self) -> Vec<Person> {
        let named = self.deciders.people.iter().map(|id| {
            let known = self.named.iter().find(|person| person.id == *id).cloned();
            known.unwrap_or_else(|| Person { id: id.clone(), name: id.to_string() })
        });
        named.collect()
    }

    /// Whether it waits for this person's click.
    fn awaits(&self, person: &PersonId) -> bool {
        self.is_open()
            && self.deciders.recipients().any(|it| it == person)
            && !self.has_vote_of(person)
    }

    fn edit_slot(&self) -> String {
        format!("edit/{}", self.id)
    }

    /// The audit entry for something done to it, if it is about a call.
    pub fn audit(&self, act: AuditKind, actor: &PersonId) -> Option<CallAudit> {
        let call = self.call()?;
        Some(CallAudit {
            run: self.asker.run.clone(),
            act,
            actor: actor.clone(),
            tool: call.tool.clone(),
            arguments: matches!(self.question, Question::Approve { .. })
                .then(|| call.arguments.clone()),
            rule: Some(call.rule.clone()),
            approval: Some(self.id.clone()),
        })
    }
}
