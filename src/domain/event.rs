//! The events of a session's journal, its append-only log. The prompt and crash recovery are both
//! built from them. An *outbox slot* names a chat message that later versions replace, and *fenced*
//! text is wrapped in tags that tell the model where it came from.
//!
//! They are stored, with every type that they name. [`format`](super::format) says how one may
//! change.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use strum::{IntoStaticStr, VariantNames};
use teamhand_llm::{
    AssistantMessage, CallId, ErrorClass, Image, RecoveryAction, ToolResult, Usage,
};
use teamhand_protocol::{MessageId, Person, Place, RoomId};

use super::{
    Allowance, Amendment, ApprovalId, ApprovedCall, Citation, Completion, Conclusion, Decision,
    Effort, EntryId, FanOutId, InheritedContext, Inquiry, Outage, Plan, Preferences, RunId,
    Snapshot, ThreadPosition, Unattended, WaitId,
    shown::{ShownFile, ShownMessage, ShownRevision},
    thread_work::ThreadUpdate,
};
use crate::domain::AddressKey;

/// One entry of a session's journal. `worked_ms` is the working time since the last event that had
/// one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, IntoStaticStr, VariantNames)]
#[serde(tag = "type", rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Event {
    /// A conversation starts from nothing: the session's first, or after `!new`. Thread messages
    /// before `since` are not part of it.
    Opened { id: String, with: Person, introduction: String, since: Option<ThreadPosition> },
    /// The person sent a message.
    #[serde(rename = "said")]
    #[strum(serialize = "said")]
    Requested(RequestMessage),
    /// A subagent was given its task.
    Briefed {
        #[serde(rename = "said")]
        request: RequestMessage,
        #[serde(rename = "heritage")]
        inherited: InheritedContext,
    },
    /// A schedule or a webhook gave the task, so it is nobody's own words.
    #[serde(rename = "fired")]
    #[strum(serialize = "fired")]
    Triggered {
        #[serde(rename = "said")]
        request: RequestMessage,
        unattended: Unattended,
        typed_urls: Vec<String>,
    },
    /// A scheduled run answered in this place. The model reads it with the person's next message.
    Relayed { text: String },
    /// The person's settings, as the model now knows them.
    #[serde(rename = "preferred")]
    #[strum(serialize = "preferred")]
    PreferencesChanged { preferences: Preferences },
    /// These entries of memory lead the prompt from now on.
    Pinned { entries: Vec<EntryId> },
    /// The model wrote these memory entries itself, so it need not be told of them.
    Remembered { entries: Vec<EntryId> },
    /// The model was asked to consolidate a memory that is full.
    MemoryFull,
    /// Work began. `continues` is the run that had ended when a click or a report came for it.
    RunStarted { run: RunId, continues: Option<RunId> },
    /// The run waits for a person or for subagents, and makes way for another request's.
    RunSuspended,
    /// A suspended run is the active one again.
    RunResumed { run: RunId },
    /// The run's request is older than a restored backup, so it may have been carried out before.
    PredatesRestore,
    /// The start of the prompt changed, so providers see a new conversation: a new *epoch*.
    EpochStarted { fingerprint: String },
    /// The model took one step: text, tool calls, or both.
    ModelReplied {
        model: String,
        message: AssistantMessage,
        usage: Usage,
        worked_ms: u64,
        /// It has calls, and all of them only keep the plan.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        only_plans: bool,
    },
    /// A request to a model failed. `remedy` is what was done about it.
    ModelFailed {
        model: String,
        class: ErrorClass,
        detail: String,
        remedy: RecoveryAction,
        worked_ms: u64,
    },
    /// No model answers, so the run waits without a worker and tries again later.
    ModelAwaited(Outage),
    /// Teamhand told the model something.
    Noted { note: Note, text: String },
    /// A call waits for a person: for approval, or because its outcome is unknown.
    Asked { call: CallId, approval: ApprovalId, outcome_unknown: bool },
    /// A call waits until no call before it in its step waits for a person.
    Queued { call: CallId },
    /// A call waits for a person to say whether it was made before a backup was restored.
    AskedAfterRestore { call: CallId, approval: ApprovalId },
    /// A call waits for the answer to a question of its own.
    Inquired { call: CallId, approval: ApprovalId, asking: OpenInquiry },
    /// A person answered the call's question.
    Answered { call: CallId, inquiry: Inquiry, values: Vec<String> },
    /// A person completed or edited a call's arguments.
    Amended { call: CallId, arguments: String, how: Amendment },
    /// A call's tool has fetched and checked what it needs. These are the arguments to approve.
    Prepared { call: CallId, arguments: String },
    /// A call goes to the MCP server with this identity. Approvals and answers that were given for
    /// another server no longer count.
    Routed { call: CallId, server: String },
    /// A tool was approved for the rest of the conversation.
    Allowed(Allowance),
    /// The person approved this call before the run began. That covers one such call.
    ApprovedAhead(ApprovedCall),
    /// A call has begun, and waits for a feature to give its result.
    Deferred { call: CallId, wait: WaitId },
    /// A call waits for subagents.
    Delegated { call: CallId, fan_out: FanOutId },
    /// A subagent's report was read, and what it spent counts against this run. `uncertain` has
    /// the signatures of its calls whose outcome is unknown.
    Collected {
        effort: Effort,
        #[serde(rename = "doubted")]
        uncertain: Vec<String>,
    },
    /// Fenced text for the model that is no message and no result: late reports, or that a skill is
    /// due.
    #[serde(rename = "told")]
    #[strum(serialize = "told")]
    ContextAdded { text: String },
    /// A subagent has something to report.
    Concluded(Conclusion),
    /// The waiting calls were given placeholder results, so that the conversation can go on.
    #[serde(rename = "stood_in")]
    #[strum(serialize = "stood_in")]
    PlaceholdersAdded,
    /// A button was posted that would start more work, such as Continue or Go.
    #[serde(rename = "invited")]
    #[strum(serialize = "invited")]
    StartButtonPosted { approval: ApprovalId },
    /// The run failed, and a Try again button was posted. Later messages do not withdraw it.
    RetryOffered { approval: ApprovalId },
    /// An open question or button was closed with a choice, or expired.
    Decided(Decision),
    /// An open question or button was closed without a decision.
    Withdrawn { approval: ApprovalId },
    /// A call is about to run. After a crash, only a `repeatable` one is run again unasked.
    ToolStarted { call: CallId, tool: String, repeatable: bool },
    /// A call has its real result. One that was refused has a result without a start.
    ToolFinished { result: ToolResult, worked_ms: u64 },
    /// These on-demand tools are described to the model from now on.
    ToolsOffered { names: Vec<String> },
    /// The model was given a skill's instructions.
    SkillLoaded(LoadedSkill),
    /// The person's own skills changed. A loaded one that is now outdated is unloaded.
    OwnSkillsChanged(OwnSkills),
    /// A search returned these addresses, so they may be fetched without asking.
    UrlsFound { urls: Vec<String> },
    /// A result, a file or a message held these addresses, so the model did not make them up.
    AddressesRead { keys: Vec<AddressKey> },
    /// The model was given these passages, so it may cite them.
    Retrieved { sources: Vec<Citation> },
    /// The model was given these chat messages, or a report or an answer that drew on these rooms.
    MessagesRead { rooms: Vec<RoomId>, messages: Vec<ShownMessage> },
    /// The model was shown an attachment of a chat message.
    AttachmentShown(ShownFile),
    /// A chat message that the model has read was edited or deleted since.
    MessageRevised(ShownRevision),
    /// The conversation may no longer read these rooms, so what it read there is removed.
    RoomsLost { rooms: Vec<RoomId> },
    /// The latest request was made in this room, and is answered in private.
    MovedFromRoom { place: Place },
    /// The thread's plan, as somebody else left it, is the conversation's from now on.
    PlanAdopted(Plan),
    /// The model learned something of its thread's files, or may no longer add to them.
    ThreadUpdated { update: ThreadUpdate },
    /// The model wrote or updated its checklist.
    Planned(Plan),
    /// The person pressed Cancel instead of Go.
    PlanCancelled,
    /// The person or the model asked for a summary of the older turns.
    CompactionWanted { focus: String },
    /// The prompt was shortened. It carries the whole state, so nothing before it is read again.
    Compacted { by: SummarySource, from_tokens: u64, to_tokens: u64, state: Box<Snapshot> },
    /// Compacting would have saved too little.
    CompactionSkipped { tokens: u64 },
    /// A model call outside the run's steps, such as for a summary, used this much.
    Spent { model: String, usage: Usage },
    /// The provider's filter refused the newest input, which would fail every later request too.
    InputRemoved,
    /// The card with the Stop button was posted in this outbox slot, or with None removed.
    Status { slot: Option<String> },
    /// The answer began to stream in this outbox slot, or with None its draft was replaced.
    Drafting { slot: Option<String> },
    /// The run is over. Here `worked_ms` is the working time of the whole run.
    RunEnded { outcome: RunOutcome, worked_ms: u64 },
}

/// A message as the model reads it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RequestMessage {
    pub by: Person,
    pub text: String,
    pub at: Timestamp,
    pub plan_first: bool,
    pub message: Option<MessageId>,
    /// The thread, the quote and the files, fenced.
    pub context: String,
    pub images: Vec<Image>,
}

impl RequestMessage {
    /// A task from a parent agent or a schedule, which has no message in the chat.
    pub fn task(by: Person, text: String, at: Timestamp, context: String) -> Self {
        Self { by, text, at, plan_first: false, message: None, context, images: Vec::new() }
    }
}

/// A call's open question, and how far it has been answered.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct OpenInquiry {
    pub inquiry: Inquiry,
    /// The values so far, where fields are asked one by one.
    pub given: Vec<String>,
    pub one_by_one: bool,
    /// Set if the question is for required arguments that the call lacks.
    pub completion: Option<Completion>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LoadedSkill {
    pub name: String,
    /// What the model was given.
    pub text: String,
    /// The tool names as the skill writes them. They are matched to tools at each step.
    pub tools: Vec<String>,
    pub servers: Vec<SkillServer>,
    pub max_rounds: Option<u32>,
    pub is_personal: bool,
}

/// The person's own skills, as the model now knows them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct OwnSkills {
    /// The list that the model reads. Empty if there is no skill that it may load.
    pub list: String,
    /// Each skill's digest, by name.
    pub digests: BTreeMap<String, String>,
}

impl OwnSkills {
    /// Whether a loaded personal skill was changed or deleted between `self` and `now`.
    pub fn outdates(&self, now: &Self, skill: &LoadedSkill) -> bool {
        skill.is_personal && self.digests.get(&skill.name) != now.digests.get(&skill.name)
    }
}

impl Event {
    /// The message or task, if this event carries one.
    pub fn request(&self) -> Option<&RequestMessage> {
        match self {
            Self::Requested(request)
            | Self::Briefed { request, .. }
            | Self::Triggered { request, .. } => Some(request),
            _ => None,
        }
    }

    /// Whether the state can be rebuilt starting from this event.
    pub fn is_base(&self) -> bool {
        matches!(self, Self::Opened { .. } | Self::Compacted { .. })
    }

    /// Whether it shows that the run got past whatever killed earlier workers.
    pub fn is_progress(&self) -> bool {
        matches!(
            self,
            Self::ModelReplied { .. } | Self::ToolFinished { .. } | Self::RunEnded { .. }
        )
    }
}

/// Why Teamhand added a note to the prompt.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Note {
    BudgetLow,
    /// The model is repeating itself.
    #[serde(rename = "rut")]
    Repetition,
    EmptyReply,
    /// The model wrote a tool call as plain text.
    CallAsText,
    /// A check on the answer sent it back to the model.
    Verify,
    /// The person pressed Continue or Go.
    #[serde(rename = "go_on")]
    Continue,
}

/// What wrote a compaction's summary.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SummarySource {
    Model,
    /// Code wrote it, without a model.
    Rule,
    /// Nothing was summarised: turns were only shortened or dropped.
    Nothing,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RunOutcome {
    Answered,
    /// Nobody had asked, and the model had nothing to say.
    Silent,
    /// The person stopped it.
    Stopped,
    /// A limit or a loop check stopped it.
    Halted(Halt),
    Failed,
}

/// The limit or guard that stopped a run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Halt {
    Steps,
    /// The `max_rounds` of a loaded skill.
    Rounds,
    Tokens,
    Cost,
    Budget(Budget),
    Time,
    SameCall,
    /// The model kept cycling through the same calls.
    BackAndForth,
    SameError,
    EmptyReplies,
    /// Too many workers in a row lost the session without progress.
    WorkersLost,
    /// The subagent's definition was removed.
    Undefined,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SkillServer {
    pub name: String,
    pub url: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Budget {
    /// One person's daily budget.
    Day,
    /// The team's monthly budget.
    Month,
    /// A room's daily budget.
    Room,
    /// A watch's daily budget.
    Watch,
}
