//! Tests the named subagents that an operator defines.

use serde_json::json;

use super::{delegates_tasks, does, reports, requests_of, script_agents};
use crate::{
    approvals::orders_bolts,
    rig::{
        World, assert_has,
        chat::Chat,
        model::{answers, calls},
        platforms::{await_text, next_where},
    },
};

#[tokio::test]
async fn a_definition_gives_the_prompt_model_tools_skills_and_limits() {
    let world = World::new().await;
    world.configure("agent_dirs = [\"staff\"]\nmcp.shop.offer = \"on-demand\"");
    world.model.also_serve("cheap");
    let definition = "\u{feff}description: Looks orders up 查订单\nprompt: |\n  Be exact.\nmodel: cheap\ntools:\n  - shop__order_get\nskills: [summarise-thread]\nlimits: {steps: 2}\n";
    world.write("staff/Clerk.YML", definition.replace('\n', "\r\n"));
    script_agents(
        &world,
        delegates_tasks(json!([{"goal": "look", "agent": "clerk"}])),
        |_, request| calls("shop__order_get", json!({"id": request.results().len()})),
    );

    assert_eq!(world.ask("go").await, "I have the reports.");
    let (parent, clerk) =
        (requests_of(&world, None).remove(0), requests_of(&world, Some("look")).remove(0));
    assert!(parent.contains("Clerk: Looks orders up 查订单") && !parent.contains("Be exact."));
    assert_eq!((clerk.model.as_str(), &clerk.system), ("cheap", &parent.system));
    assert_has!(clerk.last_text(), "Be exact.", "The skill summarise-thread");
    assert!(clerk.tool_names().contains(&"shop__order_get"));
    assert_has!(reports(&world)[0]["error"], "all of its 2 steps");
}

#[tokio::test]
async fn a_fault_in_a_definition_is_an_error_at_the_start() {
    let faults = [
        ("tool: [a]", "unknown field `tool`"),
        ("tools: [send_files]", "`send_files` matches no tool"),
        ("needs_approval: [shpo__*]", "`shpo__*` matches no tool"),
        ("skills: [juggling]", "no skill `juggling`"),
        ("limits: {steps: 0}", "line 3"),
        ("tools: [clarify]", "may_ask: true"),
        ("name: main", "is taken"),
        ("tools: [unclosed", "line"),
    ];
    let world = World::new().await;
    for (line, cause) in faults {
        world.write(
            "agents/clerk.yaml",
            format!("description: A clerk\nprompt: Be exact.\n{line}\n"),
        );
        let started = world.run(&["serve"], "").await;
        assert!(!started.succeeded);
        assert_has!(started.stderr, "clerk.yaml", cause);
    }

    world.write(
        "agents/clerk.yaml",
        "description: A clerk\nprompt: Be exact.\nneeds_approval: [shop__order_craete]\n",
    );
    world.serve().await.logs("`shop__order_craete` matches no tool").await;
    world.model.respond_with(|_| answers("ok"));
    assert_has!(world.run(&["doctor"], "").await.stdout, "`shop__order_craete` matches no tool");
}

#[tokio::test]
async fn an_unknown_name_starts_nothing() {
    let world = World::new().await;
    script_agents(
        &world,
        delegates_tasks(json!([{"goal": "a"}, {"goal": "b", "agent": "nobody"}])),
        |_, _| answers("Done."),
    );

    assert_eq!(world.ask("go").await, "I am listening.");
    assert_has!(world.model.last_request().last_text(), "no subagent \"nobody\"");
    assert_eq!(world.model.requests().len(), 2);
}

#[tokio::test]
async fn a_subagent_whose_definition_was_taken_away_does_nothing_more() {
    let world = World::new().await;
    world.expect_epochs(2);
    world.write("agents/clerk.yaml", "description: A clerk\nprompt: Be exact.\n");
    script_agents(
        &world,
        delegates_tasks(json!([{"goal": "order", "agent": "clerk"}])),
        |_, request| does(request, orders_bolts()),
    );
    let bot = world.serve().await;
    let dm = world.slack.dm("mei", "go").await;
    let card = next_where(&world.slack, &dm, |post| post.text.contains("Asked by")).await;
    bot.kill().await;

    std::fs::remove_file(world.path("agents/clerk.yaml")).unwrap();
    let _bot = world.serve().await;
    world.slack.click("mei", &card, "Approve").await;
    await_text(&world.slack, &dm, "I have the reports.").await;
    assert_has!(reports(&world)[0]["error"], "no longer there");
    assert_eq!(world.shop.calls(), []);
}
