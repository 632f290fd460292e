//! Plays one conversation on each of the three platforms.

use std::sync::Arc;

use super::{
    chat::{Chat, Post, Spot},
    dingtalk::FakeDingTalk,
    discord::FakeDiscord,
    slack::FakeSlack,
};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum On {
    Slack,
    Discord,
    DingTalk,
}

pub async fn fake(platform: On) -> Arc<dyn Chat> {
    match platform {
        On::Slack => Arc::new(FakeSlack::start().await),
        On::Discord => Arc::new(FakeDiscord::start().await),
        On::DingTalk => Arc::new(FakeDingTalk::start().await),
    }
}

macro_rules! on_every_platform {
    ($(async fn $name:ident($world:ident, $chat:ident $(, $on:ident)?) $body:block)*) => {$(
        mod $name {
            use super::*;
            use crate::rig::platforms::{On, fake};

            async fn converse(platform: On) {
                let ($world, $chat) = (&World::new().await, fake(platform).await);
                $world.unconfigure("slack");
                $world.add($chat.clone());
                let $chat = &*$chat;
                $(let $on = platform;)?
                $body
            }

            #[tokio::test]
            async fn slack() {
                converse(On::Slack).await;
            }

            #[tokio::test]
            async fn discord() {
                converse(On::Discord).await;
            }

            #[tokio::test]
            async fn dingtalk() {
                converse(On::DingTalk).await;
            }
        }
    )*};
}
pub(crate) use on_every_platform;

pub async fn next_where(chat: &dyn Chat, spot: &Spot, wanted: impl Fn(&Post) -> bool) -> Post {
    loop {
        let post = chat.next_post(spot).await;
        if wanted(&post) {
            return post;
        }
    }
}

pub async fn next_card(chat: &dyn Chat, spot: &Spot) -> Post {
    next_where(chat, spot, |post| !post.buttons.is_empty()).await
}

pub async fn is_told(chat: &dyn Chat, spot: &Spot, text: &str) {
    next_where(chat, spot, |post| post.text.contains(text)).await;
}

pub fn as_it_stands(chat: &dyn Chat, spot: &Spot, post: &Post) -> Post {
    chat.posts(spot).into_iter().find(|now| now.id == post.id).unwrap()
}

/// Fills in the card's fields: in its form, or where there are none, by typing one after another.
pub async fn gives(chat: &dyn Chat, who: &str, spot: &Spot, card: &Post, values: &[(&str, &str)]) {
    if card.buttons.contains(&"Answer".to_owned()) {
        chat.click(who, card, "Answer").await;
        return chat.fill_form(who, values).await;
    }
    for (at, (label, value)) in values.iter().enumerate() {
        let question = if at == 0 { card.clone() } else { next_card(chat, spot).await };
        assert!(
            question.text.contains(&format!("{} of {}: {label}", at + 1, values.len())),
            "{question:?}"
        );
        chat.mention_in(who, spot, value).await;
    }
}
