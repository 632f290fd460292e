//! The stored data of a scheduled run: one that nobody asked the bot for, and that a [`Trigger`] starts.

use jiff::Timestamp;
use rust_i18n::t;
use serde::{Deserialize, Serialize};
use teamhand_llm::Message;
use teamhand_protocol::{Mention, MessageAddress, PastMessage, Person, string_id};
use teamhand_text::one_line;

use super::{ApprovedCall, Conversation, Halt, RunOutcome, TypedNames, WatchLimits};
use crate::text::{inline_code, tokens};

string_id!(ScheduleId);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Trigger {
    Once(ScheduleId),
    Recurring(ScheduleId),
    Webhook(String),
    Watch(ScheduleId),
    /// A question in a room that has `listen = "questions"`.
    Question(MessageAddress),
}

impl Trigger {
    pub fn name(&self) -> &str {
        match self {
            Self::Once(id) | Self::Recurring(id) | Self::Watch(id) => id.as_str(),
            Self::Question(_) => "listen",
            Self::Webhook(name) => name,
        }
    }

    /// The translated word that goes before its name, such as "Schedule".
    pub fn noun(&self) -> String {
        match self {
            Self::Once(_) | Self::Recurring(_) => t!("schedules.schedule"),
            Self::Webhook(_) => t!("schedules.webhook"),
            Self::Watch(_) | Self::Question(_) => t!("schedules.watch"),
        }
        .into()
    }

    /// Names it in Markdown. A webhook's task is the operator's prompt, and stays out of the chat.
    pub fn title(&self, task: &str) -> String {
        let noun = self.noun();
        match self {
            Self::Webhook(_) | Self::Question(_) => {
                format!("**{noun}** {}", inline_code(self.name()))
            }
            Self::Once(_) | Self::Recurring(_) | Self::Watch(_) => {
                let task = Mention::replace_all(task, |mention| mention.plain());
                format!("**{noun}** {}", inline_code(&one_line(&task, 100)))
            }
        }
    }
}

/// The first input of a scheduled run's session.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ScheduledRun {
    pub trigger: Trigger,
    pub task: String,
    pub due: Timestamp,
    /// `due` in its owner's time zone.
    pub due_locally: String,
    /// URLs that count as typed by the owner, and so may be fetched without asking.
    pub typed_urls: Vec<String>,
    /// Whom the owner named when making the schedule.
    #[serde(default)]
    pub typed_names: TypedNames,
    /// The call that the owner approved for each run.
    #[serde(default)]
    pub call: Option<ApprovedCall>,
    /// The body of a webhook's request.
    pub payload: Option<String>,
    #[serde(default)]
    pub watched: Option<Watched>,
}

impl ScheduledRun {
    /// A run with nothing besides its task.
    pub fn new(trigger: Trigger, task: String, due: Timestamp, due_locally: String) -> Self {
        let (typed_urls, typed_names, call, payload, watched) = Default::default();
        Self { trigger, task, due, due_locally, typed_urls, typed_names, call, payload, watched }
    }
}

/// What triggered a watch's run, and what that run may use.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Watched {
    pub limits: WatchLimits,
    /// Tells the model what happened.
    pub cause: String,
    /// The first few of the messages.
    pub messages: Vec<PastMessage>,
}

/// Marks a conversation that no person started, and that nobody types into.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Unattended {
    pub trigger: Trigger,
    /// Markdown that leads its answer, such as that it is late. It may be empty.
    pub heading: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub watch: Option<WatchLimits>,
}

impl Unattended {
    /// Whether it answers a question that was not put to the bot.
    pub fn is_listening(&self) -> bool {
        matches!(self.trigger, Trigger::Question(_))
    }
}

/// How a scheduled run ended.
#[derive(Debug)]
pub enum ScheduledRunEnd {
    Answered(Relay),
    Silent,
    Stopped,
    Failed,
}

/// A scheduled run's answer, copied to its owner's conversation there so that they can reply to it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Relay {
    pub to: Person,
    pub text: String,
}

impl ScheduledRunEnd {
    /// Classifies the outcome, and shortens an answer for `owner`, the person the run was for.
    pub fn of(outcome: RunOutcome, state: &Conversation, owner: Person) -> Self {
        const MAX_RELAYED_TOKENS: u64 = 1_000;
        match (outcome, state.messages.last()) {
            (RunOutcome::Answered, Some(Message::Assistant(answer))) => {
                let task = one_line(&state.opening_request, 300);
                let answer = tokens::shorten(&answer.text, MAX_RELAYED_TOKENS);
                Self::Answered(Relay { to: owner, text: format!("Task: {task}\nAnswer: {answer}") })
            }
            (RunOutcome::Silent, _) => Self::Silent,
            // A spent budget counts as a stop: it resets by itself, and failures pause a schedule.
            (RunOutcome::Stopped | RunOutcome::Halted(Halt::Budget(_)), _) => Self::Stopped,
            (RunOutcome::Answered | RunOutcome::Halted(_) | RunOutcome::Failed, _) => Self::Failed,
        }
    }
}
