//! Tests several people's edits of one file.

use serde_json::json;

use super::{asks, deletes, edits, lists, reads, runs, sends, set_up, starts, turn, writes};
use crate::rig::{
    World, assert_has,
    chat::Chat,
    model::{Gate, answers, calls},
    on_both_stores,
    platforms::{await_text, on_every_platform},
};

on_every_platform! {
    async fn three_people_finish_one_draft_in_turn_across_a_restart(world, chat) {
        set_up(world);
        let (bot, on) = (world.serve().await, (world, chat));
        let (thread, _) = starts(on, "mei", [writes("draft.md", "Intro\nCosts\nRisks\n")]).await;

        let omar = asks(on, ("omar", &thread), [reads("draft.md"), edits("draft.md", "Costs", "Costs: 40")]).await;
        assert!(omar.has(&format!("/workspace/draft.md: version 1, written for <@{}|Mei>", chat.person("mei"))));
        assert_has!(omar.results::<1>()[0], "Wrote");
        world.settled().await;
        bot.kill().await;

        let _bot = world.serve().await;
        let mei = asks(on, ("mei", &thread), [
            writes("draft.md", "Intro: why\nCosts\nRisks\n"),
            writes("draft.md", "Intro: why\nCosts: 40\nRisks\n"),
        ]).await;
        assert!(mei.has("/workspace/draft.md: version 2, written for") && !mei.has("draft.md: version 1"));
        let [stale, merged] = mei.results();
        assert_has!(stale, "Nothing was saved", "|Omar>", "-Costs\n+Costs: 40");
        assert_has!(merged, "Wrote");

        // The second call was written before the model could read the first one's refusal.
        let blind = writes("draft.md", "Risks: none\n").and_calls("write_file", json!({"path": "draft.md", "content": "Risks\n"}));
        let lena = asks(on, ("lena", &thread), [
            blind,
            edits("draft.md", "Risks", "Risks: none"),
            reads("/versions/draft.md"),
            reads("/versions/draft.md/v1-draft.md"),
            lists("/versions"),
            lists("/workspace"),
            sends("draft.md"),
        ]).await;
        let [first, second, _, history, oldest, versions, files, _] = lena.results();
        assert_has!(first, "Nothing was saved", "It now reads:\nIntro: why\nCosts: 40");
        assert_has!(second, "Nothing was saved");
        assert_has!(history, "version 4, written for", "|Lena>", "|Omar>", "/versions/draft.md/v2-draft.md");
        assert_has!(oldest, "Intro\nCosts\nRisks");
        assert_has!(versions, "/versions/draft.md/v2-draft.md (22 bytes, version 2, written for");
        assert_eq!(files.matches("draft.md").count(), 1, "{files}");
        world.settled().await;
        let posted = Vec::from_iter(chat.posts(&thread).into_iter().flat_map(|post| post.files));
        assert_eq!(posted, [("draft.md".to_owned(), b"Intro: why\nCosts: 40\nRisks: none\n".to_vec())]);
    }
}

on_both_stores! {
    async fn three_people_who_write_at_once_on_two_replicas_lose_no_edit(world) {
        set_up(world);
        let (chat, on) = (&world.slack, (world, &world.slack as &dyn Chat));
        let _bots = [world.serve().await, world.serve().await];
        let (thread, _) = starts(on, "mei", [writes("list.txt", "* start\n")]).await;

        // Each adds a line to what it has read, and reads again when that is refused.
        let gate = Gate::new();
        let held = gate.clone();
        world.model.respond_with(move |request| {
            let who = ["mei", "omar", "lena"].into_iter().find(|who| {
                request.messages.iter().any(|message| message.text.ends_with(&format!("add {who}")))
            });
            let (who, last) = (who.unwrap(), request.last_text());
            if last.starts_with("Wrote") {
                answers("Added.")
            } else if last.contains("source=\"read_file\"") {
                let lines: String = last.split_inclusive('\n').filter(|line| line.starts_with("* ")).collect();
                writes("list.txt", &format!("{lines}* {who}\n")).held(&held)
            } else {
                reads("list.txt")
            }
        });
        let before = world.model.requests().len();
        for who in ["mei", "omar", "lena"] {
            chat.mention_in(who, &thread, &format!("add {who}")).await;
        }
        world.model.wait_for_requests(before + 6).await;
        gate.release();
        for _ in 0..3 {
            await_text(chat, &thread, "Added.").await;
        }

        let refusals = world.model.requests().iter().filter(|it| it.last_text().contains("Nothing was saved")).count();
        assert!(refusals >= 2, "{refusals}");
        let end = asks(on, ("mei", &thread), [reads("list.txt"), lists("/versions")]).await;
        let [text, versions] = end.results();
        assert_has!(text, "* start\n", "* mei\n", "* omar\n", "* lena\n");
        assert_eq!(versions.matches("written for").count(), 4, "{versions}");
    }

    async fn a_command_and_a_deletion_keep_to_the_versions_too(world) {
        set_up(world);
        let (_bot, on) = (world.serve().await, (world, &world.slack as &dyn Chat));
        let (thread, _) = starts(on, "mei", [runs("echo one > sums.txt; head -c 300000 /dev/zero > big.bin")]).await;
        let omar = asks(on, ("omar", &thread), [reads("sums.txt"), runs("echo two >> sums.txt; wc -c big.bin")]).await;
        assert_has!(omar.results::<1>()[0], "Saved: /workspace/sums.txt", "300000 big.bin");

        let mei = asks(on, ("mei", &thread), [
            runs("echo three > sums.txt; echo x > other.txt; echo printed"),
            reads("other.txt"),
            runs("echo three >> sums.txt; cat sums.txt"),
        ]).await;
        let [stale, other, again] = mei.results();
        assert_has!(stale, "Nothing was saved", "+two", "printed");
        assert_has!(other, "no file");
        assert_has!(again, "one\ntwo\nthree");

        // A deletion keeps every version. A purge takes the person's own, and leaves those of others.
        let omar = asks(on, ("omar", &thread), [deletes("sums.txt"), deletes("sums.txt"), reads("sums.txt"), reads("/versions/sums.txt")]).await;
        let [stale, deleted, gone, history] = omar.results();
        assert_has!(stale, "Nothing was saved", "+three");
        assert_has!(deleted, "Deleted.");
        assert_has!(gone, "no file");
        assert_has!(history, "version 4, deleted for", "v3-sums.txt", "v2-sums.txt", "v1-sums.txt");
        let purges = async |who| {
            on.1.mention_in(who, &thread, "!files purge yes").await;
            assert_has!(on.1.next_ephemeral_post(who, &thread).await.text, "Deleted for good");
        };
        purges("omar").await;
        let omar = asks(on, ("omar", &thread), [reads("/versions/sums.txt")]).await;
        let [history] = omar.results();
        assert_has!(history, "version 4, deleted for", "v3-sums.txt", "v1-sums.txt");
        assert!(!history.contains("v2-sums.txt"), "{history}");
        let mei = asks(on, ("mei", &thread), [deletes("big.bin")]).await;
        assert!(mei.has("/workspace/sums.txt: version 4, deleted for"));
        purges("mei").await;
        let left = "SELECT path FROM thread_files WHERE path LIKE '%big%' AND action <> 'deleted' UNION ALL SELECT content_id FROM file_chunks";
        assert_eq!(world.database.texts(left).await, [""; 0]);
    }
}

#[tokio::test]
async fn elsewhere_a_person_has_their_own_last_version_and_nobody_elses() {
    let world = &World::new().await;
    set_up(world);
    let (chat, on) = (&world.slack, (world, &world.slack as &dyn Chat));
    let _bot = world.serve().await;
    let (thread, _) = starts(on, "mei", [writes("a.md", "by mei"), writes("solo.md", "x")]).await;
    asks(on, ("omar", &thread), [reads("a.md"), writes("a.md", "by omar")]).await;

    let (_, dm) = turn(on, Chat::dm(chat, "mei", "look"), [reads("a.md")]).await;
    assert_has!(dm.results::<1>()[0], "by mei");
    let (_, lena) = starts(on, "lena", [reads("a.md"), lists("/versions")]).await;
    assert!(!lena.has("by mei") && !lena.has("by omar") && !lena.has("solo.md"));
    let (_, mei) = starts(on, "mei", [deletes("a.md"), deletes("solo.md")]).await;
    let [shared, solo] = mei.results();
    assert_has!(shared, "can be deleted only there");
    assert_has!(solo, "Deleted.");

    // A new conversation still has the thread's files, and has to read them again.
    chat.mention_in("omar", &thread, "!new").await;
    let omar = asks(on, ("omar", &thread), [writes("a.md", "afresh")]).await;
    assert!(omar.has("/workspace/a.md: version 2") && !omar.has("solo.md"));
    assert_has!(omar.results::<1>()[0], "Nothing was saved", "by omar");
}

#[tokio::test]
async fn what_a_subagent_or_a_chart_makes_is_the_threads() {
    let world = &World::new().await;
    set_up(world);
    let (_bot, on) = (world.serve().await, (world, &world.slack as &dyn Chat));
    let chart = json!({"type": "bar", "title": "Sums", "labels": ["a"], "series": [{"name": "s", "values": [1]}]});
    let (thread, _) = starts(
        on,
        "mei",
        [
            calls("delegate_task", json!({"tasks": [{"goal": "take notes"}]})),
            writes("notes.md", "noted"),
            answers("Written."),
            calls("chart", chart),
        ],
    )
    .await;
    world.settled().await;

    let omar = asks(on, ("omar", &thread), [lists("/workspace")]).await;
    let [files] = omar.results();
    assert_has!(
        files,
        "/workspace/notes.md (5 bytes, version 1, written for",
        "/workspace/charts/"
    );
    assert!(!files.contains("uploads"), "{files}");
}
