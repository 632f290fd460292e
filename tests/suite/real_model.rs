//! The real binary with a real model behind llama.cpp. `scripts/check-real-model` runs these. The
//! model may be weak, so each check has several attempts, and prints them all.

use std::time::Duration;

use crate::rig::{World, bot::finish_within, required_variable};

const ATTEMPTS: u32 = 5;
const QUESTION: &str = "What is the current time in Asia/Tokyo?";

async fn world(api: &str, action: &str) -> World {
    let world = World::new().await;
    let [url, name, window, python] = ["MODEL_URL", "MODEL_NAME", "MODEL_WINDOW", "TEST_PYTHON"]
        .map(|name| required_variable(&format!("TEAMHAND_{name}")));
    world.unconfigure("model");
    world.unconfigure("mcp");
    world.configure(&format!(
        r#"
        model = {{ api = {api:?}, base_url = {url:?}, name = {name:?}, context_window = {window}, max_output_tokens = 200 }}
        mcp.time = {{ command = [{python:?}, "-m", "mcp_server_time", "--local-timezone", "UTC"], offer = "always" }}
        policy = [{{ tool = "time__*", action = {action:?} }}]
        limits.steps_per_run = 3
        "#
    ));
    world
}

/// On a small machine a real model can take longer than any other test waits.
async fn unhurried(world: &World, command: &str, text: &str) -> String {
    let arguments = if command == "ask" { vec![command, text] } else { vec![command] };
    let input = if command == "ask" { "" } else { text };
    let finished = finish_within(Duration::from_secs(900), world.command(&arguments), input).await;
    (finished.stdout + &finished.stderr).trim().to_owned()
}

/// What the time server answered, and whether the run then ended with an answer.
async fn told_the_time(world: &World) -> bool {
    for event in world.events("model_replied").await {
        println!("model: {}", event["message"]);
    }
    let results = world.events("tool_finished").await;
    results.iter().for_each(|event| println!("result: {}", event["result"]["text"]));
    let timed = results
        .iter()
        .any(|event| event["result"]["text"].as_str().is_some_and(|text| text.contains("+09:00")));
    timed && world.events("run_ended").await.iter().any(|event| event["outcome"] == "answered")
}

async fn within_attempts(check: &str, attempt: impl AsyncFn() -> bool) {
    for number in 1..=ATTEMPTS {
        println!("\n--- {check}, attempt {number}");
        let passed = attempt().await;
        println!("--- {}", if passed { "passed" } else { "failed" });
        if passed {
            return;
        }
    }
    panic!("{check}: none of {ATTEMPTS} attempts passed");
}

#[tokio::test]
#[ignore = "run it with scripts/check-real-model"]
async fn a_mention_becomes_an_approved_call_and_an_answer() {
    within_attempts("Slack", async || {
        let world = world("chat", "ask").await;
        let _bot = world.serve().await;
        let mei = world.slack.user("U0MEI");
        let thread = mei.mentions("C0GENERAL", QUESTION).await;
        let (mut message, mut approved) = (thread.next_message().await, false);
        while message.buttons().contains(&"Approve".to_owned()) {
            mei.clicks(&message, "Approve").await;
            (message, approved) = (thread.next_message().await, true);
        }
        world.settled().await;
        println!("{}", world.slack.transcript());
        told_the_time(&world).await && approved
    })
    .await;
}

#[tokio::test]
#[ignore = "run it with scripts/check-real-model"]
async fn each_wire_format_completes_a_tool_call() {
    for api in ["chat", "responses", "anthropic"] {
        within_attempts(api, async || {
            let world = world(api, "allow").await;
            println!("{}", unhurried(&world, "ask", QUESTION).await);
            told_the_time(&world).await
        })
        .await;
    }
}

#[tokio::test]
#[ignore = "run it with scripts/check-real-model"]
async fn the_servers_own_overflow_error_leads_to_compaction_and_an_answer() {
    let world = world("chat", "allow").await;
    world.unconfigure("mcp");
    world.unconfigure("policy");
    world.configure("model.context_window = 1000000\nmodel.max_output_tokens = 60");
    let window: usize = required_variable("TEAMHAND_MODEL_WINDOW").parse().unwrap();
    let notes = "The warehouse in the north holds bolts and nuts. ".repeat(window / 10 / 4);

    for _ in 0..8 {
        println!(
            "answer: {}",
            unhurried(&world, "chat", &format!("{notes} What does the warehouse hold?")).await
        );
        if !world.events("model_failed").await.is_empty() {
            break;
        }
    }
    let (failure, compaction) =
        (world.events("model_failed").await.remove(0), world.events("compacted").await.remove(0));
    println!(
        "{failure}\ncompacted by {} from {} to {} tokens",
        compaction["by"], compaction["from_tokens"], compaction["to_tokens"]
    );
    assert_eq!([&failure["class"], &failure["remedy"]], ["overflow", "shrink"]);
    assert_eq!(world.events("run_ended").await.last().unwrap()["outcome"], "answered");
}
