//! The fake DingTalk's WebSocket server (Stream mode): tickets, sockets, pushes and their
//! acknowledgements.

use std::{
    collections::HashMap,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use futures::{SinkExt, StreamExt};
use serde_json::{Value, json};
use tokio::{
    net::{TcpListener, TcpStream},
    sync::mpsc,
};
use tokio_tungstenite::{
    WebSocketStream, accept_hdr_async,
    tungstenite::{
        Message as Frame,
        handshake::server::{ErrorResponse, Request},
        http::StatusCode,
    },
};

use super::{
    CLIENT_ID, CLIENT_SECRET, FakeDingTalk,
    http::{Answer, Refusal},
    now,
    state::State,
    string,
};
use crate::rig::chat::on_the_wire;

pub const MESSAGES: &str = "/v1.0/im/bot/messages/get";
pub const CALLBACKS: &str = "/v1.0/card/instances/callback";
const QUEUED_FRAMES: usize = 1_024;

#[derive(Default)]
pub struct Streams {
    /// The subscriptions of each ticket that is unused.
    tickets: HashMap<String, Value>,
    /// Oldest first.
    pub sockets: Vec<Socket>,
    pub ever_opened: usize,
    pub holds_connections: bool,
    /// By `messageId`. None until it is acknowledged.
    pushed: HashMap<String, Option<Value>>,
    /// The card that each unanswered callback is about, by `messageId`.
    clicks: HashMap<String, (usize, String)>,
}

pub struct Socket {
    id: usize,
    subscriptions: Value,
    pub frames: mpsc::Sender<Value>,
    pub is_silent: Arc<AtomicBool>,
    /// It was asked to go, and gets a push only if no other socket is there.
    pub is_dismissed: bool,
    last_turn: usize,
}

impl Socket {
    fn takes(&self, frame: &Value) -> bool {
        let subscription = json!({"type": "CALLBACK", "topic": frame["headers"]["topic"]});
        let is_subscribed =
            self.subscriptions.as_array().is_some_and(|all| all.contains(&subscription));
        !self.is_silent.load(Ordering::SeqCst) && (frame["type"] != "CALLBACK" || is_subscribed)
    }
}

impl State {
    pub fn issue_ticket(&mut self, body: &Value) -> Answer {
        if body["clientId"] != CLIENT_ID || body["clientSecret"] != CLIENT_SECRET {
            return Err(Refusal::Api(401, "authFailed"));
        }
        self.require(body["subscriptions"].get(0).is_some(), "MissingSubscriptions")?;
        let ticket = self.fresh("ticket");
        self.streams.tickets.insert(ticket.clone(), body["subscriptions"].clone());
        Ok(json!({"endpoint": self.socket_url, "ticket": ticket}))
    }

    /// Sends it down one of the sockets that take it, each in its turn, and says which one that was.
    fn dispatch(&mut self, frame: &Value) -> Option<usize> {
        let takers = self.streams.sockets.iter_mut().rev().filter(|socket| socket.takes(frame));
        let socket = takers.min_by_key(|socket| (socket.is_dismissed, socket.last_turn))?;
        socket.last_turn = self.streams.pushed.len() + 1;
        socket.frames.try_send(frame.clone()).ok()?;
        let id = string(&frame["headers"]["messageId"]);
        self.streams.pushed.insert(id.into(), None);
        if frame["headers"]["topic"] == CALLBACKS {
            let data: Value = serde_json::from_str(string(&frame["data"])).unwrap();
            let track = string(&data["outTrackId"]);
            self.cards.get_mut(track).unwrap().unanswered_clicks += 1;
            self.streams.clicks.insert(id.into(), (socket.id, track.into()));
        }
        Some(socket.id)
    }

    fn acknowledge(&mut self, text: &str) -> Option<()> {
        let frame: Value = serde_json::from_str(text).ok()?;
        let id = frame["headers"]["messageId"].as_str()?.to_owned();
        serde_json::from_str::<Value>(frame["data"].as_str()?).ok()?;
        let is_valid =
            frame["code"] == 200 && frame["headers"]["contentType"] == "application/json";
        *self.streams.pushed.get_mut(&id).filter(|_| is_valid)? = Some(frame);
        if let Some((_, track)) = self.streams.clicks.remove(&id) {
            let card = self.cards.get_mut(&track)?;
            card.unanswered_clicks -= 1;
            card.has_answered_click = true;
        }
        Some(())
    }

    fn disconnected(&mut self, id: usize) {
        self.streams.sockets.retain(|socket| socket.id != id);
        for (_, (_, track)) in self.streams.clicks.extract_if(|_, (socket, _)| *socket == id) {
            self.cards.get_mut(&track).unwrap().unanswered_clicks -= 1;
        }
        self.note(format!("-- socket {id} closed"));
    }
}

impl FakeDingTalk {
    /// Waits for a socket, sends this very frame, and gives its acknowledgement. None if the socket
    /// closes first.
    pub async fn push_frame(&self, frame: &Value) -> Option<Value> {
        let socket =
            self.wait("a socket that takes the frame", |state| state.dispatch(frame)).await;
        let id = string(&frame["headers"]["messageId"]);
        self.wait("an acknowledgement", |state| {
            let acknowledgement = state.streams.pushed[id].clone();
            let is_open = state.streams.sockets.iter().any(|open| open.id == socket);
            (acknowledgement.is_some() || !is_open).then_some(acknowledgement)
        })
        .await
    }

    /// What is not acknowledged comes again, under a new `messageId`.
    pub(super) async fn push(&self, topic: &str, data: &Value) {
        for _ in 0..5 {
            if self.push_once(topic, data).await {
                return;
            }
        }
        panic!("five sockets closed on {data}");
    }

    /// Says whether it was acknowledged.
    pub(super) async fn push_once(&self, topic: &str, data: &Value) -> bool {
        let headers = json!({
            "contentType": "application/json", "time": now().to_string(), "topic": topic,
            "messageId": self.change(|state| state.fresh("push")),
        });
        let frame = json!({
            "specVersion": "1.0", "type": "CALLBACK", "headers": headers, "data": on_the_wire(data),
        });
        self.push_frame(&frame).await.is_some()
    }
}

pub async fn serve(ding: FakeDingTalk, listener: TcpListener) {
    loop {
        let (stream, _) = listener.accept().await.unwrap();
        stream.set_nodelay(true).ok();
        tokio::spawn(connection(ding.clone(), stream));
    }
}

async fn connection(ding: FakeDingTalk, stream: TcpStream) {
    ding.until(|state| (!state.streams.holds_connections).then_some(())).await;
    let mut subscriptions = Value::Null;
    let check_ticket = |request: &Request, response| {
        let query = request.uri().query().unwrap_or_default();
        let mut pairs = url::form_urlencoded::parse(query.as_bytes());
        let ticket = pairs.find(|(name, _)| name == "ticket").unwrap_or_default().1;
        if let Some(asked) = ding.change(|state| state.streams.tickets.remove(&*ticket)) {
            subscriptions = asked;
            return Ok(response);
        }
        ding.change(|state| state.violated("a ticket was used twice, or made up".into()));
        let mut refusal = ErrorResponse::new(None);
        *refusal.status_mut() = StatusCode::UNAUTHORIZED;
        Err(refusal)
    };
    let Ok(link) = accept_hdr_async(stream, check_ticket).await else { return };
    let ((frames, queue), is_silent) = (mpsc::channel(QUEUED_FRAMES), Arc::<AtomicBool>::default());
    let id = ding.change(|state| {
        state.streams.ever_opened += 1;
        let id = state.streams.ever_opened;
        let (is_silent, is_dismissed) = (is_silent.clone(), false);
        let socket = Socket { id, subscriptions, frames, is_silent, is_dismissed, last_turn: 0 };
        state.streams.sockets.push(socket);
        state.note(format!("-- socket {id} opened"));
        id
    });
    relay(&ding, link, queue, &is_silent).await;
    ding.change(|state| state.disconnected(id));
}

/// Carries frames both ways until either side lets go.
async fn relay(
    ding: &FakeDingTalk,
    mut link: WebSocketStream<TcpStream>,
    mut queue: mpsc::Receiver<Value>,
    is_silent: &AtomicBool,
) -> Option<()> {
    // A pong goes out only with the next read, so a deaf socket must not be read again.
    while !is_silent.load(Ordering::SeqCst) {
        tokio::select! {
            frame = queue.recv() => link.send(Frame::text(frame?.to_string())).await.ok()?,
            frame = link.next() => {
                if let Frame::Text(text) = frame?.ok()? {
                    ding.change(|state| {
                        if state.acknowledge(&text).is_none() {
                            state.violated(format!("a frame that acknowledges nothing: {text}"));
                        }
                    });
                }
            }
        }
    }
    tokio::io::copy(link.get_mut(), &mut tokio::io::sink()).await.ok().map(drop)
}
