//! Gets a ticket and opens a socket with it. The handshake goes through the HTTP client, so the
//! certificates are loaded once, and off the async threads.

use std::time::Duration;

use reqwest::{StatusCode, Upgraded, header};
use tokio::time::timeout;
use tokio_tungstenite::{
    WebSocketStream,
    tungstenite::{
        handshake::{client::generate_key, derive_accept_key},
        protocol::{Role, WebSocketConfig},
    },
};
use url::Url;

use crate::{
    api::{Api, Fault},
    inbound::{CALLBACKS, MESSAGES},
};

const TIMEOUT: Duration = Duration::from_secs(10);

pub type Socket = WebSocketStream<Upgraded>;

/// It holds a ticket, which works once.
pub async fn socket_address(api: &Api) -> Result<Url, Fault> {
    let answer = api.open_connection(&[MESSAGES, CALLBACKS]).await?;
    let (Some(endpoint), Some(ticket)) = (answer["endpoint"].as_str(), answer["ticket"].as_str())
    else {
        return Err(Fault::Unanswered("DingTalk offered no socket".into()));
    };
    let mut url = api.hosts.admit(endpoint).ok_or_else(|| {
        Fault::Denied(
            "the server at dingtalk.api_url handed out a socket on another host, or a less \
             protected one; make it hand out its own address, or remove dingtalk.api_url"
                .into(),
        )
    })?;
    url.query_pairs_mut().append_pair("ticket", ticket);
    Ok(url)
}

pub async fn open(api: &Api) -> Result<Socket, Fault> {
    let url = socket_address(api).await?;
    let opened = timeout(TIMEOUT, upgrade(api, url)).await;
    opened.unwrap_or_else(|_| Err(Fault::Unanswered("opening the socket timed out".into())))
}

async fn upgrade(api: &Api, url: Url) -> Result<Socket, Fault> {
    let key = generate_key();
    let response = (api.client().await?.get(url))
        .header(header::CONNECTION, "Upgrade")
        .header(header::UPGRADE, "websocket")
        .header(header::SEC_WEBSOCKET_VERSION, "13")
        .header(header::SEC_WEBSOCKET_KEY, &key)
        .send()
        .await?;
    let (status, accept) =
        (response.status(), response.headers().get(header::SEC_WEBSOCKET_ACCEPT));
    let is_accepted = accept.is_some_and(|accept| *accept == derive_accept_key(key.as_bytes()));
    if status != StatusCode::SWITCHING_PROTOCOLS || !is_accepted {
        return Err(Fault::Unanswered(format!("the socket's handshake was answered {status}")));
    }
    // The default buffer of 128 KiB is cleared before every read.
    let config = WebSocketConfig::default().read_buffer_size(16 * 1024);
    Ok(Socket::from_raw_socket(response.upgrade().await?, Role::Client, Some(config)).await)
}
