//! Hands what people do to the gateway: side by side, but each person's messages in order.

use std::{collections::HashMap, sync::Arc, time::Duration};

use parking_lot::Mutex;
use teamhand_protocol::{Failure, Gateway, Incoming, NotStored, Place, UserId};
use tokio::{
    sync::oneshot::{self, error::TryRecvError},
    task::JoinSet,
    time::{sleep, timeout},
};
use tracing::{error, warn};

use crate::{
    Shared,
    api::{Allowance, Fault},
    callbacks::Unanswered,
    inbound::{Callback, Frame, OVER_QUOTA, RobotMessage, Topic},
};

/// DingTalk may never deliver an event again, so a store that falters is given this long.
const TIME_TO_STORE: Duration = Duration::from_secs(600);
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);

pub struct Intake {
    shared: Arc<Shared>,
    gateway: Arc<dyn Gateway>,
    /// For each person, a signal that closes when their latest message has had its turn.
    latest: Mutex<HashMap<UserId, oneshot::Receiver<()>>>,
}

pub struct Acknowledgement {
    pub text: String,
    pub of_click: Option<Unanswered>,
}

impl Intake {
    pub fn new(shared: Arc<Shared>, gateway: Arc<dyn Gateway>) -> Self {
        Self { shared, gateway, latest: Mutex::default() }
    }

    /// The acknowledgement comes from `storing` once the event is stored, or else at once.
    pub fn take(
        &self,
        frame: &Frame,
        storing: &mut JoinSet<Option<Acknowledgement>>,
    ) -> Option<Acknowledgement> {
        let mut acknowledgement =
            Acknowledgement { text: frame.acknowledgement()?, of_click: None };
        let gateway = self.gateway.clone();
        match frame.topic() {
            Topic::Message => {
                let message: RobotMessage =
                    serde_json::from_str(&frame.data).map_err(unreadable).ok()?;
                let is_over_quota = message.is_over_quota();
                let Some(message) = self.hear(message) else { return Some(acknowledgement) };
                let (earlier, turn) = self.line_up(&message.author.user);
                storing.spawn(async move {
                    let _turn = turn;
                    if let Some(earlier) = earlier {
                        earlier.await.ok();
                    }
                    let store = || match is_over_quota {
                        true => gateway.withheld(message.clone(), over_quota()),
                        false => gateway.message(message.clone()),
                    };
                    insist(store).await.then_some(acknowledgement)
                });
            }
            Topic::Callback => {
                let callback: Callback =
                    serde_json::from_str(&frame.data).map_err(unreadable).ok()?;
                let track = callback.out_track_id.clone();
                acknowledgement.of_click = Some(self.shared.callbacks.begin(track));
                let (shared, id) = (self.shared.clone(), frame.id().to_owned());
                storing.spawn(async move {
                    if callback.out_track_id.lacks_corp() && shared.corp.get().is_none() {
                        insist(|| recall_corp(&shared, &*gateway)).await.then_some(())?;
                    }
                    let Some(click) = callback.click(&id, shared.corp.get().map(String::as_str))
                    else {
                        warn!("A DingTalk card callback names no button, person or chat");
                        return Some(acknowledgement);
                    };
                    insist(|| gateway.click(click.clone())).await.then_some(acknowledgement)
                });
            }
            Topic::Ping | Topic::Disconnect | Topic::Event | Topic::Other => {
                return Some(acknowledgement);
            }
        }
        None
    }

    /// Also notes what only a message tells: the sender's name, and the chat's webhook.
    fn hear(&self, mut message: RobotMessage) -> Option<Incoming> {
        let Shared { api, names, webhooks, .. } = &*self.shared;
        if message.is_over_quota() {
            api.quota.note_spent(Allowance::Messages);
            // Its webhook draws on the same quota, so it is of no use.
            return message.incoming();
        }
        api.quota.note_available(Allowance::Messages);
        let Some(incoming) = message.incoming() else {
            warn!("A DingTalk message has no id, sender or chat");
            return None;
        };
        note_corp(&self.shared, &incoming.place);
        if let Some(url) = message.session_webhook.as_ref().and_then(|url| api.hosts.admit(url)) {
            webhooks.renew(incoming.place.channel.clone(), url, message.webhook_expiry());
        }
        if let Some(name) = message.sender_nick.filter(|name| !name.is_empty()) {
            names.set(incoming.author.user.clone(), name);
        }
        Some(incoming)
    }

    fn line_up(&self, author: &UserId) -> (Option<oneshot::Receiver<()>>, oneshot::Sender<()>) {
        let mut latest = self.latest.lock();
        if latest.len() == latest.capacity() {
            latest.retain(|_, turn| turn.try_recv() == Err(TryRecvError::Empty));
        }
        let (turn, signal) = oneshot::channel();
        (latest.insert(author.clone(), signal), turn)
    }
}

fn over_quota() -> Failure {
    Failure::from(Fault::Spent(Allowance::Messages)).with_code(OVER_QUOTA)
}

fn note_corp(shared: &Shared, heard_in: &Place) {
    if !heard_in.is_only_named() {
        shared.corp.get_or_init(|| heard_in.workspace.to_string());
    }
}

/// A message that any process has accepted tells the organisation.
async fn recall_corp(shared: &Shared, gateway: &dyn Gateway) -> Result<(), NotStored> {
    gateway.bookmarks().await?.iter().for_each(|bookmark| note_corp(shared, &bookmark.place));
    if shared.corp.get().is_none() {
        warn!(
            "A click counts as an outsider's, since nothing has told which DingTalk organisation \
             is ours; set dingtalk.corp_id, or send the robot any message"
        );
    }
    Ok(())
}

/// Returns whether it was stored.
async fn insist<T, F: Future<Output = Result<T, NotStored>>>(store: impl Fn() -> F) -> bool {
    let tries = async {
        let mut pause = FIRST_PAUSE;
        while let Some(cause) = store().await.err() {
            if pause == FIRST_PAUSE {
                warn!(%cause, "A DingTalk event was not stored yet");
            }
            sleep(pause).await;
            pause = (pause * 2).min(LONGEST_PAUSE);
        }
    };
    let stored = timeout(TIME_TO_STORE, tries).await.is_ok();
    if !stored {
        error!("A DingTalk event was not stored, nor acknowledged");
    }
    stored
}

/// The error's own text can quote the message, so only its position is logged.
pub fn unreadable(error: serde_json::Error) {
    warn!(column = error.column(), "A DingTalk frame could not be read, and was not acknowledged");
}
