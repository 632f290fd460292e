//! Tests the web console in Chromium. `tests/node/console.cjs` drives the browser. With
//! `TEAMHAND_SCREENSHOTS` set to a folder, it saves a screenshot of every page there.

use serde_json::json;

use super::{Tab, code_in, link_by_dm};
use crate::{
    personal_skills::saves,
    rig::{
        World,
        bot::Bot,
        chat::Chat,
        installed,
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

/// Starts the script with a link that signs Mei in.
async fn open_browser(world: &World, bot: &Bot, scene: &[&str]) -> Bot {
    world.slack.dm("mei", "!console").await;
    let code = code_in(&link_by_dm(&world.slack, "mei").await);

    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/node/console.cjs");
    let link = format!("{}/console/sign-in?code={code}", bot.logs("listening on ").await);
    let mut command = world.program(&installed("node"), &[script, &link]);
    command.env("TEAMHAND_TEST_PLAYWRIGHT", installed("playwright"));
    command.env("TEAMHAND_TEST_CHROMIUM", installed("chromium"));
    command
        .envs(std::env::var("TEAMHAND_SCREENSHOTS").map(|folder| ("TEAMHAND_SCREENSHOTS", folder)));
    command.args(scene);
    Bot::spawn(command)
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
    let browser = open_browser(&world, &bot, &[]).await;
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

async fn double_click_approves_one_request(page: &str, scripts: &str) {
    let world = World::new().await;
    world.model.respond_with(|request| match request.last_text().rsplit_once("order ") {
        Some((_, item @ ("bolts" | "nuts"))) => {
            calls("shop__order_create", json!({"item": item, "quantity": 5}))
        }
        _ => answers("Done."),
    });
    let bot = world.serve().await;
    if page == "chat" {
        let order = |item| json!({"item": item, "quantity": 5});
        let both = calls("shop__order_create", order("bolts"));
        world.model.script([both.and_calls("shop__order_create", order("nuts"))]);
        Tab::of(&world, &bot, "slack:U0MEI").await.say(&world, "get both").await;
    } else {
        for text in ["order bolts", "order nuts"] {
            next_card(&world.slack, &world.slack.mention("mei", "buying", text).await).await;
        }
    }

    let browser = open_browser(&world, &bot, &["double-click", page, scripts]).await;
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
