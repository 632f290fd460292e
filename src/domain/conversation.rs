//! The state of a session in memory, which [`fold`](super::fold) builds from its events, and
//! queries on it. A *run* is the work on one request, and a *step* is one reply of the model. A
//! *compaction* shortens the messages, and an *outbox slot* names a chat message that is updated.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use teamhand_llm::{AssistantMessage, CallId, Message, ToolCall};
use teamhand_protocol::{Person, PersonId, Place};
use teamhand_text::digest;

use super::{
    ApprovalId, ApprovedCall, Citation, Conclusion, Effort, EntryId, Event, FanOutId, Inquiry,
    LoadedSkill, OpenInquiry, OwnSkills, Plan, Preferences, Run, RunId, Session, SubagentReport,
    ThreadPosition, Unattended, WaitId, shown::ShownMessages, signature,
    thread_work::ThreadKnowledge,
};
use crate::domain::KnownAddresses;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Conversation {
    /// A random id, which is safe to send to a provider.
    pub id: String,
    /// The person that it is with. None until the conversation is opened.
    pub with: Option<Person>,
    /// Who is asking and where. It leads the first message.
    pub introduction: String,
    pub preferences: Preferences,
    /// The memory entries that lead the prompt. None until the first request, and again after a
    /// compaction.
    pub pinned: Option<Vec<EntryId>>,
    /// The memory entries that the model has written since `pinned` was set.
    pub written: Vec<EntryId>,
    pub messages: Vec<Message>,
    /// The calls that have no real result yet.
    pub calls: Vec<OpenCall>,
    pub run: Option<Run>,
    /// The runs of earlier requests, which wait for a person or for subagents.
    pub suspended: Vec<Run>,
    pub last_run: Option<RunId>,
    /// Counts the epochs: the periods in which the prompt is only appended to.
    pub epoch: u32,
    /// Identifies the start of the prompt. A change starts a new epoch.
    pub fingerprint: String,
    /// How many of the messages the provider last counted, and as how many tokens.
    pub measured: Option<(usize, u64)>,
    /// The tools that are described to the model only because it asked to see them.
    pub offered: Vec<String>,
    /// The loaded skills, oldest first.
    pub skills: Vec<LoadedSkill>,
    pub own_skills: OwnSkills,
    /// The URLs that the person typed or a search returned, newest first.
    pub known_urls: Vec<String>,
    pub addresses: KnownAddresses,
    /// The knowledge passages that the model may cite, newest first.
    pub sources: Vec<Citation>,
    pub shown: ShownMessages,
    /// The room that the latest request was made in, if it is answered here in private.
    pub asked_in: Option<Place>,
    pub thread: ThreadKnowledge,
    pub plan: Plan,
    /// Whether the last run was following the plan.
    pub(super) followed_plan: bool,
    /// Plan-first mode: the agent may change nothing until the person approves its plan with Go.
    pub planning: bool,
    /// The open button that would start more work, such as Continue or Go.
    pub start_button: Option<ApprovalId>,
    /// The run that offered `start_button`.
    pub start_button_run: Option<RunId>,
    /// The failed requests that can still be retried, oldest first.
    pub failed: Vec<FailedRequest>,
    /// The outbox slot of the card with the Stop button.
    pub status_slot: Option<String>,
    /// The outbox slot of the answer that is being streamed.
    pub draft_slot: Option<String>,
    /// The person's latest message. The model has not seen the thread after it.
    pub last_message: Option<ThreadPosition>,
    /// Set if a schedule or a webhook started the conversation.
    pub unattended: Option<Unattended>,
    /// The call that needs no click from the person, until it is made.
    pub(super) approved_ahead: Option<ApprovedCall>,
    /// The answers of scheduled runs here since the person last wrote.
    pub(super) relayed: Vec<String>,
    /// The person's first message and their latest few, since the last is often only a reply.
    pub opening_request: String,
    pub latest_requests: Vec<String>,
    /// The latest compaction's summary, which the first message also contains.
    pub summary: Option<String>,
    /// The focus of a compaction that was asked for.
    pub compaction_wanted: Option<String>,
    /// The prompt's size in tokens when a compaction last would have saved too little.
    pub compaction_skipped_at: Option<u64>,
    /// The signatures of calls whose outcome is unknown. Repeating one takes a click, whatever the
    /// policy says.
    pub(super) uncertain: Vec<String>,
    pub(super) allowances: Vec<Allowance>,
    /// By tool, the identity of the MCP server that its allowances are for.
    pub(super) servers: BTreeMap<String, String>,
    /// How a subagent last ended, until it is restarted, and how often it has ended.
    pub conclusion: Option<Conclusion>,
    pub(super) conclusions: u32,
    /// What the finished runs used: all of them, and those since the last Retry.
    pub(super) effort: Effort,
    pub(super) since_retry: Effort,
    /// The model has unread input other than its last step's results.
    pub(super) unread_input: bool,
    /// The model has not yet read its last step's results.
    pub(super) unread_results: bool,
}

/// A tool call that has no real result yet.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct OpenCall {
    pub call: ToolCall,
    /// The latest run of the request that it belongs to.
    pub made_in: Option<RunId>,
    /// The id of the first call of its step.
    pub step: Option<CallId>,
    pub stage: CallStage,
    /// It was started, and may since have stopped to ask or to wait for subagents.
    pub is_under_way: bool,
    /// Who has approved exactly this call.
    pub granted_by: Vec<PersonId>,
    /// It was given a placeholder result, so the real one arrives as a new message.
    pub late: bool,
    /// The question that it waits on, and the answers that it has had.
    pub asking: Option<OpenInquiry>,
    pub answers: Vec<(Inquiry, Vec<String>)>,
    /// How often the person has signed in for it.
    pub sign_ins: u32,
    /// Its arguments are no longer the ones that the model wrote.
    pub amended: Option<Amendment>,
    /// The arguments as its tool last prepared them. An edit does not change these.
    pub prepared: Option<String>,
    /// A person has been asked about it, and told that a backup was restored.
    pub restore_confirmed: bool,
    /// The identity of the MCP server that its approvals and answers are for.
    pub server: Option<String>,
}

/// How a person changed a call's arguments.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Amendment {
    /// The person supplied the missing ones.
    Completed,
    EditedBy(Person),
}

/// A request whose run failed, and which the person can still retry.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FailedRequest {
    pub approval: ApprovalId,
    pub run: Option<RunId>,
    /// The start of the request, which tells the model which one is meant.
    pub words: String,
}

/// Approvals that were given for the rest of the conversation.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Allowance {
    pub tool: String,
    pub rule: String,
    pub by: Vec<PersonId>,
}

/// What a subagent inherits from its parent's conversation.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct InheritedContext {
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(super) used_sign_in: bool,
    pub preferences: Preferences,
    pub unattended: Option<Unattended>,
    pub(super) known_urls: Vec<String>,
    #[serde(default, skip_serializing_if = "KnownAddresses::is_empty")]
    pub(super) addresses: KnownAddresses,
    #[serde(rename = "doubted")]
    pub(super) uncertain: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CallStage {
    /// Can be checked and run.
    #[default]
    Ready,
    /// Waits for a person.
    Waiting(ApprovalId),
    /// Waits for an earlier call of its step, which waits for a person.
    Queued,
    /// Waits for subagents.
    Delegated(FanOutId),
    /// Waits for a feature to give its result.
    Deferred(WaitId),
    /// Runs, or was running when its worker died.
    Started { repeatable: bool },
}

impl OpenCall {
    /// The state that its tool saved when it stopped to ask the open question.
    pub fn tool_state(&self) -> Option<&serde_json::Value> {
        self.asking.as_ref()?.inquiry.tool_state.as_ref()
    }

    pub fn waits_for(&self) -> Option<&ApprovalId> {
        match &self.stage {
            CallStage::Waiting(approval) => Some(approval),
            CallStage::Ready
            | CallStage::Queued
            | CallStage::Delegated(_)
            | CallStage::Deferred(_)
            | CallStage::Started { .. } => None,
        }
    }

    /// Whether it cannot go on before a person has decided on it, or on an earlier call.
    pub fn depends_on_person(&self) -> bool {
        matches!(self.stage, CallStage::Waiting(_) | CallStage::Queued)
    }

    pub(super) fn is_in_step_of(&self, other: &Self) -> bool {
        self.step.is_some() && self.step == other.step
    }

    /// Whether it waits for a person, for subagents or for a feature.
    pub fn is_parked(&self) -> bool {
        !matches!(self.stage, CallStage::Ready | CallStage::Started { .. })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NextStep {
    /// Check and run the open calls.
    SettleCalls,
    Compact,
    AskModel,
    /// Nothing is left to do until new input arrives.
    Idle,
}

impl Conversation {
    pub fn next(&self) -> NextStep {
        if self.calls.iter().any(|open| !open.is_parked()) {
            NextStep::SettleCalls
        } else if self.compaction_wanted.is_some() {
            NextStep::Compact
        } else if self.unread_input || (self.unread_results && !self.needs_placeholders()) {
            NextStep::AskModel
        } else {
            NextStep::Idle
        }
    }

    /// Whether a new message joins the current run. If not, it is a request of its own.
    pub fn is_steerable(&self) -> bool {
        let is_active = |run: &Run| run.outage.is_none() && !run.was_resumed;
        self.next() != NextStep::Idle && self.run.as_ref().is_none_or(is_active)
    }

    /// The session's owner, by name if the conversation has been opened.
    pub fn requester(&self, Session { owner, .. }: &Session) -> Person {
        self.with.clone().unwrap_or_else(|| Person { id: owner.clone(), name: owner.to_string() })
    }

    pub fn is_suspended(&self, run: &RunId) -> bool {
        self.suspended.iter().any(|it| it.id == *run)
    }

    /// The run that asked the question.
    pub fn run_awaiting(&self, approval: &ApprovalId) -> Option<&RunId> {
        match self.calls.iter().find(|open| open.waits_for() == Some(approval)) {
            Some(open) => open.made_in.as_ref(),
            None if self.start_button.as_ref() == Some(approval) => {
                self.start_button_run.as_ref().or(self.last_run.as_ref())
            }
            None => self.failed_request(approval)?.run.as_ref(),
        }
    }

    /// The call that has this wait.
    pub fn deferred_call(&self, wait: &WaitId) -> Option<&OpenCall> {
        self.calls.iter().find(|open| matches!(&open.stage, CallStage::Deferred(it) if it == wait))
    }

    pub fn failed_request(&self, approval: &ApprovalId) -> Option<&FailedRequest> {
        self.failed.iter().find(|failed| failed.approval == *approval)
    }

    /// The open calls that come before this one in its step.
    pub fn calls_before<'c>(&'c self, open: &'c OpenCall) -> impl Iterator<Item = &'c OpenCall> {
        let earlier = self.calls.iter().take_while(|it| it.call.id != open.call.id);
        earlier.filter(|it| it.is_in_step_of(open))
    }

    /// What the person wrote to start the active run, unless they have edited or deleted it since.
    pub fn own_request(&self) -> Option<&String> {
        let wanted = self.run.as_ref()?.request_digest.as_ref()?;
        self.latest_requests.iter().find(|text| digest([text]) == *wanted)
    }

    /// The open calls, without those of suspended runs.
    pub fn own_calls(&self) -> Vec<OpenCall> {
        let is_own = |open: &&OpenCall| !open.made_in.iter().any(|run| self.is_suspended(run));
        self.calls.iter().filter(is_own).cloned().collect()
    }

    /// The suspended run that an event about one of its calls belongs to.
    pub fn suspended_run_of(&self, event: &Event) -> Option<&RunId> {
        let run = match event {
            Event::Withdrawn { approval } => self.run_awaiting(approval),
            Event::ToolFinished { result, .. } => {
                self.calls.iter().find(|open| open.call.id == result.call)?.made_in.as_ref()
            }
            _ => None,
        };
        run.filter(|run| self.is_suspended(run))
    }

    /// Whether an open call has no placeholder result yet.
    pub fn needs_placeholders(&self) -> bool {
        self.calls.iter().any(|open| !open.late)
    }

    /// Whether the model asked for the compaction. A person's request waits until the run is done.
    pub fn compaction_by_model(&self) -> bool {
        self.unread_results && !self.needs_placeholders()
    }

    /// The model's last reply, with its index in `messages`.
    pub(super) fn last_step(&self) -> Option<(usize, &AssistantMessage)> {
        self.messages.iter().enumerate().rev().find_map(|(at, message)| match message {
            Message::Assistant(assistant) => Some((at, assistant)),
            Message::User { .. } | Message::Tool(_) => None,
        })
    }

    /// How many calls the last step made.
    pub fn calls_in_step(&self) -> usize {
        self.last_step().map_or(0, |(_, step)| step.calls.len())
    }

    /// Whether an identical earlier call has an unknown outcome.
    pub fn is_uncertain(&self, call: &ToolCall) -> bool {
        !self.uncertain.is_empty() && self.uncertain.contains(&signature(call))
    }

    /// An identical call that is already waiting, if there is one.
    pub fn duplicate_of(&self, call: &ToolCall) -> Option<&OpenCall> {
        let mut waiting =
            self.calls.iter().filter(|open| open.is_parked() && open.call.name == call.name);
        waiting.find(|open| signature(&open.call) == signature(call))
    }

    /// Who has allowed calls to the tool under this rule for the rest of the conversation.
    pub fn allowed_by(&self, tool: &str, rule: &str) -> Vec<PersonId> {
        let allowances = self.allowances.iter().filter(|it| it.tool == tool && it.rule == rule);
        allowances.flat_map(|it| it.by.clone()).collect()
    }

    /// What a subagent with this task inherits.
    pub fn inherited_context(&self, task: &str) -> InheritedContext {
        InheritedContext {
            used_sign_in: self.thread.used_sign_in,
            preferences: self.preferences.clone(),
            unattended: self.unattended.clone(),
            known_urls: self.known_urls.clone(),
            addresses: self.addresses.among(task),
            uncertain: self.uncertain.clone(),
        }
    }

    /// This subagent's progress, for its parent.
    pub fn report(&self) -> SubagentReport {
        let of_run = self.run.as_ref().map(Run::effort).unwrap_or_default();
        let conclusion = self.conclusion.as_ref().filter(|_| self.run.is_none());
        SubagentReport {
            conclusion: conclusion.cloned(),
            round: self.conclusions,
            effort: self.effort.plus(of_run),
            since_retry: self.since_retry.plus(of_run),
            sources: if self.run.is_none() { self.sources.clone() } else { Vec::new() },
            rooms: [&self.shown.rooms[..], &self.shown.lost_rooms].concat(),
            cited: conclusion.map_or(Vec::new(), |it| self.shown.cited_in(&it.text)),
            used_sign_in: self.thread.used_sign_in,
            uncertain: self.uncertain.clone(),
            addresses: conclusion.map_or(Vec::new(), |it| self.addresses.among(&it.text).keys()),
        }
    }

    pub fn uses_id(&self, id: &CallId) -> bool {
        let is_result = |message: &Message| matches!(message, Message::Tool(it) if it.call == *id);
        self.calls.iter().any(|open| open.call.id == *id) || self.messages.iter().any(is_result)
    }
}
