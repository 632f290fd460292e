//! `[limits]`: the operator's bounds on rates, queues, runs and spending.

use std::num::{NonZeroU32, NonZeroU64};

use jiff::tz::TimeZone;
use serde::{Deserialize, Deserializer, de::Error};

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    pub messages_per_minute: NonZeroU32,
    pub room_messages_per_minute: Option<NonZeroU32>,
    /// Messages that no worker has taken yet, of everybody together.
    pub queued_messages: NonZeroU32,
    pub queued_per_person: Option<NonZeroU32>,
    /// For each person.
    pub tokens_per_day: NonZeroU64,
    #[serde(deserialize_with = "some_dollars")]
    pub dollars_per_day: Option<f64>,
    /// For the team.
    pub tokens_per_month: Option<NonZeroU64>,
    #[serde(deserialize_with = "some_dollars")]
    pub dollars_per_month: Option<f64>,
    #[serde(deserialize_with = "jiff::fmt::serde::tz::required::deserialize")]
    pub budget_time_zone: TimeZone,
    pub steps_per_run: NonZeroU32,
    /// A cached input token counts as a tenth of a token.
    pub tokens_per_run: NonZeroU32,
    #[serde(deserialize_with = "dollars")]
    pub dollars_per_run: f64,
    /// Working time: waiting for a person does not count.
    pub seconds_per_run: NonZeroU32,
    /// How long a run keeps retrying while no model answers. With 0 it gives up after a few tries.
    pub seconds_waiting_for_model: u32,
    pub seconds_before_status: u32,
    pub seconds_before_streaming: u32,
    pub seconds_per_tool_call: NonZeroU32,
    pub concurrent_runs: NonZeroU32,
    /// For each person in each room.
    pub workspace_megabytes: NonZeroU32,
    /// Counted from when an approval request is made.
    pub seconds_before_reminder: NonZeroU32,
    pub seconds_before_expiry: NonZeroU32,
    pub steps_per_subagent: NonZeroU32,
    pub seconds_per_subagent: NonZeroU32,
    /// For each parent.
    pub subagents_at_once: NonZeroU32,
    pub subagent_depth: NonZeroU32,
    pub schedules_per_person: u32,
    pub minutes_between_firings: NonZeroU32,
    /// How long a watch, or a room that listens, waits for more messages before it acts on the first.
    pub seconds_gathering_messages: u32,
    /// What one person may send with `tell` and `ask_people` in 24 hours. Each recipient counts.
    pub colleague_messages_per_day: u32,
    /// How many of those may go to one colleague or room.
    pub messages_per_colleague_per_day: u32,
    /// How often the folders of `[knowledge]` are checked for changes.
    pub seconds_between_syncs: NonZeroU32,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            messages_per_minute: const { NonZeroU32::new(20).unwrap() },
            room_messages_per_minute: None,
            queued_messages: const { NonZeroU32::new(20_000).unwrap() },
            queued_per_person: None,
            tokens_per_day: const { NonZeroU64::new(5_000_000).unwrap() },
            dollars_per_day: None,
            tokens_per_month: None,
            dollars_per_month: None,
            budget_time_zone: TimeZone::UTC,
            steps_per_run: const { NonZeroU32::new(90).unwrap() },
            tokens_per_run: const { NonZeroU32::new(2_000_000).unwrap() },
            dollars_per_run: 10.0,
            seconds_per_run: const { NonZeroU32::new(1800).unwrap() },
            workspace_megabytes: const { NonZeroU32::new(200).unwrap() },
            seconds_waiting_for_model: 1800,
            seconds_before_status: 10,
            seconds_before_streaming: 2,
            seconds_per_tool_call: const { NonZeroU32::new(120).unwrap() },
            concurrent_runs: const { NonZeroU32::new(1000).unwrap() },
            seconds_before_reminder: const { NonZeroU32::new(86_400).unwrap() },
            seconds_before_expiry: const { NonZeroU32::new(7 * 86_400).unwrap() },
            steps_per_subagent: const { NonZeroU32::new(50).unwrap() },
            seconds_per_subagent: const { NonZeroU32::new(600).unwrap() },
            subagents_at_once: const { NonZeroU32::new(3).unwrap() },
            subagent_depth: NonZeroU32::MIN,
            schedules_per_person: 20,
            seconds_gathering_messages: 10,
            colleague_messages_per_day: 100,
            messages_per_colleague_per_day: 10,
            seconds_between_syncs: const { NonZeroU32::new(60).unwrap() },
            minutes_between_firings: const { NonZeroU32::new(15).unwrap() },
        }
    }
}

impl Limits {
    pub fn room_messages_per_minute(&self) -> NonZeroU32 {
        const PEOPLE: NonZeroU32 = NonZeroU32::new(15).unwrap();
        self.room_messages_per_minute.unwrap_or(self.messages_per_minute.saturating_mul(PEOPLE))
    }

    pub fn queued_per_person(&self) -> NonZeroU32 {
        const MINUTES: NonZeroU32 = NonZeroU32::new(10).unwrap();
        self.queued_per_person.unwrap_or(self.messages_per_minute.saturating_mul(MINUTES))
    }
}

fn some_dollars<'de, D: Deserializer<'de>>(input: D) -> Result<Option<f64>, D::Error> {
    dollars(input).map(Some)
}

fn dollars<'de, D: Deserializer<'de>>(input: D) -> Result<f64, D::Error> {
    let amount = Some(f64::deserialize(input)?).filter(|amount| *amount > 0.0);
    amount.ok_or_else(|| D::Error::custom("write an amount above zero"))
}
