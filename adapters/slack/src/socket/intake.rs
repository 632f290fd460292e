//! Hands events to the gateway: side by side, but each channel's messages in order of arrival.

use std::{collections::HashMap, pin::pin, sync::Arc, time::Duration};

use futures::future::BoxFuture;
use parking_lot::Mutex;
use teamhand_protocol::{ChannelId, Click, Gateway, Incoming, NotStored, SendError};
use tokio::{
    sync::oneshot::{self, error::TryRecvError},
    time::{Instant, timeout, timeout_at},
};
use tracing::warn;

use crate::{api::Api, identity::Identity, inbound::Event, modal};

/// A slow message holds up its channel until it is this old, well within Slack's three seconds.
const LONGEST_HOLD_UP: Duration = Duration::from_millis(1_500);
/// It still gets this long on its own, so that a backlog behind a slow one keeps its order.
const SHORTEST_TURN: Duration = Duration::from_millis(250);
const STORE_TIMEOUT: Duration = Duration::from_secs(30);

pub struct Intake {
    pub me: Identity,
    pub api: Arc<Api>,
    pub gateway: Arc<dyn Gateway>,
    /// For each channel, a signal that closes when its latest message has had its turn.
    latest: Mutex<HashMap<ChannelId, oneshot::Receiver<()>>>,
}

struct Turn {
    arrived: Instant,
    after: Option<oneshot::Receiver<()>>,
    over: oneshot::Sender<()>,
}

impl Intake {
    pub fn new(me: Identity, api: Arc<Api>, gateway: Arc<dyn Gateway>) -> Self {
        Self { me, api, gateway, latest: Mutex::default() }
    }

    /// A message takes its place in line now, whenever the future is run. Slack delivers nothing
    /// else a second time, so nothing else waits for a turn.
    pub fn store(&self, event: Event) -> impl Future<Output = Result<(), NotStored>> + use<> {
        let gateway = self.gateway.clone();
        let storing: BoxFuture<'static, _> = match event {
            Event::Message(message) => {
                Box::pin(in_turn(self.line_up(&message.place.channel), gateway, message))
            }
            Event::Command(command) => {
                let (api, me) = (self.api.clone(), self.me.clone());
                Box::pin(async move {
                    let message = command.into_incoming(&api, &me, &gateway.slash_commands()).await;
                    let unplaced = |fault| NotStored(SendError::from(fault).to_string());
                    gateway.message(message.map_err(unplaced)?).await
                })
            }
            Event::Click(click, trigger) => {
                Box::pin(press(self.api.clone(), gateway, click, trigger))
            }
            Event::Submission(submission) => {
                Box::pin(async move { gateway.submit(submission).await })
            }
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

async fn press(
    api: Arc<Api>,
    gateway: Arc<dyn Gateway>,
    click: Click,
    trigger: String,
) -> Result<(), NotStored> {
    let place = click.place.clone();
    if let Some(form) = gateway.click(click).await? {
        // The acknowledgement has the same three seconds, so it does not wait for this.
        tokio::spawn(async move {
            if let Err(fault) = modal::open(&api, &trigger, place, &form).await {
                warn!(cause = %SendError::from(fault), "A form did not open");
            }
        });
    }
    Ok(())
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
