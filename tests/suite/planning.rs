//! Tests planning: the model keeps a plan through a tool, and the person sees it as one checklist.

use serde_json::json;

use crate::{
    approvals::orders_bolts,
    rig::{
        World, assert_has,
        model::{Step, answers, calls},
        on_both_stores,
    },
};

fn plans() -> Step {
    calls(
        "todo",
        json!({"todos": [
            {"id": "1", "content": "Compare <!channel> prices", "status": "in_progress"},
            {"id": "2", "content": "Order bolts", "status": "pending"},
        ]}),
    )
}

fn completes(id: &str) -> Step {
    calls("todo", json!({"merge": true, "todos": [{"id": id, "status": "completed"}]}))
}

on_both_stores! {
    async fn the_checklist_is_one_message_that_updates_in_place(world) {
        world.model.script([plans(), completes("1"), completes("2"), answers("Done.")]);
        let _bot = world.serve().await;

        let thread = world.slack.user("U0MEI").mentions("C0BUYING", "buy bolts").await;
        thread.next_message_where(|message| message.text() == "Done.").await;
        let [checklist, _answer] = &thread.messages()[..] else { panic!("expected a checklist and an answer") };
        assert_has!(checklist.text(), "✓ Compare", "✓ Order bolts");
        assert!(!checklist.raw()["text"].as_str().unwrap().contains("<!channel>"));
        assert_has!(world.model.last_request().results()[1], r#""status":"completed""#, r#""Order bolts","status":"pending""#);
    }

    async fn plan_changes_nothing_until_go_even_across_a_restart(world) {
        world.configure(r#"policy = [{ tool = "*", action = "allow" }]"#);
        world.model.script([plans(), orders_bolts(), answers("Two steps."), orders_bolts(), completes("1"), completes("2"), answers("Ordered.")]);
        let bot = world.serve().await;
        let mei = world.slack.user("U0MEI");

        let dm = mei.dms("!plan buy bolts").await;
        let card = dm.next_message_where(|message| !message.buttons().is_empty()).await;
        assert_eq!(card.buttons(), ["Go", "Cancel"]);
        assert_eq!(world.shop.calls(), []);
        bot.kill().await;

        let _bot = world.serve().await;
        mei.clicks(&card, "Go").await;
        assert_eq!(dm.next_message().await.text(), "Ordered.");
        assert_eq!(world.shop.tools_called(), ["order_create"]);
        assert_has!(dm.messages()[0].text(), "✓ Order bolts");
    }
}

#[tokio::test]
async fn a_cancelled_plan_is_closed_without_a_model_call() {
    let world = World::new().await;
    world.model.script([plans(), answers("Two steps."), answers("Hello.")]);

    assert_has!(world.chat(&["!plan buy bolts", "cancel", "hi"]).await, "✕ Order bolts", "Hello.");
    let request = world.model.last_request();
    assert!(request.contains("cancelled that plan") && !request.last_text().contains("Plan first"));
}

#[tokio::test]
async fn ending_with_open_items_earns_one_reminder_and_later_requests_pay_nothing() {
    let world = World::new().await;
    world.model.script([
        plans(),
        completes("1"),
        answers("Too early."),
        answers("The shop is closed."),
        answers("Hello."),
    ]);

    let shown = world.chat(&["buy bolts", "hi"]).await;
    assert!(
        shown.ends_with("The shop is closed.\nHello.\n") && !shown.contains("Too early."),
        "{shown}"
    );
    let requests = world.model.requests();
    assert_has!(requests[3].last_text(), "still open: Order bolts.");
    assert_eq!(requests.len(), 5);
}

#[tokio::test]
async fn an_answer_written_beside_the_last_tick_or_held_back_for_a_reminder_is_not_lost() {
    let world = World::new().await;
    let report = "The full report: bolts cost 42.";
    world.model.script([
        plans(),
        completes("1"),
        completes("2").saying(report),
        answers("See above."),
    ]);
    assert_eq!(world.ask("report").await, format!("{report}\n\nSee above."));

    world.model.script([plans(), answers(report), crate::recovery::error(400, "bad")]);
    assert_has!(world.chat(&["report"]).await, report, "refused the request");
}

#[tokio::test]
async fn continue_does_not_revive_a_plan_that_the_person_stopped() {
    let world = World::new().await;
    let empty = crate::rig::model::empty;
    world.model.script([plans(), answers("Two steps."), empty(), empty(), answers("Sunny.")]);

    assert!(
        world
            .chat(&["!plan buy bolts", "!stop", "weather?", "continue"])
            .await
            .ends_with("Sunny.\n")
    );
}
