//! Tests crash recovery: whenever the process is killed, nothing is lost and nothing is done twice.

use nix::sys::signal::Signal;
use serde_json::json;

use crate::{
    approvals::orders_bolts,
    rig::{
        World, assert_has,
        model::{Gate, answers, calls},
        on_both_stores,
    },
};

const ALL_ALLOWED: &str = r#"policy = [{ tool = "*", action = "allow" }]"#;

on_both_stores! {
    async fn killed_just_after_acknowledging_it_answers_after_the_restart(world) {
        let gate = Gate::new();
        let held = gate.clone();
        world.model.respond_with(move |_| answers("Here I am.").held(&held));
        let bot = world.serve().await;

        let thread = world.slack.user("U0MEI").mentions("C0GENERAL", "are you there?").await;
        bot.kill().await;
        assert!(thread.messages().is_empty());
        gate.release();

        let _bot = world.serve().await;
        assert_eq!(thread.next_message().await.text(), "Here I am.");
        world.settled().await;
        assert_eq!(thread.messages().len(), 1);
    }

    async fn killed_with_an_approval_open_two_clicks_after_the_restart_run_the_call_once(world) {
        world.model.script([orders_bolts(), answers("Ordered.")]);
        let bot = world.serve().await;
        let mei = world.slack.user("U0MEI");
        let thread = mei.mentions("C0BUYING", "order bolts").await;
        let card = thread.next_message().await;
        bot.kill().await;

        let _bot = world.serve().await;
        mei.clicks(&card, "Approve").await;
        mei.clicks(&card, "Approve").await;
        assert_eq!(thread.next_message().await.text(), "Ordered.");
        assert_has!(thread.next_ephemeral(&mei).await.text(), "already closed");
        world.settled().await;
        assert_eq!(world.shop.tools_called(), ["order_create"]);
        assert_eq!(thread.messages().len(), 2);
    }

    async fn killed_after_a_side_effect_a_person_decides_and_nothing_repeats_it(world) {
        world.configure(ALL_ALLOWED);
        world.model.script([orders_bolts(), orders_bolts()]);
        world.shop.hold("order_create");
        let bot = world.serve().await;
        let mei = world.slack.user("U0MEI");
        let thread = mei.mentions("C0BUYING", "order bolts").await;
        world.shop.called(1).await;
        bot.kill().await;
        world.shop.release("order_create");

        let _bot = world.serve().await;
        let card = thread.next_message().await;
        assert_eq!(card.buttons(), ["Run again", "It was done", "Skip", "Details"]);
        mei.clicks(&card, "Skip").await;

        // The model tries the same call again, which the policy alone would let through.
        assert_eq!(thread.next_message().await.buttons(), ["Approve", "Reject", "Edit", "Details"]);
        assert_eq!(world.shop.calls().len(), 1);
    }

    async fn killed_in_a_call_that_is_safe_to_repeat_it_runs_again(world) {
        world.configure(ALL_ALLOWED);
        world.model.script([calls("shop__order_flag", json!({"id": 1})), answers("Flagged.")]);
        world.shop.hold("order_flag");
        let bot = world.serve().await;
        let dm = world.slack.user("U0MEI").dms("flag order 1").await;
        world.shop.called(1).await;
        bot.kill().await;
        world.shop.release("order_flag");

        let _bot = world.serve().await;
        assert_eq!(dm.next_message().await.text(), "Flagged.");
        assert_eq!(world.shop.tools_called(), ["order_flag", "order_flag"]);
    }

    async fn killed_while_sending_the_answer_arrives_once_without_asking_the_model_again(world) {
        world.model.script([answers("Stored first.")]);
        let bot = world.serve().await;
        let hold = world.slack.hold("chat.postMessage");
        let thread = world.slack.user("U0MEI").mentions("C0GENERAL", "hi").await;
        hold.reached().await;
        bot.kill().await;
        hold.release();

        world.slack.lose_next_response("chat.postMessage");
        let _bot = world.serve().await;
        assert_eq!(thread.next_message().await.text(), "Stored first.");
        world.settled().await;
        assert_eq!((thread.messages().len(), world.model.requests().len()), (1, 1));
    }

    async fn a_worker_that_was_only_paused_can_no_longer_act(world) {
        world.configure(ALL_ALLOWED);
        let gate = Gate::new();
        world.model.script([orders_bolts().held(&gate), answers("From the second worker.")]);
        let paused = world.serve().await;
        let dm = world.slack.user("U0MEI").dms("order bolts").await;
        gate.reached().await;
        world.pause_between_writes(&paused).await;

        let _second = world.serve().await;
        assert_eq!(dm.next_message().await.text(), "From the second worker.");
        gate.release();
        paused.signal(Signal::SIGCONT);
        paused.logs("another worker has taken over").await;
        world.settled().await;
        assert_eq!(world.shop.calls(), []);
        assert_eq!(dm.messages().len(), 1);
    }

    async fn a_run_that_loses_three_workers_in_a_row_is_stopped_with_a_notice(world) {
        let never = Gate::new();
        world.model.script([(); 3].map(|()| answers("Lost.").held(&never)));
        let mut bot = world.serve().await;
        let dm = world.slack.user("U0MEI").dms("the question that kills").await;
        for attempt in 1..=3 {
            world.model.wait_for_requests(attempt).await;
            bot.kill().await;
            bot = world.serve().await;
        }

        assert_has!(dm.next_message().await.text(), "lost three times");
        assert_eq!(world.model.requests().len(), 3);
    }

    async fn sigterm_lets_a_side_effect_finish_and_hands_the_run_over(world) {
        world.configure(ALL_ALLOWED);
        // Were the lease not given back, the next process would have to wait for it.
        world.configure("store.lease_seconds = 600");
        world.model.script([orders_bolts(), answers("Ordered.")]);
        world.shop.hold("order_create");
        let bot = world.serve().await;
        let dm = world.slack.user("U0MEI").dms("order bolts").await;
        world.shop.called(1).await;

        bot.signal(Signal::SIGTERM);
        bot.logs("stopping").await;
        world.shop.release("order_create");
        assert!(bot.exits().await);

        let _bot = world.serve().await;
        assert_eq!(dm.next_message().await.text(), "Ordered.");
        assert_eq!(world.shop.calls().len(), 1);
    }
}

#[tokio::test]
async fn a_side_effect_cut_off_by_a_dying_server_runs_again_only_on_a_click() {
    let world = World::new().await;
    world.configure(ALL_ALLOWED);
    world.model.script([orders_bolts(), answers("Ordered after all.")]);
    world.shop.dies_in("order_create");
    let _bot = world.serve().await;
    let mei = world.slack.user("U0MEI");

    let card = mei.dms("order bolts").await.next_message().await;
    assert_eq!(world.shop.calls().len(), 1);
    world.shop.answers("order_create", crate::rig::shop::text("order 9"));
    mei.clicks(&card, "Run again").await;

    assert_eq!(mei.dm().next_message().await.text(), "Ordered after all.");
    assert_has!(world.model.last_request().last_text(), "order 9");
    assert_eq!(world.shop.calls().len(), 2);
}

#[tokio::test]
async fn a_side_effect_that_times_out_is_put_to_the_person() {
    let world = World::new().await;
    world.configure(ALL_ALLOWED);
    world.configure("limits.seconds_per_tool_call = 1");
    world.model.script([orders_bolts(), answers("Good.")]);
    world.shop.hold("order_create");

    assert_has!(world.chat(&["order bolts", "It was done"]).await, "Outcome unknown", "Good.");
    assert_has!(world.model.last_request().last_text(), "confirms that it took effect");
    assert_eq!(world.shop.calls().len(), 1);
}

#[tokio::test]
async fn an_answer_that_met_a_revoked_token_is_sent_once_the_token_is_mended() {
    let world = World::new().await;
    world.model.script([answers("Kept.")]);
    let bot = world.serve().await;

    world.slack.fail_next("chat.postMessage", 1, "token_revoked");
    let dm = world.slack.user("U0MEI").dms("hi").await;
    assert!(!bot.exits().await);
    let _bot = world.serve().await;
    assert_eq!(dm.next_message().await.text(), "Kept.");
}

#[tokio::test]
async fn an_answer_waits_out_slacks_failures_and_one_that_cannot_be_posted_comes_by_dm() {
    let world = World::new().await;
    world.model.script([answers("Late."), answers("Elsewhere.")]);
    let _bot = world.serve().await;
    let mei = world.slack.user("U0MEI");

    world.slack.fail_next("chat.postMessage", 2, "internal_error");
    assert_eq!(mei.mentions("C0GENERAL", "one").await.next_message().await.text(), "Late.");

    world.slack.fail_next("chat.postMessage", 2, "is_archived");
    mei.mentions("C0OLD", "two").await;
    assert_eq!(mei.dm().next_message().await.text(), "Elsewhere.");
    assert_has!(mei.dm().next_message().await.text(), "could not post", "archived");
}

#[tokio::test]
async fn a_servers_own_time_out_is_an_unknown_outcome_and_nobody_is_told_that_it_did_not_run() {
    let world = World::new().await;
    world.configure(ALL_ALLOWED);
    world.shop.fails_in("order_create", -32001);
    world.model.script([orders_bolts(), orders_bolts(), answers("Left alone.")]);

    assert_has!(
        world.chat(&["order bolts", "skip", "reject"]).await,
        "may already have taken effect",
        "Left alone."
    );
    assert_has!(
        world.model.last_request().last_text(),
        "did not run again",
        "may have taken effect"
    );
    assert_eq!(world.shop.calls().len(), 1);
}
