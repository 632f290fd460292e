//! Keeps a socket open to a platform that pushes events and wants each one acknowledged.
//!
//! An event is acknowledged only once it is stored. When the platform asks for a new socket, the
//! old one serves until the new one is open, so that no event falls between them.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use futures::{FutureExt, future::BoxFuture};
use teamhand_protocol::Misconfigured;
use tokio::{
    sync::oneshot,
    task::JoinSet,
    time::{Instant, sleep, timeout},
};
use tokio_util::{sync::CancellationToken, task::TaskTracker};
use tracing::{debug, info};

use crate::{Heartbeat, Received, Reconnect, Result, Socket, SocketClosed, reconnect::MIN_DELAY};

/// With this many events waiting to be stored, the socket is not read.
const MAX_IN_FLIGHT: usize = 4_096;
/// How long a closing socket stays open to acknowledge the events that are being stored.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(3);
const CLOSE_TIMEOUT: Duration = Duration::from_secs(1);

/// What differs between platforms: how a socket is opened, and what its frames mean.
#[async_trait]
pub trait SocketProtocol: Send + Sync + 'static {
    /// The platform's name, for the log.
    const PLATFORM: &'static str;
    const HEARTBEAT: Heartbeat;
    /// How long a replaced socket is still read after the new one has opened.
    const OVERLAP: Duration;
    /// The text of an acknowledgement. It is dropped once it has been sent.
    type Ack: AsRef<str> + Send + 'static;

    async fn connect(&self) -> Result<Socket>;

    /// Is called once a new socket is being read.
    fn on_connected(&self);

    /// Is called before a new socket is read, if for a while there was none.
    async fn on_gap(&self) {}

    /// Is called for each text frame, in order of arrival.
    fn on_frame(self: &Arc<Self>, text: &str) -> FrameAction<Self::Ack>;
}

/// What to do about a frame. None stands for no acknowledgement.
pub enum FrameAction<Ack> {
    /// There is nothing to store.
    Ack(Option<Ack>),
    /// The future stores the event. It runs to its end even if the socket is lost.
    StoreThenAck(BoxFuture<'static, Option<Ack>>),
    /// The platform asks for a new socket.
    Reconnect(Option<Ack>),
}

/// The open sockets of one adapter, each read by a task of its own.
#[derive(Default)]
pub struct Listener(TaskTracker);

impl Listener {
    pub fn is_connected(&self) -> bool {
        !self.0.is_closed() && !self.0.is_empty()
    }

    /// Keeps a socket open, and returns only an error that needs the operator. To stop it, drop the
    /// future and then call [`Listener::shut_down`].
    pub async fn run<P: SocketProtocol>(&self, protocol: Arc<P>) -> Result<(), Misconfigured> {
        let (mut reconnect, stop) = (Reconnect::new(P::PLATFORM), CancellationToken::new());
        let _stop_on_drop = stop.clone().drop_guard();
        let mut current = None;
        loop {
            let mut socket = reconnect.retry(|| protocol.connect()).await?;
            let opened = Instant::now();
            if self.0.is_empty() {
                protocol.on_gap().await;
            }
            socket.set_heartbeat(P::HEARTBEAT, P::HEARTBEAT.interval);
            let (ask, asked_to_reconnect) = oneshot::channel();
            let storing = JoinSet::new();
            let events = Events { protocol: protocol.clone(), storing, reconnect: Some(ask) };
            let replaced = CancellationToken::new();
            let retired = replaced.clone().cancelled_owned().then(|()| sleep(P::OVERLAP));
            self.0.spawn(events.serve(socket, stop.clone().run_until_cancelled_owned(retired)));
            drop(current.replace(replaced.drop_guard()));
            protocol.on_connected();

            if asked_to_reconnect.await.is_ok() {
                // The request is routine, and events that find no socket open may be lost.
                reconnect.restart(MIN_DELAY);
            }
            reconnect.after_disconnect(opened.elapsed(), Duration::ZERO).await;
        }
    }

    /// Waits for the sockets to finish their acknowledgements and close.
    pub async fn shut_down(&self) {
        self.0.close();
        self.0.wait().await;
    }
}

/// Reads one socket, and holds the tasks that are storing its events.
struct Events<P: SocketProtocol> {
    protocol: Arc<P>,
    storing: JoinSet<Option<P::Ack>>,
    /// Is signalled when the platform asks for a new socket, and dropped when this one is lost.
    reconnect: Option<oneshot::Sender<()>>,
}

impl<P: SocketProtocol> Events<P> {
    /// Reads the socket until it is lost, or closes it once it is `retired`.
    async fn serve(mut self, mut socket: Socket, retired: impl Future) {
        match self.pump(&mut socket, |_| false, retired).await {
            Ok(()) => self.close(&mut socket).await,
            // The platform said that it would close this socket.
            Err(_) if self.reconnect.is_none() => {}
            Err(cause) => info!(%cause, "The {} socket ended", P::PLATFORM),
        }
        // The platform may never send these events again, so they are stored even unacknowledged.
        self.storing.detach_all();
    }

    async fn close(&mut self, socket: &mut Socket) {
        let drain = self.pump(socket, JoinSet::is_empty, std::future::pending::<()>());
        timeout(DRAIN_TIMEOUT, drain).await.ok();
        timeout(CLOSE_TIMEOUT, socket.close(|text| drop(self.on_frame(text)))).await.ok();
        let stored = async { while self.storing.join_next().await.is_some() {} };
        timeout(CLOSE_TIMEOUT, stored).await.ok();
    }

    /// Reads frames and sends acknowledgements and pings, until `is_done` or `interrupt` says so.
    async fn pump(
        &mut self,
        socket: &mut Socket,
        is_done: fn(&JoinSet<Option<P::Ack>>) -> bool,
        interrupt: impl Future,
    ) -> Result<(), SocketClosed> {
        let mut interrupt = std::pin::pin!(async { drop(interrupt.await) });
        while !is_done(&self.storing) {
            let has_room = self.storing.len() < MAX_IN_FLIGHT;
            let ack = tokio::select! {
                biased;
                () = &mut interrupt => break,
                Some(stored) = self.storing.join_next() => stored.ok().flatten(),
                received = socket.receive(), if has_room => match received? {
                    Received::Text(text) => self.on_frame(&text),
                    Received::HeartbeatDue => socket.send_heartbeat(None).await.map(|()| None)?,
                },
            };
            if let Some(ack) = ack {
                socket.send(ack.as_ref()).await?;
            }
        }
        Ok(())
    }

    /// Returns the acknowledgement if it is due at once.
    fn on_frame(&mut self, text: &str) -> Option<P::Ack> {
        match self.protocol.on_frame(text) {
            FrameAction::Ack(ack) => ack,
            FrameAction::StoreThenAck(store) => {
                self.storing.spawn(store);
                None
            }
            FrameAction::Reconnect(ack) => {
                debug!("{} asked for a new socket", P::PLATFORM);
                self.reconnect.take().map(|reconnect| reconnect.send(()));
                ack
            }
        }
    }
}
