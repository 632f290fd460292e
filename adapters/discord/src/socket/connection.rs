//! One socket to the gateway, with its heartbeat.

use std::{
    hash::{BuildHasher, RandomState},
    time::Duration,
};

use futures::{SinkExt, StreamExt};
use reqwest::{StatusCode, Upgraded};
use serde::Deserialize;
use serde_json::{Value, json, value::RawValue};
use serenity::constants::{GATEWAY_VERSION, Opcode, close_codes};
use teamhand_protocol::Misconfigured;
use tokio::time::{Instant, sleep_until, timeout};
use tokio_tungstenite::{
    WebSocketStream,
    tungstenite::{
        Message, Utf8Bytes,
        handshake::client::generate_key,
        protocol::{Role, WebSocketConfig},
    },
};
use url::Url;

use super::{End, intent_is_off};
use crate::{
    api::{Api, Fault},
    config::bad_token,
};

const OPENING: Duration = Duration::from_secs(15);
/// The longest that a heartbeat may go without any frame in return.
const SILENCE: Duration = Duration::from_secs(10);

#[derive(Deserialize)]
pub struct Frame<'a> {
    pub op: Opcode,
    pub s: Option<u64>,
    pub t: Option<&'a str>,
    #[serde(borrow)]
    pub d: Option<&'a RawValue>,
}

impl Frame<'_> {
    pub fn data(&self) -> &str {
        self.d.map_or("null", RawValue::get)
    }
}

pub struct Connection {
    socket: WebSocketStream<Upgraded>,
    interval: Duration,
    next_beat: Instant,
    /// When the socket counts as deaf, unless a frame comes first.
    deadline: Option<Instant>,
}

impl Connection {
    /// Connects, and waits for Discord's greeting.
    pub async fn open(api: &Api, url: &Url) -> Result<Self, End> {
        #[derive(Deserialize)]
        struct Hello {
            heartbeat_interval: u32,
        }
        let socket = timeout(OPENING, upgrade(api, url)).await;
        let socket = socket.map_err(|_| End::lost("the gateway did not answer"))??;
        let deadline = Instant::now() + OPENING;
        let next_beat = deadline + OPENING;
        let mut connection =
            Self { socket, interval: OPENING, next_beat, deadline: Some(deadline) };

        let greeting = connection.next(None).await?;
        let hello = serde_json::from_str::<Frame>(&greeting)
            .and_then(|frame| serde_json::from_str::<Hello>(frame.data()))
            .map_err(|_| End::lost("the gateway sent no greeting"))?;
        let interval = hello.heartbeat_interval.max(1_000);
        let jitter = RandomState::new().hash_one(()) % u64::from(interval);
        connection.interval = Duration::from_millis(interval.into());
        connection.next_beat = Instant::now() + Duration::from_millis(jitter);
        Ok(connection)
    }

    /// The next frame's text. The heartbeat goes on meanwhile.
    pub async fn next(&mut self, sequence: Option<u64>) -> Result<Utf8Bytes, End> {
        loop {
            if self.next_beat <= Instant::now() {
                self.beat(sequence).await?;
            }
            let wake = self.deadline.map_or(self.next_beat, |deaf| deaf.min(self.next_beat));
            let frame = tokio::select! {
                biased;
                frame = self.socket.next() => frame,
                () = sleep_until(wake) => match self.deadline {
                    Some(deaf) if deaf <= Instant::now() => return Err(End::lost("it went silent")),
                    _ => continue,
                },
            };
            match frame {
                Some(Ok(Message::Text(text))) => {
                    self.deadline = None;
                    return Ok(text);
                }
                Some(Ok(Message::Close(Some(frame)))) => return Err(closed(frame.code.into())),
                Some(Ok(Message::Close(None)) | Err(_)) | None => {
                    return Err(End::lost("the connection broke"));
                }
                Some(Ok(_)) => {}
            }
        }
    }

    pub async fn beat(&mut self, sequence: Option<u64>) -> Result<(), End> {
        let now = Instant::now();
        self.next_beat = now + self.interval;
        self.deadline.get_or_insert(now + SILENCE.min(self.interval));
        self.send(Opcode::Heartbeat, json!(sequence)).await
    }

    pub async fn send(&mut self, op: Opcode, data: Value) -> Result<(), End> {
        let frame = Message::text(json!({"op": op, "d": data}).to_string());
        let sent = timeout(SILENCE, self.socket.send(frame)).await;
        sent.ok().and_then(Result::ok).ok_or_else(|| End::lost("the connection broke"))
    }
}

/// Opens the socket through the HTTP client, so that both have one set of TLS settings.
async fn upgrade(api: &Api, url: &Url) -> Result<WebSocketStream<Upgraded>, Fault> {
    let address =
        url.as_str().strip_prefix("ws").map_or(url.to_string(), |rest| format!("http{rest}"));
    let request = api.client().await?.get(address);
    let response = request
        .query(&[("v", GATEWAY_VERSION.to_string().as_str()), ("encoding", "json")])
        .header("connection", "Upgrade")
        .header("upgrade", "websocket")
        .header("sec-websocket-version", "13")
        .header("sec-websocket-key", generate_key())
        .send()
        .await?;
    if response.status() != StatusCode::SWITCHING_PROTOCOLS {
        return Err(Fault::Passing(format!("the gateway answered {}", response.status())));
    }
    // The default buffer of 128 KiB is cleared before every read.
    let config = WebSocketConfig::default().read_buffer_size(16 * 1024);
    Ok(WebSocketStream::from_raw_socket(response.upgrade().await?, Role::Client, Some(config))
        .await)
}

fn closed(code: u16) -> End {
    let cause = format!("Discord closed it with code {code}");
    match code {
        close_codes::AUTHENTICATION_FAILED => End::Fatal(bad_token("was rejected by Discord")),
        close_codes::DISALLOWED_GATEWAY_INTENTS => End::Fatal(intent_is_off()),
        close_codes::SHARDING_REQUIRED => End::Fatal(Misconfigured(
            "the bot is in too many Discord servers for one connection; give Teamhand an \
             application of its own"
                .into(),
        )),
        close_codes::INVALID_SHARD..=close_codes::INVALID_GATEWAY_INTENTS => {
            End::Fatal(Misconfigured(format!(
                "Discord no longer takes this kind of connection (close code {code}); upgrade \
                 Teamhand"
            )))
        }
        close_codes::INVALID_SEQUENCE | close_codes::SESSION_TIMEOUT => End::SessionOver(cause),
        _ => End::lost(cause),
    }
}
