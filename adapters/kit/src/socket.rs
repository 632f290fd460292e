//! One WebSocket to a platform: the handshake, heartbeats, and a timeout on every wait.

use std::time::Duration;

use futures::{SinkExt, StreamExt};
use reqwest::{Client, StatusCode, Upgraded, header};
use teamhand_net::request_cause;
use tokio::time::{Instant, sleep_until, timeout};
use tokio_tungstenite::{
    WebSocketStream,
    tungstenite::{
        Message, Utf8Bytes,
        handshake::{client::generate_key, derive_accept_key},
        protocol::{Role, WebSocketConfig},
    },
};
use tracing::warn;
use url::Url;

use crate::{ApiError, Result};

/// The limit on the handshake, and again on a greeting after it.
const OPEN_TIMEOUT: Duration = Duration::from_secs(10);
const SEND_TIMEOUT: Duration = Duration::from_secs(5);
/// Smaller than tungstenite's default of 128 KiB, since the buffer is cleared before every read.
const READ_BUFFER_BYTES: usize = 16 * 1024;

pub struct Socket {
    stream: WebSocketStream<Upgraded>,
    heartbeat: Heartbeat,
    next_heartbeat: Instant,
    /// When the socket counts as dead, unless a frame arrives first.
    deadline: Option<Instant>,
    /// Whether heartbeats are WebSocket pings. Only then does a control frame count as an answer.
    uses_pings: bool,
}

/// How often to send a heartbeat, and how long the platform may then stay silent.
#[derive(Clone, Copy, Debug)]
pub struct Heartbeat {
    pub interval: Duration,
    pub timeout: Duration,
}

pub enum Received {
    Text(Utf8Bytes),
    /// It is time for the caller to call [`Socket::send_heartbeat`].
    HeartbeatDue,
}

/// Why a socket is of no more use.
#[derive(Debug, thiserror::Error)]
pub enum SocketClosed {
    #[error("it was closed with code {0}")]
    WithCode(u16),
    #[error("it went silent")]
    Silent,
    #[error("the connection broke: {0}")]
    Broken(String),
}

impl Socket {
    /// Opens a socket through the HTTP client, so that both have one set of TLS settings. Check the
    /// URL with [`Endpoint::allow`](crate::Endpoint::allow) first.
    pub async fn connect(client: &Client, url: &Url) -> Result<Self> {
        let upgraded = timeout(OPEN_TIMEOUT, upgrade(client, url)).await;
        let upgraded = upgraded.unwrap_or_else(|_| Err("timed out".into())).map_err(|cause| {
            let host = url.host_str().unwrap_or_default();
            ApiError::Transient(format!("cannot open a socket at {host}: {cause}"))
        })?;
        let config = WebSocketConfig::default().read_buffer_size(READ_BUFFER_BYTES);
        Ok(Self {
            stream: WebSocketStream::from_raw_socket(upgraded, Role::Client, Some(config)).await,
            heartbeat: Heartbeat { interval: OPEN_TIMEOUT, timeout: OPEN_TIMEOUT },
            next_heartbeat: Instant::now() + OPEN_TIMEOUT,
            deadline: None,
            uses_pings: true,
        })
    }

    /// Waits for the first text frame, on a platform that sends one by itself.
    pub async fn greeting(&mut self) -> Result<Utf8Bytes, SocketClosed> {
        match self.receive().await? {
            Received::Text(text) => Ok(text),
            Received::HeartbeatDue => Err(SocketClosed::Silent),
        }
    }

    /// Sets the heartbeat, of which the first is due after `first_delay`.
    pub fn set_heartbeat(&mut self, heartbeat: Heartbeat, first_delay: Duration) {
        (self.heartbeat, self.next_heartbeat) = (heartbeat, Instant::now() + first_delay);
    }

    /// Waits for a text frame, or until a heartbeat is due. It is safe to cancel.
    pub async fn receive(&mut self) -> Result<Received, SocketClosed> {
        while self.next_heartbeat > Instant::now() {
            let wake = self.deadline.unwrap_or(self.next_heartbeat).min(self.next_heartbeat);
            let frame = tokio::select! {
                // After this process was paused, frames that wait in the buffer count as in time.
                biased;
                frame = self.stream.next() => frame,
                () = sleep_until(wake) => match self.deadline {
                    Some(deadline) if deadline <= Instant::now() => return Err(SocketClosed::Silent),
                    _ => continue,
                },
            };
            match frame {
                Some(Ok(Message::Text(text))) => {
                    self.deadline = None;
                    return Ok(Received::Text(text));
                }
                Some(Ok(Message::Close(Some(frame)))) => {
                    return Err(SocketClosed::WithCode(frame.code.into()));
                }
                Some(Ok(_)) => self.deadline = self.deadline.filter(|_| !self.uses_pings),
                Some(Err(error)) => return Err(SocketClosed::Broken(error.to_string())),
                None => return Err(SocketClosed::Broken("it was closed".into())),
            }
        }
        Ok(Received::HeartbeatDue)
    }

    /// Sends the platform's own heartbeat frame, or with None a ping, and starts the timeout.
    pub async fn send_heartbeat(&mut self, text: Option<String>) -> Result<(), SocketClosed> {
        let now = Instant::now();
        (self.next_heartbeat, self.uses_pings) = (now + self.heartbeat.interval, text.is_none());
        self.deadline.get_or_insert(now + self.heartbeat.timeout);
        self.write(text.map_or(Message::Ping("".into()), Message::text)).await
    }

    pub async fn send(&mut self, text: &str) -> Result<(), SocketClosed> {
        self.write(Message::text(text)).await
    }

    /// Closes the socket, and passes on the text frames that were already on their way.
    pub(crate) async fn close(&mut self, mut on_text: impl FnMut(&str)) {
        self.stream.close(None).await.ok();
        while let Some(Ok(frame)) = self.stream.next().await {
            if let Message::Text(text) = frame {
                on_text(&text);
            }
        }
    }

    async fn write(&mut self, frame: Message) -> Result<(), SocketClosed> {
        let sent = timeout(SEND_TIMEOUT, self.stream.send(frame)).await;
        let sent = sent.map_err(|_| SocketClosed::Broken("a write timed out".into()))?;
        sent.map_err(|error| SocketClosed::Broken(error.to_string()))
    }
}

async fn upgrade(client: &Client, url: &Url) -> Result<Upgraded, String> {
    let (mut url, key) = (url.clone(), generate_key());
    url.set_scheme(&url.scheme().replace("ws", "http")).ok();
    let request = (client.get(url))
        .header(header::CONNECTION, "Upgrade")
        .header(header::UPGRADE, "websocket")
        .header(header::SEC_WEBSOCKET_VERSION, "13")
        .header(header::SEC_WEBSOCKET_KEY, &key);
    let response = request.send().await.map_err(request_cause)?;
    let accept = response.headers().get(header::SEC_WEBSOCKET_ACCEPT);
    let is_accepted = accept.is_some_and(|accept| *accept == derive_accept_key(key.as_bytes()));
    if response.status() != StatusCode::SWITCHING_PROTOCOLS || !is_accepted {
        return Err(format!("the handshake was answered {}", response.status()));
    }
    response.upgrade().await.map_err(request_cause)
}

/// Logs that a frame is dropped. The parser's own message can quote the frame, so it is left out.
pub fn warn_unreadable(platform: &str, error: &serde_json::Error) {
    warn!(column = error.column(), "A {platform} frame could not be read, and was dropped");
}
