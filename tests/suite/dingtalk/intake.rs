//! Tests when the DingTalk adapter acknowledges an event. The test controls the gateway's answers,
//! since no real store can be delayed so exactly.

use std::sync::Arc;

use async_trait::async_trait;
use teamhand_dingtalk::DingTalkAdapter;
use teamhand_protocol::{
    Adapter, Bookmark, Button, ButtonStyle, Card, Click, Content, Delivery, Failure, Form, Gateway,
    Incoming, NotStored, Route, SlashCommand, Submission,
};
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::CancellationToken;

use super::{adapter, to_person};
use crate::rig::{assert_has, chat::Chat, dingtalk::FakeDingTalk, wait_or_panic};

type Verdict = oneshot::Sender<Result<(), NotStored>>;

/// Asks the test what becomes of each event.
struct ControlledGateway(mpsc::Sender<Verdict>);

impl ControlledGateway {
    async fn ask(&self) -> Result<(), NotStored> {
        let (verdict, given) = oneshot::channel();
        self.0.send(verdict).await.unwrap();
        given.await.unwrap()
    }
}

#[async_trait]
impl Gateway for ControlledGateway {
    async fn message(&self, _: Incoming) -> Result<(), NotStored> {
        self.ask().await
    }

    async fn withheld(&self, _: Incoming, _: Failure) -> Result<(), NotStored> {
        Ok(())
    }

    async fn click(&self, _: Click) -> Result<Option<Form>, NotStored> {
        self.ask().await.map(|()| None)
    }

    async fn submit(&self, _: Submission) -> Result<(), NotStored> {
        self.ask().await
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

async fn listening() -> (FakeDingTalk, Arc<DingTalkAdapter>, mpsc::Receiver<Verdict>) {
    let (ding, (asking, events)) = (FakeDingTalk::start().await, mpsc::channel(8));
    let adapter = Arc::new(adapter(&ding, ""));
    let listener = adapter.clone();
    tokio::spawn(async move {
        listener.listen(Arc::new(ControlledGateway(asking)), CancellationToken::new()).await
    });
    (ding, adapter, events)
}

#[tokio::test]
async fn a_message_is_offered_until_it_is_stored_and_only_then_acknowledged() {
    let (ding, _adapter, mut events) = listening().await;
    let mut acknowledged = ding.dm("mei", "hi");

    for verdict in [Err(NotStored::Outage("the store is away".into())), Ok(())] {
        tokio::select! {
            _ = &mut acknowledged => panic!("it was acknowledged before it was stored"),
            event = events.recv() => event.unwrap().send(verdict).unwrap(),
        }
    }
    acknowledged.await;
}

#[tokio::test]
async fn an_update_waits_for_the_answer_to_a_click_on_its_card() {
    let (ding, adapter, mut events) = listening().await;
    let (label, value, typed) = ("Go".into(), "go".into(), "!go".into());
    let buttons = vec![Button { label, value, typed, style: ButtonStyle::Primary }];
    let version = |key, buttons| {
        let card = Card { title: "Ready?".into(), rows: Vec::new(), buttons };
        to_person(&ding, "mei", key, Content::Card(card))
    };
    let replaces = Some(adapter.send(&version("open", buttons)).await.unwrap());
    let (closed, dm) = (Delivery { replaces, ..version("closed", Vec::new()) }, ding.dm_of("mei"));
    let card = ding.next_post(&dm).await;

    let storing = async {
        let click = wait_or_panic("the click", events.recv()).await.unwrap();
        let mut updating = adapter.send(&closed);
        // Enough other sends for their pacing to outlast any fixed pause before the update.
        let meanwhile = async {
            for number in 0..12 {
                let notice = Content::Notice("Meanwhile.".into());
                adapter
                    .send(&to_person(&ding, "omar", &format!("n{number}"), notice))
                    .await
                    .unwrap();
            }
        };
        tokio::select! {
            _ = &mut updating => panic!("the card was updated while its click was unanswered"),
            () = meanwhile => click.send(Ok(())).unwrap(),
        }
        updating.await.unwrap();
    };
    tokio::join!(ding.click("mei", &card, "Go"), storing);

    assert!(ding.posts(&dm)[0].buttons.is_empty() && ding.violations().is_empty());
}

#[tokio::test]
async fn the_check_reports_messages_that_arrive_without_their_content() {
    let (ding, adapter, mut events) = listening().await;

    ding.set_messages_spent(true);
    ding.dm("mei", "hi").await;

    let fault = adapter.check().await.into_iter().find_map(|check| check.outcome.err());
    assert_has!(fault.unwrap(), "quota of webhook and Stream messages is spent");
    assert!(events.try_recv().is_err());
}
