//! Tests what stays out of a thread's shared files.

use serde_json::json;

use super::{asks, edits, lists, reads, runs, sends, set_up, starts, turn, writes};
use crate::rig::{
    World, assert_has,
    chat::{Chat, Spot},
    model::{Step, answers, calls},
    office::{Browser, Office, ProtocolVersion, link_in},
    on_both_stores,
    platforms::{await_text, next_where},
};

fn uses_sign_in() -> Step {
    calls("office__whoami", json!({}))
}

fn delegates() -> Step {
    calls("delegate_task", json!({"tasks": [{"goal": "look it up"}]}))
}

async fn sign_mei_in(world: &World) -> Office {
    let office = Office::with_sign_in(ProtocolVersion::Modern).await;
    world.unconfigure("mcp");
    world.configure(&office.settings());
    let (bot, chat) = (world.serve().await, &world.slack);
    world.model.script([uses_sign_in(), answers("Linked.")]);
    let dm = Chat::dm(chat, "mei", "who am I?").await;
    let link = next_where(chat, &dm, |post| post.text.contains("/mcp/sign-in/")).await;
    Browser::signs_in(&link_in(&link.text), "mei").await;
    await_text(chat, &dm, "Linked.").await;
    world.settled().await;
    bot.kill().await;
    office
}

/// Mei asks, and approves the use of her own account.
async fn asks_with_sign_in(world: &World, thread: &Spot, steps: Vec<Step>) -> super::Turn {
    let chat = &world.slack;
    let asking = async {
        chat.mention_in("mei", thread, "use my account").await;
        let card = next_where(chat, thread, |post| post.buttons.contains(&"Approve".into())).await;
        chat.click("mei", &card, "Approve").await;
        thread.clone()
    };
    turn((world, chat), asking, steps).await.1
}

/// Whether Omar's run finds the word in any file, by any tool.
async fn omar_finds(world: &World, thread: &Spot, word: &str) -> bool {
    let steps = [
        calls("search_files", json!({"pattern": "."})),
        calls("search_files", json!({"pattern": ".", "path": "/versions"})),
        runs("grep -r . /workspace"),
        lists("/workspace"),
    ];
    let omar = asks((world, &world.slack), ("omar", thread), steps).await;
    omar.results::<4>().concat().contains(word)
}

on_both_stores! {
    async fn what_follows_a_sign_in_is_private_until_it_is_posted(world) {
        set_up(world);
        let _office = sign_mei_in(world).await;
        let (chat, on) = (&world.slack, (world, &world.slack as &dyn Chat));
        let _bot = world.serve().await;
        let (thread, _) = starts(on, "mei", [writes("draft.md", "Pay\nTerms\n")]).await;

        let mei = asks_with_sign_in(world, &thread, vec![
            uses_sign_in(),
            edits("draft.md", "Pay", "Pay: heron"),
            runs("echo egret > mail.txt"),
            delegates(),
            writes("notes.md", "ibis"),
            answers("Noted."),
            reads("draft.md"),
        ]).await;
        let [edited, _, _, own_copy] = mei.results();
        assert_has!(edited, "own sign-in", "theirs alone");
        assert_has!(own_copy, "Pay: heron");
        for word in ["heron", "egret", "ibis"] {
            assert!(!omar_finds(world, &thread, word).await, "{word}");
        }

        // Posting is a write like any other, so it cannot drop what Omar has done meanwhile.
        asks(on, ("omar", &thread), [reads("draft.md"), edits("draft.md", "Terms", "Terms: 30 days")]).await;
        let mei = asks(on, ("mei", &thread), [sends("draft.md"), edits("draft.md", "Terms", "Terms: 30 days"), sends("draft.md")]).await;
        assert_has!(mei.results::<3>()[0], "Nothing was saved, deleted or sent", "+Terms: 30 days");
        world.settled().await;
        assert_eq!(chat.posts(&thread).iter().flat_map(|post| &post.files).count(), 1);
        let omar = asks(on, ("omar", &thread), [reads("draft.md")]).await;
        assert_has!(omar.results::<1>()[0], "Pay: heron\nTerms: 30 days");

        // A new conversation shares again, until it opens one of the private files.
        chat.mention_in("mei", &thread, "!new").await;
        let mei = asks(on, ("mei", &thread), [
            runs("cat mail.txt > copy.txt; echo stork > open.txt"),
            calls("search_files", json!({"pattern": "egret"})),
            writes("open2.txt", "crane"),
            reads("mail.txt"),
            writes("quote.txt", "egret again"),
        ]).await;
        let [command, search, _, mail, _] = mei.results();
        assert_has!(command, "not in the sandbox", "/workspace/mail.txt");
        assert_has!(search, "No matches.", "/workspace/mail.txt was not searched");
        assert_has!(mail, "egret");
        for (word, is_shared) in [("stork", true), ("crane", true), ("egret", false)] {
            assert_eq!(omar_finds(world, &thread, word).await, is_shared, "{word}");
        }
    }
}

#[tokio::test]
async fn the_notice_of_a_deletion_does_not_name_a_private_file() {
    let world = &World::new().await;
    set_up(world);
    let _office = sign_mei_in(world).await;
    let (_bot, chat) = (world.serve().await, &world.slack);
    let (thread, _) = starts((world, chat), "mei", []).await;
    asks_with_sign_in(world, &thread, vec![uses_sign_in(), writes("layoffs.md", "the list")]).await;
    asks((world, chat), ("mei", &thread), [super::deletes("layoffs.md")]).await;
    world.settled().await;
    let shown = String::from_iter(chat.posts(&thread).into_iter().map(|post| post.text));
    assert!(shown.contains("Deleted: a private file") && !shown.contains("layoffs"), "{shown}");
}

#[tokio::test]
async fn a_subagents_use_of_a_sign_in_makes_its_parents_files_private() {
    let world = &World::new().await;
    set_up(world);
    let _office = sign_mei_in(world).await;
    let (_bot, on) = (world.serve().await, (world, &world.slack as &dyn Chat));
    let (thread, _) = starts(on, "mei", [writes("open.md", "stork")]).await;
    let steps =
        vec![delegates(), uses_sign_in(), answers("It is heron."), writes("found.md", "heron")];
    asks_with_sign_in(world, &thread, steps).await;

    assert!(!omar_finds(world, &thread, "heron").await);
    assert!(omar_finds(world, &thread, "stork").await);
}

#[tokio::test]
async fn long_results_memory_and_files_from_before_threads_shared_stay_their_owners() {
    let world = &World::new().await;
    set_up(world);
    let (chat, on) = (&world.slack, (world, &world.slack as &dyn Chat));
    let _bot = world.serve().await;
    // Earlier releases stored a file from a room as they store one from a DM, under that room.
    turn(on, Chat::dm(chat, "mei", "keep it"), [writes("old.md", "heron")]).await;
    let moved = format!("UPDATE files SET room = '{}' RETURNING path", chat.room("buying"));
    assert_eq!(world.database.texts(moved.leak()).await, ["/workspace/old.md"]);

    let steps = [
        calls("memory", json!({"action": "add", "target": "notes", "content": "The bird is ibis"})),
        runs("yes egret | head -50000"),
        edits("old.md", "heron", "grey heron"),
    ];
    let (thread, mei) = starts(on, "mei", steps).await;
    let [long, edited] = mei.results();
    assert_has!(long, "/workspace/.results/");
    assert_has!(edited, "Wrote", "theirs alone");
    for word in ["heron", "egret", "ibis", ".results"] {
        assert!(!omar_finds(world, &thread, word).await, "{word}");
    }

    asks(on, ("mei", &thread), [sends("old.md")]).await;
    assert!(omar_finds(world, &thread, "grey heron").await);
}
