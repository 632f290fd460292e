//! Parses events from Discord's WebSocket, and passes them to the core (`Gateway`) to be stored.
//! Channels are handled concurrently, and each channel's messages, edits and deletions in order.
//! Nothing here touches the socket.

mod catch_up;
mod interaction;
mod message;
mod reaction;
mod revision;
mod room_change;

use std::{sync::Arc, time::Duration};

use serde::de::DeserializeOwned;
use serenity::all::ChannelId;
use teamhand_kit::{KeyedQueue, Retrier};
use teamhand_protocol::{Gateway, NotStored};
use tokio::time::timeout;
use tokio_util::{sync::CancellationToken, task::TaskTracker};
use tracing::{error, warn};

use self::{catch_up::MissedMessages, interaction::Interaction};
use crate::{
    Discord,
    directory::Directory,
    models::{self, Message},
    socket::PendingEvent,
};

const MAX_WAITING_EVENTS: usize = 10_000;
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(3);

#[derive(Clone)]
struct Context {
    discord: Arc<Discord>,
    gateway: Arc<dyn Gateway>,
    retrier: Retrier,
}

enum Event {
    Message(Box<Message>),
    Edit(Box<Message>),
    Deletion(revision::Deletion),
    RoomChange(room_change::Change),
    /// A reaction, and whether it was added.
    Reaction(Box<serenity::all::Reaction>, bool),
    Interaction(Box<Interaction>),
}

/// Runs one task for each event until the event is stored.
pub struct Intake {
    context: Context,
    pub missed: MissedMessages,
    order: KeyedQueue<ChannelId>,
    tasks: TaskTracker,
    abort: CancellationToken,
}

impl Intake {
    pub fn new(discord: Arc<Discord>, gateway: Arc<dyn Gateway>) -> Arc<Self> {
        let context = Context { discord, gateway, retrier: Retrier::default() };
        Arc::new(Self {
            missed: MissedMessages::new(context.clone()),
            context,
            order: KeyedQueue::default(),
            tasks: TaskTracker::new(),
            abort: CancellationToken::new(),
        })
    }

    /// Whether so many events are waiting that no more should be accepted.
    pub fn is_full(&self) -> bool {
        self.tasks.len() >= MAX_WAITING_EVENTS
    }

    /// Starts to store an event, and returns at once.
    pub fn accept(self: &Arc<Self>, name: &str, json: &str, pending: PendingEvent) {
        let Some(event) = read_event(&self.context.discord.directory, name, json) else {
            return pending.mark_done();
        };
        let channel = match &event {
            Event::Message(it) | Event::Edit(it) => Some(it.channel_id),
            Event::Deletion(it) => Some(it.channel_id),
            Event::RoomChange(it) => it.queue(),
            Event::Reaction(..) | Event::Interaction(_) => None,
        };
        let (intake, ticket) = (self.clone(), channel.map(|channel| self.order.enqueue(channel)));
        self.tasks.spawn(self.abort.clone().run_until_cancelled_owned(async move {
            let _ticket = if let Some(ticket) = ticket { Some(ticket.wait().await) } else { None };
            // The box keeps a task small for as long as it waits.
            if let Err(cause) = Box::pin(intake.store(event)).await {
                let channel = channel.map(ChannelId::get);
                error!(channel, %cause, "An event from Discord was set aside");
            }
            pending.mark_done();
        }));
    }

    /// Gives the events that have arrived a moment to be stored, and then aborts the rest.
    pub async fn shut_down(&self) {
        self.tasks.close();
        timeout(SHUTDOWN_TIMEOUT, self.tasks.wait()).await.ok();
        self.abort.cancel();
    }

    async fn store(&self, event: Event) -> Result<(), NotStored> {
        let context @ Context { retrier, .. } = &self.context;
        match event {
            Event::Message(it) => {
                self.missed.read_before(&it).await;
                retrier.store(|| message::store(context, &it, false)).await
            }
            Event::Edit(it) => retrier.store(|| revision::store_edit(context, &it)).await,
            Event::Deletion(it) => retrier.store(|| revision::store_deletion(context, &it)).await,
            Event::RoomChange(it) => room_change::store(context, &it).await,
            Event::Reaction(it, is_added) => {
                retrier.store(|| reaction::store(context, &it, is_added)).await
            }
            Event::Interaction(it) => interaction::handle(context, *it).await,
        }
    }
}

/// Parses an event, and returns it if the core needs it.
fn read_event(directory: &Directory, name: &str, json: &str) -> Option<Event> {
    let message =
        || parse::<Box<Message>>(name, json).filter(|it| message::is_relevant(directory, it));
    let reaction = |is_added| {
        let it: Box<serenity::all::Reaction> = parse(name, json)?;
        directory.serves(it.guild_id).then_some(Event::Reaction(it, is_added))
    };
    match name {
        "MESSAGE_CREATE" => message().map(Event::Message),
        "MESSAGE_UPDATE" => message().filter(|it| revision::is_edit(it)).map(Event::Edit),
        "MESSAGE_DELETE" | "MESSAGE_DELETE_BULK" => {
            let it: revision::Deletion = parse(name, json)?;
            directory.serves(it.guild_id).then_some(Event::Deletion(it))
        }
        "MESSAGE_REACTION_ADD" => reaction(true),
        "MESSAGE_REACTION_REMOVE" => reaction(false),
        "INTERACTION_CREATE" => parse(name, json).map(Event::Interaction),
        _ => room_change::read(directory, name, json).map(Event::RoomChange),
    }
}

/// Parses an event, or logs where it failed. The parser's own message would quote the event.
fn parse<T: DeserializeOwned>(name: &str, json: &str) -> Option<T> {
    let log = |error: &serde_json::Error| {
        warn!("Discord sent a {name} event that cannot be read at column {}", error.column());
    };
    models::parse(json).inspect_err(log).ok()
}
