//! The `on_every_platform!` macro, which runs one test on Slack, Discord and DingTalk, and helpers
//! that work on any `Chat`.

use std::sync::Arc;

use teamhand_protocol::Platform;

use super::{
    chat::{Chat, Post, Spot},
    dingtalk::FakeDingTalk,
    discord::FakeDiscord,
    slack::FakeSlack,
};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum PlatformKind {
    Slack,
    Discord,
    DingTalk,
}

/// Does what the binary's `main` does, for a test that parses ids or a configuration by itself.
pub fn register_chat_services() {
    Platform::set_chat_services(["slack", "discord", "dingtalk"].map(Platform::chat).into());
}

pub async fn fake(platform: PlatformKind) -> Arc<dyn Chat> {
    match platform {
        PlatformKind::Slack => Arc::new(FakeSlack::start().await),
        PlatformKind::Discord => Arc::new(FakeDiscord::start().await),
        PlatformKind::DingTalk => Arc::new(FakeDingTalk::start().await),
    }
}

/// Declares a test that runs once on each platform. It gets the `World`, the `Chat` and, if it
/// asks, the `PlatformKind`.
macro_rules! on_every_platform {
    ($(async fn $name:ident($world:ident, $chat:ident $(, $on:ident)?) $body:block)*) => {$(
        mod $name {
            use super::*;
            use crate::rig::platforms::{PlatformKind, fake};

            async fn run_test(platform: PlatformKind) {
                let ($world, $chat) = (&World::new().await, fake(platform).await);
                $world.unconfigure("slack");
                $world.add($chat.clone());
                let $chat = &*$chat;
                $(let $on = platform;)?
                $body
            }

            #[tokio::test]
            async fn slack() {
                run_test(PlatformKind::Slack).await;
            }

            #[tokio::test]
            async fn discord() {
                run_test(PlatformKind::Discord).await;
            }

            #[tokio::test]
            async fn dingtalk() {
                run_test(PlatformKind::DingTalk).await;
            }
        }
    )*};
}
pub(crate) use on_every_platform;

/// Declares a test that runs on each platform whose rooms a bot can read. It gets the `World` and
/// the platform's `RoomControls`.
macro_rules! on_slack_and_discord {
    ($(async fn $name:ident($world:ident, $chat:ident) $body:block)*) => {$(
        mod $name {
            use super::*;
            use crate::rig::{discord::FakeDiscord, rooms::RoomControls};

            async fn run_test($world: &World, $chat: &dyn RoomControls) $body

            #[tokio::test]
            async fn slack() {
                let world = World::new().await;
                run_test(&world, &world.slack).await;
            }

            #[tokio::test]
            async fn discord() {
                let discord = FakeDiscord::start().await;
                run_test(&World::with(&discord).await, &discord).await;
            }
        }
    )*};
}
pub(crate) use on_slack_and_discord;

/// Waits for the bot's next post that is as wanted, and skips the others.
pub async fn next_where(chat: &dyn Chat, spot: &Spot, wanted: impl Fn(&Post) -> bool) -> Post {
    loop {
        let post = chat.next_post(spot).await;
        if wanted(&post) {
            return post;
        }
    }
}

/// Waits for the bot's next post with buttons.
pub async fn next_card(chat: &dyn Chat, spot: &Spot) -> Post {
    next_where(chat, spot, |post| !post.buttons.is_empty()).await
}

/// Waits for the bot's next post that contains the text.
pub async fn await_text(chat: &dyn Chat, spot: &Spot, text: &str) {
    next_where(chat, spot, |post| post.text.contains(text)).await;
}

/// The post as it stands now, after any edits.
pub fn current_version(chat: &dyn Chat, spot: &Spot, post: &Post) -> Post {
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

/// Declares a test that runs on Slack with each store, and on Discord.
macro_rules! on_stores_and_platforms {
    ($(async fn $name:ident($world:ident, $chat:ident) $body:block)*) => {$(
        mod $name {
            use super::*;
            use crate::rig::{Engine, discord::FakeDiscord, rooms::RoomControls};

            async fn run_test($world: &World, $chat: &dyn RoomControls) $body

            #[tokio::test]
            async fn slack_on_sqlite() {
                let world = World::on(Engine::Sqlite).await;
                run_test(&world, &world.slack).await;
            }

            #[tokio::test]
            async fn slack_on_postgres() {
                let world = World::on(Engine::Postgres).await;
                run_test(&world, &world.slack).await;
            }

            #[tokio::test]
            async fn discord() {
                let discord = FakeDiscord::start().await;
                run_test(&World::with(&discord).await, &discord).await;
            }
        }
    )*};
}
pub(crate) use on_stores_and_platforms;
