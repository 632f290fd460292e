//! The configuration and the fakes that the writer of an upgrade fixture and its readers share.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::{net::TcpListener, time::sleep};

use crate::rig::{
    World,
    chat::Chat,
    dingtalk::FakeDingTalk,
    discord::FakeDiscord,
    embedder::FakeEmbedder,
    model::{Step, calls},
    office::{Office, ProtocolVersion},
    slack::FakeSlack,
    wait_or_panic,
};

pub const SKILL_BODY: &str = "Always ask for three quotes";
pub const SUMMARY: &str = "Kai is buying rivets for the new shed.";

/// A sign-in is encrypted together with its server's URL, so the server has to keep its port.
/// This one is below the range from which systems hand out free ports.
const OFFICE_ADDRESS: &str = "127.0.0.1:18231";

const SETTINGS: &str = r#"
secret_key = "the key of the stored fixtures"
policy = [
    { tool = "schedule", action = "allow" },
    { tool = "shop__order_flag", action = "ask", allow_for_conversation = true },
]
"#;

/// What the outside world held when a store was written: `outside.json`.
#[derive(Serialize, Deserialize)]
pub struct Saved {
    /// In milliseconds since 1970.
    pub written_at: i64,
    /// The channel and thread of conversations that are no DM, by name.
    pub spots: BTreeMap<String, (String, Option<String>)>,
    /// The refresh tokens that the MCP server had issued.
    pub grants: Value,
    /// The store names it as the place at which to resume Discord's session.
    pub discord_gateway: String,
    pub slack: Value,
    pub discord: Value,
    pub dingtalk: Value,
}

pub struct Platforms {
    pub slack: FakeSlack,
    pub discord: FakeDiscord,
    pub dingtalk: FakeDingTalk,
}

impl Platforms {
    pub fn all(&self) -> [(&'static str, &dyn Chat); 3] {
        [("slack", &self.slack), ("discord", &self.discord), ("dingtalk", &self.dingtalk)]
    }
}

/// Gives the world all three platforms, an embedding model and the fixtures' settings.
pub async fn set_up(world: &World) -> (Platforms, FakeEmbedder) {
    let (discord, dingtalk) = (FakeDiscord::start().await, FakeDingTalk::start().await);
    world.add(Arc::new(discord.clone()));
    world.add(Arc::new(dingtalk.clone()));
    let embedder = FakeEmbedder::start().await;
    world.configure(&embedder.settings("embedding", "one"));
    world.configure(SETTINGS);
    world.expect_epochs(usize::MAX);
    (Platforms { slack: world.slack.clone(), discord, dingtalk }, embedder)
}

/// The MCP server with sign-ins. Tests take turns at its port, which each holds until it ends.
pub async fn office() -> Office {
    let binding = async {
        loop {
            match TcpListener::bind(OFFICE_ADDRESS).await {
                Ok(listener) => return Office::with_sign_in_on(listener, ProtocolVersion::Modern),
                Err(_) => sleep(Duration::from_millis(50)).await,
            }
        }
    };
    wait_or_panic(&format!("{OFFICE_ADDRESS} to be free"), binding).await
}

pub fn orders(item: &str) -> Step {
    calls("shop__order_create", json!({"item": item, "quantity": 40}))
}
