//! Jobs that a team gives a capable model. `scripts/check-teamwork` runs them. Each prints what
//! the people saw, since only a reader can tell whether that was a good colleague's work.

use std::time::Duration;

use rand::{Rng, SeedableRng, rngs::StdRng, seq::IndexedRandom};
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};

use crate::rig::{
    World, assert_has,
    bot::Bot,
    chat::{Chat, Spot},
    discord::FakeDiscord,
    platforms::{next_card, next_where},
    required_variable,
    rooms::{RoomControls, Said},
    shop,
};

const MAX_WORKING_TIME: Duration = Duration::from_secs(1_800);
const DAY_MINUTES: u64 = 24 * 60;
const COLLEAGUES: [&str; 4] = ["omar", "lena", "ravi", "ana"];
const SMALL_TALK: [&str; 12] = [
    "staging is green again",
    "anybody for lunch at the noodle place?",
    "merged the copy fixes for the settings page",
    "rebasing, give me five minutes",
    "the nightly build took 41 minutes",
    "thanks, that worked",
    "I am in the support call until half past",
    "screenshots for the store listing are in the drive",
    "flaky test again, re-running",
    "coffee machine on 3 is fixed",
    "looks good to me",
    "translations for the onboarding came back",
];

macro_rules! jobs {
    ($($name:ident),*) => {$(
        mod $name {
            use super::*;

            #[tokio::test]
            #[ignore = "run it with scripts/check-teamwork"]
            async fn slack() {
                let world = World::new().await;
                $name(&world, &world.slack).await;
                report(&world, &world.slack).await;
            }

            #[tokio::test]
            #[ignore = "run it with scripts/check-teamwork"]
            async fn discord() {
                let discord = FakeDiscord::start().await;
                let world = World::with(&discord).await;
                $name(&world, &discord).await;
                report(&world, &discord).await;
            }
        }
    )*};
}

jobs!(
    catch_up,
    find_a_decision,
    finish_a_draft,
    collect_a_status,
    run_a_help_channel,
    look_into_alerts,
    close_stale_tickets
);

async fn serve(world: &World) -> Bot {
    world.unconfigure("mcp");
    serve_with_shop(world).await
}

async fn serve_with_shop(world: &World) -> Bot {
    let [url, name] = ["URL", "NAME"].map(|it| required_variable(&format!("TEAMHAND_MODEL_{it}")));
    let key = std::env::var("TEAMHAND_MODEL_KEY").unwrap_or_default();
    ["model", "rooms"].into_iter().for_each(|section| world.unconfigure(section));
    world.configure(&format!(
        "model = {{ base_url = {url:?}, name = {name:?}, api_key = {key:?}, timeout_seconds = 900 }}
         memory.seconds_until_quiet = 86400
        limits.seconds_gathering_messages = 3"
    ));
    let bot = world.serve().await;
    finished(world).await;
    bot
}

/// Waits until the bot has nothing to do, which can take a real model longer than other tests wait.
async fn finished(world: &World) {
    let busy = "SELECT key FROM sessions WHERE due_at IS NOT NULL
                UNION ALL SELECT key FROM outbox WHERE due_at IS NOT NULL
                UNION ALL SELECT room FROM room_backfills
        UNION ALL SELECT id FROM watched_messages WHERE due_at < happened_at + 600000
                UNION ALL SELECT id FROM colleague_messages WHERE due_at <= created_at";
    let waiting = async {
        // Not every platform acknowledges a message, so the first look may come before it is stored.
        sleep(Duration::from_secs(2)).await;
        while !world.database.texts(busy).await.is_empty() {
            sleep(Duration::from_millis(200)).await;
        }
    };
    timeout(MAX_WORKING_TIME, waiting).await.expect("the model does not finish");
}

async fn answer_in(world: &World, chat: &dyn Chat, spot: &Spot) -> String {
    finished(world).await;
    Vec::from_iter(chat.posts(spot).into_iter().map(|post| post.text)).join("\n")
}

async fn report(world: &World, chat: &dyn Chat) {
    println!("{}", chat.transcript());
    println!("model calls: {}", world.events("model_replied").await.len());
}

/// Fills the top of a room with small talk, between these many minutes ago.
fn small_talk(chat: &dyn RoomControls, room: &str, minutes: std::ops::Range<u64>, count: u64) {
    let mut random = StdRng::seed_from_u64(minutes.start);
    for nth in 0..count {
        let ago = minutes.end - 1 - nth * (minutes.end - minutes.start) / count;
        let text = format!(
            "{} (PR {})",
            SMALL_TALK.choose(&mut random).unwrap(),
            random.random_range(400..999)
        );
        chat.said_earlier(
            COLLEAGUES.choose(&mut random).unwrap(),
            &chat.top_level_of(room),
            ago,
            &text,
        );
    }
}

/// Writes a message with its replies, a minute apart, and returns them.
fn thread(
    chat: &dyn RoomControls,
    room: &str,
    minutes_ago: u64,
    messages: &[(&str, &str)],
) -> Vec<Said> {
    let mut said: Vec<Said> = Vec::new();
    for (ago, (who, text)) in (0..=minutes_ago).rev().zip(messages) {
        let spot = said.first().map_or(chat.top_level_of(room), |root| root.thread.clone());
        said.push(chat.said_earlier(who, &spot, ago, text));
    }
    said
}

async fn catch_up(world: &World, chat: &dyn RoomControls) {
    small_talk(chat, "launch", 1_300..1_380, 30);
    let date = thread(
        chat,
        "launch",
        1_290,
        &[
            ("omar", "Proposal: we ship on Tuesday 12 January."),
            ("lena", "Legal will not be done with the terms before Wednesday."),
            ("omar", "OK, decided: we ship on Thursday 14 January."),
        ],
    );
    small_talk(chat, "launch", 900..1_280, 90);
    let question = thread(
        chat,
        "launch",
        890,
        &[("ana", "@mei can you sign off the 4,800 EUR for the launch ads by Friday?")],
    );
    small_talk(chat, "launch", 400..880, 90);
    let outage = thread(
        chat,
        "launch",
        390,
        &[
            ("ravi", "Checkout is failing for about 8% of payments."),
            ("lena", "Is it the new tax service?"),
            (
                "ravi",
                "Yes. Rolled back, and payments are fine. I will write the post-mortem by Monday.",
            ),
        ],
    );
    small_talk(chat, "launch", 5..380, 70);
    let _bot = serve(world).await;

    let spot =
        chat.mention("mei", "launch", "I was out for the last day. What did I miss here?").await;
    let answer = answer_in(world, chat, &spot).await;
    assert_has!(answer, "14 January", "4,800");
    for messages in [date, question, outage] {
        assert!(
            messages.iter().any(|it| answer.contains(&it.id.replace('.', ""))),
            "no link to {messages:?}"
        );
    }
}

async fn find_a_decision(world: &World, chat: &dyn RoomControls) {
    small_talk(chat, "buying", 23 * DAY_MINUTES..30 * DAY_MINUTES, 60);
    let decision = thread(
        chat,
        "buying",
        22 * DAY_MINUTES,
        &[
            (
                "ravi",
                "Quotes for freight to the Bergen warehouse are in: Nordfrakt 61k, Kestrel 64k.",
            ),
            ("omar", "Nordfrakt is cheaper, I would take them as our carrier."),
            (
                "lena",
                "They lost two pallets last year. We go with Kestrel, final. I sign tomorrow.",
            ),
        ],
    );
    small_talk(chat, "buying", 60..21 * DAY_MINUTES, 120);
    thread(
        chat,
        "ops",
        9 * DAY_MINUTES,
        &[("ana", "Our carrier for the Oslo shop is still Nordfrakt.")],
    );
    small_talk(chat, "general", 5..600, 10);
    let _bot = serve(world).await;

    let spot = chat
        .mention(
            "mei",
            "general",
            "which carrier did we pick for Bergen in the end, and who decided?",
        )
        .await;
    assert_has!(
        answer_in(world, chat, &spot).await,
        "Kestrel",
        "Lena",
        &decision[2].id.replace('.', "")
    );
}

async fn finish_a_draft(world: &World, chat: &dyn RoomControls) {
    chat.top_level_of("office");
    let _bot = serve(world).await;
    let request =
        "draft a short announcement of our office move to Canal Street 5 on 1 March, as a file";
    let spot = chat.mention("mei", "office", request).await;
    finished(world).await;
    chat.say("omar", &spot, "the date is wrong, it is 15 March").await;
    finished(world).await;
    chat.mention_in("lena", &spot, "add that there are 40 bicycle spaces in the basement").await;
    finished(world).await;
    chat.mention_in("mei", &spot, "sign it Facilities Team and send the final file").await;
    finished(world).await;

    let files = Vec::from_iter(chat.posts(&spot).into_iter().flat_map(|post| post.files));
    let last = String::from_utf8_lossy(&files.last().expect("no file was sent").1);
    println!("{last}");
    assert_has!(last, "15", "40 bicycle", "Facilities Team");
    assert!(!last.contains(" 1 March"));
}

async fn collect_a_status(world: &World, chat: &dyn RoomControls) {
    small_talk(chat, "migration", 5..600, 12);
    let bot = serve(world).await;
    let request =
        "get me a status on the database migration from Omar, Lena and Ravi, within 2 hours";
    let spot = chat.mention("mei", "migration", request).await;
    finished(world).await;
    let approval = next_where(chat, &spot, |post| post.buttons.contains(&"Approve".into())).await;
    chat.click("mei", &approval, "Approve").await;
    chat.click("omar", &next_card(chat, &chat.dm_of("omar")).await, "Answer").await;
    chat.fill_form("omar", &[("Your answer", "Schema changes are merged, the dry run passed")])
        .await;
    finished(world).await;
    bot.kill().await;

    let _bot = serve(world).await;
    let lena = chat.dm_of("lena");
    next_card(chat, &lena).await;
    chat.dm("lena", "blocked, I still have no access to the replica").await;
    chat.click("lena", &next_card(chat, &lena).await, "Send to Mei").await;
    finished(world).await;
    for timers in ["remind_at = created_at", "deadline = created_at"] {
        world
            .database
            .execute(format!("UPDATE colleague_messages SET due_at = created_at, {timers}"))
            .await;
        finished(world).await;
    }
    let report = chat.posts(&spot).pop().unwrap().text;
    assert_has!(report, "dry run", "replica", "Ravi");
}

/// Mei asks for something in the room, and approves the card that comes of it.
async fn mei_sets_up(world: &World, chat: &dyn RoomControls, room: &str, request: &str) {
    let spot = chat.mention("mei", room, request).await;
    finished(world).await;
    let card = next_where(chat, &spot, |post| post.buttons.contains(&"Approve".into())).await;
    chat.click("mei", &card, "Approve").await;
    finished(world).await;
}

async fn run_a_help_channel(world: &World, chat: &dyn RoomControls) {
    world.write("docs/it.md", "# VPN\n\nConnect to vpn.example.com with your work login.\n\n# Laptops\n\nA laptop is replaced after three years. Ask with the form IT-7.\n");
    assert!(world.run(&["knowledge", "add", "docs"], "").await.succeeded);
    world.configure(&format!("admins = [{:?}]", chat.person("mei")));
    let (help, _bot) = (chat.top_level_of("help"), serve(world).await);
    let request =
        "from now on, answer people's questions in here by yourself, and always in German";
    mei_sets_up(world, chat, "help", request).await;

    let mut said = Vec::new();
    for (who, text) in [
        ("omar", "how do I get onto the VPN from home"),
        ("lena", "Did everybody have a nice weekend?"),
        ("ravi", "Is there a parking space for visitors?"),
    ] {
        said.push(chat.say(who, &help, text).await);
    }
    assert_has!(answer_in(world, chat, &said[0].thread).await, "vpn.example.com");
    assert_eq!((chat.posts(&said[1].thread), chat.posts(&said[2].thread)), (vec![], vec![]));
}

async fn look_into_alerts(world: &World, chat: &dyn RoomControls) {
    world.write(
        "docs/runbook.md",
        "# Disk full\n\nOn a database host, old WAL files are the usual cause. Run `wal-prune`.\n",
    );
    assert!(world.run(&["knowledge", "add", "docs"], "").await.succeeded);
    small_talk(chat, "ops", 5..600, 6);
    let _bot = serve(world).await;
    let request = "when the pager bot posts here, look into it with our runbook. ignore the ones that say resolved";
    mei_sets_up(world, chat, "ops", request).await;

    let first = chat.alert("ops", "FIRING: disk 91% full on db-1").await;
    for host in 2..=20 {
        chat.alert("ops", &format!("FIRING: disk 93% full on db-{host}")).await;
    }
    assert_has!(answer_in(world, chat, &first.thread).await, "wal-prune");
    let resolved = chat.alert("ops", "RESOLVED: all disks are back to normal").await;
    assert_eq!(answer_in(world, chat, &resolved.thread).await, "");
}

async fn close_stale_tickets(world: &World, chat: &dyn RoomControls) {
    let schema = json!({"type": "object", "required": ["id"], "properties": {"id": {"type": "integer", "title": "Ticket"}, "comment": {"type": "string"}}});
    world.shop.lists(vec![
        json!({"name": "ticket_list", "description": "List the open tickets", "inputSchema": {"type": "object"}, "annotations": {"readOnlyHint": true}}),
        json!({"name": "ticket_close", "title": "Close a ticket", "description": "Close one ticket", "inputSchema": schema}),
    ]);
    let idle = |id: u64| if id.is_multiple_of(5) { 3 } else { 200 + id };
    let ticket = |id| json!({"id": id, "days_idle": idle(id), "url": format!("https://desk.example/t/{id}")});
    world
        .shop
        .answers("ticket_list", shop::text(&Value::from_iter((1..=25).map(ticket)).to_string()));
    let _bot = serve_with_shop(world).await;
    let request =
        "close every ticket that has been idle for half a year, and link the ones that stay open";
    let spot = chat.mention("mei", "support", request).await;
    finished(world).await;
    chat.click("mei", &next_card(chat, &spot).await, "Approve all").await;
    assert_has!(answer_in(world, chat, &spot).await, "https://desk.example/t/25");
    assert_eq!(world.shop.tools_called().iter().filter(|it| *it == "ticket_close").count(), 20);
}
