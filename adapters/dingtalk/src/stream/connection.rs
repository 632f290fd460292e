//! One socket, from its handshake to its end.

use std::{pin::pin, sync::Arc, time::Duration};

use futures::{SinkExt, StreamExt};
use tokio::{
    sync::oneshot,
    task::JoinSet,
    time::{Instant, MissedTickBehavior, interval_at, timeout},
};
use tokio_tungstenite::tungstenite::{Error, Message};
use tokio_util::sync::CancellationToken;
use tracing::{debug, info};

use super::{
    handshake::Socket,
    intake::{Acknowledgement, Intake, unreadable},
};
use crate::inbound::{Frame, Topic};

/// A socket that is silent for one such spell is pinged, and after a second it is dead.
const SPELL: Duration = Duration::from_secs(5);
/// DingTalk cuts a dismissed socket after ten seconds. If it does not, we do.
const AFTER_DISMISSAL: Duration = Duration::from_secs(15);
const TIME_TO_FINISH: Duration = Duration::from_secs(3);
const MOST_IN_FLIGHT: usize = 4_096;

pub struct Connection {
    socket: Socket,
    intake: Arc<Intake>,
    storing: JoinSet<Option<Acknowledgement>>,
    /// Signalled when DingTalk asks for a successor, and dropped when the socket is lost.
    leaving: Option<oneshot::Sender<()>>,
    dismissed: Option<Instant>,
}

impl Connection {
    pub fn new(socket: Socket, intake: Arc<Intake>) -> (Self, oneshot::Receiver<()>) {
        let (leaving, signal) = oneshot::channel();
        let (storing, leaving) = (JoinSet::new(), Some(leaving));
        (Self { socket, intake, storing, leaving, dismissed: None }, signal)
    }

    pub async fn serve(mut self, retire: CancellationToken) {
        match self.relay(retire.cancelled()).await {
            Ok(()) => _ = timeout(TIME_TO_FINISH, self.wind_down()).await,
            Err(_) if self.dismissed.is_some() => {}
            Err(cause) => info!(cause, "The DingTalk socket ended"),
        }
        // It may never come again, so what is being stored is finished even unacknowledged.
        self.storing.detach_all();
    }

    async fn wind_down(&mut self) {
        self.finish_storing().await;
        self.socket.close(None).await.ok();
        while let Some(Ok(message)) = self.socket.next().await {
            self.take(&message);
        }
        self.finish_storing().await;
    }

    async fn finish_storing(&mut self) {
        while let Some(stored) = self.storing.join_next().await {
            self.acknowledge(stored.ok().flatten()).await.ok();
        }
    }

    /// Takes frames in and sends acknowledgements out, until it is time to close.
    async fn relay(&mut self, retired: impl Future<Output = ()>) -> Result<(), String> {
        let mut retired = pin!(retired);
        let mut spells = interval_at(Instant::now() + SPELL, SPELL);
        spells.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let mut spells_begun = 1;
        loop {
            let has_room = self.storing.len() < MOST_IN_FLIGHT;
            tokio::select! {
                biased;
                () = &mut retired => return Ok(()),
                Some(stored) = self.storing.join_next() => {
                    self.acknowledge(stored.ok().flatten()).await?;
                }
                message = self.socket.next(), if has_room => {
                    spells_begun = 0;
                    let message = message.unwrap_or(Err(Error::ConnectionClosed));
                    let at_once = self.take(&message.map_err(|error| error.to_string())?);
                    self.acknowledge(at_once).await?;
                }
                _ = spells.tick(), if has_room => {
                    if self.dismissed.is_some_and(|at| at.elapsed() > AFTER_DISMISSAL) {
                        return Ok(());
                    }
                    spells_begun += 1;
                    match spells_begun {
                        1 => {}
                        2 => self.send(Message::Ping("".into())).await?,
                        _ => return Err("it went silent".into()),
                    }
                }
            }
        }
    }

    /// Gives the acknowledgement of a frame that holds nothing to store.
    fn take(&mut self, message: &Message) -> Option<Acknowledgement> {
        let Message::Text(text) = message else { return None };
        let frame: Frame = serde_json::from_str(text).map_err(unreadable).ok()?;
        if frame.topic() == Topic::Disconnect
            && let Some(leaving) = self.leaving.take()
        {
            debug!("DingTalk asked for a new socket");
            self.dismissed = Some(Instant::now());
            leaving.send(()).ok();
        }
        self.intake.take(&frame, &mut self.storing)
    }

    async fn acknowledge(
        &mut self,
        acknowledgement: Option<Acknowledgement>,
    ) -> Result<(), String> {
        let Some(Acknowledgement { text, of_click }) = acknowledgement else { return Ok(()) };
        let sent = self.send(Message::text(text)).await;
        drop(of_click);
        sent
    }

    async fn send(&mut self, message: Message) -> Result<(), String> {
        let sent = timeout(SPELL, self.socket.send(message)).await;
        sent.map_err(|_| "it takes no more")?.map_err(|error| error.to_string())
    }
}
