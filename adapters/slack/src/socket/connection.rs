//! One socket, from its greeting to its end.

use std::{sync::Arc, time::Duration};

use futures::{SinkExt, StreamExt};
use serde_json::json;
use slack_morphism::prelude::{
    SlackApiAppsConnectionOpenRequest, SlackApiAppsConnectionOpenResponse,
};
use tokio::{
    net::TcpStream,
    sync::oneshot,
    task::JoinSet,
    time::{Instant, MissedTickBehavior, interval_at, timeout},
};
use tokio_tungstenite::{
    Connector, MaybeTlsStream, WebSocketStream, connect_async_tls_with_config,
    tungstenite::{Error, Message, protocol::WebSocketConfig},
};
use tokio_util::sync::CancellationToken;
use tracing::{debug, info, warn};
use url::Url;

use super::intake::Intake;
use crate::{
    api::{Api, Fault, Method, Patience},
    inbound::{Frame, FrameKind},
};

const OPEN_TIMEOUT: Duration = Duration::from_secs(10);
/// A socket that says nothing from one ping to the next is dead.
const PING_EVERY: Duration = Duration::from_secs(5);
/// Slack gives up on an acknowledgement after this long, so there is no point in waiting longer.
const ACKNOWLEDGE_WITHIN: Duration = Duration::from_secs(3);
const CLOSE_TIMEOUT: Duration = Duration::from_secs(1);
const MOST_IN_FLIGHT: usize = 4_096;

type Socket = WebSocketStream<MaybeTlsStream<TcpStream>>;

pub struct Connection {
    socket: Socket,
    intake: Arc<Intake>,
    /// Each gives the id of its envelope once the event is stored.
    storing: JoinSet<Option<String>>,
    /// Dropped to ask for a successor.
    wanted: Option<oneshot::Sender<()>>,
}

impl Connection {
    /// Also gives a signal that closes when the socket is lost, or Slack wants it replaced.
    pub async fn open(
        api: &Api,
        intake: Arc<Intake>,
    ) -> Result<(Self, oneshot::Receiver<()>), Fault> {
        let url = address(api).await?;
        let host = url.host_str().unwrap_or_default();
        let tls = Connector::Rustls(api.tls().await?);
        let greeted = timeout(OPEN_TIMEOUT, greet(url.as_str(), tls)).await;
        let socket = greeted
            .unwrap_or_else(|_| Err("timed out".into()))
            .map_err(|cause| Fault::unanswered("opening the socket", host, &cause))?;
        let (wanted, leaving) = oneshot::channel();
        Ok((Self { socket, intake, storing: JoinSet::new(), wanted: Some(wanted) }, leaving))
    }

    pub async fn serve(mut self, retire: CancellationToken) {
        match self.relay(|_| retire.is_cancelled(), retire.cancelled()).await {
            Ok(()) => self.wind_down().await,
            Err(cause) => info!(cause, "The Slack socket ended"),
        }
        // What is being stored is worth finishing, even unacknowledged.
        self.storing.detach_all();
    }

    async fn wind_down(&mut self) {
        let idle = self.relay(|this| this.storing.is_empty(), std::future::pending());
        timeout(ACKNOWLEDGE_WITHIN, idle).await.ok();
        let close = async {
            self.socket.close(None).await.ok();
            // A click that was already on its way would never come again.
            while let Some(Ok(message)) = self.socket.next().await {
                self.take(&message);
            }
        };
        timeout(CLOSE_TIMEOUT, close).await.ok();
        let stored = async { while self.storing.join_next().await.is_some() {} };
        timeout(CLOSE_TIMEOUT, stored).await.ok();
    }

    /// Takes events in and sends acknowledgements out, until it is done or interrupted.
    async fn relay(
        &mut self,
        is_done: impl Fn(&Self) -> bool,
        interrupted: impl Future<Output = ()>,
    ) -> Result<(), String> {
        let mut interrupted = std::pin::pin!(interrupted);
        let mut pings = interval_at(Instant::now() + PING_EVERY, PING_EVERY);
        pings.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let mut heard = true;
        while !is_done(self) {
            let has_room = self.storing.len() < MOST_IN_FLIGHT;
            tokio::select! {
                biased;
                Some(stored) = self.storing.join_next() => {
                    if let Ok(Some(envelope)) = stored {
                        self.acknowledge(&envelope).await?;
                    }
                }
                message = self.socket.next(), if has_room => {
                    heard = true;
                    let message = message.unwrap_or(Err(Error::ConnectionClosed));
                    if let Some(envelope) = self.take(&message.map_err(|e| e.to_string())?) {
                        self.acknowledge(&envelope).await?;
                    }
                }
                _ = pings.tick(), if has_room => {
                    if !std::mem::take(&mut heard) {
                        return Err("it went silent".into());
                    }
                    self.send(Message::Ping("".into())).await?;
                }
                () = &mut interrupted => break,
            }
        }
        Ok(())
    }

    /// Gives the id of an envelope that holds nothing to store.
    fn take(&mut self, message: &Message) -> Option<String> {
        let Message::Text(text) = message else { return None };
        let frame: Frame = serde_json::from_str(text).map_err(unreadable).ok()?;
        if frame.kind == FrameKind::Disconnect {
            debug!("Slack asked for a new socket");
            self.wanted = None;
        }
        let event = match frame.event(&self.intake.me).map_err(unreadable) {
            Ok(Some(event)) => event,
            Ok(None) => return frame.envelope_id,
            // A retry of an event would fare no better. A click or a command is not retried, and
            // without an acknowledgement Slack tells the person that it failed.
            Err(()) => return frame.envelope_id.filter(|_| frame.kind == FrameKind::EventsApi),
        };
        let (storing, envelope) = (self.intake.store(event), frame.envelope_id);
        self.storing.spawn(async move {
            let stored = storing.await;
            stored
                .map_err(|cause| warn!(%cause, "A Slack event was not stored, nor acknowledged"))
                .ok()?;
            envelope
        });
        None
    }

    async fn acknowledge(&mut self, envelope: &str) -> Result<(), String> {
        self.send(Message::text(json!({"envelope_id": envelope}).to_string())).await
    }

    async fn send(&mut self, message: Message) -> Result<(), String> {
        let sent = timeout(PING_EVERY, self.socket.send(message)).await;
        sent.map_err(|_| "it takes no more")?.map_err(|error| error.to_string())
    }
}

/// Asks where to open a socket. An address works once.
pub async fn address(api: &Api) -> Result<Url, Fault> {
    let request = SlackApiAppsConnectionOpenRequest::new();
    let answer: SlackApiAppsConnectionOpenResponse =
        api.post(Method::OpenConnection, None, &request, Patience::BRIEF).await?;
    let url = answer.url.0;
    let host = url.host_str().unwrap_or_default();
    if !api.endpoint.admits(&url) {
        return Err(Fault::Misconfigured(format!(
            "the server at slack.api_url handed out a socket at {}://{host}, which is another \
             host or less protected; make it hand out its own address, or remove slack.api_url",
            url.scheme()
        )));
    }
    Ok(url)
}

async fn greet(url: &str, tls: Connector) -> Result<Socket, String> {
    // The default buffer of 128 KiB is cleared before every read.
    let config = WebSocketConfig::default().read_buffer_size(16 * 1024);
    let opened = connect_async_tls_with_config(url, Some(config), true, Some(tls)).await;
    let (mut socket, _) = opened.map_err(|error| error.to_string())?;
    while let Some(message) = socket.next().await {
        let Message::Text(text) = message.map_err(|error| error.to_string())? else { continue };
        if serde_json::from_str::<Frame>(&text).is_ok_and(|frame| frame.kind == FrameKind::Hello) {
            return Ok(socket);
        }
        break;
    }
    Err("Slack turned it away; an app can have ten sockets at most".into())
}

/// The error's own text can quote the message, so only its position is logged.
fn unreadable(error: serde_json::Error) {
    warn!(column = error.column(), "A Slack frame could not be read, and was set aside");
}
