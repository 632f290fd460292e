//! Tests that an API key which somebody types in chat is stored nowhere.

use std::time::Duration;

use nix::sys::signal::Signal;
use tokio::time::sleep;

use crate::{
    approvals::{code_in, orders_bolts},
    rig::{
        World,
        chat::Chat,
        discord::FakeDiscord,
        model::{Gate, answers},
        platforms::{await_text, next_card, next_where},
        wait_or_panic,
    },
};

fn key(way: &str) -> String {
    format!("ghp_{way}0123456789abcdefghijklmnop")
}

#[tokio::test]
async fn a_typed_key_is_in_none_of_sqlites_files_after_a_clean_stop() {
    let world = World::new().await;
    world.model.script([answers("Noted."), answers("Seen."), orders_bolts(), answers("Dropped.")]);
    let (chat, bot) = (&world.slack, world.serve().await);
    let mei = chat.user("U0MEI");
    let dm = chat.dm("mei", &format!("use {}", key("message"))).await;
    await_text(chat, &dm, "Noted.").await;
    let quoted = chat.user("U0OMAR").says("C0OTHER", &key("quote")).await;
    mei.shares(&mei.dm(), "look", quoted.said()).await;
    await_text(chat, &dm, "Seen.").await;

    let card = next_card(chat, &chat.dm("mei", "order bolts").await).await;
    chat.click("mei", &card, "Edit").await;
    chat.fill_form("mei", &[("Item", &key("form"))]).await;
    let card = next_where(chat, &dm, |post| post.buttons.contains(&"Approve".into())).await;
    chat.dm("mei", &format!("!reject {} {}", code_in(&card), key("decision"))).await;
    await_text(chat, &dm, "Dropped.").await;
    world.settled().await;
    bot.signal(Signal::SIGTERM);
    assert!(bot.exits().await);

    let files = std::fs::read_dir(world.path("data")).unwrap();
    let bytes = files.filter_map(|file| std::fs::read(file.unwrap().path()).ok()).flatten();
    let stored = String::from_utf8_lossy(&Vec::from_iter(bytes)).into_owned();
    assert!(stored.contains("use [secret]"));
    let leaks = ["message", "quote", "form", "decision"].into_iter();
    assert_eq!(Vec::from_iter(leaks.filter(|way| stored.contains(&key(way)))), [""; 0]);
}

#[tokio::test]
async fn a_discord_thread_is_named_after_no_part_of_a_key() {
    let discord = FakeDiscord::start().await;
    let (world, gate) = (World::with(&discord).await, Gate::new());
    world.configure("limits.concurrent_runs = 1");
    world.model.script([answers("One."), answers("Slow.").held(&gate)]);
    world.model.respond_with(|_| answers("Here."));
    let bot = world.serve().await;
    // The cut would leave too little of the key to recognise.
    let words = "please use this token for the next deployment:";
    let text = format!("{words} {}", key("title"));
    let heard = discord.mention("mei", "buying", &text).await;
    await_text(&discord, &heard, "One.").await;

    // A process that has not heard the message looks it up to name the thread.
    discord.dm("omar", "take your time").await;
    gate.reached().await;
    let looked_up = discord.mention("mei", "buying", &text).await;
    let stored = "SELECT key FROM inbox WHERE input LIKE '%deployment%'";
    let storing = async {
        while world.database.texts(stored).await.is_empty() {
            sleep(Duration::from_millis(20)).await;
        }
    };
    wait_or_panic("the mention to be stored", storing).await;
    bot.kill().await;
    gate.release();
    let _bot = world.serve().await;
    await_text(&discord, &looked_up, "Here.").await;

    for thread in [heard, looked_up] {
        assert_eq!(discord.thread_name(&thread).unwrap(), format!("{words} [secret]"));
    }
}
