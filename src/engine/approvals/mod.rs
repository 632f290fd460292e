//! Approval requests, and other questions that a person must decide. Each is a row in the store, so
//! waiting holds no worker. Nothing here runs a call.

mod card;
mod copies;
mod decide;
mod edit;
mod pending;
mod storage;
mod timers;

use std::time::Duration;

use itertools::Itertools;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use teamhand_protocol::{
    Destination, DirectoryGroup, Person, PersonId, Place, Platform, RoomId, RoomKind,
};

pub use self::{
    card::code_rows,
    copies::copy_to_deciders,
    decide::{Ballot, Vote, decide, end_sign_in, withdraw},
    edit::Edit,
    pending::pending,
    storage::{
        approvals_for_participant, awaited_edit, awaits_typed_answer, duplicate_in_tree,
        has_group_deciders, open_approval, open_subagent_question,
    },
    timers::remind_and_expire,
};
use crate::{
    domain::{ApprovalId, Choice, Decision, Inquiry, Memberships, RunId, Trigger, random_code},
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
pub struct CallDetails {
    pub tool: String,
    /// The tool's own description.
    pub about: String,
    pub arguments: String,
    /// The arguments as plain text, if the tool can render them.
    pub readable: Option<String>,
    /// The JSON Schema that edited arguments must match.
    pub schema: Value,
    /// Identifies duplicates: calls that would do the same thing have the same signature.
    pub signature: String,
    /// The name of the policy rule that applies to it.
    pub rule: String,
}

/// The people who may decide a request. `quorum` is how many of them must approve.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Deciders {
    pub people: Vec<PersonId>,
    /// Whoever is in one of these when they click may decide too.
    #[serde(default)]
    pub groups: Vec<DirectoryGroup>,
    /// For the card.
    #[serde(default)]
    pub group_names: Vec<String>,
    /// Some members of the groups. They are shown the request, which gives them no right.
    #[serde(default)]
    pub members: Vec<PersonId>,
    /// They get the card by DM, even if they can read it where it is posted.
    #[serde(default)]
    pub notified: Vec<PersonId>,
    pub quorum: usize,
    /// A room that gets a copy of the card.
    pub room: Option<RoomId>,
    /// The requester's own click counts, and so would that of an account linked to theirs.
    pub counts_requester: bool,
}

impl Deciders {
    pub fn only(person: &PersonId) -> Self {
        Self { people: vec![person.clone()], quorum: 1, counts_requester: true, ..Self::default() }
    }

    pub fn are_enough(&self) -> bool {
        self.people.len() >= self.quorum || !self.groups.is_empty()
    }

    /// Those who are shown the request.
    pub fn recipients(&self) -> impl Iterator<Item = &PersonId> {
        self.people.iter().chain(&self.members).unique()
    }

    pub fn includes(&self, person: &PersonId, known: &Memberships) -> bool {
        self.people.contains(person)
            || known.get(person).is_some_and(|own| own.iter().any(|it| self.groups.contains(it)))
    }

    pub fn are_satisfied_by(
        &self,
        granted_by: &[PersonId],
        requester: &PersonId,
        known: &Memberships,
    ) -> bool {
        let counts = |person: &&PersonId| {
            self.includes(person, known) && (self.counts_requester || *person != requester)
        };
        granted_by.iter().unique().filter(counts).count() >= self.quorum
    }

    /// Where the card is posted for all to see, when the request is made in `origin`.
    pub fn places(&self, origin: &Place) -> Vec<Place> {
        let room = self.room.as_ref().filter(|room| **room != origin.room());
        [origin.clone()].into_iter().chain(room.and_then(Place::top_level_of)).collect()
    }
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

/// What the platform's directory knows of somebody who may have to decide.
pub struct Approver {
    pub person: Person,
    /// Their click would be refused: they have left, or have no access.
    pub is_barred: bool,
    /// Their own account, and those linked to it.
    pub accounts: Vec<PersonId>,
    /// Of the places that cards go to, those that they can read.
    pub reads: Vec<Place>,
}

impl Approval {
    pub fn new(
        asker: ApprovalOrigin,
        place: &Place,
        question: Question,
        deciders: Deciders,
        known: &[Approver],
    ) -> Self {
        let known: Vec<_> =
            known.iter().filter(|known| deciders.recipients().contains(&known.person.id)).collect();
        let places = deciders.places(place);
        let needs_copy = |person: &&PersonId| {
            let mut reads =
                known.iter().filter(|it| it.person.id == **person).flat_map(|it| &it.reads);
            **person != asker.requester.id
                && person.platform != Platform::Terminal
                && (deciders.notified.contains(person)
                    || !reads.any(|place| places.contains(place)))
        };
        let by_dm = deciders.recipients().filter(needs_copy).cloned().map(Destination::Person);
        let named = known.iter().map(|known| known.person.clone());
        Self {
            id: ApprovalId::new(random_code(10)),
            named: named.chain([asker.requester.clone()]).collect(),
            copies: places.iter().cloned().map(Destination::Place).chain(by_dm).collect(),
            asker,
            question,
            deciders,
            edited_in: Vec::new(),
            votes: Vec::new(),
            closed: None,
            time_left: None,
        }
    }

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
