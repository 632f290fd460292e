//! Tests the terminal commands `ask` and `chat`.

use crate::{
    approvals::orders_bolts,
    rig::{World, assert_has, model::answers, on_both_stores},
};

on_both_stores! {
    async fn chat_goes_on_where_it_left_off_with_its_open_card(world) {
        world.model.script([orders_bolts(), answers("Ordered.")]);

        assert_has!(world.chat(&["order bolts"]).await, "Place a purchase order", "[1] Approve  [2] Reject");
        assert_eq!(world.shop.calls(), []);
        assert_has!(world.chat(&["approve"]).await, "Place a purchase order", "Approved by", "Ordered.");
        assert_eq!(world.shop.calls().len(), 1);
    }

    async fn asks_that_start_together_beside_a_server_each_get_their_own_answer(world) {
        world.model.respond_with(|request| answers(request.last_text().lines().last().unwrap().to_uppercase()));

        let (_bot, one, two) = tokio::join!(world.serve(), world.ask("one"), world.ask("two"));
        assert_eq!([one, two], ["ONE", "TWO"]);
    }
}

#[tokio::test]
async fn ask_prints_one_answer_and_nothing_else() {
    let world = World::new().await;
    world.model.script([orders_bolts().saying("Let me see."), answers("Ordered.\x1b[2J")]);

    let asked = world.run(&["ask", "order bolts"], "y\r\n").await;
    assert!(asked.succeeded);
    assert_eq!(asked.stdout, "Ordered.[2J\n");
    assert_has!(asked.stderr, "Place a purchase order", "Approved by");
}

#[tokio::test]
async fn ask_with_nobody_to_approve_runs_nothing_and_fails() {
    let world = World::new().await;
    world.model.script([orders_bolts()]);

    let asked = world.run(&["ask", "order bolts"], "").await;
    assert!(!asked.succeeded && asked.stdout.is_empty());
    assert_has!(asked.stderr, "got no decision", "Approve, Reject");
    assert_eq!(world.shop.calls(), []);
    assert_eq!(
        world.database.texts("SELECT id FROM approvals WHERE closed_at IS NULL").await,
        [""; 0]
    );
}

#[tokio::test]
async fn a_form_is_asked_one_field_after_another() {
    let world = World::new().await;
    let form = serde_json::json!({"question": "Details?", "fields": ["Quantity", {"name": "Speed", "options": ["Slow", "Fast"]}]});
    world.model.script([crate::rig::model::calls("clarify", form), answers("Thanks.")]);

    assert_eq!(world.run(&["ask", "order bolts"], "1\n2\n").await.stdout, "Thanks.\n");
    assert_has!(world.model.last_request().last_text(), r#"{"Quantity":"1","Speed":"Fast"}"#);
}

#[tokio::test]
async fn words_that_are_none_of_a_fields_options_are_left_for_the_model_to_judge() {
    let world = World::new().await;
    let form = serde_json::json!({"question": "Where?", "fields": [{"name": "Stage", "options": ["dev", "prod"]}, "Why"]});
    world.model.script([crate::rig::model::calls("clarify", form), answers("Noon.")]);

    assert_has!(world.chat(&["deploy", "never mind, what time is it?"]).await, "Noon.");
    assert_has!(world.model.last_request().results()[0], "did not use the card");
}

#[tokio::test]
async fn a_choice_goes_to_a_request_and_not_to_an_older_card_that_only_shows_something() {
    let world = World::new().await;
    world.expect_epochs(2);
    let saves = crate::personal_skills::saves("tally", "Counts", "Count.");
    world.model.script([saves, answers("Saved."), orders_bolts(), answers("Ordered.")]);

    let shown = world.chat(&["keep that", "y", "!skills view tally", "order bolts", "1"]).await;
    assert_has!(shown, "Use everywhere", "Ordered.");
    assert!(!shown.contains("in every room"), "{shown}");
}

#[tokio::test]
async fn a_misplaced_key_and_a_budget_that_cannot_count_are_explained() {
    let world = World::new().await;
    world.configure("limits.dollars_per_day = 1");
    let checked = world.run(&["doctor"], "").await;
    assert!(!checked.succeeded);
    assert_has!(checked.stdout, "has no `price`");

    world.write("teamhand.toml", "[model]\nname = 'any'\nsecret_key = 'a key of some length'");
    assert_has!(world.run(&["ask", "hi"], "").await.stderr, "above the first section");
    world.write("teamhand.toml", "http.public_url = 'https://a.example'\n[http]");
    assert_has!(world.run(&["ask", "hi"], "").await.stderr, "Write each key and each section once");
}
