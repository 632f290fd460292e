//! A server's reply is read up to 16 MiB and no further, and the server stays of use.

use super::{obeys, world_with};
use crate::rig::{
    World, assert_has,
    office::{Era, Mishap, Office},
    shop::text,
};

const TOO_LARGE: usize = 16 << 20;

async fn told(world: &World, message: &str) -> String {
    world.slack.user("U0MEI").dms(message).await.next_message().await.text()
}

#[tokio::test]
async fn a_process_is_not_read_past_the_limit() {
    let world = World::new().await;
    obeys(&world);
    world.shop.answers("order_get", text(&"x".repeat(TOO_LARGE)));
    let _bot = world.serve().await;

    assert_has!(told(&world, r#"call shop__order_get {"id":1}"#).await, "is over 16 MiB");
    assert_has!(told(&world, "call shop__supplier_search").await, "receipt 2");
}

#[tokio::test]
async fn neither_a_body_nor_an_event_is_read_past_the_limit() {
    let office = Office::open(Era::Modern).await;
    let world = world_with(&office.settings()).await;
    let _bot = world.serve().await;

    office.change(|state| state.mishap = Some(Mishap::LongBody(TOO_LARGE)));
    assert_has!(told(&world, "call office__whoami").await, "is over 16 MiB");
    office.change(|state| state.mishap = Some(Mishap::LongEvent(TOO_LARGE)));
    assert_has!(told(&world, "call office__whoami").await, "gave no result");
    assert_has!(told(&world, "call office__whoami").await, "whoami for");
}
