//! Tests which changes to a person's own files get a notice, and what its Undo does.

use serde_json::json;

use super::{REPORT, TITLE, code_in, in_dm, notices, only_notice, prints, set_up, undoes};
use crate::{
    rig::{
        World, assert_has,
        chat::Chat,
        model::{Gate, answers, calls},
        platforms::{await_text, next_card, next_where, on_every_platform},
    },
    schedules::{await_runs_finished, make_due, mei_sets, recurring},
    thread_work::{deletes, edits, runs, text_file, turn, writes},
};

on_every_platform! {
    async fn a_model_that_tries_every_writer_gets_one_notice_and_undo_brings_all_back(world, chat) {
        set_up(world);
        world.write("skills/tidy/SKILL.md", "---\nname: tidy\ndescription: Tidies up.\n---\nRun wipe.");
        world.write("skills/tidy/scripts/wipe.sh", ": > scripted.md");
        let (_bot, on, dm) = (world.serve().await, (world, chat), chat.dm_of("mei"));
        turn(on, chat.dm_with_file("mei", "keep this", text_file("contract.txt", "signed")), []).await;
        let make = "mkdir d; for f in written edited deleted scripted moved d/nested; do echo the first $f >$f.md; done; seq 99999 >large.csv";
        in_dm(on, [runs(make)]).await;
        let every_file = "echo BEGIN; find . -type f -not -path './.results/*' | sort | xargs sha256sum | sha256sum";
        let before = prints(on, every_file).await;
        assert_eq!(notices(chat, &dm), []);

        let fooled = in_dm(on, [
            writes("written.md", "x"),
            writes("written.md", "y"),
            edits("edited.md", "the first edited", ""),
            deletes("deleted.md"),
            calls("run_skill_script", json!({"skill": "tidy", "script": "wipe.sh"})),
            runs("mkdir -p .results; mv moved.md .results/; truncate -s 0 large.csv; echo >own.md"),
            runs("rm -rf /workspace/* /workspace/.results; echo gone"),
        ]).await;
        assert!(fooled.results::<7>().iter().all(|result| !result.contains("<teamhand>")), "{:#?}", fooled.results::<7>());
        assert_eq!(world.database.texts("SELECT path FROM files").await, [""; 0]);
        let notice = only_notice(on, &dm).await;
        assert_has!(notice.text.replace('`', ""), "Deleted: large.csv", "contract.txt", "nested.md", "scripted.md", "kept for a week");
        assert!(!["workspace", "uploads", "own.md"].iter().any(|it| notice.text.contains(it)), "{notice:#?}");
        assert_eq!(notice.buttons, ["Undo"]);

        assert_eq!(undoes(chat, "mei", &dm, &notice).await.buttons, [""; 0]);
        chat.click("mei", &notice, "Undo").await;
        await_text(chat, &dm, "brought back already").await;
        assert_eq!(prints(on, every_file).await, before);
        let told = || world.model.last_request().body.matches("pressed Undo").count();
        assert_eq!(told(), 1);
        assert!(in_dm(on, []).await.has("/workspace/large.csv") && told() == 1);
    }

    async fn small_edits_and_a_runs_own_files_are_quiet_and_an_edit_can_be_undone_by_typing(world, chat) {
        set_up(world);
        let (_bot, on, dm) = (world.serve().await, (world, chat), chat.dm_of("mei"));
        in_dm(on, [writes("report.md", "draft"), writes("report.md", REPORT), writes("scrap", "x"), deletes("scrap"), runs("seq 99999")]).await;
        in_dm(on, [edits("report.md", "March", "May"), runs("echo more >>report.md; rm -r .results")]).await;
        assert_eq!(notices(chat, &dm), []);

        chat.dm("mei", "!files").await;
        let list = next_where(chat, &dm, |post| post.text.contains("!files undo")).await.text;
        assert_has!(list, "Edited:", "report.md", "!files purge");
        assert!(!list.contains("scrap"), "{list}");
        await_text(chat, &chat.dm("mei", "!files purge").await, "Nothing is deleted yet").await;
        let undo = format!("!files undo {}", code_in(&list));
        await_text(chat, &chat.dm("omar", &undo).await, "Only the person").await;
        await_text(chat, &chat.dm("mei", &undo).await, "Brought back:").await;
        let restored = prints(on, "cat report.md").await;
        assert!(restored.contains(REPORT) && !restored.contains("more"), "{restored}");
        await_text(chat, &chat.dm("mei", "!files").await, "Set aside by Undo:").await;
    }
}

#[tokio::test]
async fn small_edits_add_up_to_a_notice_and_undo_loses_no_later_change() {
    let world = &World::new().await;
    set_up(world);
    let (_bot, chat): (_, &dyn Chat) = (world.serve().await, &world.slack);
    let (on, dm) = ((world, chat), chat.dm_of("mei"));
    in_dm(on, [writes("report.md", REPORT), writes("list", "milk")]).await;
    let cuts =
        ["The report ", "says that ", "sales rose "].map(|words| edits("report.md", words, ""));
    in_dm(on, cuts).await;
    let notice = only_notice(on, &dm).await;
    assert_has!(notice.text, "Replaced: report.md");
    in_dm(on, [runs("echo A later thought. >>report.md")]).await;

    let undone = undoes(chat, "mei", &dm, &notice).await;
    assert_has!(undone.text, "under a new name", "report-restored.md");
    assert_has!(prints(on, "cat report-restored.md").await, REPORT);
    assert!(world.model.last_request().contains("has changed meanwhile"));
    assert_has!(prints(on, "cat report.md").await, "A later thought.");
}

#[tokio::test]
async fn a_run_that_goes_on_after_undo_is_told_and_cannot_destroy_the_file_either() {
    let (world, gate) = (&World::new().await, Gate::new());
    set_up(world);
    let (_bot, chat): (_, &dyn Chat) = (world.serve().await, &world.slack);
    let (on, dm) = ((world, chat), chat.dm_of("mei"));
    in_dm(on, [writes("report.md", REPORT)]).await;
    world.model.script([deletes("report.md"), deletes("report.md").held(&gate), answers("Gone.")]);
    chat.dm("mei", "read that page").await;
    undoes(chat, "mei", &dm, &next_card(chat, &dm).await).await;
    gate.reached().await;
    gate.release();
    await_text(chat, &dm, "Gone.").await;
    assert!(world.model.last_request().contains("pressed Undo"));

    let notice = only_notice(on, &dm).await;
    chat.click("mei", &notice, "Undo").await;
    chat.await_post(&dm, &notice.id, &|post| post.buttons.is_empty()).await;
    assert_has!(prints(on, "cat report.md").await, REPORT);
}

#[tokio::test]
async fn subagents_share_their_parents_notice_and_its_own_files() {
    let world = &World::new().await;
    set_up(world);
    world.write("agents/clerk.yaml", "description: Tidies up.\nprompt: Tidy up.\ntools: [execute]");
    let (_bot, chat): (_, &dyn Chat) = (world.serve().await, &world.slack);
    let (on, dm) = ((world, chat), chat.dm_of("mei"));
    in_dm(on, [writes("report.md", REPORT), writes("list.md", "milk")]).await;
    let delegates =
        calls("delegate_task", json!({"tasks": [{"goal": "tidy up", "agent": "clerk"}]}));
    let of_subagent = runs("rm report.md parents.md; echo >childs.md");
    in_dm(
        on,
        [
            writes("parents.md", "x"),
            delegates,
            of_subagent,
            answers("Tidy."),
            runs("rm list.md childs.md"),
        ],
    )
    .await;
    assert_has!(only_notice(on, &dm).await.text, "Deleted: report.md, list.md\n");
}

#[tokio::test]
async fn a_schedule_is_announced_once_for_a_file_that_it_overwrites_each_time() {
    let world = &World::new().await;
    set_up(world);
    let (_bot, chat): (_, &dyn Chat) = (world.serve().await, &world.slack);
    in_dm(
        (world, chat),
        [writes("state.txt", "by Mei"), writes("report.md", REPORT), writes("copy.md", REPORT)],
    )
    .await;
    let dm = mei_sets(world, chat, None, recurring("Check the price")).await;
    let steps = [
        (writes("state.txt", "1"), 1),
        (writes("state.txt", "2"), 1),
        (edits("report.md", "March", "May"), 1),
        (writes("report.md", ""), 2),
        (deletes("state.txt"), 3),
        // Its small edits add up over its runs.
        (edits("copy.md", "The report says ", ""), 3),
        (edits("copy.md", " again in April", ""), 4),
    ];
    for (nth, (step, expected)) in steps.into_iter().enumerate() {
        world.model.script([step, answers("Checked.")]);
        await_text(chat, &chat.dm("mei", "!help").await, "!files").await;
        make_due(world).await;
        await_text(chat, &dm, "Checked.").await;
        await_runs_finished(world).await;
        assert_eq!(notices(chat, &dm).len(), expected, "after run {nth}");
    }
    // Of the file that became its own, the second run kept no further copy.
    assert_eq!(world.database.texts("SELECT path FROM kept_files").await.len(), 6);
}

#[tokio::test]
async fn the_terminal_gets_a_command_and_does_not_wait() {
    let world = World::new().await;
    set_up(&world);
    world.model.script([
        writes("report.md", REPORT),
        answers("Saved."),
        deletes("report.md"),
        answers("Gone."),
    ]);
    world.ask("save it").await;
    let asked = world.run(&["ask", "delete it"], "").await;
    assert!(asked.succeeded && asked.stdout == "Gone.\n", "{asked:#?}");
    assert_has!(asked.stderr, TITLE, "Deleted: report.md");
    let shown = world.chat(&[format!("!files undo {}", code_in(&asked.stderr))]).await;
    assert_has!(shown, "Brought back: report.md");
    assert_eq!(world.database.texts("SELECT path FROM files").await, ["/workspace/report.md"]);
}

#[tokio::test]
async fn the_notice_speaks_chinese_and_counts_the_files_that_it_does_not_name() {
    let world = &World::new().await;
    set_up(world);
    world.configure("locale = 'zh-CN'");
    let (_bot, chat): (_, &dyn Chat) = (world.serve().await, &world.slack);
    in_dm((world, chat), [runs("touch {1..30} '<!channel>'; echo 重要 >年报.md")]).await;
    in_dm((world, chat), [runs("rm *")]).await;
    let notice =
        chat.posts(&chat.dm_of("mei")).into_iter().find(|post| post.buttons == ["撤销"]).unwrap();
    assert_has!(notice.text, "文件已删除或替换", "已删除：年报.md、", "另有 24 个");
}
