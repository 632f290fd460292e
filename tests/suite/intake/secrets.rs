//! A key that somebody types is stored nowhere.

use nix::sys::signal::Signal;

use crate::{
    approvals::{code_in, orders_bolts},
    rig::{
        World,
        chat::Chat,
        model::answers,
        platforms::{is_told, next_card, next_where},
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
    is_told(chat, &dm, "Noted.").await;
    let quoted = chat.user("U0OMAR").says("C0OTHER", &key("quote")).await;
    mei.shares(&mei.dm(), "look", quoted.said()).await;
    is_told(chat, &dm, "Seen.").await;

    let card = next_card(chat, &chat.dm("mei", "order bolts").await).await;
    chat.click("mei", &card, "Edit").await;
    chat.fill_form("mei", &[("item", &key("form"))]).await;
    let card = next_where(chat, &dm, |post| post.buttons.contains(&"Approve".into())).await;
    chat.dm("mei", &format!("!reject {} {}", code_in(&card.text), key("decision"))).await;
    is_told(chat, &dm, "Dropped.").await;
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
