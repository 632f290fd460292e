//! Tests loop detection and run budgets: a run that makes no progress, or costs too much, stops by
//! itself and says so.

use std::{
    sync::atomic::{AtomicUsize, Ordering},
    time::Duration,
};

use serde_json::json;

use crate::rig::{
    World, assert_has,
    model::{Step, answers, calls},
    on_both_stores,
};

fn gets(id: usize) -> Step {
    calls("shop__order_get", json!({"id": id}))
}

fn at_each_step(world: &World, step: impl Fn(usize) -> Step + Send + Sync + 'static) {
    let next = AtomicUsize::new(0);
    world.model.respond_with(move |_| step(next.fetch_add(1, Ordering::Relaxed)));
}

/// The numbers of the requests that end with this word to the model.
fn requests_ending_with(world: &World, word: &str) -> Vec<usize> {
    let requests = world.model.requests();
    (1..=requests.len()).filter(|number| requests[number - 1].last_text().contains(word)).collect()
}

on_both_stores! {
    async fn one_successful_call_repeated_is_nudged_then_stopped_with_a_report_and_can_go_on(world) {
        at_each_step(world, |_| gets(1));
        let _bot = world.serve().await;
        let mei = world.slack.user("U0MEI");

        let thread = mei.mentions("C0GENERAL", "check order 1").await;
        let report = thread.next_message().await;
        assert_has!(report.text(), "same call", "Done: Look up an order × 5", "Left:");
        assert_eq!((requests_ending_with(world, "same call three times"), world.model.requests().len()), (vec![4], 5));

        world.model.script([answers("It has shipped.")]);
        let omar = world.slack.user("U0OMAR");
        omar.clicks(&report, "Continue").await;
        thread.next_ephemeral(&omar).await;
        mei.clicks(&report, "Continue").await;
        assert_eq!(thread.next_message().await.text(), "It has shipped.");
        assert!(thread.messages()[0].buttons().is_empty());
    }
}

#[tokio::test]
async fn going_back_and_forth_is_nudged_then_stopped() {
    let world = World::new().await;
    at_each_step(&world, |step| gets(step % 2));

    assert_has!(world.chat(&["compare"]).await, "back and forth", "[1] Continue");
    assert_eq!(
        (requests_ending_with(&world, "back and forth"), world.model.requests().len()),
        (vec![5], 6)
    );
}

#[tokio::test]
async fn the_same_error_from_different_calls_is_nudged_then_stopped() {
    let world = World::new().await;
    world.shop.answers(
        "order_get",
        json!({"isError": true, "content": [{"type": "text", "text": "locked"}]}),
    );
    at_each_step(&world, gets);

    assert_has!(world.chat(&["read them"]).await, "same error", "Done: nothing yet");
    assert_eq!(
        (requests_ending_with(&world, "same error three times"), world.model.requests().len()),
        (vec![4], 5)
    );
}

#[tokio::test]
async fn the_default_budget_is_ninety_steps_with_one_warning_near_the_end() {
    let world = World::new().await;
    at_each_step(&world, gets);

    assert_has!(world.chat(&["read them all"]).await, "all of its 90 steps", "× 90");
    assert_eq!(
        (requests_ending_with(&world, "nearly spent"), world.model.requests().len()),
        (vec![78], 90)
    );
}

#[tokio::test]
async fn tokens_and_money_are_budgeted_even_where_the_server_reports_no_usage() {
    let budgets = [
        ("limits.tokens_per_run = 5000", "5000 tokens"),
        ("limits.dollars_per_run = 0.05\nmodel.price = { input = 10.0, output = 10.0 }", "$0.05"),
    ];
    for (budget, report) in budgets {
        let world = World::new().await;
        world.configure(budget);
        at_each_step(&world, |step| gets(step).without_usage());

        assert_has!(world.chat(&["read them all"]).await, report);
        assert!((2..10).contains(&world.model.requests().len()));
    }
}

#[tokio::test]
async fn working_time_is_budgeted_and_a_slow_tool_is_cut_off() {
    let world = World::new().await;
    world.configure("limits = { seconds_per_run = 1, seconds_per_tool_call = 1 }");
    world.shop.hold("order_get");
    world.model.script([gets(1), answers("It is slow.")]);

    assert_has!(world.chat(&["read it", "1"]).await, "1 seconds of working time", "It is slow.");
    assert_has!(world.model.last_request().results()[0], "did not finish within 1 s");
    world.shop.was_told_to_cancel().await;
}

#[tokio::test]
async fn going_round_three_calls_is_stopped_too() {
    let world = World::new().await;
    at_each_step(&world, |step| gets(step % 3));

    assert_has!(world.chat(&["compare"]).await, "back and forth");
    assert_eq!(world.model.requests().len(), 8);
}

#[tokio::test]
async fn an_error_that_comes_between_successes_is_no_rut() {
    let world = World::new().await;
    let shop = world.shop.clone();
    at_each_step(&world, move |step| {
        shop.answers(
            "order_get",
            json!({"isError": step % 2 == 0, "content": [{"type": "text", "text": "?"}]}),
        );
        if step < 12 { gets(step) } else { answers("Six exist.") }
    });

    assert_eq!(world.ask("check twelve orders").await, "Six exist.");
}

#[tokio::test]
async fn a_stream_that_never_ends_is_stopped_when_the_working_time_is_spent() {
    let world = World::new().await;
    world.configure("limits.seconds_per_run = 3");
    world.model.respond_with(|_| answers("and so on ").then_repeats(Duration::from_millis(100)));
    let _bot = world.serve().await;
    let mei = world.slack.user("U0MEI");

    let dm = mei.dms("tell me everything").await;
    let report = dm.next_message().await;
    assert_has!(report.text(), "3 seconds of working time");
    world.model.wait_for_hang_ups(1).await;

    world.model.script([answers("That is all.")]);
    mei.clicks(&report, "Continue").await;
    assert_eq!(dm.next_message().await.text(), "That is all.");
}

#[tokio::test]
async fn a_summary_that_never_ends_is_stopped_too() {
    let world = World::new().await;
    world.model.respond_with(|request| match request.tools.is_empty() {
        true => answers("and so on ").then_repeats(Duration::from_millis(100)),
        false => answers("Noted."),
    });
    let facts: Vec<_> = (1..=12).map(|n| format!("fact {n}: {}", "detail ".repeat(150))).collect();
    world.chat(&facts).await;

    world.configure("limits.seconds_per_run = 3");
    assert_has!(world.chat(&["!compact"]).await, "3 seconds of working time");
    world.model.wait_for_hang_ups(1).await;
}

#[tokio::test]
async fn a_reply_that_ignores_the_output_limit_is_cut_short_in_every_format() {
    for api in ["chat", "responses", "anthropic"] {
        let world = World::new().await;
        world.configure(&format!("model = {{ api = {api:?}, max_output_tokens = 100 }}"));
        world
            .model
            .respond_with(|_| answers("and so on ".repeat(1_000)).then_repeats(Duration::ZERO));

        let answer = world.ask("tell me everything").await;
        assert!(answer.contains("Cut short") && answer.len() < 300_000, "{api}: {}", answer.len());
        assert_eq!(world.model.requests().len(), 1);
    }
}
