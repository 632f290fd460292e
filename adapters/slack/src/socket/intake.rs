//! Passes Slack events to the core (`Gateway`) to be stored: concurrently, but each channel's
//! messages in order of arrival. It also drops from the adapter's caches what an event makes
//! untrue, and opens a form in Slack when a click asks for one.

use std::{pin::pin, sync::Arc, time::Duration};

use futures::future::BoxFuture;
use teamhand_kit::{CatchUp, KeyedQueue, Retrier, SocketProtocol};
use teamhand_protocol::{
    Addressing, Click, Gateway, NotStored, Revision, RoomChange, RoomId, RoomKind, Rooms,
    SendError, UserId,
};
use tokio::time::{Instant, timeout_at};
use tracing::warn;

use crate::{
    SlackAdapter,
    api::Api,
    directory::Reach,
    identity::Identity,
    inbound::{Change, Event},
    modal,
    rooms::SlackRooms,
};

/// A slow message holds up its channel until it is this old, well within Slack's three seconds.
const MAX_CHANNEL_DELAY: Duration = Duration::from_millis(1_500);
/// An older message still gets this long, so that a backlog behind a slow one keeps its order.
const MIN_TIME_TO_STORE: Duration = Duration::from_millis(250);

pub struct Intake {
    pub me: Identity,
    pub api: Arc<Api>,
    pub rooms: Arc<SlackRooms>,
    pub gateway: Arc<dyn Gateway>,
    pub catch_up: CatchUp,
    retrier: Retrier,
    channels: KeyedQueue<RoomId>,
    /// However slow a message is, its author's next one in the channel waits for it.
    authors: KeyedQueue<(RoomId, UserId)>,
}

impl Intake {
    pub fn new(me: Identity, slack: &SlackAdapter, gateway: Arc<dyn Gateway>) -> Self {
        let (api, rooms) = (slack.api.clone(), slack.rooms.clone());
        let (retrier, channels, authors): (Retrier, _, _) = Default::default();
        let catch_up = CatchUp::new(Self::PLATFORM, gateway.clone(), retrier.clone());
        Self { me, api, rooms, gateway, catch_up, retrier, channels, authors }
    }

    /// Returns a future that stores the event. A message, edit or deletion joins the queue at once,
    /// before the future runs. Slack never resends clicks and commands, so those skip the queue.
    pub fn store(self: &Arc<Self>, event: Event) -> BoxFuture<'static, Result<(), NotStored>> {
        let (intake, arrived) = (self.clone(), Instant::now());
        let tickets = room_and_author(&event)
            .map(|key| (self.channels.enqueue(key.0.clone()), self.authors.enqueue(key)));
        let store = async move { intake.retrier.store(|| intake.pass_on(&event)).await };
        let Some((in_channel, of_author)) = tickets else { return Box::pin(store) };
        Box::pin(async move {
            let in_channel = in_channel.wait().await;
            let mut store = pin!(async {
                let _of_author = of_author.wait().await;
                Box::pin(store).await
            });
            let deadline = (arrived + MAX_CHANNEL_DELAY).max(Instant::now() + MIN_TIME_TO_STORE);
            if let Ok(stored) = timeout_at(deadline, &mut store).await {
                return stored;
            }
            drop(in_channel);
            store.await
        })
    }

    /// Drops what the change makes untrue, before any later message is read. Returns the event for
    /// the core, if the change can touch anybody's rights.
    pub fn apply(&self, change: Change) -> Option<Event> {
        let change = match change {
            Change::BotLeft(channel) => {
                RoomChange::BotLeft(self.me.place(channel, None, RoomKind::Group).room())
            }
            Change::Channel(channel) => {
                self.rooms.forget_name(&channel);
                RoomChange::Rights
            }
            Change::Group => RoomChange::Rights,
            Change::User(account) => {
                // Every change of status raises this event, and must not empty every replica's
                // caches. Somebody who is a full member now has lost no right.
                let before = self.rooms.directory.forget(&account);
                let mut reaches = before.iter().map(|it| it.reach).chain([account.reach]);
                if reaches.all(|reach| reach == Reach::PublicChannels) {
                    return None;
                }
                match account.reach {
                    Reach::Nothing => RoomChange::PersonLeft(account.profile.person.id),
                    _ => RoomChange::Rights,
                }
            }
        };
        self.rooms.forget_rights();
        Some(Event::RoomChanged(change))
    }

    async fn pass_on(&self, event: &Event) -> Result<(), NotStored> {
        let Self { gateway, api, .. } = self;
        match event {
            Event::Message(message) => gateway.message(message.clone()).await,
            Event::Missed(message, time) if message.addressing != Addressing::Bot => {
                gateway.missed_in_room(message.clone(), *time).await
            }
            Event::Missed(message, time) => gateway.missed(message.clone(), *time).await,
            Event::Unreadable(message) => gateway.unreadable(message.clone()).await,
            Event::Revised(revision, _) => gateway.revised(revision.clone()).await,
            Event::RoomChanged(change) => gateway.room_changed(change.clone()).await,
            Event::Command(command) => {
                let commands = gateway.slash_commands();
                let message = Box::pin(command.clone().into_incoming(api, &commands)).await;
                gateway.message(message.map_err(SendError::from)?).await
            }
            Event::Click(click, trigger) => self.click(click, trigger).await,
            Event::Reaction(reaction) => gateway.reacted(reaction.clone()).await,
            Event::Submission(submission) => gateway.submit(submission.clone()).await,
        }
    }

    /// Stores a click, and opens the form that the gateway answers with, if any.
    async fn click(&self, click: &Click, trigger: &str) -> Result<(), NotStored> {
        let Some(form) = self.gateway.click(click.clone()).await? else { return Ok(()) };
        let (api, trigger, place) = (self.api.clone(), trigger.to_owned(), click.place.clone());
        // The acknowledgement has the same three seconds as the trigger, so it does not wait.
        tokio::spawn(async move {
            if let Err(cause) = modal::open(&api, &trigger, place, &form).await {
                warn!(%cause, "A form did not open");
            }
        });
        Ok(())
    }
}

/// None for an event that need not be stored in order.
fn room_and_author(event: &Event) -> Option<(RoomId, UserId)> {
    let message = match event {
        Event::Message(message) | Event::Missed(message, _) | Event::Unreadable(message) => message,
        Event::Revised(Revision::Edited { message, .. }, _) => message,
        Event::Revised(Revision::Deleted { room, .. }, author) => {
            return Some((room.clone(), author.user.clone()));
        }
        // It waits for the room's earlier messages, or they would be kept after the bot has left.
        Event::RoomChanged(RoomChange::BotLeft(room)) => {
            return Some((room.clone(), UserId::new("")));
        }
        _ => return None,
    };
    Some((message.place.room(), message.author.user.clone()))
}
