//! Writes the upgrade tests' fixtures. The binary in `TEAMHAND_BIN` fills a store with one of
//! everything, which is kept in the folder that `TEAMHAND_FIXTURE_FOLDER` names.

use std::{collections::BTreeMap, path::Path};

use jiff::Timestamp;
use serde_json::json;

use crate::{
    personal_skills::saves,
    rig::{
        Engine, World,
        bot::finish,
        chat::{Chat, Post, Spot},
        model::{Gate, Step, answers, calls},
        office::{Browser, link_in},
        platforms::{await_text, next_card, next_where},
        required_variable,
        shop::text,
    },
    upgrade::{
        fixture::packed,
        scene::{SKILL_BODY, SUMMARY, Saved, office, orders, set_up},
    },
};

#[tokio::test]
#[ignore = "writes fixtures with a released binary"]
async fn sqlite() {
    let (world, folder) = write_store(Engine::Sqlite, "sqlite").await;
    let exported = world.run(&["export", "backup.gz"], "").await;
    assert!(exported.succeeded, "{exported:#?}");
    std::fs::copy(world.path("backup.gz"), folder.join("backup.gz")).unwrap();
    // This copy has what is still in the write-ahead log, and no free pages.
    let copy = world.path("copy.db");
    world.database.texts(format!("VACUUM INTO '{}'", copy.display()).leak()).await;
    std::fs::write(folder.join("teamhand.db.gz"), packed(&std::fs::read(copy).unwrap())).unwrap();
}

#[tokio::test]
#[ignore = "writes fixtures with a released binary"]
async fn postgres() {
    let (world, folder) = write_store(Engine::Postgres, "postgres").await;
    let setting: toml::Table = world.database.setting().parse().unwrap();
    let url = setting["database_url"].as_str().unwrap();
    let pg_dump = format!("{}/pg_dump", required_variable("TEAMHAND_TEST_POSTGRES_BIN"));
    // Naming the tables leaves out the pgvector extension, which only a superuser may create.
    let options = ["--table=public.*", "--inserts", "--no-owner", "--no-privileges", url];
    let dumped = finish(world.program(&pg_dump, &options), "").await;
    assert!(dumped.succeeded, "{dumped:#?}");
    // Comments, psql's own commands, and a setting that older servers lack.
    let left_out = ["--", "\\restrict ", "\\unrestrict ", "SET transaction_timeout"];
    let lines =
        dumped.stdout.lines().filter(|line| !left_out.iter().any(|it| line.starts_with(it)));
    let dump = String::from_iter(lines.flat_map(|line| [line, "\n"]));
    let dump = regex::Regex::new(";\n\n+").unwrap().replace_all(dump.trim_start(), ";\n");
    std::fs::write(folder.join("dump.sql"), &*dump).unwrap();
}

/// Plays the conversations, kills the bot in the middle of the last ones, and saves the outside world.
async fn write_store(engine: Engine, name: &str) -> (World, std::path::PathBuf) {
    let folder = Path::new(&required_variable("TEAMHAND_FIXTURE_FOLDER")).join(name);
    let (office, world) = (office().await, World::on(engine).await);
    let (platforms, _embedder) = set_up(&world).await;
    // Whoever reads the fixture finds the token expired, and has to renew it.
    office.change(|state| state.token_lifetime = Some(4));
    world.configure(&office.settings());
    // One run that is held then keeps all later messages in the inbox.
    world.configure("limits.concurrent_runs = 1");
    let bot = world.serve().await;

    keep_things(&world).await;
    sign_in(&world).await;
    let mut spots = BTreeMap::new();
    for (platform, chat) in platforms.all() {
        world.model.script([orders(&format!("{platform} bolts"))]);
        let spot = chat.mention("omar", "buying", "order 40 bolts").await;
        card_with(chat, &spot, "Approve").await;
        spots.insert(platform.to_owned(), spot);
    }
    spots.insert("subagents".into(), leave_a_subagent_waiting(&world).await);
    compact_in_mid_run(&world).await;
    world.until_none("SELECT text FROM knowledge_chunks WHERE id NOT IN (SELECT chunk FROM knowledge_vectors)").await;
    world.settled().await;

    let _posts = world.slack.hold("chat.postMessage");
    leave_messages_unsent(&world).await;
    let _gate = leave_a_run_under_way(&world).await;
    bot.kill().await;
    assert_eq!(world.model.steps_left(), 0);

    let saved = Saved {
        written_at: Timestamp::now().as_millisecond(),
        spots: spots.into_iter().map(|(name, spot)| (name, (spot.channel, spot.thread))).collect(),
        grants: json!(office.state().refresh_tokens),
        discord_gateway: platforms.discord.gateway_url(),
        slack: platforms.slack.save(),
        discord: platforms.discord.save(),
        dingtalk: platforms.dingtalk.save(),
    };
    std::fs::create_dir_all(&folder).unwrap();
    std::fs::write(folder.join("outside.json"), format!("{}\n", json!(saved))).unwrap();
    (world, folder)
}

async fn card_with(chat: &dyn Chat, spot: &Spot, label: &str) -> Post {
    next_where(chat, spot, |post| post.buttons.iter().any(|it| it == label)).await
}

/// The person writes by DM, and the model takes the steps. They press `button` on the card that comes.
async fn turn(
    world: &World,
    (who, text): (&str, &str),
    steps: impl IntoIterator<Item = Step>,
    button: Option<&str>,
) {
    let chat = &world.slack;
    world.model.script(steps.into_iter().chain([answers("Done.")]));
    let dm = Chat::dm(chat, who, text).await;
    if let Some(label) = button {
        chat.click(who, &card_with(chat, &dm, label).await, label).await;
    }
    await_text(chat, &dm, "Done.").await;
}

/// Memory, files, schedules and their list, knowledge, and a skill.
async fn keep_things(world: &World) {
    let steps = [
        calls(
            "memory",
            json!({"action": "add", "target": "user", "content": "Mei works in Chengdu"}),
        ),
        calls("write_file", json!({"path": "plan.md", "content": "订购螺栓 'first'\n"})),
        calls("schedule", json!({"task": "water the plants", "at": "in 30 days"})),
        calls(
            "schedule",
            json!({"task": "count the stock", "cron": "0 9 29 2 *", "time_zone": "Asia/Shanghai"}),
        ),
    ];
    turn(world, ("mei", "deploys fail with ERR_CONN_42"), steps, None).await;
    let steps = [
        calls(
            "write_file",
            json!({"path": "leave.md", "content": "Everyone gets 25 days of vacation."}),
        ),
        calls("add_knowledge", json!({"path": "leave.md"})),
    ];
    turn(world, ("mei", "share the rules on leave"), steps, Some("Approve")).await;
    next_card(&world.slack, &Chat::dm(&world.slack, "mei", "!schedules").await).await;

    let skill = saves("buying", "Use when buying parts.", SKILL_BODY);
    turn(world, ("kai", "keep how we buy"), [skill], Some("Approve")).await;
}

async fn sign_in(world: &World) {
    let chat = &world.slack;
    world.model.script([calls("office__whoami", json!({})), answers("You are Noor.")]);
    let dm = Chat::dm(chat, "noor", "who am I?").await;
    let link = next_where(chat, &dm, |post| post.text.contains("/mcp/sign-in/")).await;
    assert_eq!(Browser::signs_in(&link_in(&link.text), "noor").await.0, 200);
    await_text(chat, &dm, "You are Noor.").await;
}

async fn leave_a_subagent_waiting(world: &World) -> Spot {
    world.model.respond_with(|request| match request.last_text().contains("count the nuts") {
        true => answers("There are 12 nuts."),
        false => orders("washers"),
    });
    let tasks = json!({"tasks": [{"goal": "count the nuts"}, {"goal": "buy washers"}]});
    world.model.script([calls("delegate_task", tasks)]);
    let spot = Chat::mention(&world.slack, "lena", "stock", "restock").await;
    card_with(&world.slack, &spot, "Approve").await;
    world.settled().await;
    spot
}

/// The snapshot has a run, an open call, a plan, a loaded skill and an allowance.
async fn compact_in_mid_run(world: &World) {
    world.shop.answers("supplier.search", text(&"Acme sells rivets by the box. ".repeat(150)));
    let plan = json!({"todos": [
        {"id": "1", "content": "Compare prices", "status": "completed"},
        {"id": "2", "content": "Order rivets", "status": "in_progress"},
    ]});
    let steps = [
        calls("load_skill", json!({"name": "buying"})),
        calls("shop__supplier_search", json!({})),
        calls("todo", plan),
        calls("shop__order_flag", json!({"id": 1})),
        calls("compact_conversation", json!({}))
            .and_calls("shop__order_create", json!({"item": "rivets"})),
        answers(format!("## Goal\n{SUMMARY}")),
    ];
    turn(world, ("kai", "buy rivets"), steps, Some("Allow for this conversation")).await;
}

/// Posts are held, so the first answer is in doubt, and the file and the second were never tried.
async fn leave_messages_unsent(world: &World) {
    let sends_minutes = vec![
        calls("write_file", json!({"path": "minutes.txt", "content": "会议纪要\n"})),
        calls("send_file", json!({"path": "minutes.txt"})),
        answers("The minutes are attached."),
    ];
    for (text, steps) in
        [("hello", vec![answers("Good morning.")]), ("the minutes?", sends_minutes)]
    {
        world.model.script(steps);
        Chat::dm(&world.slack, "ivy", text).await;
        world.until_none("SELECT key FROM sessions WHERE due_at IS NOT NULL").await;
    }
}

async fn leave_a_run_under_way(world: &World) -> Gate {
    let gate = Gate::new();
    world
        .model
        .script([calls("shop__order_get", json!({"id": 7})), answers("Never sent.").held(&gate)]);
    Chat::dm(&world.slack, "ada", "where is order 7?").await;
    gate.reached().await;
    Chat::dm(&world.slack, "ada", "and when is lunch?").await;
    Chat::dm(&world.slack, "ben", "is the office open?").await;
    gate
}
