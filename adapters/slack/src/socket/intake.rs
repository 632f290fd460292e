//! Hands events to the gateway: side by side, but each channel's messages in order of arrival.

use std::{collections::HashMap, hash::Hash, pin::pin, sync::Arc, time::Duration};

use futures::future::BoxFuture;
use parking_lot::Mutex;
use teamhand_protocol::{ChannelId, Click, Gateway, Incoming, NotStored, SendError, UserId};
use tokio::{
    sync::oneshot::{self, error::TryRecvError},
    time::{Instant, sleep, timeout, timeout_at},
};
use tracing::warn;

use crate::{api::Api, identity::Identity, inbound::Event, modal};

/// A slow message holds up its channel until it is this old, well within Slack's three seconds.
const LONGEST_HOLD_UP: Duration = Duration::from_millis(1_500);
/// It still gets this long on its own, so that a backlog behind a slow one keeps its order.
const SHORTEST_TURN: Duration = Duration::from_millis(250);
const STORE_TIMEOUT: Duration = Duration::from_secs(30);
/// While the store itself answers.
const MOST_TRIES: u32 = 4;
const BETWEEN_TRIES: Duration = Duration::from_millis(500);
/// As far back as a catch-up reads.
const LONGEST_OUTAGE: Duration = Duration::from_secs(24 * 3_600);

pub struct Intake {
    pub me: Identity,
    pub api: Arc<Api>,
    pub gateway: Arc<dyn Gateway>,
    channels: Lines<ChannelId>,
    /// However slow a message is, its author's next one in the channel waits for it.
    authors: Lines<(ChannelId, UserId)>,
}

/// For each line, a signal that closes when its latest message has had its turn.
struct Lines<K>(Mutex<HashMap<K, oneshot::Receiver<()>>>);

struct Turn {
    arrived: Instant,
    after: Option<oneshot::Receiver<()>>,
    over: oneshot::Sender<()>,
}

impl Intake {
    pub fn new(me: Identity, api: Arc<Api>, gateway: Arc<dyn Gateway>) -> Self {
        let (channels, authors) = (Lines(Mutex::default()), Lines(Mutex::default()));
        Self { me, api, gateway, channels, authors }
    }

    /// A message takes its place in line now, whenever the future is run. Slack delivers nothing
    /// else a second time, so nothing else waits for a turn.
    pub fn store(&self, event: Event) -> BoxFuture<'static, Result<(), NotStored>> {
        let gateway = self.gateway.clone();
        match event {
            Event::Message(message) => {
                let channel = &message.place.channel;
                let in_channel = self.channels.join(channel.clone());
                let of_author = self.authors.join((channel.clone(), message.author.user.clone()));
                Box::pin(in_turn(in_channel, of_author, gateway, message))
            }
            Event::Command(command) => {
                let (api, me) = (self.api.clone(), self.me.clone());
                Box::pin(async move {
                    let message = command.into_incoming(&api, &me, &gateway.slash_commands()).await;
                    let unplaced = |fault| NotStored(SendError::from(fault).to_string());
                    let message = message.map_err(unplaced)?;
                    insist(&*gateway, || gateway.message(message.clone())).await
                })
            }
            Event::Click(click, trigger) => {
                Box::pin(press(self.api.clone(), gateway, click, trigger))
            }
            Event::Thumb(thumb) => Box::pin(async move { gateway.thumb(thumb).await }),
            Event::Submission(submission) => {
                Box::pin(
                    async move { insist(&*gateway, || gateway.submit(submission.clone())).await },
                )
            }
        }
    }
}

impl<K: Eq + Hash> Lines<K> {
    fn join(&self, line: K) -> Turn {
        let mut latest = self.0.lock();
        if latest.len() == latest.capacity() {
            latest.retain(|_, turn| turn.try_recv() == Err(TryRecvError::Empty));
        }
        let (over, signal) = oneshot::channel();
        Turn { arrived: Instant::now(), after: latest.insert(line, signal), over }
    }
}

async fn press(
    api: Arc<Api>,
    gateway: Arc<dyn Gateway>,
    click: Click,
    trigger: String,
) -> Result<(), NotStored> {
    if let Some(form) = insist(&*gateway, || gateway.click(click.clone())).await? {
        // The acknowledgement has the same three seconds, so it does not wait for this.
        tokio::spawn(async move {
            if let Err(fault) = modal::open(&api, &trigger, click.place, &form).await {
                warn!(cause = %SendError::from(fault), "A form did not open");
            }
        });
    }
    Ok(())
}

async fn in_turn(
    turn: Turn,
    of_author: Turn,
    gateway: Arc<dyn Gateway>,
    message: Incoming,
) -> Result<(), NotStored> {
    if let Some(earlier) = turn.after {
        earlier.await.ok();
    }
    let mut storing = pin!(async {
        let _over = of_author.over;
        if let Some(earlier) = of_author.after {
            earlier.await.ok();
        }
        insist(&*gateway, || gateway.message(message.clone())).await
    });
    let ends = (turn.arrived + LONGEST_HOLD_UP).max(Instant::now() + SHORTEST_TURN);
    if let Ok(stored) = timeout_at(ends, &mut storing).await {
        return stored;
    }
    drop(turn.over);
    storing.await
}

/// Slack gives a message up after a few tries and a click after one, so an event is kept here for as
/// long as the store is away. Reading the bookmarks tells that from a fault of this one event.
async fn insist<T, F>(gateway: &dyn Gateway, store: impl Fn() -> F) -> Result<T, NotStored>
where
    F: Future<Output = Result<T, NotStored>>,
{
    let (started, mut tries) = (Instant::now(), 0);
    loop {
        let cause = match timeout(STORE_TIMEOUT, store()).await {
            Ok(Ok(stored)) => return Ok(stored),
            Ok(Err(cause)) => cause,
            Err(_) => NotStored("the store did not answer in time".into()),
        };
        tries += u32::from(gateway.bookmarks().await.is_ok());
        if tries == MOST_TRIES || started.elapsed() > LONGEST_OUTAGE {
            return Err(cause);
        }
        sleep(BETWEEN_TRIES).await;
    }
}
