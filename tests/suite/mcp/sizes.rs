//! Tests that an MCP server's reply is read only up to 16 MiB, and that the server stays usable
//! afterwards.

use super::{call_tools_on_request, world_with};
use crate::rig::{
    World, assert_has,
    office::{CallFault, Office, ProtocolVersion},
    shop::text,
};

const TOO_LARGE: usize = 16 << 20;

async fn told(world: &World, message: &str) -> String {
    world.slack.user("U0MEI").dms(message).await.next_message().await.text()
}

#[tokio::test]
async fn a_process_is_not_read_past_the_limit() {
    let world = World::new().await;
    call_tools_on_request(&world);
    world.shop.answers("order_get", text(&"x".repeat(TOO_LARGE)));
    let _bot = world.serve().await;

    assert_has!(told(&world, r#"call shop__order_get {"id":1}"#).await, "is over 16 MiB");
    assert_has!(told(&world, "call shop__supplier_search").await, "receipt 2");
}

#[tokio::test]
async fn neither_a_body_nor_an_event_is_read_past_the_limit() {
    let office = Office::open(ProtocolVersion::Modern).await;
    let world = world_with(&office.settings()).await;
    let _bot = world.serve().await;

    office.change(|state| state.next_fault = Some(CallFault::LongBody(TOO_LARGE)));
    assert_has!(told(&world, "call office__whoami").await, "is over 16 MiB");
    office.change(|state| state.next_fault = Some(CallFault::LongEvent(TOO_LARGE)));
    assert_has!(told(&world, "call office__whoami").await, "gave no result");
    assert_has!(told(&world, "call office__whoami").await, "whoami for");
}
