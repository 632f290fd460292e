//! Hands events to the gateway: side by side, but each channel's messages in order of arrival.

use std::{collections::HashMap, pin::pin, sync::Arc, time::Duration};

use parking_lot::Mutex;
use teamhand_protocol::{ChannelId, Gateway, Incoming, NotStored};
use tokio::{
    sync::oneshot::{self, error::TryRecvError},
    time::{Instant, timeout, timeout_at},
};

use crate::{identity::Identity, inbound::Event};

/// A slow message holds up its channel until it is this old, well within Slack's three seconds.
const LONGEST_HOLD_UP: Duration = Duration::from_millis(1_500);
/// It still gets this long on its own, so that a backlog behind a slow one keeps its order.
const SHORTEST_TURN: Duration = Duration::from_millis(250);
const STORE_TIMEOUT: Duration = Duration::from_secs(30);

pub struct Intake {
    pub me: Identity,
    gateway: Arc<dyn Gateway>,
    /// For each channel, a signal that closes when its latest message has had its turn.
    latest: Mutex<HashMap<ChannelId, oneshot::Receiver<()>>>,
}

struct Turn {
    arrived: Instant,
    after: Option<oneshot::Receiver<()>>,
    over: oneshot::Sender<()>,
}

impl Intake {
    pub fn new(me: Identity, gateway: Arc<dyn Gateway>) -> Self {
        Self { me, gateway, latest: Mutex::default() }
    }

    /// The event takes its place in line now, whenever the future is run.
    pub fn store(&self, event: Event) -> impl Future<Output = Result<(), NotStored>> + use<> {
        let gateway = self.gateway.clone();
        let storing = match event {
            Event::Message(message) => {
                let turn = self.line_up(&message.place.channel);
                Box::pin(in_turn(turn, gateway, message)) as futures::future::BoxFuture<'_, _>
            }
            // Slack never delivers a click again, so it waits for nothing.
            Event::Click(click) => Box::pin(async move { gateway.click(click).await.map(drop) }),
        };
        async {
            let stored = timeout(STORE_TIMEOUT, storing).await;
            stored.unwrap_or_else(|_| Err(NotStored("the store did not answer in time".into())))
        }
    }

    fn line_up(&self, channel: &ChannelId) -> Turn {
        let mut latest = self.latest.lock();
        if latest.len() == latest.capacity() {
            latest.retain(|_, turn| turn.try_recv() == Err(TryRecvError::Empty));
        }
        let (over, signal) = oneshot::channel();
        Turn { arrived: Instant::now(), after: latest.insert(channel.clone(), signal), over }
    }
}

async fn in_turn(
    turn: Turn,
    gateway: Arc<dyn Gateway>,
    message: Incoming,
) -> Result<(), NotStored> {
    if let Some(earlier) = turn.after {
        earlier.await.ok();
    }
    let mut storing = pin!(gateway.message(message));
    let ends = (turn.arrived + LONGEST_HOLD_UP).max(Instant::now() + SHORTEST_TURN);
    if let Ok(stored) = timeout_at(ends, &mut storing).await {
        return stored;
    }
    drop(turn.over);
    storing.await
}
