//! Tests approvals: a risky tool call runs only after the right people click, and only once.

mod batch_crashes;
pub mod batches;
mod completing;
mod editing;
mod ordering;
mod routing;
mod waiting;
mod wording;

use serde_json::json;

use crate::rig::{
    World, assert_has,
    chat::Post,
    model::{Step, answers, calls},
    on_both_stores,
    slack::Message,
};

pub fn orders_bolts() -> Step {
    calls("shop__order_create", json!({"item": "bolts"}))
}

/// The code of a request, from its card's first button.
pub fn code_in(card: &Post) -> String {
    card.controls[0].value.split(':').nth(1).unwrap().to_owned()
}

pub fn code_in_message(card: &Message) -> String {
    card.raw().to_string().split_once("\"decide:").unwrap().1[..10].to_owned()
}

const LEAD_APPROVES: &str =
    r#"policy = [{ tool = "shop__order_*", action = "ask", approvers = ["slack:U0LEAD"] }]"#;

on_both_stores! {
    async fn reject_runs_nothing_tells_the_model_and_shows_who_decided(world) {
        world.configure(LEAD_APPROVES);
        world.model.script([orders_bolts(), answers("Cancelled.")]);
        let _bot = world.serve().await;

        let thread = world.slack.user("U0MEI").mentions("C0BUYING", "order bolts").await;
        let card = thread.next_message().await;
        world.slack.user("U0LEAD").clicks(&card, "Reject").await;

        assert_eq!(thread.next_message().await.text(), "Cancelled.");
        assert_has!(world.model.last_request().last_text(), "Lead", "rejected", "did not run");
        assert_has!(thread.edited(&card, |card| card.buttons().is_empty()).await.text(), "Rejected by <@U0LEAD>");
        assert_eq!(world.shop.calls(), []);
    }

    async fn a_click_by_somebody_who_is_no_approver_changes_nothing_and_they_are_told_why(world) {
        world.configure(LEAD_APPROVES);
        world.model.script([orders_bolts(), answers("Ordered.")]);
        let _bot = world.serve().await;
        let [mei, omar, lead] = ["U0MEI", "U0OMAR", "U0LEAD"].map(|id| world.slack.user(id));
        let thread = mei.mentions("C0BUYING", "order bolts").await;
        let card = thread.next_message().await;

        for label in ["Approve", "Reject"] {
            omar.clicks(&card, label).await;
            assert_has!(thread.next_ephemeral(&omar).await.text(), "not one of the people", "still open");
        }
        mei.clicks(&card, "Approve").await;
        assert_has!(thread.next_ephemeral(&mei).await.text(), "your own request");
        lead.clicks_forged(&card, "Approve", "decide:0000000000:approve").await;
        assert_has!(thread.next_ephemeral(&lead).await.text(), "no longer valid");
        world.settled().await;
        assert_eq!(thread.messages()[0].buttons(), ["Approve", "Reject", "Edit", "Details"]);
        assert_eq!(world.shop.calls(), []);

        lead.clicks(&card, "Approve").await;
        assert_eq!(thread.next_message().await.text(), "Ordered.");
    }

    async fn a_quorum_takes_that_many_different_approvers(world) {
        world.configure(r#"policy = [{ tool = "shop__*", action = "ask", approvers = ["slack:U0LEAD", "slack:U0CFO"], quorum = 2 }]"#);
        world.model.script([orders_bolts(), answers("Ordered.")]);
        let _bot = world.serve().await;
        let lead = world.slack.user("U0LEAD");
        let thread = world.slack.user("U0MEI").mentions("C0BUYING", "order bolts").await;
        let card = thread.next_message().await;

        lead.clicks(&card, "Approve").await;
        lead.clicks(&card, "Approve").await;
        assert_has!(thread.next_ephemeral(&lead).await.text(), "already counted");
        world.settled().await;
        assert_eq!(world.shop.calls(), []);

        world.slack.user("U0CFO").clicks(&card, "Approve").await;
        assert_eq!(thread.next_message().await.text(), "Ordered.");
        assert_has!(thread.messages()[0].text(), "Approved by <@U0LEAD>, <@U0CFO>");
    }

    async fn fifty_clicks_that_reach_two_processes_at_once_decide_once(world) {
        world.configure(r#"policy = [{ tool = "shop__*", action = "ask", approvers = ["slack:U0LEAD", "slack:U0CFO", "slack:U0COO"], quorum = 2 }]"#);
        world.model.script([orders_bolts(), answers("Ordered.")]);
        let _bots = (world.serve().await, world.serve().await);
        let thread = world.slack.user("U0MEI").mentions("C0BUYING", "order bolts").await;
        let card = thread.next_message().await;

        let approvers = ["U0LEAD", "U0CFO", "U0COO"].map(|id| world.slack.user(id));
        let clicks = approvers.iter().cycle().take(50).map(|it| it.clicks(&card, "Approve").into_future());
        futures::future::join_all(clicks).await;
        assert_eq!(thread.next_message().await.text(), "Ordered.");
        world.settled().await;
        assert_eq!(world.shop.tools_called(), ["order_create"]);
        assert_eq!(thread.messages().len(), 2);
        let voters = world.database.texts("SELECT actor FROM audit WHERE act = 'approve'").await;
        assert!(matches!(&voters[..], [first, second] if first != second), "{voters:?}");
        assert_eq!(world.events("decided").await.len(), 1);
    }

    async fn a_forged_foreign_or_stale_button_does_nothing(world) {
        world.configure(LEAD_APPROVES);
        world.model.respond_with(|request| if request.last_text().ends_with("order bolts") { orders_bolts() } else { answers("No.") });
        let _bot = world.serve().await;
        let [mei, omar, lead] = ["U0MEI", "U0OMAR", "U0LEAD"].map(|id| world.slack.user(id));
        let thread = mei.mentions("C0BUYING", "order bolts").await;
        let stale = thread.next_message().await;
        lead.clicks(&stale, "Reject").await;
        thread.next_message().await;
        let card = mei.mentions("C0BUYING", "order bolts").await.next_message().await;
        let code = code_in_message(&card);

        lead.clicks(&stale, "Approve").await;
        for value in ["approve", "allow_here", "edit"].map(|choice| format!("decide:{code}:{choice}")) {
            omar.clicks_forged(&stale, "Approve", &value).await;
        }
        for choice in ["allow_here", "run_again", "signed_in", "expired", "approve:approve", "APPROVE"] {
            lead.clicks_forged(&card, "Approve", &format!("decide:{code}:{choice}")).await;
        }
        for value in [&code, ":::", "retry:x:1:0", "edit:x:99999999999999999999", "stop:1:' OR '1'='1"] {
            lead.clicks_forged(&card, "Approve", value).await;
        }
        world.settled().await;
        assert_eq!(world.shop.calls(), []);
        assert_eq!(world.database.texts("SELECT id FROM approvals WHERE closed_at IS NULL").await, [code]);
    }

    async fn the_person_can_keep_talking_while_a_request_is_open(world) {
        world.model.script([orders_bolts(), orders_bolts(), answers("Still waiting."), answers("Ordered.")]);
        let _bot = world.serve().await;
        let mei = world.slack.user("U0MEI");
        let card = mei.dms("order bolts").await.next_message().await;

        assert_eq!(mei.dms("any news?").await.next_message().await.text(), "Still waiting.");
        let request = world.model.last_request();
        assert_has!(request.results()[0], "No result yet");
        assert_has!(request.results()[1], "already waits");

        mei.clicks(&card, "Approve").await;
        assert_eq!(mei.dm().next_message().await.text(), "Ordered.");
        assert_has!(world.model.last_request().last_text(), "shop__order_create", "receipt 1");
        assert_eq!(world.shop.calls().len(), 1);
    }

    async fn new_withdraws_an_open_request(world) {
        world.model.script([orders_bolts()]);
        let _bot = world.serve().await;
        let mei = world.slack.user("U0MEI");
        let dm = mei.dms("order bolts").await;
        let card = dm.next_message().await;

        mei.dms("!new").await.next_message().await;
        assert_has!(dm.edited(&card, |card| card.buttons().is_empty()).await.text(), "Withdrawn");
        mei.clicks(&card, "Approve").await;
        assert_has!(dm.next_message().await.text(), "already closed");
        assert_eq!(world.shop.calls(), []);
    }
}

#[tokio::test]
async fn an_approver_who_cannot_see_the_dm_gets_the_call_and_nothing_else() {
    let world = World::new().await;
    world.configure(LEAD_APPROVES);
    world.model.script([orders_bolts(), answers("Ordered.")]);
    let _bot = world.serve().await;
    let (mei, lead) = (world.slack.user("U0MEI"), world.slack.user("U0LEAD"));

    let own_card = mei.dms("order bolts for the surprise party").await.next_message().await;
    let copy = lead.dm().next_message().await;
    assert_has!(own_card.text(), "surprise party");
    assert_eq!(copy.text(), own_card.text().replace(": “order bolts for the surprise party”", ""));
    lead.clicks(&copy, "Approve").await;

    assert_eq!(mei.dm().next_message().await.text(), "Ordered.");
    world.settled().await;
    let [copy] = &lead.dm().messages()[..] else {
        panic!("the approver should have only the card")
    };
    assert!(copy.buttons().is_empty() && !copy.text().contains("party"));
}

#[tokio::test]
async fn the_first_rule_that_matches_decides() {
    let world = World::new().await;
    world.configure(r#"policy = [{ tool = "*_delete", action = "deny" }, { tool = "shop__*", action = "allow" }]"#);
    world.model.script([
        calls("Shop__Order-Delete", json!({"id": 1})),
        orders_bolts(),
        answers("Half done."),
    ]);

    assert_eq!(world.ask("replace order 1").await, "Half done.");
    assert_eq!(world.shop.tools_called(), ["order_create"]);
    let request = world.model.last_request();
    assert_has!(request.results()[0], "policy forbids shop__order_delete");
    assert!(!request.tool_names().contains(&"shop__order_delete"));
}

#[tokio::test]
async fn policy_and_access_are_checked_again_when_an_approved_call_runs() {
    let changes = [
        (r#"policy = [{ tool = "shop__order_create", action = "deny" }]"#, "policy forbids"),
        (r#"access.deny_people = ["slack:U0MEI"]"#, "no longer has access"),
    ];
    for (change, why) in changes {
        let world = World::new().await;
        world.configure(LEAD_APPROVES);
        world.expect_epochs(2);
        world.model.script([orders_bolts(), answers("It did not run.")]);
        let bot = world.serve().await;
        let thread = world.slack.user("U0MEI").mentions("C0BUYING", "order bolts").await;
        let card = thread.next_message().await;
        bot.kill().await;

        world.configure(change);
        let _bot = world.serve().await;
        world.slack.user("U0LEAD").clicks(&card, "Approve").await;
        thread.next_message().await;
        assert_has!(world.model.last_request().last_text(), why);
        assert_eq!(world.shop.calls(), []);
    }
}

#[tokio::test]
async fn the_only_approver_is_told_that_they_cannot_approve_their_own_request() {
    let world = World::new().await;
    world.configure(LEAD_APPROVES);
    world.model.script([orders_bolts(), answers("I cannot.")]);
    let _bot = world.serve().await;

    let dm = world.slack.user("U0LEAD").dms("order bolts").await;
    assert_has!(dm.next_message().await.text(), "cannot be approved", "[[policy]]");
    assert_eq!(dm.next_message().await.text(), "I cannot.");
    assert_eq!(world.shop.calls(), []);
}

#[tokio::test]
async fn a_rule_may_name_a_tool_as_its_server_does() {
    let world = World::new().await;
    world.configure(r#"policy = [{ tool = "shop__supplier.search", action = "deny" }, { tool = "shpo__*", action = "ask" }]"#);
    world.model.script([calls("shop__supplier_search", json!({})), answers("I may not.")]);

    assert_has!(world.run(&["ask", "search"], "").await.stderr, "`shpo__*` matches no tool");
    assert_eq!(world.shop.calls(), []);
}

#[tokio::test]
async fn a_yes_that_comes_behind_new_is_shown_as_withdrawn() {
    let world = World::new().await;
    let gate = crate::rig::model::Gate::new();
    world.model.script([orders_bolts(), answers("Waiting.").held(&gate)]);
    let _bot = world.serve().await;
    let mei = world.slack.user("U0MEI");
    let card = mei.dms("order bolts").await.next_message().await;

    mei.dms("well?").await;
    gate.reached().await;
    mei.dms("!new").await;
    mei.clicks(&card, "Approve").await;
    gate.release();
    mei.dm().edited(&card, |card| card.text().contains("Withdrawn")).await;
    assert_eq!(world.shop.calls(), []);
}

#[tokio::test]
async fn a_hiccup_of_the_directory_loses_no_click() {
    let world = World::new().await;
    world.configure(LEAD_APPROVES);
    world.model.script([orders_bolts(), answers("Ordered.")]);
    let _bot = world.serve().await;
    let thread = world.slack.user("U0MEI").mentions("C0BUYING", "order bolts").await;
    let card = thread.next_message().await;

    world.slack.fail_next("users.info", 2, "service_unavailable");
    world.slack.user("U0LEAD").clicks(&card, "Approve").await;
    assert_eq!(thread.next_message().await.text(), "Ordered.");
}

#[tokio::test]
async fn the_requester_hears_of_an_approver_who_cannot_be_reached() {
    let world = World::new().await;
    world.configure(LEAD_APPROVES);
    world.model.script([orders_bolts()]);
    let _bot = world.serve().await;

    world.slack.fail_next("conversations.open", 1, "user_not_found");
    let dm = world.slack.user("U0MEI").dms("order bolts").await;
    dm.next_message_where(|message| {
        message.text().contains("could not send your request to the approver slack:U0LEAD")
    })
    .await;
}
