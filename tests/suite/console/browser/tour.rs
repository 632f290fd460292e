//! A day's work in the console, and a look at every page.

use serde_json::json;

use super::open_browser;
use crate::{
    personal_skills::saves,
    rig::{
        World,
        chat::Chat,
        model::{Gate, ModelRequest, Step, answers, calls, fails, streams},
        platforms::{await_text, next_card},
    },
    unasked::{mei_watches, on_alerts},
};

const CITIES: [&str; 3] = ["Chengdu", "Ningbo", "Shenzhen"];

/// What she did in Slack before.
async fn earlier(world: &World) {
    let chat = &world.slack;
    let remembers =
        |fact: &str| calls("memory", json!({"action": "add", "target": "user", "content": fact}));
    world.model.script([
        remembers("Mei buys fasteners for the Chengdu plant"),
        remembers("Mei prefers quotes in euros"),
        calls("schedule", json!({"task": "Sum up the open purchase orders", "at": "in 30 days"})),
        saves(
            "compare-quotes",
            "Compare suppliers' quotes by price and lead time",
            "List each quote, cheapest first.",
        ),
        answers("It is all set."),
        fails(400, json!({"error": {"message": "The request is not valid."}})),
        calls("shop__order_delete", json!({"id": 4_812})),
    ]);
    let dm = chat
        .dm("mei", "I buy fasteners for Chengdu. Remember that, and keep how I compare quotes")
        .await;
    chat.click("mei", &next_card(chat, &dm).await, "Approve").await;
    await_text(chat, &dm, "It is all set.").await;
    chat.next_post(&chat.mention("omar", "buying", "Which orders are late?").await).await;
    next_card(chat, &chat.mention("mei", "buying", "Cancel order 4812, it is a duplicate").await)
        .await;
    mei_watches(world, chat, on_alerts()).await;
    world.settled().await;
}

fn buyer(request: &ModelRequest, gate: &Gate) -> Step {
    let plan = |first: &str, second: &str| {
        let todos = json!([
            {"id": "1", "content": "Get quotes from three cities", "status": first},
            {"id": "2", "content": "Order from the cheapest", "status": second},
        ]);
        calls("todo", json!({"todos": todos}))
    };
    let task = &request.messages[0].text;
    let city = CITIES.iter().find(|city| {
        task.contains("You are a subagent") && task.contains(&format!("bolts in {city}"))
    });
    match (city, request.results().len()) {
        (Some(city), 0) => calls("shop__supplier_search", json!({"filter": {"city": city}})),
        (Some(city), _) => answers(format!("{city} has them in stock.")),
        (None, 0) => plan("in_progress", "pending"),
        (None, 1) => {
            let tasks =
                CITIES.map(|city| json!({"goal": format!("Get a quote for M6 bolts in {city}")}));
            calls("delegate_task", json!({"tasks": tasks}))
        }
        (None, 2) => calls("shop__order_create", json!({"item": "M6 bolts", "quantity": 500})),
        (None, 3) => plan("completed", "completed"),
        (None, _) => streams([
            "I ordered **500 M6 bolts** from Ningbo, which was the cheapest.\n\n",
            "| City | Price | Lead time |\n|---|---|---|\n| Ningbo | €0.04 | 5 days |\n\
             | Shenzhen | €0.05 | 3 days |\n| Chengdu | €0.07 | 1 day |",
        ])
        .held_after_text(gate),
    }
}

#[tokio::test]
async fn she_signs_in_chats_approves_reads_the_timeline_and_forgets_a_memory() {
    let (world, gate) = (World::new().await, Gate::new());
    world.expect_epochs(2);
    world.configure(
        r#"
        admins = ["slack:U0MEI"]
        model.price = { input = 2.0, output = 10.0 }
        policy = [{ tool = "schedule", action = "allow" }]
    "#,
    );
    let bot = world.serve().await;
    earlier(&world).await;
    bot.kill().await;
    world.configure("limits = { seconds_before_status = 0, seconds_before_streaming = 0 }");
    let (bot, held) = (world.serve().await, gate.clone());
    world.model.respond_with(move |request| buyer(request, &held));
    let browser = open_browser(&world, &bot, &["tour"]).await;
    browser.logs("the draft shows").await;
    gate.release();
    browser.logs("the memory is forgotten").await;
    assert!(browser.exits().await);

    assert_eq!(
        world.shop.calls().last(),
        Some(&("order_create".into(), json!({"item": "M6 bolts", "quantity": 500})))
    );
    assert!(world.model.last_request().contains("M6 x 20 mm"));
    world.model.script([answers("Hello.")]);
    world.slack.dm("mei", "!new").await;
    await_text(&world.slack, &world.slack.dm("mei", "hello").await, "Hello.").await;
    let prompt = world.model.last_request().messages[0].text.clone();
    assert!(prompt.contains("Chengdu plant") && !prompt.contains("euros"), "{prompt}");
}
