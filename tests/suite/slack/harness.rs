//! Runs the Slack adapter without the binary, between the fake Slack and a gateway that only
//! records what it receives.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use serde_json::json;
use teamhand_protocol::{
    Adapter, Bookmark, ChannelId, ChatService, Click, Content, Delivery, Destination, Failure,
    Form, Gateway, Incoming, MessageHandle, MessageId, Misconfigured, NotStored, PersonId, Place,
    Platform, Revision, RoomChange, RoomKind, Route, SlashCommand, Submission, ThreadId, UserId,
    WorkspaceId,
};
use teamhand_slack::SlackAdapter;
use tokio::{sync::watch, task::JoinHandle, time::timeout};
use tokio_util::sync::CancellationToken;

use crate::rig::{
    WAIT_TIMEOUT,
    slack::{APP_TOKEN, BOT_TOKEN, FakeSlack, TEAM, Thread},
};

pub const CHANNEL: &str = "C0GENERAL";

#[derive(Default)]
pub struct Recorded {
    pub messages: Vec<Incoming>,
    pub clicks: Vec<Click>,
    pub revisions: Vec<Revision>,
    pub changes: Vec<RoomChange>,
    /// How many of the next messages are not stored.
    pub refusals: usize,
    /// Storing a message with this text hangs for as long as it is set.
    pub stuck: Option<&'static str>,
}

#[derive(Default)]
pub struct Recorder(pub watch::Sender<Recorded>);

impl Recorder {
    pub async fn until(&self, wanted: impl FnMut(&Recorded) -> bool) {
        timeout(WAIT_TIMEOUT, self.0.subscribe().wait_for(wanted)).await.unwrap().unwrap();
    }

    pub fn messages(&self) -> Vec<Incoming> {
        self.0.borrow().messages.clone()
    }

    pub fn texts(&self) -> Vec<String> {
        self.messages().into_iter().map(|message| message.markdown).collect()
    }
}

#[async_trait]
impl Gateway for Recorder {
    async fn message(&self, message: Incoming) -> Result<(), NotStored> {
        let (text, mut refused) = (message.markdown.clone(), false);
        self.0.send_modify(|notes| {
            notes.messages.push(message);
            refused = notes.refusals > 0;
            notes.refusals -= usize::from(refused);
        });
        self.until(|notes| notes.stuck != Some(&text)).await;
        if refused { Err(NotStored::Outage("the disk is full".into())) } else { Ok(()) }
    }

    async fn revised(&self, revision: Revision) -> Result<(), NotStored> {
        self.0.send_modify(|notes| notes.revisions.push(revision));
        Ok(())
    }

    async fn room_changed(&self, change: RoomChange) -> Result<(), NotStored> {
        self.0.send_modify(|notes| notes.changes.push(change));
        Ok(())
    }

    async fn withheld(&self, _: Incoming, why: Failure) -> Result<(), NotStored> {
        panic!("a message was withheld: {why}")
    }

    async fn click(&self, click: Click) -> Result<Option<Form>, NotStored> {
        self.0.send_modify(|notes| notes.clicks.push(click));
        Ok(None)
    }

    async fn submit(&self, _: Submission) -> Result<(), NotStored> {
        Ok(())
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

pub fn adapter(url: &str, bot_token: &str, app_token: &str) -> Result<SlackAdapter, Misconfigured> {
    let config = json!({"bot_token": bot_token, "app_token": app_token, "api_url": url});
    SlackAdapter::new(serde_json::from_value(config).unwrap())
}

pub struct Bot {
    pub adapter: Arc<SlackAdapter>,
    pub gateway: Arc<Recorder>,
    pub stop: CancellationToken,
    pub listening: JoinHandle<Result<(), Misconfigured>>,
}

impl Bot {
    pub fn listen(url: &str) -> Self {
        let adapter = Arc::new(adapter(url, BOT_TOKEN, APP_TOKEN).unwrap());
        let (gateway, stop) = (Arc::new(Recorder::default()), CancellationToken::new());
        let listening = tokio::spawn({
            let (adapter, gateway, stop) = (adapter.clone(), gateway.clone(), stop.clone());
            async move { adapter.listen(gateway, stop).await }
        });
        Self { adapter, gateway, stop, listening }
    }

    pub async fn connected() -> (FakeSlack, Self) {
        let slack = FakeSlack::start().await;
        let bot = Self::listen(slack.api_url());
        bot.readiness(true).await;
        (slack, bot)
    }

    /// Readiness has no event to wait on.
    pub async fn readiness(&self, wanted: bool) {
        let poll = async {
            while self.adapter.is_ready() != wanted {
                tokio::time::sleep(Duration::from_millis(5)).await;
            }
        };
        timeout(WAIT_TIMEOUT, poll).await.unwrap();
    }

    pub async fn send(&self, delivery: &Delivery) -> MessageHandle {
        self.adapter.send(delivery).await.unwrap()
    }
}

pub fn person(user: &str) -> PersonId {
    PersonId { platform: Platform::chat("slack"), user: UserId::new(user) }
}

pub fn place(thread: &Thread, kind: RoomKind) -> Place {
    Place {
        platform: Platform::chat("slack"),
        workspace: WorkspaceId::new(TEAM),
        channel: ChannelId::new(thread.channel()),
        thread: thread.root().map(ThreadId::new),
        kind,
    }
}

pub fn delivery(to: Destination, content: Content) -> Delivery {
    Delivery {
        live_mentions: Vec::new(),
        key: "key1".into(),
        to,
        owner: person("U0MEI"),
        content,
        replaces: None,
        in_doubt: false,
        checkpoint: Default::default(),
    }
}

pub fn answer(thread: &Thread, text: &str) -> Delivery {
    delivery(Destination::Place(place(thread, RoomKind::Group)), Content::Answer(text.into()))
}

pub fn texts(thread: &Thread) -> Vec<String> {
    thread.messages().iter().map(|message| message.text()).collect()
}

/// An adapter that is not listening, as good as one in another process.
pub fn detached(slack: &FakeSlack) -> SlackAdapter {
    adapter(slack.api_url(), BOT_TOKEN, APP_TOKEN).unwrap()
}

pub fn id(thread: &Thread) -> MessageId {
    MessageId::new(thread.said().ts())
}
