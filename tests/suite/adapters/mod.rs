//! Tests what the core relies on in every platform adapter. Most of the tests run the adapter with
//! a gateway that only records what it receives.

mod causes;
mod forms;
mod lists;
mod reach;

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

use async_trait::async_trait;
use teamhand_dingtalk::DingTalkAdapter;
use teamhand_discord::DiscordAdapter;
use teamhand_protocol::{
    Adapter, Bookmark, Button, ButtonStyle, Card, ChatService, Click, Content, Delivery,
    Destination, Failure, Form, Gateway, Incoming, MessageHandle, NotStored, PersonId, Place,
    RoomId, Route, SendError, SlashCommand, Submission,
};
use teamhand_slack::SlackAdapter;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use crate::rig::{
    chat::Chat, dingtalk::FakeDingTalk, discord::FakeDiscord, slack::FakeSlack, wait_or_panic,
};

#[derive(Default)]
struct Recorded {
    messages: Vec<Incoming>,
    clicks: Vec<Click>,
    submissions: Vec<Submission>,
    /// What every click opens.
    form: Option<Form>,
    bookmarks: Vec<Bookmark>,
}

#[derive(Default)]
struct RecordingGateway(watch::Sender<Recorded>);

#[async_trait]
impl Gateway for RecordingGateway {
    async fn message(&self, message: Incoming) -> Result<(), NotStored> {
        self.0.send_modify(|notes| notes.messages.push(message));
        Ok(())
    }

    async fn withheld(&self, _: Incoming, why: Failure) -> Result<(), NotStored> {
        panic!("a message was withheld: {why}")
    }

    async fn click(&self, click: Click) -> Result<Option<Form>, NotStored> {
        self.0.send_modify(|notes| notes.clicks.push(click));
        Ok(self.0.borrow().form.clone())
    }

    async fn submit(&self, submission: Submission) -> Result<(), NotStored> {
        self.0.send_modify(|notes| notes.submissions.push(submission));
        Ok(())
    }

    async fn bookmarks(&self) -> Result<Vec<Bookmark>, NotStored> {
        Ok(self.0.borrow().bookmarks.clone())
    }

    fn slash_commands(&self) -> Vec<SlashCommand> {
        Vec::new()
    }

    async fn wait_until_idle(&self, _: &Route) -> Result<(), NotStored> {
        Ok(())
    }
}

/// One adapter that listens to its fake. When it is dropped, no rule may have been broken.
struct Harness {
    chat: Arc<dyn Chat>,
    adapter: Arc<dyn Adapter>,
    core: Arc<RecordingGateway>,
    deliveries: AtomicUsize,
}

impl Harness {
    async fn all() -> [Self; 3] {
        let (slack, discord) = (FakeSlack::start().await, FakeDiscord::start().await);
        let dingtalk = FakeDingTalk::start().await;
        [Self::on(&slack, "").await, Self::on(&discord, "").await, Self::on(&dingtalk, "").await]
    }

    async fn on(chat: &(impl Chat + Clone + 'static), more_settings: &str) -> Self {
        let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
        let settings: toml::Table = (chat.settings() + more_settings).parse().unwrap();
        let (platform, table) = settings.into_iter().next().unwrap();
        let adapter: Arc<dyn Adapter> = match platform.as_str() {
            "slack" => Arc::new(SlackAdapter::new(table.try_into().unwrap()).unwrap()),
            "discord" => Arc::new(DiscordAdapter::new(table.try_into().unwrap()).unwrap()),
            "dingtalk" => Arc::new(DingTalkAdapter::new(table.try_into().unwrap()).unwrap()),
            other => panic!("no adapter is known for {other}"),
        };
        let core = Arc::new(RecordingGateway::default());
        let (listener, gateway) = (adapter.clone(), core.clone());
        tokio::spawn(async move { listener.listen(gateway, CancellationToken::new()).await });
        // Readiness has no event to wait on.
        let connecting = async {
            while !adapter.is_ready() {
                tokio::time::sleep(Duration::from_millis(5)).await;
            }
        };
        wait_or_panic("the adapter to connect", connecting).await;
        Self { chat: Arc::new(chat.clone()), adapter, core, deliveries: AtomicUsize::new(0) }
    }

    fn person(&self, name: &str) -> PersonId {
        self.chat.person(name).parse().unwrap()
    }

    fn top_level_of(&self, room: &str) -> Destination {
        Destination::Place(Place::top_level_of(&RoomId::new(self.chat.room(room))).unwrap())
    }

    async fn try_send(
        &self,
        to: &Destination,
        content: Content,
        replaces: Option<MessageHandle>,
    ) -> Result<MessageHandle, SendError> {
        let key = format!("key{}", self.deliveries.fetch_add(1, Ordering::Relaxed));
        let (to, owner) = (to.clone(), self.person("mei"));
        let checkpoint = Default::default();
        let delivery = Delivery {
            live_mentions: Vec::new(),
            key,
            to,
            owner,
            content,
            replaces,
            in_doubt: false,
            checkpoint,
        };
        // As the outbox does.
        loop {
            match self.adapter.send(&delivery).await {
                Err(SendError::Throttled(wait)) => tokio::time::sleep(wait).await,
                outcome => return outcome,
            }
        }
    }

    async fn send(&self, to: &Destination, content: Content) -> MessageHandle {
        self.try_send(to, content, None).await.unwrap()
    }

    async fn edit(&self, to: &Destination, posted: MessageHandle, card: Card) -> MessageHandle {
        self.try_send(to, Content::Card(card), Some(posted)).await.unwrap()
    }

    /// Waits for the oldest note of a kind, and takes it.
    async fn take<T>(&self, kind: fn(&mut Recorded) -> &mut Vec<T>) -> T {
        let (mut changes, mut taken) = (self.core.0.subscribe(), None);
        loop {
            self.core.0.send_if_modified(|notes| {
                taken = (!kind(notes).is_empty()).then(|| kind(notes).remove(0));
                false
            });
            if let Some(note) = taken.take() {
                return note;
            }
            wait_or_panic("the adapter to pass something on", changes.changed()).await.unwrap();
        }
    }

    async fn next_click(&self) -> Click {
        self.take(|notes| &mut notes.clicks).await
    }

    async fn next_message(&self) -> Incoming {
        self.take(|notes| &mut notes.messages).await
    }
}

impl Drop for Harness {
    fn drop(&mut self) {
        if std::thread::panicking() {
            return eprintln!("{}", self.chat.transcript());
        }
        assert_eq!(self.chat.violations(), [""; 0]);
    }
}

fn button(label: &str, value: &str) -> Button {
    let typed = format!("!{}", value.replace(':', " "));
    Button { label: label.into(), value: value.into(), style: ButtonStyle::Plain, typed }
}

fn request() -> Card {
    Card { title: "May I?".into(), rows: Vec::new(), buttons: vec![button("Go", "go")] }
}
