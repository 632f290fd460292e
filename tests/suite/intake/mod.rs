//! Tests the path from a platform's event to a row in the inbox: nothing is lost, repeated or
//! silently refused.

mod bursts;
mod catch_up;
mod queue;
mod revisions;
mod secrets;
mod unreadable;

use std::sync::Arc;

use crate::rig::{
    Engine, World,
    chat::Chat,
    discord::FakeDiscord,
    model::{Gate, answers},
    platforms::{PlatformKind, await_text},
    slack::FakeSlack,
    unreliable::UnreliableChat,
};

const ORDERS_ALLOWED: &str = r#"policy = [{ tool = "shop__order_create", action = "allow" }]"#;

/// A world on Slack or Discord, where only history has what was written between two connections.
async fn world_with_history(on: PlatformKind, engine: Engine) -> (World, Arc<dyn UnreliableChat>) {
    let chat: Arc<dyn UnreliableChat> = if on == PlatformKind::Slack {
        Arc::new(FakeSlack::start().await)
    } else {
        let discord = FakeDiscord::start().await;
        discord.refuse_resumes();
        Arc::new(discord)
    };
    let world = World::on(engine).await;
    world.unconfigure("slack");
    world.add(chat.clone());
    (world, chat)
}

/// Plays a test on Slack and on Discord, each with both stores. DingTalk has no history, and tells
/// of no edit or deletion.
macro_rules! on_slack_and_discord {
    ($(async fn $name:ident($world:ident, $chat:ident) $body:block)*) => {$(
        mod $name {
            use super::*;
            use crate::rig::{Engine, platforms::PlatformKind};

            async fn converse(on: PlatformKind, engine: Engine) {
                let (world, chat) = crate::intake::world_with_history(on, engine).await;
                let ($world, $chat) = (&world, &*chat);
                $body
            }

            #[tokio::test]
            async fn slack_sqlite() {
                converse(PlatformKind::Slack, Engine::Sqlite).await;
            }

            #[tokio::test]
            async fn slack_postgres() {
                converse(PlatformKind::Slack, Engine::Postgres).await;
            }

            #[tokio::test]
            async fn discord_sqlite() {
                converse(PlatformKind::Discord, Engine::Sqlite).await;
            }

            #[tokio::test]
            async fn discord_postgres() {
                converse(PlatformKind::Discord, Engine::Postgres).await;
            }
        }
    )*};
}
use on_slack_and_discord;

/// Waits for a request to the model that holds the text, and gives its body.
async fn reaches_model(world: &World, text: &str) -> String {
    let mut count = 1;
    loop {
        let requests = world.model.wait_for_requests(count).await;
        if let Some(request) = requests.iter().find(|request| request.contains(text)) {
            return request.body.clone();
        }
        count = requests.len() + 1;
    }
}

fn requests_with(world: &World, text: &str) -> usize {
    world.model.requests().iter().filter(|request| request.contains(text)).count()
}

/// Returns once all that the person has done in their DM is stored, since that is taken in order.
async fn is_stored(chat: &dyn Chat, who: &str) {
    await_text(chat, &chat.dm(who, "!nonesuch").await, "I have no command").await;
}

/// The model answers nobody until the gate opens.
fn held_model(world: &World) -> Gate {
    let gate = Gate::new();
    let held = gate.clone();
    world.model.respond_with(move |_| answers("Done.").held(&held));
    gate
}

/// Lets somebody else's run take the only worker, so that later messages stay in the inbox.
async fn occupy_worker(world: &World, chat: &dyn Chat) -> (crate::rig::bot::Bot, Gate) {
    let gate = held_model(world);
    world.configure("limits.concurrent_runs = 1");
    let bot = world.serve().await;
    chat.dm("blocker", "take your time").await;
    gate.reached().await;
    (bot, gate)
}
