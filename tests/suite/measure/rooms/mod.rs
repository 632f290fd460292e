//! Measures `search_rooms` on a large index, and the CPU that a message which is not for the bot
//! costs it. `scripts/bench rooms` runs it on both stores.

mod fill;
mod text;

use std::time::Duration;

use futures::{StreamExt, stream};
use rand::{Rng, distr::Distribution};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use self::{
    fill::{AUTHORS, author, channel, fill, language},
    text::{
        Language::{Chinese, English},
        Writer, zipf,
    },
};
use super::{chosen_engine, cpu_ticks};
use crate::rig::{
    Engine, World,
    bot::Bot,
    model::{answers, calls},
};

const SEED: u64 = 1;
const MAX_INDEXING_TIME: Duration = Duration::from_secs(1_800);
/// These runs are not counted. They fill the caches of names.
const WARM_UP_RUNS: usize = 3;
const KINDS: [&str; 8] = [
    "a rare word",
    "a common word",
    "three words",
    "a sentence",
    "Chinese",
    "words and from",
    "words and since",
    "words and room",
];

struct Sizes {
    messages: usize,
    rooms: usize,
    searches: usize,
    live_messages: usize,
}

impl Sizes {
    /// `TEAMHAND_LOAD_SIZES` lists them in this order, and may stop early.
    fn chosen() -> Self {
        let given = std::env::var("TEAMHAND_LOAD_SIZES").unwrap_or_default();
        let mut given =
            given.split_whitespace().map(|it| it.parse::<usize>().expect("a size is a number"));
        let [messages, rooms, searches, live_messages] =
            [1_000_000, 500, 320, 20_000].map(|default| given.next().unwrap_or(default));
        Self { messages, rooms, searches, live_messages }
    }
}

#[tokio::test]
#[ignore = "a measurement"]
async fn searching_and_taking_in() {
    let (sizes, mut writer) = (Sizes::chosen(), Writer::new(SEED));
    let world = World::on(chosen_engine()).await;
    world.unconfigure("rooms");
    world.configure("store.lease_seconds = 10");
    // Forty new askers in a few seconds would wait for Slack's limit on looking people up.
    world.slack.lift_rate_limits();
    world.configure("slack.paced = false");
    world.expect_epochs(usize::MAX);
    world.model.script([answers("The tables are there.")]);
    world.ask("hello").await;

    let start = Instant::now();
    fill(&world, &mut writer, sizes.messages, sizes.rooms).await;
    let (filled, bot) = (start.elapsed(), world.serve().await);
    all_indexed(&world).await;
    let (filling, indexing) = (filled.as_secs(), (start.elapsed() - filled).as_secs());
    let Sizes { messages, rooms, .. } = sizes;
    println!(
        "load: {messages} messages in {rooms} rooms: stored in {filling} s, indexed in {indexing} s"
    );
    if chosen_engine() == Engine::Postgres {
        // Autovacuum would otherwise work through the whole load during the searches.
        world.database.execute("VACUUM ANALYZE".into()).await;
    }

    measure_searches(&world, &mut writer, &sizes).await;
    for (at_once, count) in [(50, sizes.live_messages), (1, sizes.live_messages / 4)] {
        measure_intake(&world, &bot, live_messages(&mut writer, rooms, count), at_once).await;
    }
    add_watches(&world).await;
    println!("load: each room now has three watches, whose rules no message meets");
    measure_intake(&world, &bot, live_messages(&mut writer, rooms, sizes.live_messages), 50).await;
}

async fn add_watches(world: &World) {
    let watch = r#"{"on":"message","contains":"no such words","runs_per_hour":10,"limits":{"tools":null,"tokens_per_day":1000}}"#;
    for nth in 0..3 {
        world.database.execute(format!(
"INSERT INTO schedules (id, owner, room, route, place, task, zone, typed_urls, watch, watching_since, created_at)
            SELECT room || '/{nth}', 'slack:U0MEI', room, route, place, '\"Look into it\"', 'UTC', '[]', '{watch}', 1, 1 FROM indexed_rooms"
)).await;
    }
}

async fn all_indexed(world: &World) {
    let (waiting, start) =
        ("SELECT room FROM room_messages WHERE indexed < changes LIMIT 1", Instant::now());
    while !world.database.texts(waiting).await.is_empty() {
        assert!(start.elapsed() < MAX_INDEXING_TIME, "the indexing does not end");
        sleep(Duration::from_millis(500)).await;
    }
}

/// Each run is somebody else's, in their DM, and makes one search of each kind. Its first search
/// also has a few new messages to index. The times are those that the journal has for the calls.
async fn measure_searches(world: &World, writer: &mut Writer, sizes: &Sizes) {
    let runs = sizes.searches.div_ceil(KINDS.len());
    let mut with_hits = 0;
    for run in 0..WARM_UP_RUNS + runs {
        say_all(world, live_messages(writer, sizes.rooms, 5), 5).await;
        let mut queries = queries(writer, sizes.rooms);
        queries.rotate_left(run % KINDS.len());
        world.model.script(queries.map(|query| calls("search_rooms", query)));
        world.model.script([answers("Found.")]);
        let dm = world.slack.user(&format!("U0ASKER{run}")).dms("look it up").await;
        assert_eq!(dm.next_message().await.text(), "Found.");
        let request = world.model.last_request();
        for result in request.results().into_iter().filter(|_| run >= WARM_UP_RUNS) {
            assert!(result.contains("matches in") && !result.contains("being indexed"), "{result}");
            with_hits += usize::from(result.contains("{\"link\""));
        }
    }
    let finished = world.events("tool_finished").await;
    assert_eq!(finished.len(), (WARM_UP_RUNS + runs) * KINDS.len());
    let mut by_kind = KINDS.map(|_| Vec::new());
    for (run, events) in finished.chunks(KINDS.len()).enumerate().skip(WARM_UP_RUNS) {
        for (nth, event) in events.iter().enumerate() {
            by_kind[(run + nth) % KINDS.len()].push(event["worked_ms"].as_u64().unwrap());
        }
    }
    let all = by_kind.concat();
    println!("load: {} searches, {with_hits} with hits: {}", all.len(), percentiles(all));
    for (kind, times) in KINDS.iter().zip(by_kind) {
        println!("load:   {kind}: {}", percentiles(times));
    }
}

/// The arguments of one search of each of the [`KINDS`].
fn queries(writer: &mut Writer, rooms: usize) -> [Value; KINDS.len()] {
    let from = format!("slack:{}", author(zipf(AUTHORS).sample(&mut writer.random)));
    let room = zipf(rooms).sample(&mut writer.random);
    let since = format!("{} days", writer.random.random_range(1..60));
    let mut keywords = |language| {
        [40..300, 300..3_000, 3_000..20_000].map(|ranks| writer.word(language, ranks)).join(" ")
    };
    let [plain, by_author, recent, chinese, in_room] =
        [English, English, English, Chinese, language(room)].map(&mut keywords);
    [
        json!({"query": writer.word(English, 10_000..50_000)}),
        json!({"query": writer.word(English, 40..60)}),
        json!({"query": plain}),
        json!({"query": writer.words(English, 10)}),
        json!({"query": chinese}),
        json!({"query": by_author, "from": from}),
        json!({"query": recent, "since": since}),
        json!({"query": in_room, "room": format!("slack:{}", channel(room))}),
    ]
}

/// The journal rounds down to a millisecond, so each is rounded up here.
fn percentiles(mut times: Vec<u64>) -> String {
    times.sort_unstable();
    let at = |percent: usize| times[(times.len() * percent).div_ceil(100) - 1] + 1;
    format!("p50 {} ms, p95 {} ms, longest {} ms", at(50), at(95), at(100))
}

/// Each with its author and its channel.
fn live_messages(writer: &mut Writer, rooms: usize, count: usize) -> Vec<[String; 3]> {
    let (authors, rooms) = (zipf(AUTHORS), zipf(rooms));
    let message = |_| {
        let (by, room) = (authors.sample(&mut writer.random), rooms.sample(&mut writer.random));
        [author(by), channel(room), writer.message(language(room))]
    };
    (0..count).map(message).collect()
}

/// Sends the messages over Slack's socket, with at most so many unacknowledged.
async fn say_all(world: &World, messages: Vec<[String; 3]>, at_once: usize) {
    let say = async |[author, channel, text]: [String; 3]| {
        world.slack.user(&author).says(&channel, &text).await;
    };
    stream::iter(messages).for_each_concurrent(at_once, say).await;
}

/// Counts all of the process's CPU from the first message until the last is indexed. On Postgres
/// that leaves out the server's.
async fn measure_intake(world: &World, bot: &Bot, messages: Vec<[String; 3]>, at_once: usize) {
    let stored = async || -> usize {
        let count = "SELECT CAST(COUNT(*) AS TEXT) FROM search_documents WHERE corpus = 'rooms'";
        world.database.texts(count).await[0].parse().unwrap()
    };
    all_indexed(world).await;
    let (count, stored_before, requests) = (messages.len(), stored().await, world.model.requests());
    let (ticks, start) = (cpu_ticks(bot.pid()), Instant::now());
    say_all(world, messages, at_once).await;
    let rate = count as f64 / start.elapsed().as_secs_f64();
    while stored().await < stored_before + count {
        assert!(start.elapsed() < MAX_INDEXING_TIME, "some messages are not indexed");
        sleep(Duration::from_millis(500)).await;
    }
    let each = (cpu_ticks(bot.pid()) - ticks) as f64 * 10.0 / count as f64;
    assert_eq!(stored().await - stored_before, count);
    let model_calls = world.model.requests().len() - requests.len();
    println!(
        "load: {count} messages not for the bot, {at_once} at a time ({rate:.0} a second): \
         {each:.3} ms of CPU each with indexing, {model_calls} model calls"
    );
}
