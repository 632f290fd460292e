//! A conversation's state as it is stored at a compaction, which shortens its messages.
//!
//! These types repeat the fields of the working state on purpose. A field that is added there does
//! not compile here until it is either stored, under a new version, or left out. The
//! fields are documented there. Those that have a default here came with version 2.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use teamhand_llm::{CallId, Message, ToolCall};
use teamhand_protocol::{Person, PersonId, Place};

use crate::domain::{
    Allowance, Amendment, ApprovalId, ApprovedCall, CallStage, Citation, Conclusion, Conversation,
    Effort, FailedRequest, Inquiry, KnownAddresses, LoadedSkill, Note, OpenCall, OpenInquiry,
    Outage, OwnSkills, Plan, Preferences, Run, RunId, StepDigest, ThreadPosition, Unattended,
    shown::ShownMessages, thread_work::ThreadKnowledge,
};

/// Declares the stored type of a working type, and converts both ways, which names every field of
/// both. A field marked `= convert` holds stored types itself. Those under `reset` start afresh
/// after a compaction, and so are not stored.
macro_rules! stored_type {
    (
        $working:ident => $visibility:vis struct $stored:ident {
            $($(#[$attribute:meta])* $field:ident: $type:ty $(= $convert:ident)?,)*
        }
        $(reset [$($reset:ident),*])?
    ) => {
        #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
        $visibility struct $stored {
            $($(#[$attribute])* $field: $type,)*
        }

        impl From<$working> for $stored {
            fn from(from: $working) -> Self {
                Self { $($field: from.$field$(.$convert())?,)* }
            }
        }

        impl From<$stored> for $working {
            fn from(from: $stored) -> Self {
                Self {
                    $($field: from.$field$(.$convert())?,)*
                    $($($reset: Default::default(),)*)?
                }
            }
        }
    };
}

stored_type! {
    Conversation => pub struct Snapshot {
        id: String,
        with: Option<Person>,
        introduction: String,
        preferences: Preferences,
        messages: Vec<Message>,
        calls: Vec<StoredCall> = convert,
        run: Option<StoredRun> = convert,
        #[serde(default)]
        suspended: Vec<StoredRun> = convert,
        last_run: Option<RunId>,
        epoch: u32,
        offered: Vec<String>,
        skills: Vec<LoadedSkill>,
        own_skills: OwnSkills,
        known_urls: Vec<String>,
        #[serde(default, skip_serializing_if = "KnownAddresses::is_empty")]
        addresses: KnownAddresses,
        sources: Vec<Citation>,
        #[serde(default, skip_serializing_if = "ShownMessages::is_empty")]
        shown: ShownMessages,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        asked_in: Option<Place>,
        #[serde(default, skip_serializing_if = "ThreadKnowledge::is_empty")]
        thread: ThreadKnowledge,
        plan: Plan,
        #[serde(rename = "plan_in_hand")]
        followed_plan: bool,
        planning: bool,
        #[serde(rename = "invitation")]
        start_button: Option<ApprovalId>,
        #[serde(default, rename = "invited_in")]
        start_button_run: Option<RunId>,
        #[serde(default)]
        failed: Vec<FailedRequest>,
        status_slot: Option<String>,
        draft_slot: Option<String>,
        #[serde(rename = "last_heard")]
        last_message: Option<ThreadPosition>,
        unattended: Option<Unattended>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        approved_ahead: Option<ApprovedCall>,
        relayed: Vec<String>,
        opening_request: String,
        latest_requests: Vec<String>,
        summary: Option<String>,
        #[serde(rename = "doubted")]
        uncertain: Vec<String>,
        allowances: Vec<Allowance>,
        #[serde(default)]
        servers: BTreeMap<String, String>,
        conclusion: Option<Conclusion>,
        conclusions: u32,
        effort: Effort,
        #[serde(rename = "this_try")]
        since_retry: Effort,
        #[serde(rename = "news")]
        unread_input: bool,
        #[serde(rename = "results")]
        unread_results: bool,
    }
    reset [pinned, written, fingerprint, measured, compaction_wanted, compaction_skipped_at]
}

stored_type! {
    Run => struct StoredRun {
        id: RunId,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        request_digest: Option<String>,
        steps: u32,
        calls: u32,
        last_round: Option<u32>,
        tokens: u64,
        dollars: f64,
        worked_ms: u64,
        #[serde(rename = "owed")]
        uncharged: Effort,
        #[serde(rename = "trail")]
        recent_steps: Vec<StepDigest>,
        notes: Vec<(Note, u32)>,
        empty_replies: u32,
        done: BTreeMap<String, u32>,
        follows_plan: bool,
        read_untrusted: bool,
        found_memory_full: bool,
        unsent: String,
        #[serde(default)]
        outage: Option<Outage>,
        #[serde(default)]
        was_resumed: bool,
    }
}

stored_type! {
    OpenCall => struct StoredCall {
        call: ToolCall,
        made_in: Option<RunId>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        step: Option<CallId>,
        stage: CallStage,
        is_under_way: bool,
        granted_by: Vec<PersonId>,
        late: bool,
        asking: Option<OpenInquiry>,
        answers: Vec<(Inquiry, Vec<String>)>,
        sign_ins: u32,
        amended: Option<Amendment>,
        prepared: Option<String>,
        #[serde(default)]
        restore_confirmed: bool,
        #[serde(default)]
        server: Option<String>,
    }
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
