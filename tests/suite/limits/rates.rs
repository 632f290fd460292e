//! Tests the rate limits of people, rooms and model providers, on one replica and on two.

use crate::rig::{Engine, World, assert_has, model::answers, redis::Redis};

async fn notices(world: &World) -> Vec<String> {
    world.database.texts("SELECT content FROM outbox WHERE content LIKE '%Send it again%'").await
}

#[tokio::test]
async fn two_replicas_let_a_person_through_at_one_rate_and_each_holds_its_own_without_redis() {
    let (world, redis) = (World::on(Engine::Postgres).await, Redis::start().await);
    world.configure(&redis.setting());
    // Three pass at once, and a fourth waits for 20 s.
    world.configure("limits.messages_per_minute = 3");
    world.model.respond_with(|_| answers("Yes."));
    let _bots = tokio::join!(world.serve(), world.serve());
    let accepted = async || {
        let inputs = "SELECT key FROM inbox WHERE input IS NOT NULL OR run_id IS NOT NULL";
        world.database.texts(inputs).await.len()
    };
    let sends = async |who: &str, count: usize| {
        let (person, before) = (world.slack.user(who), accepted().await);
        let sent = (0..count).map(|n| person.mentions(&format!("C0ROOM{n}"), "hi").into_future());
        futures::future::join_all(sent).await;
        world.slack.settled().await;
        accepted().await - before
    };
    assert_eq!(sends("U0MEI", 16).await, 4);
    let delayed = world.database.texts("SELECT key FROM inbox WHERE not_before > 0").await;
    assert_eq!(delayed.len(), 1);
    let told = notices(&world).await;
    assert_eq!(told.len(), 12, "one in each room where a message was refused: {told:?}");
    assert_has!(told[0], "Send it again in");

    redis.kill().await;
    assert!((4..=8).contains(&sends("U0OMAR", 16).await));
}

#[tokio::test]
async fn a_room_has_a_limit_of_its_own_and_a_later_notice_names_what_followed() {
    let world = World::new().await;
    world.configure("limits.room_messages_per_minute = 1");
    world.model.respond_with(|_| answers("Yes."));
    let _bot = world.serve().await;
    let omar = world.slack.user("U0OMAR");
    world.slack.user("U0MEI").mentions("C0GENERAL", "one").await.next_message().await;
    assert_has!(
        omar.mentions("C0GENERAL", "two").await.next_ephemeral(&omar).await.text(),
        "This room",
        "in a DM"
    );
    omar.mentions("C0GENERAL", "three").await;
    world.slack.settled().await;
    assert_eq!(notices(&world).await.len(), 1);

    world.database.texts("UPDATE refusals SET due_at = 0 RETURNING owner").await;
    assert_has!(world.slack.channel("C0GENERAL").next_ephemeral(&omar).await.text(), "three");
    assert_eq!(omar.mentions("C0OTHER", "five").await.next_message().await.text(), "Yes.");
    assert_eq!(omar.dms("six").await.next_message().await.text(), "Yes.");
    assert_eq!(world.model.requests().len(), 3);
}

#[tokio::test]
async fn a_provider_at_its_rate_makes_a_run_on_any_replica_wait_and_it_can_still_be_stopped() {
    let (world, redis) = (World::on(Engine::Postgres).await, Redis::start().await);
    world.configure(&redis.setting());
    world.configure("model.requests_per_minute = 1");
    world.model.respond_with(|_| answers("Yes."));
    assert_eq!(world.ask("first").await, "Yes.");

    let _bot = world.serve().await;
    let mei = world.slack.user("U0MEI");
    let dm = mei.dms("second").await;
    world.until_none("SELECT 'waiting' WHERE NOT EXISTS (SELECT 1 FROM reservations)").await;
    mei.dms("!stop").await;
    assert_eq!(dm.next_message().await.text(), "Stopped.");
    assert_eq!(world.model.requests().len(), 1);
    assert_eq!(world.database.texts("SELECT holder FROM reservations").await, [""; 0]);
}

#[tokio::test]
async fn one_persons_many_requests_have_one_place_in_a_providers_line() {
    let world = World::new().await;
    world.configure("model.requests_per_minute = 60");
    world.model.respond_with(|_| answers("Yes."));
    let _bot = world.serve().await;
    let mei = world.slack.user("U0MEI");
    futures::future::join_all(
        (0..15).map(|n| mei.mentions(&format!("C0ROOM{n}"), "hi").into_future()),
    )
    .await;
    world.slack.user("U0OMAR").dms("hi").await.next_message().await;
    assert!(world.model.requests().len() < 15);
}

#[tokio::test]
async fn requests_that_wait_for_a_provider_are_all_made() {
    let world = World::new().await;
    world.configure("model.requests_per_minute = 119");
    world.model.respond_with(|_| answers("Yes."));
    let _bot = world.serve().await;
    let asked =
        ["U0MEI", "U0OMAR", "U0ANA"].map(|who| world.slack.user(who).dms("hi").without_waiting());
    for dm in asked {
        assert_eq!(dm.next_message().await.text(), "Yes.");
    }
}
