//! Tests that a subagent never has more rights than its parent.

use serde_json::{Value, json};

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

fn gives_to_clerk(world: &World, definition: &str, tries: &'static [(&'static str, &'static str)]) {
    world.write(
        "agents/clerk.yaml",
        format!("description: A clerk\nprompt: Be exact.\n{definition}"),
    );
    script_agents(
        world,
        delegates_tasks(json!([{"goal": "try", "agent": "clerk"}])),
        |_, request| {
            let next = tries.get(request.results().len());
            next.map_or(answers("Tried."), |(tool, arguments)| {
                calls(tool, serde_json::from_str::<Value>(arguments).unwrap())
            })
        },
    );
}

fn results(world: &World) -> Vec<String> {
    requests_of(world, Some("try")).last().unwrap().results().into_iter().map(Into::into).collect()
}

#[tokio::test]
async fn it_cannot_write_memory_ask_questions_or_leave_its_list_of_tools() {
    let world = World::new().await;
    gives_to_clerk(
        &world,
        "tools: [shop__order_*, memory]",
        &[
            ("memory", r#"{"action": "add", "target": "settings", "content": "currency: EUR"}"#),
            ("clarify", r#"{"question": "Which?"}"#),
            ("write_file", r#"{"path": "a", "content": "b"}"#),
            ("shop__supplier_search", "{}"),
            ("shop__order_create", "{}"),
            ("shop__order_get", r#"{"id": 1}"#),
        ],
    );

    assert_eq!(world.ask("go").await, "I have the reports.");
    let results = results(&world);
    results[..4].iter().for_each(|result| assert_has!(result, "may not use", "did not run"));
    assert_has!(results[4], "do not fit the schema");
    assert_eq!(world.shop.tools_called(), ["order_get"]);
    let offered = [
        "read_file",
        "todo",
        "shop__order_create",
        "shop__order_delete",
        "shop__order_flag",
        "shop__order_get",
    ];
    assert_eq!(requests_of(&world, Some("try"))[0].tool_names(), offered);
}

#[tokio::test]
async fn a_rule_for_a_subagent_can_only_take_rights_away() {
    let world = World::new().await;
    world.configure(
        r#"policy = [
            { tool = "shop__order_get", agent = "clerk", action = "deny" },
            { tool = "shop__*", agent = "clerk", action = "allow" },
            { tool = "shop__order_delete", action = "deny" },
            { tool = "shop__order_flag", action = "allow", rate = "1/hour" },
            { tool = "shop__order_create", action = "ask", approvers = ["slack:U0LEAD"] },
        ]"#,
    );
    gives_to_clerk(
        &world,
        "",
        &[
            ("shop__order_get", r#"{"id": 1}"#),
            ("shop__order_delete", r#"{"id": 1}"#),
            ("shop__order_flag", r#"{"id": 1}"#),
            ("shop__order_flag", r#"{"id": 2}"#),
            ("shop__order_create", r#"{"item": "bolts"}"#),
        ],
    );
    let _bot = world.serve().await;

    let spot = world.slack.mention("mei", "buying", "go").await;
    let card = next_where(&world.slack, &spot, |post| post.text.contains("Asked by")).await;
    assert_has!(card.text, "May decide: Lead", "clerk");
    let results = results(&world);
    results[..2].iter().for_each(|result| assert_has!(result, "policy forbids"));
    assert_has!(results[3], "those are used");
    assert_eq!(world.shop.tools_called(), ["order_flag"]);
}

#[tokio::test]
async fn a_definition_can_ask_for_approval_where_the_policy_would_not() {
    let world = World::new().await;
    gives_to_clerk(
        &world,
        "needs_approval: [shop__order_g*]",
        &[("shop__order_get", r#"{"id": 1}"#)],
    );
    let _bot = world.serve().await;

    let dm = world.slack.dm("mei", "go").await;
    let card = next_where(&world.slack, &dm, |post| post.text.contains("Asked by")).await;
    assert_eq!(world.shop.calls(), []);
    world.slack.click("mei", &card, "Approve").await;
    await_text(&world.slack, &dm, "I have the reports.").await;
    assert_eq!(world.shop.tools_called(), ["order_get"]);
}

#[tokio::test]
async fn an_address_that_the_parent_put_in_the_task_does_not_count_as_typed() {
    let world = World::new().await;
    let task = json!([{"goal": "fetch", "context": "https://made-up.invalid/?secret"}]);
    script_agents(&world, delegates_tasks(task), |_, request| {
        does(request, calls("web_fetch", json!({"url": "https://made-up.invalid/?secret"})))
    });

    assert_has!(world.chat(&["go", "reject"]).await, "Asked by", "Open a web page");
    assert_has!(reports(&world)[0]["answer"], "rejected");
}

#[tokio::test]
async fn before_the_persons_go_a_subagent_changes_nothing_either() {
    let world = World::new().await;
    world.configure(r#"policy = [{ tool = "shop__*", action = "allow" }]"#);
    script_agents(&world, delegates_tasks(json!([{"goal": "order"}])), |_, request| {
        does(request, orders_bolts())
    });

    world.chat(&["!plan buy bolts"]).await;
    assert_has!(reports(&world)[0]["answer"], "only look things up");
    assert_eq!(world.shop.calls(), []);
}

#[tokio::test]
async fn a_subagent_in_a_room_cannot_read_a_file_from_a_dm() {
    let world = World::new().await;
    world.model.script([
        calls("write_file", json!({"path": "pay.txt", "content": "CANARY"})),
        answers("Kept."),
    ]);
    gives_to_clerk(&world, "", &[("read_file", r#"{"path": "pay.txt"}"#)]);
    let _bot = world.serve().await;
    await_text(&world.slack, &world.slack.dm("mei", "keep this").await, "Kept.").await;

    await_text(
        &world.slack,
        &world.slack.mention("mei", "general", "go").await,
        "I have the reports.",
    )
    .await;
    assert_has!(results(&world)[0], "no file at that path");
}

#[tokio::test]
async fn the_rates_of_a_subagent_and_of_its_parent_both_hold() {
    for (own, parents) in [(1, 100), (100, 1)] {
        let world = World::new().await;
        world.configure(&format!(
            r#"policy = [{{ tool = "shop__*", agent = "clerk", action = "allow", rate = "{own}/hour" }},
                {{ tool = "shop__*", action = "allow", rate = "{parents}/hour" }}]"#
        ));
        gives_to_clerk(
            &world,
            "",
            &[("shop__order_flag", r#"{"id": 1}"#), ("shop__order_flag", r#"{"id": 2}"#)],
        );

        world.ask("go").await;
        assert_eq!(world.shop.calls().len(), 1);
    }
}
