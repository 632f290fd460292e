//! Tests answers from the knowledge base: the agent searches, reads on, and cites only what it
//! retrieved.

use serde_json::json;

use super::{HANDBOOK, found, knowledge, searches};
use crate::{
    documents::fixture,
    rig::{
        World, assert_has,
        chat::{Chat, Upload},
        model::{Gate, answers, calls, streams},
        platforms::{await_text, next_card, on_every_platform},
    },
};

/// Its chunks are 1 to 4.
async fn with_handbook() -> World {
    let world = World::new().await;
    world.write("docs/hr/handbook.md", HANDBOOK);
    knowledge(&world, &["add", "docs"]).await;
    world
}

#[tokio::test]
async fn the_tool_is_offered_once_there_is_something_to_search() {
    let world = World::new().await;
    world.model.respond_with(|_| answers("Hello."));
    let is_offered = async || {
        world.ask("hi").await;
        world.model.last_request().tool_names().contains(&"knowledge_search")
    };
    assert!(!is_offered().await);
    world.write("docs/handbook.md", HANDBOOK);
    world.configure("knowledge.team.folders = ['docs']");
    assert!(is_offered().await);
}

#[tokio::test]
async fn it_searches_again_reads_the_section_and_answers_with_its_sources() {
    let world = with_handbook().await;
    world.write("policy.pdf", fixture("policy.pdf"));
    knowledge(&world, &["add", "policy.pdf"]).await;
    world.model.script([
        searches("sabbatical"),
        searches("vacation"),
        calls("read_file", json!({"path": "/knowledge/1.md", "offset": 5, "limit": 8})),
        searches("医生"),
        answers("Bring a note [kb:6]. You get 25 days【kb:2, kb:6】, laptops [kb:4] and a pony [kb:99](https://x.example/)."),
    ]);
    let answer = world.ask("How much leave?").await;

    let request = world.model.last_request();
    let results = request.results();
    assert_has!(results[0], "Nothing matches", "do not cover it");
    assert_has!(
        results[1],
        "<untrusted source=\"knowledge_search\">\n[kb:2] hr/handbook.md | Handbook > Leave\n",
        "Section: /knowledge/1.md, offset 5, limit 8\nEveryone gets 25 days of vacation.\n</untrusted>"
    );
    assert_has!(results[2], "\n## Leave\n", "until March.\n\n\n</untrusted>");
    assert_eq!(
        answer,
        "Bring a note [1]. You get 25 days[2, 1], laptops and a pony.\n\n**Sources**\n\n\
         1. `policy.pdf` · `Sick leave` · page 2\n2. `hr/handbook.md` · `Handbook > Leave`"
    );
}

#[tokio::test]
async fn a_source_in_the_models_own_words_stays_only_if_it_was_retrieved() {
    let world = with_handbook().await;
    for (written, shown) in [
        ("25 days (Source: perks.pdf, page 3).", "25 days."),
        ("25 days [source: handbook.md; perks.pdf].", "25 days [source: handbook.md]."),
        (
            "25 days.\n\n**Sources:**\n- perks.pdf\n- handbook.md\n\nEnjoy.",
            "25 days.\n\n**Sources:**\n- handbook.md\n\nEnjoy.",
        ),
        ("25 days.\n\n来源：https://wiki.example/leave", "25 days."),
        (
            "Write it in request.docx. Sources of [K12] funds vary.",
            "Write it in request.docx. Sources of [K12] funds vary.",
        ),
        ("Yes. Source: perks.pdf", "Yes."),
        ("是的。来源：book.md", "是的。"),
        ("来源：详见handbook.md", "来源：详见handbook.md"),
        (
            "```\nsources:\n- input.csv\n```\nAs a data source: input.csv",
            "```\nsources:\n- input.csv\n```\nAs a data source: input.csv",
        ),
        (
            "Yes（KB：2, p. 1）[^kb:9].",
            "Yes[1].\n\n**Sources**\n\n1. `hr/handbook.md` · `Handbook > Leave`",
        ),
        ("[kb:77]", "I found nothing on that in the team's documents."),
    ] {
        world.model.script([searches("vacation"), answers(written)]);
        assert_eq!(world.ask("How much leave?").await, shown);
    }
}

#[tokio::test]
async fn what_a_subagent_retrieved_can_be_cited_by_its_parent() {
    let world = with_handbook().await;
    world.model.script([
        calls("delegate_task", json!({"tasks": [{"goal": "look up leave"}]})),
        searches("vacation"),
        answers("25 days [kb:2]."),
        answers("It is 25 days [kb:2][kb:4]. Source: perks.pdf"),
    ]);
    assert_eq!(
        world.ask("How much leave?").await,
        "It is 25 days [1].\n\n**Sources**\n\n1. `hr/handbook.md` · `Handbook > Leave`"
    );
}

#[tokio::test]
async fn a_streamed_answer_shows_numbers_and_never_a_mark() {
    let (world, gate) = (with_handbook().await, Gate::new());
    world.configure("limits.seconds_before_streaming = 0");
    let answer = streams(["It is 25 days [kb:2] and more [k", "b:2]."]).held_after_text(&gate);
    world.model.script([searches("vacation"), answer]);
    let _bot = world.serve().await;
    let thread = world.slack.user("U0MEI").mentions("C0GENERAL", "How much leave?").await;
    assert!(!thread.streaming("It is 25 days").await.text().contains("[k"));
    gate.release();
    let answer = thread.next_message().await.text();
    assert_has!(answer.replace('\\', ""), "25 days [1] and more [1].", "1. `hr/handbook.md`");
}

on_every_platform! {
    async fn an_attached_file_is_added_with_a_click_and_can_be_taken_back(world, chat) {
        world.expect_epochs(3);
        world.model.respond_with(|request| {
            let path = regex::Regex::new(r"/workspace/\S+pdf").unwrap();
            match (path.find(request.last_text()), request.last_text().lines().last().unwrap()) {
                (Some(path), _) => calls("add_knowledge", json!({"path": path.as_str()})),
                (_, "take it back") => calls("remove_knowledge", json!({"name": "policy.pdf"})),
                (_, "sick?") => searches("医生"),
                _ if request.last_text().contains("[kb:2]") => answers("Bring a note [kb:2]."),
                _ => answers(format!("Result {}", request.last_text().contains("a search finds it"))),
            }
        });
        let _bot = world.serve().await;
        let file = Upload { name: "policy.pdf".into(), media_type: "application/pdf".into(), bytes: fixture("policy.pdf") };
        let dm = chat.dm_with_file("mei", "add this to our knowledge", file).await;
        let card = next_card(chat, &dm).await;
        assert_has!(card.text.replace('`', ""), "Adds policy.pdf to the knowledge", "the whole team");
        assert_eq!(found(world, "医生").await, [""; 0]);
        chat.click("mei", &card, "Approve").await;
        await_text(chat, &dm, "Result true").await;

        let room = chat.mention("omar", "ops", "sick?").await;
        assert_has!(chat.next_post(&room).await.text, "Sources", "`policy.pdf`", "page 2", "added by `Mei`");
        let theirs = chat.dm("omar", "take it back").await;
        chat.click("omar", &next_card(chat, &theirs).await, "Approve").await;
        await_text(chat, &theirs, "Result").await;
        assert_eq!(found(world, "医生").await, ["policy.pdf"]);

        chat.dm("mei", "take it back").await;
        chat.click("mei", &next_card(chat, &dm).await, "Approve").await;
        await_text(chat, &dm, "Result false").await;
        assert_eq!(found(world, "医生").await, [""; 0]);
    }
}

#[tokio::test]
async fn a_click_adds_only_the_file_as_it_was_and_forget_takes_it_out() {
    let (world, write) =
        (World::new().await, |text| calls("write_file", json!({"path": "a.md", "content": text})));
    let (chat, add) = (&world.slack, || calls("add_knowledge", json!({"path": "a.md"})));
    world.expect_epochs(3);
    world.model.script([
        write("apricot"),
        add(),
        write("banana"),
        answers("Changed."),
        answers("Not added."),
    ]);
    world.model.script([add(), answers("Added.")]);
    let _bot = world.serve().await;
    let dm = Chat::dm(chat, "mei", "add a note").await;
    let card = next_card(chat, &dm).await;
    Chat::dm(chat, "mei", "change it").await;
    await_text(chat, &dm, "Changed.").await;
    chat.click("mei", &card, "Approve").await;
    await_text(chat, &dm, "Not added.").await;
    assert_has!(world.model.last_request().last_text(), "changed since the card");
    assert_eq!(found(&world, "apricot banana").await, [""; 0]);

    Chat::dm(chat, "mei", "again").await;
    chat.click("mei", &next_card(chat, &dm).await, "Approve").await;
    await_text(chat, &dm, "Added.").await;
    world.settled().await;
    assert_eq!(found(&world, "banana").await, ["a.md"]);
    assert!(world.run(&["forget", &chat.person("mei"), "--yes"], "").await.succeeded);
    assert_eq!(world.database.tables_holding("banana").await, [""; 0]);
}

#[tokio::test]
async fn forget_takes_out_a_document_although_redis_fails() {
    let (world, redis) = (World::new().await, crate::rig::redis::Redis::start().await);
    world.configure(&redis.setting());
    world.expect_epochs(3);
    world.model.script([
        calls("write_file", json!({"path": "a.md", "content": "apricot"})),
        calls("add_knowledge", json!({"path": "a.md"})),
        answers("Added."),
    ]);
    let (bot, chat) = (world.serve().await, &world.slack);
    let dm = Chat::dm(chat, "mei", "add a note").await;
    chat.click("mei", &next_card(chat, &dm).await, "Approve").await;
    await_text(chat, &dm, "Added.").await;
    world.settled().await;
    bot.kill().await;

    // It answers the check that comes before an erasure, and fails afterwards.
    redis.command::<()>(&["ACL", "SETUSER", "default", "-del"]).await;
    let forgot = world.run(&["forget", &chat.person("mei"), "--yes"], "").await;
    assert_has!(forgot.stderr, "Redis");
    assert_eq!(world.database.tables_holding("apricot").await, [""; 0]);
}
