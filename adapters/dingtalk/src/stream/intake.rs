//! Hands what people do to the gateway: side by side, but each person's messages in order.

use std::{collections::HashMap, sync::Arc};

use parking_lot::Mutex;
use teamhand_protocol::{Failure, Gateway, Incoming, NotStored, Place, Retrier, UserId};
use tokio::{
    sync::oneshot::{self, error::TryRecvError},
    task::JoinSet,
};
use tracing::{error, warn};

use crate::{
    Shared,
    api::{Allowance, Fault},
    inbound::{Callback, Frame, OVER_QUOTA, RobotMessage, Topic},
    pending_clicks::Unanswered,
};

pub struct Intake {
    shared: Arc<Shared>,
    gateway: Arc<dyn Gateway>,
    retrier: Arc<Retrier>,
    /// For each person, a signal that closes when their latest message has had its turn.
    latest: Mutex<HashMap<UserId, oneshot::Receiver<()>>>,
}

pub struct Acknowledgement {
    pub text: String,
    pub of_click: Option<Unanswered>,
}

impl Intake {
    pub fn new(shared: Arc<Shared>, gateway: Arc<dyn Gateway>) -> Self {
        Self { shared, gateway, retrier: Arc::default(), latest: Mutex::default() }
    }

    /// The acknowledgement comes from `storing` once the event is stored, or else at once.
    pub fn take(
        &self,
        frame: &Frame,
        storing: &mut JoinSet<Option<Acknowledgement>>,
    ) -> Option<Acknowledgement> {
        let mut acknowledgement =
            Acknowledgement { text: frame.acknowledgement()?, of_click: None };
        let (gateway, retrier) = (self.gateway.clone(), self.retrier.clone());
        match frame.topic() {
            Topic::Message => {
                let whole = serde_json::from_str(&frame.data).map_err(unreadable).ok();
                let is_readable = whole.is_some();
                let Some(message) = whole.or_else(|| RobotMessage::without_content(&frame.data))
                else {
                    return Some(acknowledgement);
                };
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
                        false if is_readable => gateway.message(message.clone()),
                        false => gateway.unreadable(message.clone()),
                    };
                    retrier.store(store).await.map_err(set_aside).ok();
                    Some(acknowledgement)
                });
            }
            Topic::Callback => {
                let Ok(callback) =
                    serde_json::from_str::<Callback>(&frame.data).map_err(unreadable)
                else {
                    return Some(acknowledgement);
                };
                let track = callback.out_track_id.clone();
                acknowledgement.of_click = Some(self.shared.callbacks.begin(track));
                let (shared, id) = (self.shared.clone(), frame.id().to_owned());
                storing.spawn(async move {
                    if callback.out_track_id.lacks_corp() && shared.corp.get().is_none() {
                        retrier
                            .store(|| recall_corp(&shared, &*gateway))
                            .await
                            .map_err(set_aside)
                            .ok()?;
                    }
                    let Some(click) = callback.click(&id, shared.corp.get().map(String::as_str))
                    else {
                        warn!("A DingTalk card callback names no button, person or chat");
                        return Some(acknowledgement);
                    };
                    retrier.store(|| gateway.click(click.clone())).await.map_err(set_aside).ok();
                    Some(acknowledgement)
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

fn set_aside(cause: NotStored) {
    error!(%cause, "A DingTalk event could not be stored, and was set aside");
}

/// The error's own text can quote the message, so only its position is logged.
pub fn unreadable(error: serde_json::Error) {
    warn!(column = error.column(), "A DingTalk frame could not be read, and was set aside");
}
