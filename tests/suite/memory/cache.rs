//! Tests the Redis cache of memories and summaries: it makes a warm turn cheaper, and nothing
//! depends on it.

use serde_json::json;

use super::{extracts_with, keeps, says, says_in_new_session};
use crate::rig::{
    Engine, World, bot::Bot, chat::Chat, model::answers, platforms::await_text, redis::Redis,
};

async fn hits(bot: &Bot) -> [u64; 2] {
    let metrics = bot.get("/metrics").await.1;
    ["memory", "summary"].map(|kind| {
        let (_, rest) =
            metrics.split_once(&format!("teamhand_cache_hits_total{{kind=\"{kind}\"}} ")).unwrap();
        rest.lines().next().unwrap().parse().unwrap()
    })
}

async fn with_redis() -> (World, Redis) {
    let (world, redis) = (World::on(Engine::Postgres).await, Redis::start().await);
    world.configure(&redis.setting());
    world.expect_epochs(3);
    extracts_with(&world, |_| json!({}));
    world.model.script([keeps("user", "Is allergic to nuts")]);
    (world, redis)
}

#[tokio::test]
async fn a_warm_turn_reads_memory_and_summary_from_redis_and_losing_it_changes_nothing() {
    let (world, redis) = with_redis().await;
    let bot = world.serve().await;
    let chat = &world.slack;
    for _ in 0..6 {
        says(&world, chat, ("mei", "dm"), &"We spoke of many things. ".repeat(40)).await;
    }
    world.model.script([answers("THE SUMMARY")]);
    await_text(chat, &chat.dm("mei", "!compact").await, "Compacted").await;
    let turn = async || {
        world.settled().await;
        let request = says(&world, chat, ("mei", "dm"), "go on").await;
        assert!(request.contains("allergic to nuts") && request.contains("THE SUMMARY"));
        request.messages[0].text.clone()
    };
    let head = turn().await;

    let [memory, summary] = hits(&bot).await;
    assert_eq!(turn().await, head);
    assert_eq!(hits(&bot).await, [memory + 1, summary + 1]);
    let held = redis.contents().await;
    assert!(held.contains("allergic to nuts") && held.contains("THE SUMMARY"));

    redis.command::<()>(&["FLUSHALL"]).await;
    assert_eq!((turn().await, hits(&bot).await), (head.clone(), [memory + 1, summary + 1]));
    redis.kill().await;
    assert_eq!(turn().await, head);
    assert_eq!(bot.get("/readyz").await.0, 200);
}

#[tokio::test]
async fn a_forgotten_fact_is_served_by_no_replica_even_if_its_copy_comes_back() {
    let (world, redis) = with_redis().await;
    world.configure("limits.messages_per_minute = 1000");
    let bots = [world.serve().await, world.serve().await];
    let chat = &world.slack;
    says(&world, chat, ("mei", "dm"), "remember").await;
    assert!(says_in_new_session(&world, chat, "mei", "hello").await.contains("nuts"));
    let mut rooms = (0..).map(|number| format!("room{number}"));
    while hits(&bots[0]).await[0] == 0 || hits(&bots[1]).await[0] == 0 {
        says(&world, chat, ("mei", &rooms.next().unwrap()), "hello").await;
    }
    let key = redis.command::<Vec<String>>(&["KEYS", "teamhand:memory:*"]).await.remove(0);
    let copy = redis.command::<Vec<String>>(&["HGETALL", &key]).await;

    await_text(chat, &chat.dm("mei", "!forget nuts").await, "Forgotten").await;
    assert!(!redis.contents().await.contains("nuts"));
    for _ in 0..4 {
        redis.command::<()>(&["HSET", &key, &copy[0], &copy[1]]).await;
        assert!(!says(&world, chat, ("mei", "dm"), "hello").await.contains("nuts"));
    }
}
