//! Discord's frames, heartbeats and close codes, on one socket to the gateway.

use std::{
    hash::{BuildHasher, RandomState},
    time::Duration,
};

use serde::Deserialize;
use serde_json::{Value, json, value::RawValue};
use serenity::{
    all::GatewayEvent,
    constants::{GATEWAY_VERSION, Opcode, close_codes},
};
use teamhand_kit::{ApiError, Heartbeat, Socket, SocketClosed};
use teamhand_protocol::Misconfigured;
use url::Url;

use crate::{
    api::Api,
    config::{PORTAL, bad_token},
};

/// The longest that a heartbeat may go without any frame in return.
const HEARTBEAT_TIMEOUT: Duration = Duration::from_secs(10);
const MIN_HEARTBEAT_MS: u64 = 1_000;
const MAX_HEARTBEAT_MS: u64 = 3_600_000;

/// A frame whose data is not parsed yet. serenity's `GatewayEvent` would lose the sequence number
/// along with an event that it refuses.
#[derive(Deserialize)]
pub struct Frame<'a> {
    pub op: Opcode,
    #[serde(rename = "s")]
    pub sequence: Option<u64>,
    #[serde(rename = "t")]
    pub event: Option<&'a str>,
    #[serde(borrow, rename = "d")]
    data: Option<&'a RawValue>,
}

impl Frame<'_> {
    pub fn data(&self) -> &str {
        self.data.map_or("null", RawValue::get)
    }
}

/// Why a connection ended, or was never made.
pub enum Disconnect {
    /// The session may be resumed after `wait`.
    Lost { cause: String, wait: Duration },
    /// A new session is needed.
    SessionOver(String),
    /// The operator has to act.
    Fatal(Misconfigured),
}

impl Disconnect {
    pub fn lost(cause: impl ToString) -> Self {
        Self::Lost { cause: cause.to_string(), wait: Duration::ZERO }
    }
}

impl From<ApiError> for Disconnect {
    fn from(error: ApiError) -> Self {
        match error {
            ApiError::Throttled(wait) => Self::Lost { cause: error.to_string(), wait },
            ApiError::Denied(_) | ApiError::Invalid(_) => {
                Self::Fatal(Misconfigured(error.to_string()))
            }
            _ => Self::lost(error),
        }
    }
}

impl From<SocketClosed> for Disconnect {
    fn from(closed: SocketClosed) -> Self {
        let SocketClosed::WithCode(code) = closed else { return Self::lost(closed) };
        Self::Fatal(match code {
            close_codes::AUTHENTICATION_FAILED => bad_token("was rejected by Discord"),
            close_codes::DISALLOWED_GATEWAY_INTENTS => intent_is_off(),
            close_codes::SHARDING_REQUIRED => Misconfigured(
                "the bot is in too many Discord servers for one connection; give Teamhand an \
                 application of its own"
                    .into(),
            ),
            close_codes::INVALID_SHARD..=close_codes::INVALID_GATEWAY_INTENTS => {
                Misconfigured(format!(
                    "Discord no longer takes this kind of connection (close code {code}); upgrade Teamhand"
                ))
            }
            close_codes::INVALID_SEQUENCE | close_codes::SESSION_TIMEOUT => {
                return Self::SessionOver(closed.to_string());
            }
            _ => return Self::lost(closed),
        })
    }
}

pub fn intent_is_off() -> Misconfigured {
    Misconfigured(format!(
        "Discord does not let the bot read messages; switch on Message Content Intent under Bot, \
         Privileged Gateway Intents, at {PORTAL}"
    ))
}

/// Connects, and sets the heartbeat that Discord's greeting asks for.
pub async fn open(api: &Api, url: &Url) -> Result<Socket, Disconnect> {
    let mut url = url.clone();
    url.query_pairs_mut()
        .append_pair("v", &GATEWAY_VERSION.to_string())
        .append_pair("encoding", "json");
    let mut socket =
        Socket::connect(api.web.client().await.map_err(Disconnect::Fatal)?, &url).await?;
    let Ok(GatewayEvent::Hello(interval)) = serde_json::from_str(&socket.greeting().await?) else {
        return Err(Disconnect::lost("the gateway sent no greeting"));
    };
    let interval = interval.clamp(MIN_HEARTBEAT_MS, MAX_HEARTBEAT_MS);
    // Discord asks for the first heartbeat after a random share of the interval.
    let jitter = Duration::from_millis(RandomState::new().hash_one(()) % interval);
    let interval = Duration::from_millis(interval);
    socket.set_heartbeat(Heartbeat { interval, timeout: HEARTBEAT_TIMEOUT.min(interval) }, jitter);
    Ok(socket)
}

/// The text of a frame to send.
pub fn frame(op: Opcode, data: Value) -> String {
    json!({"op": op, "d": data}).to_string()
}
