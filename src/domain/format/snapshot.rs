//! A conversation's state as it is stored at a compaction, which shortens its messages.
//!
//! These types repeat the fields of the working state on purpose. A field that is added there does
//! not compile here until it is either stored, under a new version, or left out.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use teamhand_llm::{Message, ToolCall};
use teamhand_protocol::{Person, PersonId};

use crate::domain::{
    citations::Citation,
    conversation::{Allowance, Amendment, CallStage, Conversation, FailedRequest, OpenCall},
    decision::ApprovalId,
    event::{Asking, LoadedSkill, Note, OwnSkills},
    input::ThreadPosition,
    inquiry::Inquiry,
    plan::Plan,
    preferences::Preferences,
    run::{Outage, Run, StepDigest},
    scheduled_run::Unattended,
    session::RunId,
    subagent::{Conclusion, Effort},
};

/// A stored [`Conversation`], where the fields are documented.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Snapshot {
    id: String,
    with: Option<Person>,
    introduction: String,
    preferences: Preferences,
    messages: Vec<Message>,
    calls: Vec<StoredCall>,
    run: Option<StoredRun>,
    /// Since version 2.
    #[serde(default)]
    suspended: Vec<StoredRun>,
    last_run: Option<RunId>,
    epoch: u32,
    offered: Vec<String>,
    skills: Vec<LoadedSkill>,
    own_skills: OwnSkills,
    known_urls: Vec<String>,
    sources: Vec<Citation>,
    plan: Plan,
    plan_in_hand: bool,
    planning: bool,
    invitation: Option<ApprovalId>,
    /// Since version 2.
    #[serde(default)]
    invited_in: Option<RunId>,
    /// Since version 2.
    #[serde(default)]
    failed: Vec<FailedRequest>,
    status_slot: Option<String>,
    draft_slot: Option<String>,
    last_heard: Option<ThreadPosition>,
    unattended: Option<Unattended>,
    relayed: Vec<String>,
    opening_request: String,
    latest_requests: Vec<String>,
    summary: Option<String>,
    doubted: Vec<String>,
    allowances: Vec<Allowance>,
    /// Since version 2.
    #[serde(default)]
    servers: BTreeMap<String, String>,
    conclusion: Option<Conclusion>,
    conclusions: u32,
    effort: Effort,
    this_try: Effort,
    news: bool,
    results: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct StoredRun {
    id: RunId,
    steps: u32,
    calls: u32,
    last_round: Option<u32>,
    tokens: u64,
    dollars: f64,
    worked_ms: u64,
    owed: Effort,
    trail: Vec<StepDigest>,
    notes: Vec<(Note, u32)>,
    empty_replies: u32,
    done: BTreeMap<String, u32>,
    follows_plan: bool,
    read_untrusted: bool,
    found_memory_full: bool,
    unsent: String,
    /// Since version 2.
    #[serde(default)]
    outage: Option<Outage>,
    /// Since version 2.
    #[serde(default)]
    was_resumed: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct StoredCall {
    call: ToolCall,
    made_in: Option<RunId>,
    stage: CallStage,
    is_under_way: bool,
    granted_by: Vec<PersonId>,
    late: bool,
    asking: Option<Asking>,
    answers: Vec<(Inquiry, Vec<String>)>,
    sign_ins: u32,
    amended: Option<Amendment>,
    prepared: Option<String>,
    /// Since version 2.
    #[serde(default)]
    restore_confirmed: bool,
    /// Since version 2.
    #[serde(default)]
    server: Option<String>,
}

/// Converts both ways between a working type and its stored one, which must name every field.
/// Those under `reset` start afresh after a compaction, and so are not stored.
macro_rules! stored_as {
    (
        $working:ident => $stored:ident,
        same [$($same:ident),*], converted [$($converted:ident),*], reset [$($reset:ident),*]
    ) => {
        impl From<$working> for $stored {
            fn from(from: $working) -> Self {
                Self {
                    $($same: from.$same,)*
                    $($converted: from.$converted.convert(),)*
                }
            }
        }

        impl From<$stored> for $working {
            fn from(from: $stored) -> Self {
                Self {
                    $($same: from.$same,)*
                    $($converted: from.$converted.convert(),)*
                    $($reset: Default::default(),)*
                }
            }
        }
    };
}

stored_as! {
    Conversation => Snapshot,
    same [
        id, with, introduction, preferences, messages, last_run, epoch, offered, skills, own_skills,
        known_urls, sources, plan, plan_in_hand, planning, invitation, invited_in, failed, status_slot,
        draft_slot, last_heard, unattended, relayed, opening_request, latest_requests, summary,
        doubted, allowances, servers, conclusion, conclusions, effort, this_try, news, results
    ],
    converted [calls, run, suspended],
    reset [pinned, written, fingerprint, measured, compaction_wanted, compaction_skipped_at]
}

stored_as! {
    Run => StoredRun,
    same [
        id, steps, calls, last_round, tokens, dollars, worked_ms, owed, trail, notes, empty_replies,
        done, follows_plan, read_untrusted, found_memory_full, unsent, outage, was_resumed
    ],
    converted [],
    reset []
}

stored_as! {
    OpenCall => StoredCall,
    same [
        call, made_in, stage, is_under_way, granted_by, late, asking, answers, sign_ins, amended,
        prepared, restore_confirmed, server
    ],
    converted [],
    reset []
}

/// `Into`, for what a list or an option holds.
trait Convert<To> {
    fn convert(self) -> To;
}

impl<T: Into<U>, U> Convert<Vec<U>> for Vec<T> {
    fn convert(self) -> Vec<U> {
        self.into_iter().map(Into::into).collect()
    }
}

impl<T: Into<U>, U> Convert<Option<U>> for Option<T> {
    fn convert(self) -> Option<U> {
        self.map(Into::into)
    }
}
