//! Tests that subagents run concurrently within their limits, and that only their reports reach the
//! parent.

use serde_json::json;

use super::{
    delegates, delegates_tasks, does, goal_of, live_card, reports, requests_of, script_agents,
    shows,
};
use crate::{
    approvals::orders_bolts,
    rig::{
        World, assert_has,
        chat::Chat,
        model::{Gate, answers, calls, fails},
        on_both_stores,
        platforms::{await_text, next_where},
    },
    settings::sets,
};

on_both_stores! {
    async fn three_finish_against_a_model_that_answers_only_when_all_have_asked(world) {
        let gate = Gate::new();
        let held = gate.clone();
        script_agents(world, delegates(&["north", "south", "west"]), move |goal, request| match request.results().len() {
            0 => calls("shop__supplier_search", json!({"filter": {"city": "SCRATCH"}})).held(&held),
            1 => calls("todo", json!({"todos": [{"id": "1", "content": "SCRATCH", "status": "completed"}]})),
            _ => answers(format!("The {goal} is cheap.")),
        });
        let _bots = (world.serve().await, world.serve().await);
        let spot = world.slack.mention("mei", "buying", "compare the suppliers, codeword PELICAN").await;

        world.model.wait_for_requests(4).await;
        gate.release();
        let card = live_card(&world.slack, &spot).await;
        assert_eq!(world.slack.next_post(&spot).await.text, "I have the reports.");
        shows(&world.slack, &spot, &card, &["done"; 3]).await;
        let (reports, parent) = (reports(world), requests_of(world, None));
        let keys: Vec<_> = reports[1].as_object().unwrap().keys().collect();
        assert_eq!(keys, ["goal", "success", "answer", "steps", "tool_calls", "tokens", "seconds"]);
        assert_eq!([&reports[1]["answer"], &reports[1]["steps"], &reports[1]["tool_calls"]], [&json!("The south is cheap."), &json!(3), &json!(2)]);
        assert!(parent.len() == 2 && !parent[1].contains("SCRATCH") && !parent[1].contains("receipt"));
        assert!(requests_of(world, Some("west")).iter().all(|it| it.contains("slack:U0MEI") && !it.contains("PELICAN") && !it.contains("north")));
        assert_eq!(world.slack.posts(&spot).len(), 2);
    }

    async fn three_run_at_a_time_and_one_that_waits_holds_no_slot(world) {
        let (first, rest) = (Gate::new(), Gate::new());
        let gates = (first.clone(), rest.clone());
        script_agents(world, delegates(&["order", "b", "c", "d", "e"]), move |goal, request| match goal {
            "order" => does(request, orders_bolts().held(&gates.0)),
            _ => answers("Fine.").held(&gates.1),
        });
        let _bots = (world.serve().await, world.serve().await);
        let chat = &world.slack;
        let spot = chat.mention("mei", "buying", "go").await;
        let card = live_card(chat, &spot).await;

        world.model.wait_for_requests(4).await;
        shows(chat, &spot, &card, &["running", "running", "running", "queued", "queued"]).await;
        first.release();
        let request = chat.next_post(&spot).await;
        assert_has!(request.text, "Asked by", "Through a subagent");
        shows(chat, &spot, &card, &["waiting", "running", "running", "running", "queued"]).await;
        chat.click("mei", &request, "Approve").await;
        shows(chat, &spot, &card, &["queued", "running", "running", "running", "queued"]).await;
        assert_eq!((world.shop.calls().len(), requests_of(world, Some("e")).len()), (0, 0));
        rest.release();
        await_text(chat, &spot, "I have the reports.").await;
        assert_eq!((world.shop.calls().len(), reports(world).len()), (1, 5));
    }

    async fn they_go_on_after_a_kill(world) {
        let gate = Gate::new();
        let held = gate.clone();
        script_agents(world, delegates(&["a", "b"]), move |goal, _| answers(goal).held(&held));
        let bot = world.serve().await;
        let spot = world.slack.mention("mei", "buying", "go").await;
        world.model.wait_for_requests(3).await;
        bot.kill().await;

        gate.release();
        let _bot = world.serve().await;
        await_text(&world.slack, &spot, "I have the reports.").await;
        assert!(reports(world).iter().map(|report| &report["answer"]).eq(["a", "b"]));
    }

    async fn a_result_reaches_its_thread_after_the_person_has_moved_on(world) {
        let gate = Gate::new();
        let held = gate.clone();
        script_agents(world, delegates(&["slow"]), move |_, _| answers("Found it.").held(&held));
        let _bot = world.serve().await;
        let chat = &world.slack;
        let spot = chat.mention("mei", "buying", "research this").await;
        gate.reached().await;

        chat.mention_in("mei", &spot, "meanwhile, hello").await;
        await_text(chat, &spot, "I am listening.").await;
        assert_has!(world.model.last_request().results()[0], "still at work");
        let elsewhere = chat.mention("mei", "general", "another matter").await;
        await_text(chat, &elsewhere, "I am listening.").await;
        gate.release();
        await_text(chat, &spot, "I have the reports.").await;
        assert_eq!((&reports(world)[0]["answer"], chat.posts(&elsewhere).len()), (&json!("Found it."), 1));
    }
}

#[tokio::test]
async fn new_lets_the_busy_ones_finish_and_stops_those_that_ask() {
    let (world, gate) = (World::new().await, Gate::new());
    let held = gate.clone();
    script_agents(&world, delegates(&["slow", "order"]), move |goal, request| match goal {
        "slow" => answers("Found it.").held(&held),
        _ => does(request, orders_bolts()),
    });
    let _bot = world.serve().await;
    let chat = &world.slack;
    let dm = chat.dm("mei", "go").await;
    let (card, request) = (live_card(chat, &dm).await, chat.next_post(&dm).await);

    chat.dm("mei", "!new").await;
    shows(chat, &dm, &card, &["running", "cancelled"]).await;
    chat.await_post(&dm, &request.id, &|post| post.text.contains("Withdrawn")).await;
    gate.release();
    await_text(chat, &dm, "I have the reports.").await;
    assert!(reports(&world).iter().map(|report| &report["goal"]).eq(["slow"]));
}

#[tokio::test]
async fn a_failure_and_a_spent_budget_spare_the_rest() {
    let world = World::new().await;
    script_agents(&world, delegates(&["broken", "endless", "fine"]), |goal, request| match goal {
        "broken" => fails(400, json!({"error": {"message": "no such parameter"}})),
        "endless" => calls("shop__order_get", json!({"id": request.results().len()})),
        _ => answers("Fine."),
    });

    assert_eq!(world.ask("go").await, "I have the reports.");
    let [broken, endless, fine] = &reports(&world)[..] else { panic!() };
    assert_has!(broken["error"], "no such parameter");
    assert_has!(endless["error"], "all of its 50 steps");
    assert_eq!([&broken["success"], &endless["success"], &fine["success"]], [false, false, true]);
}

#[tokio::test]
async fn a_subagent_has_the_persons_settings_and_workspace_and_a_long_answer_goes_to_a_file() {
    let world = World::new().await;
    world.model.script([sets("currency: eur")]);
    let task = json!([{"goal": "write", "context": "for the board"}]);
    script_agents(&world, delegates_tasks(task), |_, request| match request.results().len() {
        0 => calls("write_file", json!({"path": "notes.md", "content": "shared"})),
        _ => answers("A long line.\n".repeat(9_000)),
    });
    world.chat(&["go"]).await;
    assert_has!(
        requests_of(&world, Some("write"))[0].last_text(),
        "currency: EUR",
        "for the board"
    );

    let answer = reports(&world)[0]["answer"].as_str().unwrap().to_owned();
    let path = answer.rsplit_once("All of it is in the file ").unwrap().1.trim_end_matches(']');
    let reads = calls("read_file", json!({"path": "notes.md"}))
        .and_calls("read_file", json!({"path": path, "offset": 9_000}));
    world.model.script([reads]);
    world.chat(&["read"]).await;
    assert_has!(world.model.last_request().results()[2], "shared");
    assert_has!(world.model.last_request().results()[3], "A long line.");
}

#[tokio::test]
async fn only_an_orchestrator_delegates_further_and_only_as_deep_as_configured() {
    for (depth, role, reaches_bottom) in
        [(1, "orchestrator", false), (2, "worker", false), (2, "orchestrator", true)]
    {
        let world = World::new().await;
        world.configure(&format!("limits.subagent_depth = {depth}"));
        script_agents(
            &world,
            delegates_tasks(json!([{"goal": "middle", "role": role}])),
            |goal, request| match goal {
                "middle" => does(
                    request,
                    delegates_tasks(json!([{"goal": "bottom", "role": "orchestrator"}])),
                ),
                _ => answers("From the bottom."),
            },
        );

        assert_eq!(world.ask("go").await, "I have the reports.");
        assert_has!(
            reports(&world)[0]["answer"],
            if reaches_bottom { "From the bottom." } else { "may not use delegate_task" }
        );
        for request in world.model.requests() {
            let may_delegate =
                goal_of(&request).is_none_or(|goal| goal == "middle" && reaches_bottom);
            assert_eq!(request.tool_names().contains(&"delegate_task"), may_delegate);
        }
    }
}

#[tokio::test]
async fn a_call_that_waits_in_a_subagent_is_not_asked_for_twice() {
    let world = World::new().await;
    script_agents(&world, delegates(&["order"]), |_, request| does(request, orders_bolts()));
    let _bot = world.serve().await;
    let dm = world.slack.dm("mei", "order bolts").await;
    next_where(&world.slack, &dm, |post| post.text.contains("Asked by")).await;

    world
        .model
        .script([orders_bolts().and_calls("delegate_task", json!({"tasks": [{"goal": "order"}]}))]);
    world.slack.dm("mei", "hurry up").await;
    assert_eq!(world.slack.next_post(&dm).await.text, "I am listening.");
    assert_has!(world.model.last_request().results()[1], "was not made again");
    assert_has!(world.model.last_request().results()[2], "already at work");
}

#[tokio::test]
async fn the_parent_reads_the_reports_even_of_subagents_that_spent_its_whole_budget() {
    let world = World::new().await;
    world.configure("limits.tokens_per_run = 6000");
    script_agents(&world, delegates(&["endless", "fine"]), |goal, request| match goal {
        "endless" => calls("shop__order_get", json!({"id": request.results().len()})),
        _ => answers("Fine."),
    });

    assert_eq!(world.ask("go").await, "I have the reports.");
    assert_has!(reports(&world)[0]["error"], "6000 tokens");
}
