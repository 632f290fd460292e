//! Tests behaviour that only Discord has. What all platforms share is in `contract`.

mod connection;
mod directory;
mod history;
mod interactions;
mod library;
mod receiving;
mod rooms;
mod sending;

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering},
};

use async_trait::async_trait;
use teamhand_discord::DiscordAdapter;
use teamhand_protocol::{
    Adapter, Bookmark, ChannelId, ChatService, Click, Content, Delivery, Destination, Failure,
    Form, Gateway, Incoming, Misconfigured, NotStored, Place, Platform, Revision, RoomChange,
    RoomKind, Route, SlashCommand, Submission, ThreadId, UserId, WorkspaceId,
};
use tokio::{
    sync::{Mutex, mpsc},
    task::JoinHandle,
};
use tokio_util::sync::CancellationToken;

use crate::rig::{
    World,
    chat::{Chat, Spot},
    discord::{FakeDiscord, GUILD},
    wait_or_panic,
};

async fn world() -> (FakeDiscord, World) {
    let discord = FakeDiscord::start().await;
    let world = World::with(&discord).await;
    (discord, world)
}

/// The adapter on its own, for what the binary cannot be made to do at a chosen moment.
struct Harness {
    discord: FakeDiscord,
    adapter: Arc<DiscordAdapter>,
    core: Arc<StubGateway>,
    heard: Mutex<mpsc::UnboundedReceiver<Incoming>>,
}

/// Takes messages, and never finishes with a click.
struct StubGateway {
    heard: mpsc::UnboundedSender<Incoming>,
    failures_to_come: AtomicUsize,
    revisions: parking_lot::Mutex<Vec<Revision>>,
    changes: parking_lot::Mutex<Vec<RoomChange>>,
}

impl Harness {
    async fn new() -> Self {
        Self::on(&FakeDiscord::start().await)
    }

    fn on(discord: &FakeDiscord) -> Self {
        let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
        let settings: toml::Table = discord.settings().parse().unwrap();
        let adapter = DiscordAdapter::new(settings["discord"].clone().try_into().unwrap()).unwrap();
        let (sender, heard) = mpsc::unbounded_channel();
        let core = Arc::new(StubGateway {
            heard: sender,
            failures_to_come: AtomicUsize::new(0),
            revisions: Default::default(),
            changes: Default::default(),
        });
        Self { discord: discord.clone(), adapter: adapter.into(), core, heard: heard.into() }
    }

    fn listen(&self) -> JoinHandle<Result<(), Misconfigured>> {
        let (adapter, core) = (self.adapter.clone(), self.core.clone());
        tokio::spawn(async move { adapter.listen(core, CancellationToken::new()).await })
    }

    async fn listening() -> Self {
        let harness = Self::new().await;
        harness.listen();
        harness.discord.connected().await;
        harness
    }

    async fn hears(&self) -> Incoming {
        wait_or_panic("a message", self.heard.lock().await.recv()).await.unwrap()
    }

    fn user(&self, name: &str) -> UserId {
        UserId::new(self.discord.person(name).replace("discord:", ""))
    }

    /// The changes to rooms that the core was told of since the last call.
    fn changes(&self) -> Vec<RoomChange> {
        std::mem::take(&mut self.core.changes.lock())
    }

    fn delivery(&self, key: &str, spot: &Spot, content: Content) -> Delivery {
        Delivery {
            live_mentions: Vec::new(),
            key: key.into(),
            to: Destination::Place(place(spot)),
            owner: self.discord.person("mei").parse().unwrap(),
            content,
            replaces: None,
            in_doubt: false,
            checkpoint: Default::default(),
        }
    }
}

impl Drop for Harness {
    fn drop(&mut self) {
        if std::thread::panicking() {
            return eprintln!("{}", self.discord.transcript());
        }
        assert_eq!(self.discord.violations(), [""; 0]);
    }
}

fn place(spot: &Spot) -> Place {
    Place {
        platform: Platform::chat("discord"),
        workspace: WorkspaceId::new(GUILD.to_string()),
        channel: ChannelId::new(&spot.channel),
        thread: spot.thread.as_ref().map(ThreadId::new),
        kind: RoomKind::Group,
    }
}

#[async_trait]
impl Gateway for StubGateway {
    async fn message(&self, message: Incoming) -> Result<(), NotStored> {
        let one_less = |count: usize| count.checked_sub(1);
        if self.failures_to_come.fetch_update(Ordering::SeqCst, Ordering::SeqCst, one_less).is_ok()
        {
            return Err(NotStored::Outage("the store is away".into()));
        }
        self.heard.send(message).map_err(|error| NotStored::Rejected(error.to_string()))
    }

    async fn revised(&self, revision: Revision) -> Result<(), NotStored> {
        self.revisions.lock().push(revision);
        Ok(())
    }

    async fn room_changed(&self, change: RoomChange) -> Result<(), NotStored> {
        self.changes.lock().push(change);
        Ok(())
    }

    async fn withheld(&self, _: Incoming, why: Failure) -> Result<(), NotStored> {
        panic!("a message was withheld: {why}")
    }

    async fn click(&self, _: Click) -> Result<Option<Form>, NotStored> {
        std::future::pending().await
    }

    async fn submit(&self, _: Submission) -> Result<(), NotStored> {
        std::future::pending().await
    }

    async fn bookmarks(&self) -> Result<Vec<Bookmark>, NotStored> {
        Ok(Vec::new())
    }

    fn slash_commands(&self) -> Vec<SlashCommand> {
        Vec::new()
    }

    async fn wait_until_idle(&self, _: &Route) -> Result<(), NotStored> {
        Ok(())
    }
}
