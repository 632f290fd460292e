//! Tests a help channel that has `listen = "questions"`.

use serde_json::json;

use super::{SMALL_MODEL, configure, dealt_with, picks, talk};
use crate::{
    rig::{
        World, assert_has,
        chat::Chat,
        dingtalk::FakeDingTalk,
        model::{Gate, ModelRequest, Step, answers, calls, fails},
        platforms::{await_text, on_slack_and_discord, on_stores_and_platforms},
        rooms::RoomControls,
    },
    thread_work,
};

async fn help_channel(world: &World, chat: &dyn Chat, seconds: u32) {
    configure(world, seconds);
    world.write("docs/it.md", "# VPN\n\nThe VPN server is vpn.example.com.\n\n# Printer\n\nThe printer is on floor three.\n");
    assert!(world.run(&["knowledge", "add", "docs"], "").await.succeeded);
    world.configure(&format!("rooms.{:?}.listen = 'questions'", chat.room("help")));
    world.model.respond_with(helps);
}

/// Screens for three topics, searches, and answers with the best passage or else stays silent.
fn helps(request: &ModelRequest) -> Step {
    let text = request.last_text();
    match (request.results().is_empty(), text.lines().find(|line| line.starts_with("[kb:"))) {
        _ if request.model == SMALL_MODEL => picks(request, &["VPN", "printer", "parking"]),
        (true, _) => calls(
            "knowledge_search",
            json!({"query": text.lines().last().unwrap().split_whitespace().last().unwrap()}),
        ),
        (false, Some(heading)) => answers(format!(
            "{} {}",
            text.lines().nth(3).unwrap(),
            heading.split(' ').next().unwrap()
        )),
        (false, None) => calls("stay_silent", json!({})),
    }
}

on_stores_and_platforms! {
    async fn it_answers_two_questions_once_and_ignores_small_talk_across_a_restart_on_two_replicas(world, chat) {
        help_channel(world, chat, 1).await;
        let (bots, help) = ([world.serve().await, world.serve().await], chat.top_level_of("help"));
        let greeting = chat.say("omar", &help, "Good morning, everybody").await;
        let vpn = chat.say("omar", &help, "Where do I find the VPN?").await;
        chat.redeliver().await;
        let weekend = chat.say("lena", &help, "How was your weekend?").await;
        await_text(chat, &vpn.thread, "vpn.example.com").await;
        let printer = chat.say("lena", &help, "Which floor has the printer?").await;
        for bot in bots {
            bot.kill().await;
        }

        let _bots = [world.serve().await, world.serve().await];
        await_text(chat, &printer.thread, "floor three").await;
        let parking = chat.say("ravi", &help, "Is there any parking?").await;
        dealt_with(world).await;
        let posts = [&greeting, &vpn, &weekend, &printer, &parking].map(|said| chat.posts(&said.thread).len());
        assert_eq!((posts, chat.posts(&help).len()), ([0, 1, 0, 1, 0], 0));
        assert_has!(chat.posts(&vpn.thread)[0].text, "Sources", "it.md");
        assert_eq!(world.events("run_ended").await.iter().filter(|it| it["outcome"] == "silent").count(), 1);
    }
}

#[tokio::test]
async fn a_run_that_only_listens_cannot_destroy_a_file_since_it_could_not_say_so() {
    let world = &World::new().await;
    help_channel(world, &world.slack, 1).await;
    thread_work::set_up(world);
    let (_bot, chat) = (world.serve().await, &world.slack);
    let writes = || thread_work::writes("report.md", "precious");
    thread_work::turn((world, chat), chat.mention("omar", "help", "save it"), [writes()]).await;
    world.model.respond_with(|request| match request.results().len() {
        _ if request.model == SMALL_MODEL => picks(request, &["VPN"]),
        0 => thread_work::deletes("report.md")
            .and_calls("write_file", json!({"path": "report.md", "content": ""}))
            .and_calls("execute", json!({"command": "rm -rf *"})),
        _ => calls("stay_silent", json!({})),
    });
    chat.say("omar", &chat.top_level_of("help"), "Where do I find the VPN?").await;
    world.model.wait_for_requests(5).await;
    dealt_with(world).await;
    assert_eq!(world.model.last_request().results().len(), 3);
    assert_eq!(world.database.texts("SELECT action FROM thread_files").await, ["written"]);
}

on_slack_and_discord! {
    async fn a_thousand_messages_cost_at_most_one_small_call_for_every_ten(world, chat) {
        help_channel(world, chat, 1).await;
        let _bot = world.serve().await;
        talk(chat, "help").await;
        dealt_with(world).await;
        let requests = world.model.requests();
        assert!((1..=100).contains(&requests.len()), "{} calls", requests.len());
        assert!(requests.iter().all(|it| it.model == SMALL_MODEL));
    }

    async fn it_stays_silent_once_a_colleague_has_replied_but_not_for_the_askers_own_addition(world, chat) {
        help_channel(world, chat, 600).await;
        let (_bot, help) = (world.serve().await, chat.top_level_of("help"));
        let mut asked = Vec::new();
        for who in ["omar", "lena", "ravi", "ana"] {
            asked.push(chat.say(who, &help, "Where do I find the VPN?").await);
        }
        chat.say("mei", &asked[0].thread, "see the wiki").await;
        chat.say("mei", &help, "@lena see the wiki").await;
        chat.delete_said(&asked[2]).await;
        chat.say("ana", &asked[3].thread, "I am on Linux").await;
        world.database.execute("UPDATE watched_messages SET due_at = 1 WHERE due_at IS NOT NULL".into()).await;
        dealt_with(world).await;
        assert_eq!(Vec::from_iter(asked.iter().map(|it| chat.posts(&it.thread).len())), [0, 0, 0, 1]);
        assert_eq!(world.events("fired").await.len(), 1);
    }

    async fn an_answer_is_dropped_if_a_colleague_replies_while_it_is_written(world, chat) {
        help_channel(world, chat, 0).await;
        let (_bot, gate) = (world.serve().await, Gate::new());
        world.model.script([answers("1"), calls("knowledge_search", json!({"query": "VPN"})).held(&gate)]);
        let question = chat.say("omar", &chat.top_level_of("help"), "Where do I find the VPN?").await;
        gate.reached().await;
        chat.say("mei", &question.thread, "see the wiki").await;
        gate.release();
        dealt_with(world).await;
        assert_eq!(chat.posts(&question.thread), []);
        assert_has!(world.events("model_replied").await[1].to_string(), "vpn.example.com");
    }
}

#[tokio::test]
async fn nothing_is_posted_for_a_guess_a_write_or_a_failure() {
    let world = World::new().await;
    let chat = &world.slack;
    help_channel(&world, chat, 0).await;
    world.configure("policy = [{ tool = 'shop__order_flag', action = 'allow' }, { tool = 'shop__order_get', action = 'ask' }]");
    let _bot = world.serve().await;
    let acts =
        calls("shop__order_flag", json!({"id": 1})).and_calls("shop__order_get", json!({"id": 1}));
    for steps in [
        vec![answers("Probably vpn.corp [kb:77].")],
        vec![acts, answers("Flagged.")],
        vec![fails(400, json!({"error": {"message": "no"}}))],
    ] {
        world.model.script([answers("1")].into_iter().chain(steps));
        let question =
            chat.say("omar", &chat.top_level_of("help"), "Where do I find the VPN?").await;
        dealt_with(&world).await;
        assert_eq!((chat.posts(&question.thread), world.model.steps_left()), (vec![], 0));
    }
    assert_eq!((world.shop.call_count(), chat.posts(&chat.dm_of("omar"))), (0, vec![]));
}

#[tokio::test]
async fn the_asker_can_follow_up_and_somebody_without_access_costs_nothing() {
    let world = World::new().await;
    let chat = &world.slack;
    help_channel(&world, chat, 0).await;
    world.configure("access.deny_people = ['slack:U0RAVI']");
    let (_bot, help) = (world.serve().await, chat.top_level_of("help"));
    chat.say("ravi", &help, "Where do I find the VPN?").await;
    dealt_with(&world).await;
    assert_eq!(world.model.requests().len(), 0);

    let question = chat.say("omar", &help, "Where do I find the VPN?").await;
    await_text(chat, &question.thread, "vpn.example.com").await;
    dealt_with(&world).await;
    world.model.script([answers("Port 443.")]);
    chat.say("omar", &question.thread, "and which port?").await;
    await_text(chat, &question.thread, "Port 443.").await;
    assert!(world.model.last_request().contains("vpn.example.com"));
}

#[tokio::test]
async fn dingtalk_says_why_it_can_neither_listen_nor_watch() {
    let chat = FakeDingTalk::start().await;
    let world = World::with(&chat).await;
    world.configure(&format!("admins = [{:?}]", chat.person("mei")));
    let _bot = world.serve().await;
    for call in
        [calls("room_settings", json!({"listen": "questions"})), calls("watch", super::on_alerts())]
    {
        world.model.script([call, answers("It cannot be done.")]);
        await_text(
            &chat,
            &chat.mention("mei", "help", "keep an eye on this group").await,
            "It cannot be done.",
        )
        .await;
        assert_has!(world.model.last_request().last_text(), "only the messages that mention");
    }
}

#[tokio::test]
async fn a_servers_result_counts_as_a_source_only_if_the_answer_repeats_its_id() {
    let world = World::new().await;
    let chat = &world.slack;
    help_channel(&world, chat, 0).await;
    world.shop.answers("order_get", crate::rig::shop::text("Order 4711 ships as parcel DE-9920"));
    let _bot = world.serve().await;
    for (answer, posts) in [("I found nothing on order 4711.", 0), ("It ships as DE-9920.", 1)] {
        world.model.script([
            answers("1"),
            calls("shop__order_get", json!({"id": 4711})),
            answers(answer),
        ]);
        let question = chat.say("omar", &chat.top_level_of("help"), "Where is order 4711?").await;
        dealt_with(&world).await;
        assert_eq!(chat.posts(&question.thread).len(), posts);
    }
}
