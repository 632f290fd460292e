//! Tests the spending budgets: each person's daily one, and the team's monthly one.

use serde_json::{Value, json};

use crate::rig::{
    World, assert_has,
    bot::Bot,
    model::{Gate, answers, breaks_after, calls},
    on_both_stores,
};

async fn usage(world: &World, by: &str) -> Vec<Value> {
    serde_json::from_str(&world.run(&["usage", "--json", "--by", by], "").await.stdout).unwrap()
}

async fn numbers(world: &World, query: &'static str) -> Vec<u64> {
    world.database.texts(query).await.iter().map(|number| number.parse().unwrap()).collect()
}

const CALLS: &str = "SELECT CAST(input - cache_read + cache_read / 10 + output AS TEXT) FROM usage";

/// A reply of about this many tokens.
fn words(tokens: usize) -> String {
    "abc ".repeat(tokens)
}

on_both_stores! {
    async fn a_day_ends_with_a_warning_and_a_stop_that_says_when_it_resets(world) {
        world.configure("limits = { tokens_per_day = 5000, budget_time_zone = 'Asia/Shanghai' }");
        world.model.script([answers(words(2_900)), answers(words(1_000) + "Second.")]);
        world.model.respond_with(|_| answers("Again."));
        let _bot = world.serve().await;
        let mei = world.slack.user("U0MEI");
        mei.mentions("C0ONE", "one").await;
        assert_has!(mei.dm().next_message().await.text(), "% of your daily budget of 5,000 tokens");
        assert_has!(mei.mentions("C0TWO", "two").await.next_message().await.text(), "Second.");
        let stop = mei.mentions("C0THREE", "three").await.next_message().await.text();
        assert_has!(stop, "You have used your daily budget", "It resets at", "00:00 Asia/Shanghai, in ");
        assert_eq!(world.model.requests().len(), 2);
        assert_eq!(world.slack.user("U0OMAR").dms("hi").await.next_message().await.text(), "Again.");
        assert_eq!(mei.dm().messages().len(), 1);

        let spent = usage(world, "person").await.remove(0);
        assert_eq!((&spent["name"], &spent["calls"], &spent["dollars"]), (&json!("slack:U0MEI"), &json!(2), &Value::Null));
        let tokens = spent["tokens"].as_u64().unwrap();
        let asked = mei.mentions("C0ONE", "!usage").await.next_ephemeral(&mei).await.text();
        assert_has!(asked, &format!("Today you have used {},{:03} tokens", tokens / 1_000, tokens % 1_000));
        assert!(!asked.contains("team"), "{asked}");

        world.database.texts("UPDATE spending SET period = '2999' || period RETURNING period").await;
        assert_eq!(mei.mentions("C0THREE", "tomorrow").await.next_message().await.text(), "Again.");
    }

    async fn subagents_that_start_with_the_day_nearly_spent_stay_within_one_call_of_it(world) {
        world.configure("limits = { tokens_per_day = 9000, subagents_at_once = 6 }");
        let tasks = Vec::from_iter((0..6).map(|n| json!({"goal": format!("task {n}")})));
        let gate = Gate::new();
        let held = gate.clone();
        world.model.script([calls("delegate_task", json!({"tasks": tasks}))]);
        world.model.respond_with(move |_| answers(words(3_000)).held(&held));
        let _bots = tokio::join!(world.serve(), world.serve());
        let dm = world.slack.user("U0MEI").dms("fan out").await;
        // All six have asked the budget before any has been answered.
        world.until_none("SELECT 'waiting' WHERE (SELECT COUNT(DISTINCT session_id) FROM journal WHERE event LIKE '%epoch_started%') < 7").await;
        gate.release();
        let stop = dm.next_message_where(|message| message.text().contains("I stopped")).await;
        assert_has!(stop.text(), "daily budget", "It resets at");
        assert_eq!(stop.buttons(), ["Continue"]);
        world.settled().await;

        let calls = numbers(world, CALLS).await;
        let (total, largest) = (calls.iter().sum::<u64>(), *calls.iter().max().unwrap());
        assert!((9_000..9_000 + largest).contains(&total), "{calls:?}");
        assert_eq!(calls.len(), world.model.requests().len());
        assert_eq!(world.database.texts("SELECT holder FROM reservations").await, [""; 0]);
    }

    async fn the_teams_month_in_dollars_warns_its_admin_and_stops_everybody(world) {
        world.configure("admins = ['slack:U0ADMIN']\nlimits.dollars_per_month = 1");
        assert_has!(world.run(&["ask", "hi"], "").await.stderr, "has no `price`");
        world.configure("model.price = { input = 0, output = 1000 }");
        world.model.script([answers(words(850)), answers(words(200))]);
        let _bot = world.serve().await;
        let [mei, omar, admin] = ["U0MEI", "U0OMAR", "U0ADMIN"].map(|who| world.slack.user(who));
        mei.dms("one").await.next_message().await;
        assert_has!(admin.dm().next_message().await.text(), "This month the team has used", "of its budget of $1.00");
        omar.dms("two").await.next_message().await;
        world.settled().await;
        assert!(world.run(&["forget", "slack:U0MEI", "--yes"], "").await.succeeded);
        assert_has!(omar.dms("three").await.next_message().await.text(), "The team has used its monthly budget", "-01 00:00 UTC");
        assert_eq!((world.model.requests().len(), admin.dm().messages().len()), (2, 1));
        assert_has!(world.run(&["usage", "--by", "model"], "").await.stdout, "scripted-1", "$0.2", "of its budget of $1.00");
    }
}

#[tokio::test]
async fn a_reply_that_broke_off_counts_and_no_summary_or_extraction_is_bought_past_the_cap() {
    let world = World::new().await;
    world.configure("limits.tokens_per_day = 5000\nmemory.seconds_until_quiet = 0");
    world.configure("memory.extract = false");
    world.expect_epochs(2);
    world.model.script([breaks_after(words(100)), answers(words(4_000))]);
    world.chat(&["tell me all about our suppliers in Shenzhen"]).await;
    assert_eq!(usage(&world, "person").await[0]["calls"], 2);

    let said = world.chat(&["more", "!compact"]).await;
    assert!(said.contains("daily budget") && !said.contains("Compacted"), "{said}");
    world.configure("memory.extract = true");
    let bot = world.serve().await;
    bot.logs("nothing usable to remember").await;
    assert_eq!(world.model.requests().len(), 2);
}

#[tokio::test]
async fn what_a_killed_process_had_reserved_does_not_hold_up_the_next() {
    let (world, never) = (World::new().await, Gate::new());
    world.configure("limits.tokens_per_day = 5000");
    world.model.script([answers("Lost.").held(&never), answers("Here."), answers("And here.")]);
    let bot = world.serve().await;
    let mei = world.slack.user("U0MEI");
    let dm = mei.dms("hi").await;
    never.reached().await;
    bot.kill().await;
    let _bot = world.serve().await;
    assert_eq!(dm.next_message().await.text(), "Here.");
    assert_eq!(mei.mentions("C0ONE", "hi").await.next_message().await.text(), "And here.");
}

#[tokio::test]
async fn a_call_that_is_stopped_before_its_first_word_counts() {
    let (world, never) = (World::new().await, Gate::new());
    world.model.script([answers("Lost.").held(&never)]);
    let _bot = world.serve().await;
    let mei = world.slack.user("U0MEI");
    mei.dms(&words(2_000)).await;
    never.reached().await;
    assert_eq!(mei.dms("!stop").await.next_message().await.text(), "Stopped.");
    assert!(numbers(&world, CALLS).await[0] > 2_000);
}

#[tokio::test]
async fn what_a_killed_ask_had_reserved_lapses_with_its_lease() {
    let (world, never) = (World::new().await, Gate::new());
    world.configure("limits.tokens_per_day = 5000");
    world.model.script([answers("Lost.").held(&never), answers("Here.")]);
    let asking = Bot::spawn(world.command(&["ask", "hi"]));
    never.reached().await;
    asking.kill().await;
    assert_eq!(world.ask("again").await, "Here.");
}
