//! Opens DingTalk's Stream WebSocket, hands its messages and clicks to `intake` to be stored, and
//! builds the acknowledgement of each frame.

mod intake;

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use teamhand_kit::{
    ApiError, FrameAction, Heartbeat, Result, Socket, SocketProtocol, warn_unreadable,
};
use url::Url;

pub use self::intake::Intake;
use crate::{
    api::Api,
    inbound::{CALLBACKS, Frame, MESSAGES},
    pending_clicks::PendingClick,
};

/// The answer to a click. Without the option, an answer that holds no data would blank the card.
const KEEP_CARD: &str = r#"{"response":{"cardUpdateOptions":{"updateCardDataByKey":true}}}"#;

/// The acknowledgement of a frame. A click counts as pending until its own has been sent.
pub struct Ack {
    text: String,
    click: Option<PendingClick>,
}

impl AsRef<str> for Ack {
    fn as_ref(&self) -> &str {
        &self.text
    }
}

/// Asks DingTalk where to open a socket. The URL holds a ticket, which works once.
pub async fn socket_url(api: &Api) -> Result<Url> {
    let offer = api.open_connection(&[MESSAGES, CALLBACKS]).await?;
    let (Some(endpoint), Some(ticket)) = (offer["endpoint"].as_str(), offer["ticket"].as_str())
    else {
        return Err(ApiError::Transient("DingTalk offered no socket".into()));
    };
    let mut url = api.hosts.allow(endpoint).ok_or_else(|| {
        ApiError::Denied(
            "the server at dingtalk.api_url handed out a socket on another host, or a less \
             protected one; make it hand out its own address, or remove dingtalk.api_url"
                .into(),
        )
    })?;
    url.query_pairs_mut().append_pair("ticket", ticket);
    Ok(url)
}

#[async_trait]
impl SocketProtocol for Intake {
    const PLATFORM: &'static str = "DingTalk";
    const HEARTBEAT: Heartbeat =
        Heartbeat { interval: Duration::from_secs(10), timeout: Duration::from_secs(5) };
    /// DingTalk itself closes a socket ten seconds after it has asked for a new one.
    const OVERLAP: Duration = Duration::from_secs(15);
    type Ack = Ack;

    async fn connect(&self) -> Result<Socket> {
        let api = &self.shared.api;
        Socket::connect(api.http.client().await?, &socket_url(api).await?).await
    }

    fn on_connected(&self) {
        tracing::info!("Connected to DingTalk");
    }

    fn on_frame(self: &Arc<Self>, text: &str) -> FrameAction<Ack> {
        let Some(frame) = parse::<Frame>(text) else { return FrameAction::Ack(None) };
        let ack = |data| Ack { text: frame.acknowledgement(data), click: None };
        match frame.subject() {
            ("CALLBACK", MESSAGES) => self.on_message(&frame, ack(r#"{"response":null}"#)),
            ("CALLBACK", CALLBACKS) => self.on_click(&frame, ack(KEEP_CARD)),
            ("SYSTEM", "ping") => FrameAction::Ack(Some(ack(&frame.data))),
            ("SYSTEM", "disconnect") => FrameAction::Reconnect(None),
            // An app gets the organisation's events if its console subscribes to any.
            ("EVENT", _) => {
                FrameAction::Ack(Some(ack(r#"{"status":"SUCCESS","message":"success"}"#)))
            }
            _ => FrameAction::Ack(None),
        }
    }
}

/// Parses a frame or its data, and logs a failure.
fn parse<T: serde::de::DeserializeOwned>(json: &str) -> Option<T> {
    serde_json::from_str(json).map_err(|error| warn_unreadable(Intake::PLATFORM, &error)).ok()
}
