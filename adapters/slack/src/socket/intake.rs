//! Hands events to the gateway: side by side, but each channel's messages in order of arrival.

use std::{collections::HashMap, hash::Hash, pin::pin, sync::Arc, time::Duration};

use futures::future::BoxFuture;
use parking_lot::Mutex;
use teamhand_protocol::{Click, Gateway, NotStored, Retrier, Revision, RoomId, SendError, UserId};
use tokio::{
    sync::oneshot::{self, error::TryRecvError},
    time::{Instant, timeout_at},
};
use tracing::warn;

use crate::{api::Api, identity::Identity, inbound::Event, modal};

/// A slow message holds up its channel until it is this old, well within Slack's three seconds.
const LONGEST_HOLD_UP: Duration = Duration::from_millis(1_500);
/// It still gets this long on its own, so that a backlog behind a slow one keeps its order.
const SHORTEST_TURN: Duration = Duration::from_millis(250);

pub struct Intake {
    pub me: Identity,
    pub api: Arc<Api>,
    pub gateway: Arc<dyn Gateway>,
    pub retrier: Arc<Retrier>,
    channels: Lines<RoomId>,
    /// However slow a message is, its author's next one in the channel waits for it.
    authors: Lines<(RoomId, UserId)>,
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
        Self { me, api, gateway, retrier: Arc::default(), channels, authors }
    }

    /// A message or a change to one takes its place in line now, whenever the future is run. Slack
    /// delivers nothing else a second time, so nothing else waits for a turn.
    pub fn store(&self, event: Event) -> BoxFuture<'static, Result<(), NotStored>> {
        let message = match &event {
            Event::Message(message) | Event::Missed(message, _) | Event::Unreadable(message) => {
                Some((message.place.room(), &message.author))
            }
            Event::Revised(Revision::Edited { message, .. }, _) => {
                Some((message.place.room(), &message.author))
            }
            Event::Revised(Revision::Deleted { room, .. }, author) => Some((room.clone(), author)),
            Event::Command(_) | Event::Click(..) | Event::Submission(_) | Event::Thumb(_) => None,
        };
        let turns = message.map(|(room, author)| {
            (self.channels.join(room.clone()), self.authors.join((room, author.user.clone())))
        });
        let (me, api) = (self.me.clone(), self.api.clone());
        let (gateway, retrier) = (self.gateway.clone(), self.retrier.clone());
        let storing = async move { retrier.store(|| pass_on(&event, &*gateway, &api, &me)).await };
        match turns {
            Some((in_channel, of_author)) => Box::pin(in_turn(in_channel, of_author, storing)),
            None => Box::pin(storing),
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

async fn pass_on(
    event: &Event,
    gateway: &dyn Gateway,
    api: &Arc<Api>,
    me: &Identity,
) -> Result<(), NotStored> {
    match event {
        Event::Message(message) => gateway.message(message.clone()).await,
        Event::Missed(message, written_at) => gateway.missed(message.clone(), *written_at).await,
        Event::Unreadable(message) => gateway.unreadable(message.clone()).await,
        Event::Revised(revision, _) => gateway.revised(revision.clone()).await,
        Event::Command(command) => {
            let commands = gateway.slash_commands();
            let message = Box::pin(command.clone().into_incoming(api, me, &commands)).await;
            gateway.message(message.map_err(SendError::from)?).await
        }
        Event::Click(click, trigger) => press(api, gateway, click, trigger).await,
        Event::Thumb(thumb) => gateway.thumb(thumb.clone()).await,
        Event::Submission(submission) => gateway.submit(submission.clone()).await,
    }
}

async fn press(
    api: &Arc<Api>,
    gateway: &dyn Gateway,
    click: &Click,
    trigger: &str,
) -> Result<(), NotStored> {
    if let Some(form) = gateway.click(click.clone()).await? {
        let (api, trigger, place) = (api.clone(), trigger.to_owned(), click.place.clone());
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
    of_author: Turn,
    storing: impl Future<Output = Result<(), NotStored>>,
) -> Result<(), NotStored> {
    if let Some(earlier) = turn.after {
        earlier.await.ok();
    }
    let mut storing = pin!(async {
        let _over = of_author.over;
        if let Some(earlier) = of_author.after {
            earlier.await.ok();
        }
        Box::pin(storing).await
    });
    let ends = (turn.arrived + LONGEST_HOLD_UP).max(Instant::now() + SHORTEST_TURN);
    if let Ok(stored) = timeout_at(ends, &mut storing).await {
        return stored;
    }
    drop(turn.over);
    storing.await
}
