//! Parses gateway events and passes them to the core. Channels are handled concurrently, and each
//! channel's messages, edits and deletions in order. Nothing here touches the socket.

mod catch_up;
mod interaction;
mod message;
mod reaction;
mod revision;

use std::{sync::Arc, time::Duration};

use serde::{Deserialize, de::DeserializeOwned};
use serenity::all::{
    ChannelId, GuildChannel, GuildId, MessageDeleteBulkEvent, MessageDeleteEvent, MessageId,
    PartialChannel,
};
use teamhand_kit::{KeyedQueue, Retrier};
use teamhand_protocol::{Gateway, Thumb};
use tokio::{
    sync::{Semaphore, TryAcquireError},
    time::timeout,
};
use tokio_util::{sync::CancellationToken, task::TaskTracker};
use tracing::{error, warn};

pub use self::message::past;
use self::{catch_up::MissedMessages, interaction::Interaction};
use crate::{
    Discord,
    directory::Directory,
    ids::Location,
    models::{self, Lenient, Message},
    socket::PendingEvent,
};

const MAX_WAITING_EVENTS: usize = 10_000;
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(3);

/// What the handlers of events may use.
#[derive(Clone)]
struct Context {
    discord: Arc<Discord>,
    gateway: Arc<dyn Gateway>,
    retrier: Arc<Retrier>,
}

/// An event that the core has to store.
enum Event {
    Message(Box<Message>),
    Edit(Box<Message>),
    Deletion(Option<GuildId>, ChannelId, Vec<MessageId>),
    Thumb(Thumb),
    Interaction(Box<Interaction>),
}

/// Runs one task for each event until the event is stored.
pub struct Intake {
    context: Context,
    pub missed: MissedMessages,
    order: KeyedQueue<ChannelId>,
    capacity: Arc<Semaphore>,
    tasks: TaskTracker,
    abort: CancellationToken,
}

impl Intake {
    pub fn new(discord: Arc<Discord>, gateway: Arc<dyn Gateway>) -> Arc<Self> {
        let context = Context { discord, gateway, retrier: Arc::default() };
        Arc::new(Self {
            missed: MissedMessages::new(context.clone()),
            context,
            order: KeyedQueue::default(),
            capacity: Arc::new(Semaphore::new(MAX_WAITING_EVENTS)),
            tasks: TaskTracker::new(),
            abort: CancellationToken::new(),
        })
    }

    /// Starts to store an event, and returns at once. It fails only when too many are waiting.
    pub fn accept(
        self: &Arc<Self>,
        name: &str,
        json: &str,
        pending: impl FnOnce() -> PendingEvent,
    ) -> Result<(), TryAcquireError> {
        let Some(event) = read_event(&self.context.discord.directory, name, json) else {
            return Ok(());
        };
        let (permit, pending) = (self.capacity.clone().try_acquire_owned()?, pending());
        let ticket = match &event {
            Event::Message(it) | Event::Edit(it) => Some(self.order.enqueue(it.channel_id)),
            Event::Deletion(_, channel, _) => Some(self.order.enqueue(*channel)),
            Event::Thumb(_) | Event::Interaction(_) => None,
        };
        let intake = self.clone();
        self.tasks.spawn(self.abort.clone().run_until_cancelled_owned(async move {
            let _ticket = if let Some(ticket) = ticket { Some(ticket.wait().await) } else { None };
            // The box keeps a task small for as long as it waits.
            Box::pin(intake.store(event)).await;
            pending.mark_stored();
            drop(permit);
        }));
        Ok(())
    }

    /// Gives the events that have arrived a moment to be stored, and then aborts the rest.
    pub async fn shut_down(&self) {
        self.tasks.close();
        timeout(SHUTDOWN_TIMEOUT, self.tasks.wait()).await.ok();
        self.abort.cancel();
    }

    async fn store(&self, event: Event) {
        let (context, retrier) = (&self.context, &self.context.retrier);
        let (channel, stored) = match event {
            Event::Message(it) => {
                self.missed.read_before(&it).await;
                (it.channel_id, retrier.store(|| message::store(context, &it, false)).await)
            }
            Event::Edit(it) => {
                (it.channel_id, retrier.store(|| revision::store_edit(context, &it)).await)
            }
            Event::Deletion(guild, channel, ids) => (
                channel,
                retrier.store(|| revision::store_deletion(context, guild, channel, &ids)).await,
            ),
            Event::Thumb(thumb) => {
                let stored = retrier.store(|| context.gateway.thumb(thumb.clone())).await;
                return stored.unwrap_or_else(
                    |cause| warn!(%cause, "A reaction from Discord was not stored"),
                );
            }
            Event::Interaction(it) => return interaction::handle(context, *it).await,
        };
        if let Err(cause) = stored {
            error!(%channel, %cause, "An event from Discord was set aside");
        }
    }
}

/// The part of `GUILD_CREATE` that is read. serenity's `Guild` would hold its members as well.
#[derive(Deserialize)]
struct GuildChannels {
    id: GuildId,
    #[serde(default)]
    channels: Vec<PartialChannel>,
    #[serde(default)]
    threads: Vec<PartialChannel>,
}

/// Parses an event, and returns it if the core needs it. News of channels only fills the directory.
fn read_event(directory: &Directory, name: &str, json: &str) -> Option<Event> {
    let message =
        || parse::<Box<Message>>(name, json).filter(|it| message::is_relevant(directory, it));
    let deletion = |guild, channel, ids| {
        directory.serves(guild).then_some(Event::Deletion(guild, channel, ids))
    };
    let thumb =
        |is_added| reaction::to_thumb(directory, &parse(name, json)?, is_added).map(Event::Thumb);
    match name {
        "MESSAGE_CREATE" => message().map(Event::Message),
        "MESSAGE_UPDATE" => message().filter(|it| revision::is_edit(it)).map(Event::Edit),
        "MESSAGE_DELETE" => {
            let it: MessageDeleteEvent = parse(name, json)?;
            deletion(it.guild_id, it.channel_id, vec![it.message_id])
        }
        "MESSAGE_DELETE_BULK" => {
            let it: MessageDeleteBulkEvent = parse(name, json)?;
            deletion(it.guild_id, it.channel_id, it.ids)
        }
        "MESSAGE_REACTION_ADD" => thumb(true),
        "MESSAGE_REACTION_REMOVE" => thumb(false),
        "INTERACTION_CREATE" => parse(name, json).map(Event::Interaction),
        "GUILD_CREATE" => {
            let GuildChannels { id, channels, threads } = parse(name, json)?;
            for it in channels.iter().chain(&threads) {
                directory.remember_location(Location::in_guild(id, it.id, it.kind, it.parent_id));
            }
            None
        }
        "CHANNEL_CREATE" | "THREAD_CREATE" => {
            let it = parse::<Lenient<GuildChannel>>(name, json)?.model;
            directory.remember_location(Location::in_guild(
                it.guild_id,
                it.id,
                it.kind,
                it.parent_id,
            ));
            None
        }
        _ => None,
    }
}

/// Parses an event, or logs where it failed. The parser's own message would quote the event.
fn parse<T: DeserializeOwned>(name: &str, json: &str) -> Option<T> {
    let log = |error: &serde_json::Error| {
        warn!("Discord sent a {name} event that cannot be read at column {}", error.column());
    };
    models::parse(json).inspect_err(log).ok()
}
