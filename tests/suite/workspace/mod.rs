//! Tests the workspace, which is the file tree that the model's file tools work on.

pub mod large_files;
#[cfg(target_os = "linux")]
mod undo;

use serde_json::{Value, json};

use crate::rig::{
    World, assert_has,
    model::{answers, calls},
    on_both_stores,
};

/// The result of each call, made one after another.
pub async fn results_of(world: &World, steps: &[(&str, Value)]) -> Vec<String> {
    world.model.script(
        steps
            .iter()
            .map(|(tool, arguments)| calls(tool, arguments.clone()))
            .chain([answers("Done.")]),
    );
    assert_eq!(world.ask("go").await, "Done.");
    world.model.last_request().results().into_iter().map(Into::into).collect()
}

on_both_stores! {
    async fn files_are_the_same_on_every_replica_and_stay_within_their_audience(world) {
        let (mei, omar) = (world.slack.user("U0MEI"), world.slack.user("U0OMAR"));
        let writes = |content: &str| calls("write_file", json!({"path": "notes/plan.md", "content": content}));
        let looks = || calls("search_files", json!({"pattern": "canary"})).and_calls("list_files", json!({})).and_calls("read_file", json!({"path": "/workspace/notes/plan.md"}));
        world.model.script([writes("the DM canary"), answers("Saved."), writes("the finance canary"), answers("Saved.")]);
        let bot = world.serve().await;
        mei.dms("save it").await.next_message().await;
        mei.mentions("C0FINANCE", "save it").await.next_message().await;
        bot.kill().await;

        let _other = world.serve().await;
        let seen_by = async |sent: crate::rig::slack::Thread| {
            sent.next_message_where(|message| message.text() == "Looked.").await;
            let request = world.model.last_request();
            let results = request.results();
            results[results.len() - 3..].concat()
        };
        world.model.respond_with(move |request| if request.last_text().ends_with("look") { looks() } else { answers("Looked.") });
        let in_dm = seen_by(mei.dms("look").await).await;
        assert!(in_dm.contains("the DM canary") && !in_dm.contains("finance canary"), "{in_dm}");
        let in_finance = seen_by(mei.mentions("C0FINANCE", "look").await).await;
        assert!(in_finance.contains("the finance canary") && !in_finance.contains("DM canary"), "{in_finance}");
        let elsewhere = seen_by(mei.mentions("C0GENERAL", "look").await).await + &seen_by(omar.mentions("C0FINANCE", "look").await).await;
        assert!(!elsewhere.contains("canary") && !elsewhere.contains("plan.md"), "{elsewhere}");
    }

    async fn a_file_is_written_searched_edited_and_deleted(world) {
        let path = "/workspace/a/报告.txt";
        let edit = |old: &str, new: &str| ("edit_file", json!({"path": path, "old_text": old, "new_text": new}));
        let results = results_of(world, &[
            ("write_file", json!({"path": path, "content": "one\r\ntwo\r\ntwo\r\n"})),
            edit("two", "2"),
            edit("one\ntwo", "one\n2"),
            ("search_files", json!({"pattern": "TW.", "path": "/workspace/a"})),
            ("list_files", json!({"path": "/"})),
            ("delete_file", json!({"path": path})),
            ("read_file", json!({"path": path})),
        ]).await;
        assert_has!(results[1], "more than once");
        assert_has!(results[3], "/workspace/a/报告.txt:3: two");
        assert_has!(results[4], "/workspace/a/报告.txt (13 bytes)", "/skills/");
        assert_has!(results[6], "no file");
    }
}

#[tokio::test]
async fn no_path_leaves_the_tree_and_only_the_workspace_can_be_changed() {
    let world = World::new().await;
    world.write("AGENTS.md", "Use metric units.");
    world.write("skills/notes/SKILL.md", "---\nname: notes\ndescription: Takes notes.\n---\nBody.");
    std::os::unix::fs::symlink(world.path("teamhand.toml"), world.path("skills/notes/link.txt"))
        .unwrap();
    let read = |path: &str| ("read_file", json!({"path": path}));
    let write = |path: &str| ("write_file", json!({"path": path, "content": "x"}));
    let outside = world.path("teamhand.toml").display().to_string();

    let steps = [
        read("/AGENTS.md"),
        read("/skills/notes/../../teamhand.toml"),
        read("/skills/notes/link.txt"),
        write("/AGENTS.md"),
        read(&outside),
        write("/skills/notes/SKILL.md"),
        write("../x"),
        write("/workspace/.results"),
        write("./.results/"),
    ];
    let results = results_of(&world, &steps).await;
    assert_has!(results[0], "Use metric units.");
    assert!(
        results[1..]
            .iter()
            .all(|result| result.starts_with("<teamhand>") && !result.contains("base_url")),
        "{results:#?}"
    );
    assert_eq!(world.database.texts("SELECT path FROM files").await, [""; 0]);
}

#[tokio::test]
async fn a_full_workspace_refuses_more_and_loses_nothing() {
    let world = World::new().await;
    world.configure("limits.workspace_megabytes = 1\nmodel.context_window = 4000000\nmodel.max_output_tokens = 500000");
    let write = |path: &str| ("write_file", json!({"path": path, "content": "x".repeat(600_000)}));

    let results = results_of(
        &world,
        &[
            write("a"),
            write("b"),
            write("a"),
            ("write_file", json!({"path": "a/b", "content": ""})),
        ],
    )
    .await;
    assert_has!(results[1], "workspace is full", "delete_file", "!files purge");
    assert_has!(results[2], "Wrote");
    assert_has!(results[3], "a file and a folder");
    assert_eq!(world.database.texts("SELECT path FROM files").await, ["/workspace/a"]);
}
