//! Questions that only a person's click can settle. They are rows, so waiting costs nothing.

mod card;
mod decide;
mod inquiry;

use serde::{Deserialize, Serialize};
use teamhand_protocol::{Destination, Person, PersonId, Place, Platform, string_id};

pub use self::{
    decide::{Vote, decide, end_sign_in, withdraw},
    inquiry::Inquiry,
};
use crate::{
    session::{RunId, random_code},
    store::{Act, Audit},
};

string_id!(ApprovalId);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Approval {
    pub id: ApprovalId,
    run: Option<RunId>,
    requester: Person,
    question: Question,
    deciders: Deciders,
    /// The deciders whose names are known.
    named: Vec<Person>,
    /// Everywhere that its card was sent.
    copies: Vec<Destination>,
    votes: Vec<Person>,
    pub closed: Option<Closed>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Question {
    /// May this call run? `beside` is an open request for another call to the same tool.
    /// `repeats` says that this very call was cut off before.
    Approve {
        call: Call,
        beside: Option<ApprovalId>,
        repeats: bool,
        /// It would use the requester's own account in a room.
        personal: bool,
    },
    /// This call was cut off. Did it take effect?
    Outcome { call: Call },
    /// A guard stopped the run. Should it go on?
    Continue { report: Vec<String> },
    /// Should the plan be carried out?
    Go,
    /// What a tool wants to know: all of it, or one field.
    Inquiry { inquiry: Inquiry, field: Option<usize> },
    /// A call waits until the person has signed in to this server.
    SignIn { server: String },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Call {
    pub tool: String,
    pub arguments: String,
    /// The policy rule that judged it.
    pub rule: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Deciders {
    pub people: Vec<PersonId>,
    pub quorum: usize,
}

impl Deciders {
    pub fn only(person: &PersonId) -> Self {
        Self { people: vec![person.clone()], quorum: 1 }
    }

    pub fn are_satisfied_by(&self, granted_by: &[PersonId]) -> bool {
        self.people.iter().filter(|person| granted_by.contains(person)).count() >= self.quorum
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Closed {
    Decided(Decision),
    Withdrawn,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Decision {
    pub approval: ApprovalId,
    pub choice: Choice,
    pub by: Vec<Person>,
    /// The reason for a rejection, or the answers to an inquiry.
    pub words: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Choice {
    Approve,
    Reject,
    RunAgain,
    WasDone,
    Skip,
    Continue,
    Go,
    Cancel,
    /// One of an inquiry's options.
    Pick(usize),
    /// Opens an inquiry's form, and stands for its submission.
    Fill,
    LeaveBlank,
    /// No button has it: only the end of a sign-in gives it.
    SignedIn,
}

impl Choice {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Approve => "approve",
            Self::Reject => "reject",
            Self::RunAgain => "run_again",
            Self::WasDone => "was_done",
            Self::Skip => "skip",
            Self::Continue => "continue",
            Self::Go => "go",
            Self::Cancel => "cancel",
            Self::Pick(_) => "pick",
            Self::Fill => "fill",
            Self::LeaveBlank => "leave_blank",
            Self::SignedIn => "signed_in",
        }
    }

    /// Tells it from the other choices of its card.
    pub fn name(self) -> String {
        match self {
            Self::Pick(option) => format!("pick{option}"),
            _ => self.as_str().to_owned(),
        }
    }
}

impl Question {
    fn choices(&self) -> Vec<Choice> {
        match self {
            Self::Approve { .. } => vec![Choice::Approve, Choice::Reject],
            Self::Outcome { .. } => vec![Choice::RunAgain, Choice::WasDone, Choice::Skip],
            Self::Continue { .. } => vec![Choice::Continue],
            Self::SignIn { .. } => vec![Choice::Cancel],
            Self::Go => vec![Choice::Go, Choice::Cancel],
            Self::Inquiry { inquiry, field } => inquiry.choices(*field),
        }
    }

    fn call(&self) -> Option<&Call> {
        match self {
            Self::Approve { call, .. } | Self::Outcome { call } => Some(call),
            Self::Continue { .. } | Self::Go | Self::Inquiry { .. } | Self::SignIn { .. } => None,
        }
    }
}

/// What the platform said of somebody who may have to decide.
pub struct Acquaintance {
    pub person: Person,
    pub can_read_place: bool,
}

impl Approval {
    pub fn new(
        requester: Person,
        place: &Place,
        run: Option<RunId>,
        (question, deciders): (Question, Deciders),
        known: &[Acquaintance],
    ) -> Self {
        let known: Vec<_> =
            known.iter().filter(|known| deciders.people.contains(&known.person.id)).collect();
        let needs_copy = |person: &&PersonId| {
            let sees_it =
                known.iter().any(|known| known.person.id == **person && known.can_read_place);
            **person != requester.id && person.platform != Platform::Terminal && !sees_it
        };
        let by_dm = deciders.people.iter().filter(needs_copy).cloned().map(Destination::Person);
        let copies = [Destination::Place(place.clone())].into_iter().chain(by_dm).collect();
        let named =
            known.iter().map(|known| known.person.clone()).chain([requester.clone()]).collect();
        let id = ApprovalId::new(random_code(10));
        Self {
            id,
            run,
            requester,
            question,
            deciders,
            named,
            copies,
            votes: Vec::new(),
            closed: None,
        }
    }

    pub fn takes_words(&self) -> bool {
        matches!(self.question, Question::Inquiry { .. } | Question::Go)
    }

    /// The audit entry for something done to it, if it is about a call.
    pub fn audit(&self, act: Act, actor: &PersonId) -> Option<Audit> {
        let call = self.question.call()?;
        Some(Audit {
            run: self.run.clone(),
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
