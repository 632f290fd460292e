//! Hands events to the gateway: side by side, but each channel's messages in order.

mod catch_up;
mod interaction;
mod message;
mod thumb;

use std::{
    collections::{HashMap, VecDeque, hash_map::Entry},
    sync::Arc,
    time::Duration,
};

use parking_lot::Mutex;
use serde::{Deserialize, de::DeserializeOwned};
use serenity::all::{ChannelId, GuildId};
use teamhand_protocol::{Addressing, Gateway};
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore, TryAcquireError},
    time::{Instant, sleep, timeout},
};
use tokio_util::{sync::CancellationToken, task::TaskTracker};
use tracing::{error, warn};

use self::catch_up::Gap;
pub use self::message::{past, thread_name};
use crate::{
    Discord,
    api::Fault,
    socket::Pending,
    wire::{Channel, Message},
};

const MOST_WAITING: usize = 10_000;
/// Discord never delivers a message again, so a fault in the store is sat out for this long.
const PERSISTENCE: Duration = Duration::from_secs(600);
const TIME_TO_FINISH: Duration = Duration::from_secs(3);

pub struct Intake {
    discord: Arc<Discord>,
    pub gateway: Arc<dyn Gateway>,
    /// A channel has an entry for as long as a task works through it.
    lanes: Mutex<HashMap<ChannelId, VecDeque<(Message, Ticket)>>>,
    gaps: Mutex<HashMap<ChannelId, Gap>>,
    room: Arc<Semaphore>,
    tasks: TaskTracker,
    abandoned: CancellationToken,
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
        Arc::new(Self {
            discord,
            gateway,
            lanes: Mutex::default(),
            gaps: Mutex::default(),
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
                if let Some(message) = read::<Message>(event, data).filter(|it| self.wants(it)) {
                    self.line_up(message.channel_id, Some((message, ticket()?)));
                }
            }
            "MESSAGE_REACTION_ADD" | "MESSAGE_REACTION_REMOVE" => {
                if let Some(thumb) =
                    read(event, data).and_then(|it| self.thumb(it, event.ends_with("ADD")))
                {
                    let (gateway, ticket) = (self.gateway.clone(), ticket()?);
                    self.spawn(async move {
                        if let Err(cause) = gateway.thumb(thumb).await {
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

    fn line_up(self: &Arc<Self>, channel: ChannelId, next: Option<(Message, Ticket)>) {
        match self.lanes.lock().entry(channel) {
            Entry::Occupied(mut lane) => lane.get_mut().extend(next),
            Entry::Vacant(lane) => {
                lane.insert(next.into_iter().collect());
                self.spawn(self.clone().work_through(channel));
            }
        }
    }

    async fn work_through(self: Arc<Self>, channel: ChannelId) {
        loop {
            let (next, gap) = {
                let mut lanes = self.lanes.lock();
                let next = lanes.get_mut(&channel).and_then(VecDeque::pop_front);
                let gap = self.gaps.lock().remove(&channel);
                if next.is_none() && gap.is_none() {
                    lanes.remove(&channel);
                    return;
                }
                (next, gap)
            };
            // What was missed in a channel goes ahead of what is said there now.
            if let Some(gap) = gap {
                self.fill(channel, gap, next.as_ref().map(|(live, _)| live.id)).await;
            }
            if let Some((message, ticket)) = next {
                self.hand_over(&message, |_| true).await;
                ticket.settle();
            }
        }
    }

    async fn hand_over(&self, message: &Message, wanted: fn(Addressing) -> bool) {
        let stored = persist(PERSISTENCE, || async {
            match self.discord.incoming(message).await? {
                Some(incoming) if wanted(incoming.addressing) => {
                    self.gateway.message(incoming).await.map_err(|error| Fault::Passing(error.0))
                }
                _ => Ok(()),
            }
        });
        if let Err(fault) = stored.await {
            error!(id = %message.id, "A message from Discord was not stored: {fault}");
        }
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

/// Sits out faults that may pass.
async fn persist<T, F>(patience: Duration, attempt: impl Fn() -> F) -> Result<T, Fault>
where
    F: Future<Output = Result<T, Fault>>,
{
    let (started, mut pause) = (Instant::now(), Duration::from_millis(250));
    loop {
        match attempt().await {
            Err(fault) if fault.may_pass() && started.elapsed() < patience => sleep(pause).await,
            settled => return settled,
        }
        pause = (pause * 2).min(Duration::from_secs(2));
    }
}
