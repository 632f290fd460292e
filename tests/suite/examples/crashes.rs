//! Tests crash recovery with the procurement example. It runs the whole conversation once for each
//! commit to the journal, with `kill -9` at that commit.

use futures::{StreamExt, stream};

use super::procurement::Scenario;
use crate::rig::{
    Engine, World,
    breakpoint::{Breakpoint, Commit, Event, commits},
};

/// A conversation spends half its time waiting for Slack's pace of one post a second.
const MAX_CONCURRENT_RUNS: usize = 3;

async fn world() -> World {
    let world = World::on(Engine::Postgres).await;
    // No lease may run out by itself on a busy machine. The breakpoint ends the dead bot's.
    world.configure("store.lease_seconds = 600");
    world
}

async fn record_commits() -> Vec<Event> {
    let world = world().await;
    Scenario::open(&world, &world.slack).await.converse().await;
    commits(&world).await
}

/// Gives what was chosen on cards about an unknown outcome.
async fn kill_at(event: Event, commit: Commit) -> Vec<&'static str> {
    let world = world().await;
    let mut desk = Scenario::open(&world, &world.slack).await;
    desk.bot.breakpoint = Some(Breakpoint::set(&world, event, commit).await);
    eprintln!("begun: {event:?}");
    desk.converse().await;
    assert!(desk.bot.breakpoint.is_none(), "{event:?} never came");
    eprintln!("passed: {event:?}");
    let outcomes = std::mem::take(&mut desk.outcomes);
    drop(desk);
    world.database.discard().await;
    outcomes
}

async fn kill_at_each(commit: Commit) -> Vec<&'static str> {
    let runs = stream::iter(record_commits().await).map(|event| kill_at(event, commit));
    runs.buffer_unordered(MAX_CONCURRENT_RUNS).concat().await
}

#[tokio::test]
async fn killed_just_after_each_commit_the_approved_order_exists_once() {
    // Once for the order and once for the change, the start is on record but the call is not made.
    assert_eq!(kill_at_each(Commit::Stored).await, ["Run again"; 2]);
}

#[tokio::test]
async fn killed_just_before_each_commit_the_approved_order_exists_once() {
    // Here the call is made, but its result is not on record.
    assert_eq!(kill_at_each(Commit::Lost).await, ["It was done"; 2]);
}
