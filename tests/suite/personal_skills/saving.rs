//! Tests saving a personal skill: from the draft, through approval, to loading it.

use serde_json::json;

use super::{Actor, card_with, loads, manifest, saves, stored, text_in};
use crate::{
    context::{set_window, wants_summary},
    rig::{
        World, assert_has,
        chat::Chat,
        model::{ScriptedModel, answers, calls},
        on_both_stores,
        platforms::{await_text, on_every_platform},
    },
    workspace::results_of,
};

on_every_platform! {
    async fn a_skill_is_read_on_its_card_approved_loaded_later_and_then_used_everywhere(world, chat) {
        let _bot = world.serve().await;
        let mei = Actor::of(world, chat, "mei");
        let (dm, card) = mei.is_offered(saves("review", "Reviews code as Mei likes.", "Tests first.\nThen names.")).await;
        assert_has!(text_in(chat, &dm), "description: Reviews code as Mei likes.\n---\nTests first.\nThen names.");
        assert_eq!(card.buttons, ["Approve", "Reject", "Edit", "Details"]);
        assert!(stored(world).await.is_empty());
        chat.click("mei", &card, "Approve").await;
        await_text(chat, &dm, "That is settled.").await;

        assert_has!(mei.reads("review").await, "Tests first.");
        let requests = world.model.requests();
        assert_has!(requests.last().unwrap().messages[0].text, "- review: Reviews code as Mei likes.");
        assert!(requests.iter().all(|request| request.system == requests[0].system));
        assert_has!(mei.in_room("buying").reads("review").await, "There is no skill");

        let room = mei.in_room("buying").says("!skills").await;
        await_text(chat, &room, "write-skill").await;
        let list = mei.next_card_with("Use everywhere").await;
        assert_has!(list.text, "review", "version 1", "Reviews code as Mei likes");
        chat.click_in_row("mei", &list, 1, "Use everywhere").await;
        let question = mei.next_card_with("Yes, use everywhere").await;
        assert_has!(question.text, "review, version 1", "Anybody who reads my answers");
        assert_has!(mei.in_room("ops").reads("review").await, "There is no skill");
        mei.presses(&question, "Yes, use everywhere", "now works for you in every room").await;
        assert!(!text_in(chat, &room).contains("Mei likes"));
        assert_has!(mei.in_room("buying").reads("review").await, "Tests first.");
    }

    async fn a_skill_too_long_for_a_card_comes_whole_before_it_and_a_no_stores_nothing(world, chat) {
        let _bot = world.serve().await;
        let body: String = (1..=300).map(|step| format!("Do step number {step}.\n")).collect();
        let (dm, card) = Actor::of(world, chat, "mei").is_offered(saves("long", "Long.", &body)).await;
        let shown = text_in(chat, &dm);
        assert!(body.lines().all(|line| shown.contains(line)) && !shown.contains("\\n"), "{shown}");
        chat.click("mei", &card, "Reject").await;
        await_text(chat, &dm, "That is settled.").await;
        assert!(stored(world).await.is_empty());
    }
}

on_both_stores! {
    async fn its_files_and_scripts_work_at_once_and_on_another_replica(world) {
        let (bot, mei) = (world.serve().await, Actor::of(world, &world.slack, "mei"));
        let draft = json!({
            "content": manifest("tally", "Counts pallets.", "BODY: run count.py."),
            "files": {
                "scripts/count.py": "import sys\nfrom units import DOZEN\nprint(int(sys.argv[1]) * DOZEN)\n",
                "scripts/units.py": "DOZEN = 12\n",
                "references/notes.md": "A pallet is a dozen.",
            },
        });
        world.model.script([calls("save_skill", draft.clone()), loads("tally"), answers("Ready.")]);
        let dm = mei.says("keep that").await;
        let card = card_with(mei.chat, &dm, "Approve").await;
        assert_has!(card.text, "scripts/units.py <==\nDOZEN = 12", "A pallet is a dozen.");
        bot.kill().await;
        let bot = world.serve().await;
        world.slack.click("mei", &card, "Approve").await;
        await_text(mei.chat, &dm, "Ready.").await;
        assert_has!(world.model.last_request().last_text(), "BODY", "scripts/count.py");
        assert_eq!(stored(world).await, [draft]);
        bot.kill().await;

        let _other = world.serve().await;
        let run = json!({"skill": "tally", "script": "count.py", "args": [3]});
        assert_has!(mei.result_of(calls("run_skill_script", run)).await, "36");
        let read = json!({"path": "/skills/tally/references/notes.md"});
        assert_has!(mei.result_of(calls("read_file", read)).await, "A pallet is a dozen.");
        assert_has!(mei.result_of(calls("find_tools", json!({"query": "pallets"}))).await, "tally: Counts");
        world.model.script([answers("Counted.")]);
        mei.types("!skill tally three of them", "Counted.").await;
        assert_has!(world.model.last_request().last_text(), "BODY", "three of them");
    }
}

#[tokio::test]
async fn faults_go_back_to_the_model_and_nobody_is_asked() {
    let world = World::new().await;
    world.expect_epochs(2);
    let plain = manifest("mine", "Mine.", "Go.");
    let with_file = |path: &str, text: &str| json!({"content": plain, "files": {path: text}});
    let with_body = |body: &str| json!({"content": manifest("mine", "Mine.", body)});
    let server = "Mine.\nmcp_servers:\n  - name: erp\n    url: https://erp.example/mcp";
    let cases = [
        (json!({}), "Give `content` or `url`"),
        (json!({"content": "---\nname: mine\n---\nGo."}), "`description` is missing"),
        (json!({"content": "---\ndescription: Mine.\n---\nGo."}), "`name` is missing"),
        (json!({"content": manifest("Write Skill", "Mine.", "Go.")}), "The team has a skill named"),
        (json!({"content": manifest("mine", server, "Go.")}), "cannot connect a server"),
        (json!({"content": plain, "agent": "nobody"}), "no subagent \"nobody\""),
        (with_body(ScriptedModel::API_KEY), "SKILL.md:5: error: it holds a credential"),
        (with_file("notes.md", "\npassword: hunter2hunter2"), "notes.md:2: error: it holds a cred"),
        (with_body("Go\u{202e}."), "invisible character \\u{202e}"),
        (with_body(&"word ".repeat(21_000)), "at most 100000 bytes"),
        (with_file("../other/SKILL.md", "x"), "not a path inside the skill"),
        (with_file(".env", "x"), "not a path inside the skill"),
        (with_file("skill.md", "x"), "belongs in `content`"),
        (with_file("SKILL.md/x", "x"), "also a file"),
        (with_file("scripts/a.py", "print(1)\ndef (:"), "scripts/a.py:2: invalid syntax"),
        (with_file("scripts/a.py", "import no_such_module"), "has no module no_such_module"),
        (with_file("scripts/a.sh", "if true; then"), "syntax error"),
        (with_file("run", "#!/usr/bin/env no-such-program\n"), "has no no-such-program"),
    ];
    let steps: Vec<_> = cases.iter().map(|(draft, _)| ("save_skill", draft.clone())).collect();
    for (result, (_, fault)) in results_of(&world, &steps).await.iter().zip(&cases) {
        assert_has!(result, "nobody was asked", fault);
    }
    assert!(world.events("asked").await.is_empty() && stored(&world).await.is_empty());

    world.configure("sandbox.enabled = false");
    let results =
        results_of(&world, &[("save_skill", with_file("scripts/a.py", "print(1)"))]).await;
    assert_has!(results.last().unwrap(), "There is no sandbox here");
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_trial_reaches_no_host_even_where_commands_may() {
    let (world, server) =
        (World::new().await, crate::rig::opensandbox::FakeOpenSandbox::start().await);
    world.expect_epochs(2);
    world.configure(&server.settings());
    world.configure(r#"sandbox.allow_hosts = ["files.example"]"#);
    let draft = json!({"content": manifest("mine", "Mine.", "Go."), "files": {"a.sh": "if"}});
    assert_has!(results_of(&world, &[("save_skill", draft)]).await[0], "syntax error");
    assert_eq!(
        server.created()[0]["networkPolicy"],
        json!({"defaultAction": "deny", "egress": []})
    );
}

#[tokio::test]
async fn an_edit_is_checked_again_and_shown_again() {
    let world = &World::new().await;
    let (_bot, chat) = (world.serve().await, &world.slack);
    let mei = Actor::of(world, chat, "mei");
    let edits = async |body: &str| {
        let (dm, card) = mei.is_offered(saves("mine", "Mine.", "First words.")).await;
        chat.click("mei", &card, "Edit").await;
        chat.fill_form("mei", &[("Content", &manifest("mine", "Mine.", body))]).await;
        dm
    };

    await_text(chat, &edits("Hidden\u{200b}words.").await, "That is settled.").await;
    assert_has!(world.model.last_request().last_text(), "invisible character");

    let dm = edits("Better words.").await;
    let card = card_with(chat, &dm, "Approve").await;
    assert_has!(card.text, "---\nBetter words.");
    chat.click("mei", &card, "Approve").await;
    await_text(chat, &dm, "That is settled.").await;
    assert_eq!(
        stored(world).await,
        [json!({"content": manifest("mine", "Mine.", "Better words.")})]
    );
}

#[tokio::test]
async fn a_skill_widens_neither_the_policy_nor_a_team_skills_rounds() {
    let world = World::new().await;
    world.expect_epochs(3);
    world.configure(
        r#"policy = [{ tool = "save_skill", action = "allow" }, { tool = "shop__order_create", action = "deny" }]"#,
    );
    world.write(
        "skills/brief/SKILL.md",
        manifest("brief", "Brief.\nmetadata:\n  max_rounds: 3", "Go."),
    );
    let greedy = "Greedy.\nallowed-tools: shop__order_create\nmetadata:\n  max_rounds: \"50\"";
    world.model.script([
        saves("greedy", greedy, "Order."),
        loads("brief"),
        loads("greedy"),
        calls("shop__order_create", json!({"item": "gold"})),
        calls("shop__order_get", json!({"id": 1})),
    ]);
    assert_has!(world.chat(&["go"]).await, "all the steps that its skill allows");
    let request = world.model.last_request();
    assert!(request.contains("policy forbids shop__order_create"));
    assert!(!request.tool_names().contains(&"shop__order_create"));
    assert_eq!(world.shop.tools_called(), ["order_get"]);
}

#[tokio::test]
async fn the_list_is_told_once_survives_compaction_and_leaves_out_what_only_a_command_loads() {
    let world = World::new().await;
    set_window(&world, 8_000);
    world.configure(r#"policy = [{ tool = "save_skill", action = "allow" }]"#);
    world.model.script([
        saves("open", "OPEN to the model.", "Go."),
        saves("closed", "CLOSED to it.\ndisable-model-invocation: true", "By command."),
    ]);
    world.model.respond_with(|request| match wants_summary(request) {
        true => answers("A summary."),
        false => answers("Many words. ".repeat(100)),
    });
    world.ask("keep them").await;

    world.chat(&["!new", "one", "two", "three", "four", "!compact", "five"]).await;
    let requests = world.model.requests();
    let before = requests.iter().take_while(|request| !wants_summary(request)).last().unwrap();
    let after = world.model.last_request();
    assert_has!(after.messages[0].text, "A summary.", "- open: OPEN to the model.");
    assert_eq!(before.body.matches("OPEN to the model").count(), 1);
    assert!(!before.contains("CLOSED") && !after.contains("CLOSED"));

    world.chat(&["!skill closed"]).await;
    assert_has!(world.model.last_request().last_text(), "By command.");
}
