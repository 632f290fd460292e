//! Tests that a batch survives `kill -9` at each commit to the journal.

use futures::{StreamExt, stream};

use super::{
    batches::{deleted, deletes_orders},
    code_in,
};
use crate::rig::{
    Engine, World,
    breakpoint::{Breakpoint, Commit, Event, KilledOnce, commits},
    chat::Chat,
    model::answers,
    platforms::next_card,
};

/// Asks for twenty calls, and approves the first `count` and the last. The bot is killed at `kill`.
async fn converse(count: u64, kill: Option<(Event, Commit)>) -> World {
    let world = World::on(Engine::Postgres).await;
    // No lease may run out by itself on a busy machine. The breakpoint ends the dead bot's.
    world.configure("store.lease_seconds = 600");
    world.model.respond_with(|request| match request.results().len() {
        0 => deletes_orders(1..=20),
        _ => answers("Done."),
    });
    let (chat, mut bot) = (&world.slack, KilledOnce::serve(&world).await);
    if let Some((event, commit)) = kill {
        bot.breakpoint = Some(Breakpoint::set(&world, event, commit).await);
    }
    let dm = bot.wait(&world, chat.dm("mei", "delete the stale orders")).await;
    let approve = format!(
        "!approve {} 1-{count}, 20",
        code_in(&bot.wait(&world, next_card(chat, &dm)).await)
    );
    bot.wait(&world, world.settled()).await;
    bot.wait(&world, chat.dm("mei", &approve)).await;
    loop {
        let post = bot.wait(&world, chat.next_post(&dm)).await;
        if post.text == "Done." {
            break;
        }
        bot.wait(&world, world.settled()).await;
        // The person checks what became of the call that was cut off.
        let id = post.text.split_once("ID: ").expect(&post.text).1.lines().next().unwrap();
        let was_done = deleted(&world).contains(&id.parse().unwrap());
        chat.click("mei", &post, if was_done { "It was done" } else { "Run again" }).await;
    }
    bot.wait(&world, world.settled()).await;
    assert!(bot.breakpoint.is_none(), "{kill:?} never came");
    assert_eq!(deleted(&world), Vec::from_iter((1..=count).chain([20])), "{kill:?}");
    assert_eq!(world.model.last_request().results().len(), 20);
    world
}

async fn kill_at_each(count: u64, commit: Commit) {
    let events = commits(&converse(count, None).await).await;
    assert!(events.len() as u64 > count + 3, "{events:?}");
    let kill_at =
        async |event| converse(count, Some((event, commit))).await.database.discard().await;
    stream::iter(events).for_each_concurrent(3, kill_at).await;
}

#[tokio::test]
async fn killed_just_after_each_commit_each_approved_call_runs_once_and_no_other() {
    kill_at_each(8, Commit::Stored).await;
}

#[tokio::test]
async fn killed_just_before_each_commit_each_approved_call_runs_once_and_no_other() {
    kill_at_each(2, Commit::Lost).await;
}
