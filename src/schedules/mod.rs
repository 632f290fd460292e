//! Work that a clock or a webhook starts. Each firing gets a session of its own, so it has a short
//! prompt and never gets in the way of what its owner is saying.

mod clock;
mod cron;
mod list;
mod moment;
mod retries;
mod webhooks;

use jiff::{Timestamp, tz::TimeZone};
use rust_i18n::t;
use serde::{Deserialize, Serialize};
use teamhand_protocol::{Person, PersonId, Place, string_id};

pub use self::{
    clock::tick,
    cron::Recurrence,
    list::{ScheduleOrder, obey},
    moment::{NO_ZONE, moment, shown},
    retries::Retries,
    webhooks::{WebhookConfig, Webhooks},
};

string_id!(ScheduleId);

#[derive(Clone, Debug)]
pub struct Schedule {
    pub id: ScheduleId,
    pub owner: PersonId,
    /// Where its results go.
    pub place: Place,
    pub task: String,
    /// None for a one-off.
    pub cron: Option<String>,
    pub zone: TimeZone,
    /// The addresses in the task that the person had typed.
    pub typed_urls: Vec<String>,
    /// None while it is paused.
    pub due: Option<Timestamp>,
}

impl Schedule {
    pub fn zone_name(&self) -> &str {
        self.zone.iana_name().unwrap_or("UTC")
    }

    fn next_after(&self, time: Timestamp) -> Option<Timestamp> {
        Recurrence::parse(self.cron.as_ref()?).ok()?.next_after(time, &self.zone)
    }
}

/// What the tool does to the stored schedules.
#[derive(Debug)]
pub enum ScheduleEdit {
    Add(Box<Schedule>),
    Remove(ScheduleId),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Trigger {
    Once(ScheduleId),
    Recurring(ScheduleId),
    Webhook(String),
}

impl Trigger {
    pub fn name(&self) -> &str {
        match self {
            Self::Once(id) | Self::Recurring(id) => id.as_str(),
            Self::Webhook(name) => name,
        }
    }

    /// The word that goes before its name.
    pub fn noun(&self) -> String {
        match self {
            Self::Once(_) | Self::Recurring(_) => t!("schedules.schedule"),
            Self::Webhook(_) => t!("schedules.webhook"),
        }
        .into()
    }
}

/// The first input of a firing's session.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Firing {
    pub trigger: Trigger,
    pub task: String,
    pub due: Timestamp,
    /// `due`, as its owner's clock showed it.
    pub due_locally: String,
    pub typed_urls: Vec<String>,
    pub payload: Option<String>,
}

/// Marks a conversation that no person started, and that nobody types into.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Unattended {
    pub trigger: Trigger,
    /// Markdown that leads its answer, since the chat shows no question.
    pub heading: String,
}

/// How a firing's run ended.
#[derive(Debug)]
pub enum FiringEnd {
    Answered(Relay),
    Stopped,
    Failed,
}

/// A firing's answer, for its owner's own conversation in that place, where they may reply to it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Relay {
    pub to: Person,
    pub text: String,
}
