//! A session's inputs and events, the state that is built from them, and the data that they carry.
//!
//! Nothing here does I/O or uses a layer above `text`. Most types are stored as JSON, so renaming a
//! field or a variant changes the stored format.

mod addresses;
mod approved_call;
mod button;
mod citations;
mod conversation;
mod decision;
mod event;
pub mod fence;
mod fold;
mod format;
mod history_message;
mod input;
mod inquiry;
mod limits;
mod members;
mod plan;
mod preferences;
mod room_settings;
mod run;
mod run_summary;
mod scheduled_run;
mod session;
mod shown;
mod subagent;
mod thread_work;
mod typed_names;
mod watch;

pub use self::{
    addresses::{AddressKey, AddressOrigin, KnownAddresses},
    approved_call::{ApprovedCall, SHOWN_ARGUMENT},
    button::{ButtonValue, add_optional_buttons},
    citations::{ChunkId, Citation, CitationNumbering},
    conversation::{
        Allowance, Amendment, CallStage, Conversation, InheritedContext, NextStep, OpenCall,
    },
    decision::{ApprovalId, Choice, Decision},
    event::{
        Budget, Event, Halt, LoadedSkill, Note, OpenInquiry, OwnSkills, RequestMessage, RunOutcome,
        SkillServer, SummarySource,
    },
    fold::MAX_RELAYS,
    format::{NewerFormat, StoredEvent},
    history_message::HistoryMessage,
    input::{Brief, Input, RequestMode, Revised, ThreadPosition, UserMessage},
    inquiry::{
        ArgumentSlot, Completion, Inquiry, SchemaForm, in_words, label_of, put, resolved, slots,
        title_of_value,
    },
    limits::Limits,
    members::{Groups, Member, Memberships, People},
    plan::{Plan, Todo, TodoStatus},
    preferences::{EntryId, Preference, Preferences},
    room_settings::{Listen, RoomSettings, SettingChanges},
    run::{Outage, Run, StepDigest, signature},
    run_summary::{
        DatedEvent, DayTotals, Rating, ReadScope, RunFilter, RunReader, RunStatus, RunSummary,
        label,
    },
    scheduled_run::{
        Relay, ScheduleId, ScheduledRun, ScheduledRunEnd, Trigger, Unattended, Watched,
    },
    session::{Queue, RunId, Session, SessionId, WaitId, WorkerId, random_code},
    shown::{RevisedWords, ShownFile, ShownMessage, ShownMessages, ShownRequest, ShownRevision},
    subagent::{
        Conclusion, DEFAULT_SUBAGENT, Delegation, FanOutId, MAIN_AGENT, MAX_TASKS, Subagent,
        SubagentReport, SubagentState, SubagentTask,
    },
    thread_work::{KnownFile, ThreadKey, ThreadKnowledge, ThreadUpdate, VersionKey},
    typed_names::{Reminded, TypedNames},
    watch::{Watch, WatchEvent, WatchLimits, canonical_emoji},
};
use self::{conversation::FailedRequest, format::Snapshot, subagent::Effort};
