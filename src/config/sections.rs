//! The sections that have no module of their own.

use std::{
    net::SocketAddr,
    num::{NonZeroU16, NonZeroU32, NonZeroU64},
    time::Duration,
};

use jiff::tz::TimeZone;
use secrecy::SecretString;
use serde::{Deserialize, Deserializer, de::Error};
use teamhand_protocol::{PersonId, RoomId};

use super::WebUrl;

#[derive(Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct StoreConfig {
    pub database_url: Option<SecretString>,
    pub redis_url: Option<SecretString>,
    lease_seconds: NonZeroU16,
}

impl StoreConfig {
    pub fn lease(&self) -> Duration {
        Duration::from_secs(self.lease_seconds.get().into())
    }
}

impl Default for StoreConfig {
    fn default() -> Self {
        Self {
            database_url: None,
            redis_url: None,
            lease_seconds: const { NonZeroU16::new(10).unwrap() },
        }
    }
}

#[derive(Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct HttpConfig {
    #[serde(deserialize_with = "address")]
    pub listen: SocketAddr,
    /// The base of links to our pages.
    pub public_url: Option<WebUrl>,
}

impl HttpConfig {
    /// The base of links to a server that listens at `address`.
    pub fn public_url(&self, mut address: SocketAddr) -> Result<url::Url, url::ParseError> {
        if address.ip().is_unspecified() {
            address.set_ip([127, 0, 0, 1].into());
        }
        self.public_url.clone().map_or_else(|| format!("http://{address}").parse(), |url| Ok(url.0))
    }
}

impl Default for HttpConfig {
    fn default() -> Self {
        Self { listen: SocketAddr::from(([127, 0, 0, 1], 8787)), public_url: None }
    }
}

fn address<'de, D: Deserializer<'de>>(input: D) -> Result<SocketAddr, D::Error> {
    let text = String::deserialize(input)?.replacen("localhost:", "127.0.0.1:", 1);
    text.parse().map_err(|_| D::Error::custom("write an address and a port, as in 127.0.0.1:8787"))
}

/// Who may talk, and where. An `allow` list shuts out all that it does not name; an `admit` list
/// adds to whoever else may.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct AccessConfig {
    pub guests: bool,
    pub outsiders: bool,
    pub shared_rooms: bool,
    pub allow_people: Vec<PersonId>,
    pub admit_people: Vec<PersonId>,
    pub deny_people: Vec<PersonId>,
    #[serde(deserialize_with = "rooms")]
    pub allow_rooms: Vec<RoomId>,
    #[serde(deserialize_with = "rooms")]
    pub admit_rooms: Vec<RoomId>,
    #[serde(deserialize_with = "rooms")]
    pub deny_rooms: Vec<RoomId>,
}

impl AccessConfig {
    /// Whether the lists refuse the person, whatever their standing.
    pub fn shuts_out(&self, person: &PersonId) -> bool {
        self.deny_people.contains(person) || !(self.allow_people.is_empty() || self.names(person))
    }

    pub fn names(&self, person: &PersonId) -> bool {
        self.allow_people.contains(person) || self.admit_people.contains(person)
    }

    pub fn shuts_out_room(&self, room: &RoomId) -> bool {
        let is_named = self.allow_rooms.contains(room) || self.admit_rooms.contains(room);
        self.deny_rooms.contains(room) || !(self.allow_rooms.is_empty() || is_named)
    }
}

/// A room that is misspelled in a deny list would be let in without a word.
pub fn room(text: String) -> Result<RoomId, String> {
    match text.parse::<PersonId>() {
        Ok(id) if !id.user.as_str().starts_with('#') => Ok(RoomId::new(text)),
        _ => Err(format!(
            "`{text}` is not a room; write <platform>:<channel id>, such as slack:C0GENERAL"
        )),
    }
}

pub fn rooms<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<RoomId>, D::Error> {
    Vec::<String>::deserialize(input)?
        .into_iter()
        .map(|text| room(text).map_err(D::Error::custom))
        .collect()
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    pub messages_per_minute: NonZeroU32,
    pub room_messages_per_minute: Option<NonZeroU32>,
    /// That no worker has taken yet, of everybody together.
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
    /// Cached input counts a tenth.
    pub tokens_per_run: NonZeroU32,
    #[serde(deserialize_with = "dollars")]
    pub dollars_per_run: f64,
    /// Working time: waiting for a person does not count.
    pub seconds_per_run: NonZeroU32,
    /// How long a run goes on trying while no model answers. With 0 it gives up after a few retries.
    pub seconds_waiting_for_model: u32,
    pub seconds_before_status: u32,
    pub seconds_before_streaming: u32,
    pub seconds_per_tool_call: NonZeroU32,
    pub concurrent_runs: NonZeroU32,
    /// For each person in each room.
    pub workspace_megabytes: NonZeroU32,
    /// Counted from when a request is made.
    pub seconds_before_reminder: NonZeroU32,
    pub seconds_before_expiry: NonZeroU32,
    pub steps_per_subagent: NonZeroU32,
    pub seconds_per_subagent: NonZeroU32,
    /// For each parent.
    pub subagents_at_once: NonZeroU32,
    pub subagent_depth: NonZeroU32,
    pub schedules_per_person: u32,
    pub minutes_between_firings: NonZeroU32,
    /// How often the folders of `[knowledge]` are looked at.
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
            seconds_between_syncs: const { NonZeroU32::new(60).unwrap() },
            minutes_between_firings: const { NonZeroU32::new(15).unwrap() },
        }
    }
}

impl Limits {
    pub fn room_messages_per_minute(&self) -> NonZeroU32 {
        let usual = self.messages_per_minute.saturating_mul(const { NonZeroU32::new(15).unwrap() });
        self.room_messages_per_minute.unwrap_or(usual)
    }

    pub fn queued_per_person(&self) -> NonZeroU32 {
        let usual = self.messages_per_minute.saturating_mul(const { NonZeroU32::new(10).unwrap() });
        self.queued_per_person.unwrap_or(usual)
    }
}

fn some_dollars<'de, D: Deserializer<'de>>(input: D) -> Result<Option<f64>, D::Error> {
    dollars(input).map(Some)
}

fn dollars<'de, D: Deserializer<'de>>(input: D) -> Result<f64, D::Error> {
    let amount = Some(f64::deserialize(input)?).filter(|amount| *amount > 0.0);
    amount.ok_or_else(|| D::Error::custom("write an amount above zero"))
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct PrivacyConfig {
    pub mask_personal_data: bool,
}

/// The part before `__` in the names of a server's tools.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(try_from = "String")]
pub struct ServerName(String);

impl ServerName {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl TryFrom<String> for ServerName {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        let plain = name.chars().all(|c| c.is_ascii_alphanumeric() || c == '-' || c == '_');
        // With `__` inside or `_` last, one server's tools could match another's policy rules.
        let unambiguous = !name.contains("__") && !name.ends_with('_');
        if plain && unambiguous && (1..=32).contains(&name.len()) {
            return Ok(Self(name));
        }
        Err(format!(
            "`{name}` cannot name an MCP server; use up to 32 letters and digits, with hyphens \
             or single underscores between them"
        ))
    }
}

/// When the model is shown a tool.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Offer {
    Always,
    #[default]
    OnDemand,
}
