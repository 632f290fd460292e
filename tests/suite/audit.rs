//! Tests the audit log, as an operator reads it.

use serde_json::{Value, json};

use crate::{
    console::Tab,
    personal_skills::saves,
    rig::{
        World, assert_has,
        chat::Chat,
        model::{answers, calls},
        on_both_stores,
        platforms::{await_text, next_card, next_where},
    },
};

async fn audit(world: &World, options: &[&str]) -> Vec<Value> {
    let printed = world.run(&[&["audit", "--format", "jsonl"], options].concat(), "").await;
    assert!(printed.succeeded, "{printed:#?}");
    printed.stdout.lines().rev().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn column(lines: &[Value], name: &str) -> Vec<String> {
    lines.iter().map(|line| line[name].as_str().unwrap_or_default().to_owned()).collect()
}

on_both_stores! {
    async fn it_says_who_asked_for_what_under_which_rule_who_decided_and_what_came_of_it(world) {
        world.configure(r#"policy = [
            { tool = "shop__order_delete", action = "deny" },
            { tool = "shop__order_create", action = "ask", approvers = ["slack:U0LEAD"] },
        ]"#);
        world.model.script([
            calls("shop__order_delete", json!({"id": 7})),
            calls("shop__order_create", json!({"item": "bolts"})),
            answers("Ordered."),
        ]);
        let (_bot, chat) = (world.serve().await, &world.slack);
        let spot = chat.mention("mei", "buying", "replace order 7").await;
        chat.click("lead", &next_card(chat, &spot).await, "Approve").await;
        await_text(chat, &spot, "Ordered.").await;

        let lines = audit(world, &[]).await;
        assert_eq!(column(&lines, "act"), ["denied", "asked", "approve", "started", "succeeded"]);
        assert_eq!(column(&lines, "person"), ["slack:U0MEI"; 5]);
        assert_eq!([&lines[1]["tool"], &lines[1]["arguments"], &lines[2]["actor"]], ["shop__order_create", r#"{"item":"bolts"}"#, "slack:U0LEAD"]);
        assert!(lines[0]["rule"].is_string() && lines[1]["rule"].is_string() && lines[0]["rule"] != lines[1]["rule"]);

        assert_eq!(audit(world, &["--person", "slack:U0LEAD"]).await, lines[2..3]);
        assert_eq!(audit(world, &["--tool", "*delete"]).await, lines[..1]);
        assert_eq!(audit(world, &["--act", "succeeded", "--since", "2020-01-01"]).await, lines[4..]);
        assert_eq!(audit(world, &["--run", lines[0]["run"].as_str().unwrap()]).await, lines);
        assert!(audit(world, &["--until", "2020-01-01"]).await.is_empty());
        let array = world.run(&["audit", "--json"], "").await.stdout;
        assert_eq!(serde_json::from_str::<Vec<Value>>(&array).unwrap().len(), 5);
    }

    async fn a_call_that_waited_for_subagents_or_a_typed_answer_has_an_ending_too(world) {
        let delegates = calls("delegate_task", json!({"tasks": [{"goal": "count"}]}));
        let asks = calls("clarify", json!({"question": "Which?", "options": ["Red", "Blue"]}));
        world.model.script([delegates, answers("Seven."), asks, answers("Green it is.")]);
        let (_bot, chat) = (world.serve().await, &world.slack);
        let dm = chat.dm("mei", "count, then ask").await;
        next_where(chat, &dm, |post| post.text.contains("Which?")).await;
        await_text(chat, &chat.dm("mei", "green").await, "Green it is.").await;

        for tool in ["delegate_task", "clarify"] {
            assert_eq!(column(&audit(world, &["--tool", tool]).await, "act"), ["started", "succeeded"]);
        }
    }

    async fn it_has_skills_budgets_and_what_the_operator_does_but_not_the_words_of_a_dm(world) {
        world.expect_epochs(2);
        world.model.script([saves("tally", "Counts", "Count the PELICANs."), answers("Saved.")]);
        let (bot, chat) = (world.serve().await, &world.slack);
        let dm = chat.dm("mei", "keep that").await;
        chat.click("mei", &next_card(chat, &dm).await, "Approve").await;
        await_text(chat, &dm, "Saved.").await;
        let mei = Tab::of(world, &bot, "slack:U0MEI").await;
        let question = mei.open_form(&mei.get("skills").await.button("Use everywhere")).await;
        let form = &question.all(r#"name="form" value="([^"]+)""#)[0];
        mei.post("press", &[("back", "skills"), ("form", form)]).await;
        bot.kill().await;
        world.configure("limits.tokens_per_day = 1");
        let _bot = world.serve().await;
        chat.next_post(&chat.dm("mei", "again").await).await;
        world.settled().await;

        assert!(!json!(audit(world, &[]).await).to_string().contains("PELICAN"));
        let lines = audit(world, &["--private"]).await;
        assert_has!(json!(lines), "PELICAN");
        assert_has!(column(&lines, "act").join(" "), "signed_in", "skill_shared", "budget_stop", "private_read");
    }
}

#[tokio::test]
async fn no_cell_of_the_csv_is_a_formula() {
    let world = World::new().await;
    world.configure(r#"admins = ["slack:U0MEI"]"#);
    let item = "a\";=HYPERLINK(1);+2;\"@SUM(3), -4";
    world.model.script([calls("shop__order_create", json!({"item": item}))]);
    let bot = world.serve().await;
    next_card(&world.slack, &world.slack.mention("mei", "buying", "order").await).await;
    // No platform hands out such ids, but the export does not rely on that.
    world
        .database
        .texts("UPDATE audit SET tool = '=1+1', rule = ' @cmd', room = '-2' RETURNING act")
        .await;

    let printed = world.run(&["audit", "--format", "csv"], "").await.stdout;
    let downloaded =
        Tab::of(&world, &bot, "slack:U0MEI").await.get("audit-export?format=csv").await.body;
    for (text, delimiter) in
        [(&printed, b','), (&printed, b';'), (&downloaded, b','), (&downloaded, b';')]
    {
        assert_has!(text, "HYPERLINK", "=1+1");
        let mut table = csv::ReaderBuilder::new()
            .delimiter(delimiter)
            .flexible(true)
            .from_reader(text.as_bytes());
        for row in table.records().map(Result::unwrap) {
            assert!(
                row.iter().all(|cell| !cell.trim_start().starts_with(['=', '+', '-', '@'])),
                "{row:?}"
            );
        }
    }
}
