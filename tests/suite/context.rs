//! Tests that long conversations fit the context window: long results go to files, and old turns
//! are compacted into a summary.

use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::json;

use crate::{
    recovery::{error, settings},
    rig::{
        World, assert_has,
        model::{ModelRequest, Role, ScriptedModel, Step, answers, calls},
        on_both_stores,
        shop::text,
    },
};

pub fn wants_summary(request: &ModelRequest) -> bool {
    request.system.contains("## Current request")
}

/// Gives the model a window, and tells the bot of it.
pub fn set_window(world: &World, tokens: u64) {
    world.model.set_window(tokens);
    world.configure(&format!(
        "model.context_window = {tokens}\nlimits.messages_per_minute = 100000"
    ));
    world.expect_epochs(usize::MAX);
}

fn stored_path(text: &str) -> String {
    regex::Regex::new(r"/workspace/\S+\.txt").unwrap().find(text).unwrap().as_str().to_owned()
}

/// A model that looks an order up for each message, and writes summaries when asked.
fn looks_up_orders() -> impl Fn(&ModelRequest) -> Step {
    let next = AtomicUsize::new(0);
    move |request| match request.messages.last().map(|message| message.role) {
        _ if wants_summary(request) => answers("## Goal\nTrack orders. SUMMARY-MARK"),
        Some(Role::Tool) => answers("It is on its way."),
        _ => calls("shop__order_get", json!({"id": next.fetch_add(1, Ordering::Relaxed)})),
    }
}

fn questions(count: usize) -> Vec<String> {
    (1..=count)
        .map(|turn| format!("question {turn}: where is my order? 我的订单在哪里？"))
        .collect()
}

on_both_stores! {
    async fn a_long_result_goes_to_a_file_that_only_its_audience_can_page_through(world) {
        let report: String = (1..=9_000).map(|line| format!("row {line} of the report\0\n")).collect();
        world.shop.answers("order_get", text(&report));
        world.model.script([calls("shop__order_get", json!({"id": 1})), answers("Stored.")]);
        world.model.respond_with(|request| answers(if request.last_text().contains("row 5001") { "Read." } else { "Hidden." }));
        let _bot = world.serve().await;
        let (mei, omar) = (world.slack.user("U0MEI"), world.slack.user("U0OMAR"));

        let thread = mei.mentions("C0FINANCE", "get the report").await;
        thread.next_message().await;
        let request = world.model.last_request();
        assert!(request.contains("row 10 ") && !request.contains("row 11 "));
        let read = || calls("read_file", json!({"path": stored_path(request.last_text()), "offset": 5_000, "limit": 2}));

        world.model.script([read()]);
        assert_eq!(mei.mentions_in(&thread, "read on").await.next_message().await.text(), "Read.");
        assert_has!(world.model.last_request().last_text(), "Lines 5000 to 5001 of 9000", "offset 5002");
        world.model.script([read()]);
        assert_eq!(mei.dms("read it").await.next_message().await.text(), "Read.");
        world.model.script([read()]);
        assert_eq!(mei.mentions("C0GENERAL", "read it").await.next_message().await.text(), "Hidden.");
        world.model.script([read()]);
        assert_eq!(omar.dms("read it").await.next_message().await.text(), "Hidden.");
    }

    async fn a_long_conversation_is_compacted_between_turns_and_the_journal_keeps_everything(world) {
        set_window(world, 4_000);
        world.shop.answers("order_get", text(&"a line about the order\n".repeat(60)));
        world.model.respond_with(looks_up_orders());

        let shown = world.chat(&questions(30)).await;
        assert_eq!(shown.lines().filter(|line| !line.starts_with('·')).collect::<Vec<_>>(), ["It is on its way."; 30]);
        let requests = world.model.requests();
        assert!(requests.iter().all(|request| request.refusal.is_none()));
        let summaries: Vec<_> = requests.iter().filter(|request| wants_summary(request)).collect();
        assert!(summaries.len() >= 2 && summaries[1].contains("SUMMARY-MARK"));
        assert_has!(summaries[0].system, "Constraints", "Blocked", "Open questions", "Facts to keep", "language");

        let last = requests.iter().rfind(|request| !wants_summary(request)).unwrap();
        assert!(last.contains("question 1:") && last.contains("SUMMARY-MARK") && last.contains("question 30:"));
        for turn in 2..30 {
            let question = format!("question {turn}:");
            assert!(last.contains(&question) || summaries.iter().any(|summary| summary.contains(&question)), "{question}");
        }
        assert_eq!(world.events("said").await.len(), 30);
    }
}

#[tokio::test]
async fn a_result_that_is_one_huge_line_can_be_read_whole_in_a_small_window() {
    let world = World::new().await;
    set_window(&world, 16_000);
    let line: String = (0..2_500).map(|n| format!("{n:04}号,")).collect();
    world.shop.answers("order_get", text(&line));
    world.model.script([calls("shop__order_get", json!({"id": 1}))]);
    world.model.respond_with(|request| {
        let offset = request
            .last_text()
            .rsplit_once("with offset ")
            .and_then(|(_, rest)| rest.split('.').next()?.parse::<u32>().ok());
        let read = |offset| {
            calls("read_file", json!({"path": stored_path(request.results()[0]), "offset": offset}))
        };
        offset.map_or_else(|| answers("Read."), read)
    });

    assert_eq!(world.ask("read it all").await, "Read.");
    let request = world.model.last_request();
    let pages = request
        .results()
        .into_iter()
        .map(|page| page.lines().find(|line| line.contains('号')).unwrap());
    assert_eq!(pages.collect::<String>(), line);
}

#[tokio::test]
async fn a_message_larger_than_the_window_is_stored_and_answered() {
    let world = World::new().await;
    set_window(&world, 4_000);
    world.model.script([answers("Got it.")]);

    assert_eq!(
        world.ask(&format!("{} What failed?", "a log line ".repeat(5_000))).await,
        "Got it."
    );
    assert_has!(world.model.last_request().last_text(), "What failed?", "/workspace/");
}

#[tokio::test]
async fn compaction_in_the_middle_of_a_run_keeps_calls_with_results_the_request_and_the_plan() {
    for api in ["chat", "responses", "anthropic"] {
        let world = World::new().await;
        set_window(&world, 4_000);
        world.configure(&format!("model.api = {api:?}"));
        world.shop.answers("order_get", text(&"a line about the order\n".repeat(55)));
        let todos = json!({"todos": [{"id": "1", "content": "Reconcile the ledger", "status": "in_progress"}]});
        world.model.script([answers("Hello."), calls("todo", todos)]);
        let step = AtomicUsize::new(0);
        world.model.respond_with(move |request| {
            if wants_summary(request) {
                return answers("Some orders were read.");
            }
            match step.fetch_add(2, Ordering::Relaxed) {
                id @ ..20 => calls("shop__order_get", json!({"id": id}))
                    .and_calls("shop__order_get", json!({"id": id + 1}))
                    .thinking("next"),
                _ => answers("All read."),
            }
        });

        assert!(
            world.chat(&["hello", "read orders 0 to 19, exactly"]).await.ends_with("All read.\n"),
            "{api}"
        );
        assert!(world.events("compacted").await.len() >= 2);
        for request in
            world.model.requests().iter().skip(2).filter(|request| !wants_summary(request))
        {
            assert_eq!(request.refusal, None);
            assert!(
                request.contains("read orders 0 to 19, exactly")
                    && request.contains("Reconcile the ledger")
            );
        }
    }
}

#[tokio::test]
async fn a_window_smaller_than_configured_is_found_out_and_shrunk_to() {
    let world = World::new().await;
    set_window(&world, 128_000);
    world.model.set_window(3_000);
    world.shop.answers("order_get", text(&"a line about the order\n".repeat(60)));
    world.model.respond_with(looks_up_orders());

    assert_eq!(world.chat(&questions(20)).await.matches("It is on its way.").count(), 20);
    let failures = world.events("model_failed").await;
    assert_eq!((failures.len(), &failures[0]["remedy"]), (1, &json!("shrink")));
}

#[tokio::test]
async fn a_prompt_that_cannot_be_made_to_fit_ends_with_the_remedy() {
    let world = World::new().await;
    world.model.set_window(100);
    assert_has!(world.chat(&["hi"]).await, "does not fit the window", "fewer tools");
    assert_eq!(world.model.requests().len(), 1);
}

#[tokio::test]
async fn the_small_model_reads_the_whole_middle_in_parts_and_a_rule_stands_in_when_it_fails() {
    let world = World::new().await;
    set_window(&world, 32_000);
    let small = ScriptedModel::start().await;
    small.set_window(2_048);
    world.configure(&format!("model.small = {}", settings(&small, "chat")));
    world.configure("model.small.context_window = 2048");
    world.model.respond_with(|_| answers("Noted."));
    small.respond_with(|_| answers("By the small model."));
    let facts: Vec<_> = (1..=12).map(|n| format!("fact {n}: {}", "detail ".repeat(150))).collect();

    world.chat(&facts).await;
    assert_has!(world.chat(&["!compact the dates", "next"]).await, "Compacted this conversation");
    let parts = small.requests();
    assert!(
        parts.len() > 1
            && parts.iter().all(|part| part.refusal.is_none() && part.contains("the dates"))
    );
    assert!(parts[1].contains("By the small model."));
    for fact in (1..=12).map(|n| format!("fact {n}:")) {
        assert!(
            parts.iter().chain([&world.model.last_request()]).any(|read| read.contains(&fact)),
            "{fact}"
        );
    }
    assert!(world.model.last_request().contains("By the small model."));

    small.respond_with(|_| error(500, "down"));
    world.chat(&[&["the code word is marmalade".to_owned()], &facts[..]].concat()).await;
    assert_has!(world.chat(&["!compact", "next"]).await, "Compacted this conversation");
    let request = world.model.last_request();
    assert_has!(request.messages[0].text, "marmalade", "By the small model.");
    let by: Vec<_> =
        world.events("compacted").await.iter().map(|event| event["by"].clone()).collect();
    assert_eq!(by, ["model", "rule"]);
    assert!(!world.model.requests().iter().any(|request| wants_summary(request)));
}

#[tokio::test]
async fn the_model_can_ask_for_a_compaction() {
    let world = World::new().await;
    world.expect_epochs(2);
    let long = || answers("word ".repeat(400));
    world.model.script([
        long(),
        long(),
        calls("compact_conversation", json!({"focus": "prices"})),
        answers("Short."),
        answers("Done."),
    ]);

    let shown = world.chat(&["!compact", "one", "two", "tidy up"]).await;
    assert!(
        shown.starts_with("This conversation is too short")
            && shown.ends_with("conversation\nDone.\n"),
        "{shown}"
    );
    let requests = world.model.requests();
    assert!(wants_summary(&requests[3]) && requests[3].contains("prices"));
    assert!(requests[4].contains("Short.") && requests[4].tokens() < requests[2].tokens());
}

#[tokio::test]
async fn compaction_that_would_save_under_a_tenth_is_not_tried_at_every_turn() {
    let world = World::new().await;
    set_window(&world, 8_000);
    world.write("AGENTS.md", "A rule. ".repeat(2_900));
    world.model.respond_with(|_| answers("Yes."));

    assert_eq!(world.chat(&questions(8)).await, "Yes.\n".repeat(8));
    assert_eq!(world.model.requests().len(), 8);
    assert_eq!(world.events("compaction_skipped").await.len(), 1);
}

#[tokio::test]
async fn five_hundred_turns_fit_a_window_of_8000_tokens_and_later_ones_read_no_more_of_the_journal()
{
    let world = World::new().await;
    set_window(&world, 8_000);
    world.model.respond_with(|request| {
        answers(if wants_summary(request) { "A summary.".into() } else { "An answer. ".repeat(20) })
    });

    let mut shown = String::new();
    for hundred in questions(500).chunks(100) {
        shown += &world.chat(hundred).await;
    }
    assert_eq!(shown, format!("{}\n", "An answer. ".repeat(20).trim()).repeat(500));
    assert!(world.model.requests().iter().all(|request| request.refusal.is_none()));
    let read = world.database.texts("SELECT CAST(last_seq - base_seq AS TEXT) FROM sessions").await;
    assert!(read[0].parse::<u32>().unwrap() < 300, "{read:?}");
}

#[tokio::test]
async fn results_that_are_too_long_only_together_go_to_files_rather_than_losing_their_middle() {
    let world = World::new().await;
    world.shop.answers("order_get", text(&"a row of the report, 32 bytes.\n".repeat(2_300)));
    let step = (1..6).fold(calls("shop__order_get", json!({"id": 0})), |step, id| {
        step.and_calls("shop__order_get", json!({"id": id}))
    });
    world.model.script([step, answers("Stored.")]);

    world.ask("get six reports").await;
    assert_eq!(world.model.last_request().results().into_iter().map(stored_path).count(), 6);
}

#[tokio::test]
async fn the_task_outlives_a_follow_up_and_a_summary_that_was_cut_short() {
    let world = World::new().await;
    set_window(&world, 4_000);
    world.shop.answers("order_get", text(&"a line about the order\n".repeat(60)));
    world.model.script([answers("Hello."), answers("Which currency?")]);
    let step = AtomicUsize::new(0);
    world.model.respond_with(move |request| match step.fetch_add(1, Ordering::Relaxed) {
        _ if wants_summary(request) => answers("HALF A SUMMARY").cut_short(),
        id @ ..24 => calls("shop__order_get", json!({"id": id})),
        _ => answers("Done."),
    });

    world
        .chat(&[
            "hello",
            &format!("{} NEVER touch account 77", "Total the orders. ".repeat(20)),
            "EUR",
        ])
        .await;
    let request = world.model.last_request();
    assert_has!(request.messages[0].text, "A summary stands in", "NEVER touch account 77", "EUR");
    assert!(!request.contains("HALF A SUMMARY"));
}
