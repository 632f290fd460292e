//! Tests several replicas on one Postgres, while any of them or Postgres itself stops.

#[cfg(target_os = "linux")]
mod clock;
mod dingtalk;
mod discord;
mod draining;
#[cfg(target_os = "linux")]
mod full_disk;
mod measure;
mod outages;
mod pauses;
mod relay;
mod starting;

use std::sync::Arc;

use crate::rig::{Engine, World, chat::Chat};

const ALL_ALLOWED: &str = r#"policy = [{ tool = "*", action = "allow" }]"#;
/// No lease runs out by itself, so whatever moves was handed over.
const LONG_LEASES: &str = "store.lease_seconds = 600";

async fn world_with(chat: Arc<dyn Chat>) -> World {
    let world = World::on(Engine::Postgres).await;
    world.unconfigure("slack");
    world.add(chat);
    world
}
