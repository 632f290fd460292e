//! Tests MCP servers: connecting to them, answering their questions, and signing in to them.

#[cfg(target_os = "linux")]
mod confinement;
mod connections;
mod elicitation;
mod real_servers;
mod repointing;
mod sign_in;
mod sizes;

use serde_json::json;

use crate::rig::{
    World,
    model::{Role, answers, calls},
};

/// The model calls the tool that a message's last line names, with any JSON after the name as its
/// arguments, and repeats whatever else it is told.
fn call_tools_on_request(world: &World) {
    world.expect_epochs(8);
    world.model.respond_with(|request| {
        let said = request.last_text();
        let order = said.lines().last().unwrap_or_default().strip_prefix("call ");
        match order.filter(|_| request.messages.last().unwrap().role == Role::User) {
            Some(order) => match order.split_once(' ') {
                Some((tool, arguments)) => calls(tool, arguments.parse().unwrap()),
                None => calls(order, json!({})),
            },
            None => answers(format!("Told: {}", said.replace(['<', '>'], " "))),
        }
    });
}

/// A world with no other MCP server than these, whose tools need no approval.
async fn world_with(servers: &str) -> World {
    let world = World::new().await;
    world.unconfigure("mcp");
    world.configure(servers);
    world.configure(r#"policy = [{ tool = "*__*", action = "allow" }]"#);
    call_tools_on_request(&world);
    world
}

/// Declares a test that runs once for each protocol era.
macro_rules! in_both_eras {
    ($(async fn $name:ident($version:ident) $body:block)*) => {$(
        mod $name {
            use super::*;

            async fn converse($version: ProtocolVersion) $body

            #[tokio::test]
            async fn legacy() {
                converse(ProtocolVersion::Legacy).await;
            }

            #[tokio::test]
            async fn modern() {
                converse(ProtocolVersion::Modern).await;
            }
        }
    )*};
}
use in_both_eras;
