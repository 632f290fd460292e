//! Tests answers that are short as Markdown, and very long once rendered.

use crate::rig::{
    World, assert_has,
    chat::Chat,
    discord::FakeDiscord,
    model::{Gate, answers, streams},
    platforms::on_every_platform,
};

fn table(header: impl Fn(usize) -> String, rows: usize) -> String {
    let header: String = (0..30).map(|column| format!("|{}", header(column))).collect();
    format!("{header}|\n{}|\n{}", "|-".repeat(30), format!("{}|\n", "|1".repeat(30)).repeat(rows))
}

/// Slack has tables, and each message of one repeats its header.
pub fn wide_table() -> String {
    table(|column| format!("{column} {}", "heading ".repeat(12)), 255)
}

/// Elsewhere each cell is shown with the name of its column, if the names are short.
fn table_with_short_names() -> String {
    table(|column| format!("Q{column:03}"), 300)
}

pub fn rules() -> String {
    "---\n".repeat(4_750)
}

async fn comes_as_a_file(world: &World, chat: &dyn Chat, answer: &str) {
    world.model.script([answers(answer.trim())]);
    let _bot = world.serve().await;

    let spot = chat.mention("mei", "general", "show me").await;
    assert_has!(chat.next_post(&spot).await.text, "attached file");
    assert!(chat.next_post(&spot).await.files == [("answer.md".into(), answer.trim().into())]);
    world.settled().await;
    assert_eq!(chat.posts(&spot).len(), 2);
}

on_every_platform! {
    async fn a_wide_table_comes_as_a_file(world, chat, on) {
        // On a busy machine, an unoptimised build can take longer to render it than the usual lease.
        world.configure("store.lease_seconds = 30");
        let table = if on == PlatformKind::Slack { wide_table() } else { table_with_short_names() };
        comes_as_a_file(world, chat, &table).await;
    }
}

#[tokio::test]
async fn thousands_of_rules_come_as_a_file() {
    let world = World::new().await;
    comes_as_a_file(&world, &world.slack, &rules()).await;
}

#[tokio::test]
async fn where_the_file_is_refused_it_comes_as_code() {
    let world = World::new().await;
    world.model.script([answers(rules())]);
    let (_bot, slack) = (world.serve().await, &world.slack);
    slack.fail_next("files.getUploadURLExternal", 1, "file_uploads_disabled");

    let dm = slack.dm("mei", "show me").await;
    assert_has!(slack.next_post(&dm).await.text, "attached file");
    world.settled().await;
    let parts = slack.posts(&dm).split_off(1);
    let rules: usize = parts.iter().map(|part| part.text.matches("---").count()).sum();
    assert_eq!((parts.len(), rules), (2, 4_750));
}

#[tokio::test]
async fn a_draft_of_a_wide_table_is_not_streamed() {
    let discord = FakeDiscord::start().await;
    let (world, gate) = (World::with(&discord).await, Gate::new());
    world.configure("limits = { seconds_before_streaming = 0, seconds_before_status = 2 }");
    world
        .model
        .script([streams([table_with_short_names(), "The end.".into()]).held_after_text(&gate)]);
    let _bot = world.serve().await;

    let dm = discord.dm("mei", "show me").await;
    assert_eq!(discord.next_post(&dm).await.buttons, ["Stop"]);
    gate.release();
    assert_has!(discord.next_post(&dm).await.text, "attached file");
}
