//! The choices on an approval request or a question (an *inquiry*), and the decision that was made.

use serde::{Deserialize, Serialize};
use strum::IntoStaticStr;
use teamhand_protocol::{Person, string_id};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Decision {
    pub approval: ApprovalId,
    pub choice: Choice,
    pub by: Vec<Person>,
    /// The reason for a rejection, the answers to an inquiry, or the arguments as edited.
    pub words: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Choice {
    Approve,
    /// Approves this call, and the conversation's later calls to this tool under this policy rule.
    AllowHere,
    Reject,
    Edit,
    /// Repeats a call whose outcome is unknown.
    RunAgain,
    /// Confirms that a call whose outcome is unknown took effect.
    WasDone,
    Skip,
    Continue,
    /// Retries a request whose run failed.
    TryAgain,
    /// Starts work on a plan.
    Go,
    Cancel,
    /// One of an inquiry's options.
    Pick(usize),
    /// Opens an inquiry's form, and stands for its submission.
    Fill,
    LeaveBlank,
    /// The requester withdraws a request that others decide. This and the rest have no button.
    Withdraw,
    SignedIn,
    Expired,
}

impl Choice {
    pub fn as_str(self) -> &'static str {
        self.into()
    }

    /// A name that is unique among the choices of its card.
    pub fn name(self) -> String {
        match self {
            Self::Pick(option) => format!("pick{option}"),
            _ => self.as_str().to_owned(),
        }
    }

    /// Whether it counts as one of the approvals that a call needs.
    pub fn approves(self) -> bool {
        matches!(self, Self::Approve | Self::AllowHere)
    }
}

string_id!(ApprovalId);
