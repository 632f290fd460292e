//! Hands events to the gateway: side by side, but each channel's messages in order.

mod catch_up;
mod interaction;
mod message;
mod reaction;
mod revision;

use std::{
    collections::{HashMap, HashSet, VecDeque, hash_map::Entry},
    sync::Arc,
    time::Duration,
};

use parking_lot::Mutex;
use serde::{Deserialize, de::DeserializeOwned};
use serenity::all::{ChannelId, GuildId};
use teamhand_protocol::{CatchUp, Gateway, Incoming, NotStored, Retrier, SendError};
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore, TryAcquireError},
    time::timeout,
};
use tokio_util::{sync::CancellationToken, task::TaskTracker};
use tracing::{error, warn};

pub use self::message::past;
use self::revision::Deletion;
use crate::{
    Discord,
    api::Fault,
    models::{Channel, Message},
    socket::Pending,
};

const MOST_WAITING: usize = 10_000;
const TIME_TO_FINISH: Duration = Duration::from_secs(3);

pub struct Intake {
    discord: Arc<Discord>,
    pub gateway: Arc<dyn Gateway>,
    /// A channel has an entry for as long as a task works through it.
    lanes: Mutex<HashMap<ChannelId, VecDeque<(Event, Ticket)>>>,
    retrier: Arc<Retrier>,
    pub catch_up: CatchUp,
    /// The channels that have had a live message since the last break.
    heard_since_break: Mutex<HashSet<ChannelId>>,
    room: Arc<Semaphore>,
    tasks: TaskTracker,
    abandoned: CancellationToken,
}

/// What is stored in the order of its channel.
enum Event {
    Message(Box<Message>),
    Edit(Box<Message>),
    Deletion(Deletion),
}

/// An event's place among those that wait, and in the session.
struct Ticket {
    _room: OwnedSemaphorePermit,
    pending: Pending,
}

impl Ticket {
    fn settle(self) {
        self.pending.settle();
    }
}

impl Intake {
    pub fn new(discord: Arc<Discord>, gateway: Arc<dyn Gateway>) -> Arc<Self> {
        let retrier = Arc::<Retrier>::default();
        Arc::new(Self {
            catch_up: CatchUp::new(gateway.clone(), retrier.clone()),
            retrier,
            discord,
            gateway,
            lanes: Mutex::default(),
            heard_since_break: Mutex::default(),
            room: Arc::new(Semaphore::new(MOST_WAITING)),
            tasks: TaskTracker::new(),
            abandoned: CancellationToken::new(),
        })
    }

    /// Returns at once. It fails only when too many events are waiting.
    pub fn take(
        self: &Arc<Self>,
        event: &str,
        data: &str,
        pending: impl FnOnce() -> Pending,
    ) -> Result<(), TryAcquireError> {
        let ticket = || {
            self.room.clone().try_acquire_owned().map(|_room| Ticket { _room, pending: pending() })
        };
        match event {
            "MESSAGE_CREATE" => {
                if let Some(message) = read_message(event, data).filter(|it| self.wants(it)) {
                    self.line_up(message.channel_id, Event::Message(message), ticket()?);
                }
            }
            "MESSAGE_UPDATE" => {
                if let Some(message) = read_message(event, data).filter(|it| self.is_edit(it)) {
                    self.line_up(message.channel_id, Event::Edit(message), ticket()?);
                }
            }
            "MESSAGE_DELETE" | "MESSAGE_DELETE_BULK" => {
                let is_ours = |deletion: &Deletion| self.discord.serves(deletion.guild_id);
                if let Some(deletion) = read(event, data).filter(is_ours) {
                    self.line_up(deletion.channel_id, Event::Deletion(deletion), ticket()?);
                }
            }
            "MESSAGE_REACTION_ADD" | "MESSAGE_REACTION_REMOVE" => {
                if let Some(thumb) =
                    read(event, data).and_then(|it| self.thumb(it, event.ends_with("ADD")))
                {
                    let (intake, ticket) = (self.clone(), ticket()?);
                    self.spawn(async move {
                        let store = || intake.gateway.thumb(thumb.clone());
                        if let Err(cause) = intake.retrier.store(store).await {
                            warn!(%cause, "A reaction from Discord was not stored");
                        }
                        ticket.settle();
                    });
                }
            }
            "INTERACTION_CREATE" => {
                if let Some(interaction) = read(event, data) {
                    let (intake, ticket) = (self.clone(), ticket()?);
                    self.spawn(async move {
                        intake.interact(interaction).await;
                        ticket.settle();
                    });
                }
            }
            "GUILD_CREATE" => {
                if let Some(Server { id, channels, threads }) = read(event, data) {
                    channels.iter().chain(&threads).for_each(|it| self.note_channel(id, it));
                }
            }
            "CHANNEL_CREATE" | "THREAD_CREATE" => {
                if let Some(channel @ Channel { guild_id: Some(guild), .. }) = read(event, data) {
                    self.note_channel(guild, &channel);
                }
            }
            _ => {}
        }
        Ok(())
    }

    /// Gives what has arrived a moment to be stored.
    pub async fn finish(&self) {
        self.tasks.close();
        timeout(TIME_TO_FINISH, self.tasks.wait()).await.ok();
        self.abandoned.cancel();
    }

    fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        self.tasks.spawn(self.abandoned.clone().run_until_cancelled_owned(task));
    }

    fn wants(&self, message: &Message) -> bool {
        self.discord.serves(message.guild_id)
            && message.is_written()
            && self.discord.directory.me.get() != Some(&message.author.id)
    }

    fn note_channel(&self, guild: GuildId, channel: &Channel) {
        if self.discord.serves(Some(guild)) {
            self.discord.directory.sites.put(channel.id, channel.site(guild));
        }
    }

    fn line_up(self: &Arc<Self>, channel: ChannelId, event: Event, ticket: Ticket) {
        match self.lanes.lock().entry(channel) {
            Entry::Occupied(mut lane) => lane.get_mut().push_back((event, ticket)),
            Entry::Vacant(lane) => {
                lane.insert([(event, ticket)].into());
                self.spawn(self.clone().work_through(channel));
            }
        }
    }

    async fn work_through(self: Arc<Self>, channel: ChannelId) {
        while let Some((event, ticket)) = self.next_in(channel) {
            if let Event::Message(live) = &event {
                self.read_missed_before(live).await;
            }
            let store = || async {
                match &event {
                    Event::Message(message) => self.pass_on_message(message).await,
                    Event::Edit(message) => self.pass_on_edit(message).await,
                    Event::Deletion(deletion) => self.pass_on_deletion(deletion).await,
                }
            };
            if let Err(cause) = self.retrier.store(store).await {
                error!(%channel, %cause, "An event from Discord was set aside");
            }
            ticket.settle();
        }
    }

    fn next_in(&self, channel: ChannelId) -> Option<(Event, Ticket)> {
        let mut lanes = self.lanes.lock();
        let next = lanes.get_mut(&channel).and_then(VecDeque::pop_front);
        if next.is_none() {
            lanes.remove(&channel);
        }
        next
    }

    async fn pass_on_message(&self, message: &Message) -> Result<(), NotStored> {
        match self.look_up(message).await? {
            Some(incoming) if message.is_unreadable => self.gateway.unreadable(incoming).await,
            Some(incoming) => self.gateway.message(incoming).await,
            None => Ok(()),
        }
    }

    /// A message whose look-up fails for good is set aside, and its author is told.
    async fn look_up(&self, message: &Message) -> Result<Option<Incoming>, NotStored> {
        let outcome = self.discord.incoming(message).await.map_err(NotStored::from);
        if let Err(NotStored::Rejected(_)) = outcome
            && let Some(outline) = self.discord.outline(message)
        {
            self.gateway.unreadable(outline).await?;
        }
        outcome
    }
}

impl From<Fault> for NotStored {
    fn from(fault: Fault) -> Self {
        SendError::from(fault.final_if_unreadable()).into()
    }
}

#[derive(Deserialize)]
struct Server {
    id: GuildId,
    #[serde(default)]
    channels: Vec<Channel>,
    #[serde(default)]
    threads: Vec<Channel>,
}

fn read<T: DeserializeOwned>(event: &str, data: &str) -> Option<T> {
    // The parser's own message would quote the event.
    let complain = |error: &serde_json::Error| {
        warn!("Discord sent a {event} event that cannot be read at column {}", error.column());
    };
    serde_json::from_str(data).inspect_err(complain).ok()
}

fn read_message(event: &str, data: &str) -> Option<Box<Message>> {
    Message::parse(data).or_else(|| read(event, data)).map(Box::new)
}
