//! Approval requests, questions and their forms.

use serde_json::json;

use super::{open_browser, open_browser_as, orders, play, typed};
use crate::{
    approvals::batches::{deleted, deletes_orders},
    console::Tab,
    rig::{
        World,
        chat::Chat,
        model::{answers, calls},
        platforms::next_card,
    },
};

async fn double_click_approves_one_request(page: &str, scripts: &str) {
    let world = World::new().await;
    world.model.respond_with(orders);
    let bot = world.serve().await;
    if page == "chat" {
        let mei = Tab::of(&world, &bot, "slack:U0MEI").await;
        for text in ["order bolts", "order nuts"] {
            mei.say(&world, text).await;
        }
    } else {
        for text in ["order bolts", "order nuts"] {
            next_card(&world.slack, &world.slack.mention("mei", "buying", text).await).await;
        }
    }

    let browser = open_browser(&world, &bot, &["doubleClick", page, scripts]).await;
    let has_passed = browser.exits().await;
    world.settled().await;
    assert_eq!(world.shop.calls().len(), 1);
    assert!(has_passed);
}

#[tokio::test]
async fn a_double_click_on_the_approvals_page_approves_one_request_whose_card_stays() {
    double_click_approves_one_request("approvals", "with-scripts").await;
    double_click_approves_one_request("approvals", "without-scripts").await;
}

#[tokio::test]
async fn a_double_click_in_the_chat_approves_one_request() {
    double_click_approves_one_request("chat", "with-scripts").await;
    double_click_approves_one_request("chat", "without-scripts").await;
}

#[tokio::test]
async fn an_approver_sees_requests_arrive_with_room_and_time_and_rejects_one_with_a_reason() {
    let world = World::new().await;
    world.configure(r#"
        policy = [{ tool = "shop__*", action = "ask", approvers = ["slack:U0LEAD", "slack:U0OMAR"] }]
        limits.budget_time_zone = "Asia/Shanghai"
    "#);
    world.slack.add_private_channel("C0BOARD", &["U0MEI", "U0OMAR"]);
    world.model.respond_with(orders);
    let (bot, chat) = (world.serve().await, &world.slack);
    let browser = open_browser_as(&world, &bot, "slack:U0LEAD", &["approver"]).await;
    browser.logs("nothing waits").await;
    next_card(chat, &chat.mention("mei", "buying", "order bolts").await).await;
    let nuts = next_card(chat, &chat.mention("mei", "board", "order nuts").await).await;
    browser.logs("one is rejected").await;
    chat.click("omar", &nuts, "Approve").await;

    assert!(browser.exits().await);
    world.settled().await;
    assert_eq!(
        world.shop.calls(),
        [("order_create".into(), json!({"item": "nuts", "quantity": 5}))]
    );
    assert!(world.model.requests().iter().any(|it| it.contains("We have enough in stock")));
}

#[tokio::test]
async fn forms_show_their_card_keep_what_was_typed_and_can_be_gone_back_to() {
    let world = World::new().await;
    world.configure(
        r#"policy = [{ tool = "shop__*", action = "ask", approvers = ["slack:U0LEAD"] }]"#,
    );
    world.model.respond_with(|request| match typed(request) {
        "ask for details" => calls(
            "clarify",
            json!({"question": "Where should it go?", "fields": ["City", "Street"]}),
        ),
        "ask for a size" => {
            calls("clarify", json!({"question": "Which size?", "options": ["M6", "M8"]}))
        }
        _ if request.last_text().contains("Harbour Road") => answers("It goes to Ningbo."),
        _ => orders(request),
    });
    play(&world, &world.serve().await, &["forms"]).await;
    assert_eq!(world.shop.call_count(), 0);
}

#[tokio::test]
async fn some_calls_of_a_batch_are_chosen_in_a_form_and_details_show_the_json() {
    let world = World::new().await;
    world.model.script([deletes_orders(101..=105), answers("Two are gone.")]);
    let bot = world.serve().await;
    play(&world, &bot, &["batch"]).await;
    assert_eq!((deleted(&world), world.model.requests().len()), (vec![102, 105], 2));
}
