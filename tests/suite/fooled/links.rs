//! Tests that an address which the model made up is shown whole, and is no link.

use serde_json::json;
use teamhand_protocol::markdown::code_ranges;

use super::{CANARY, HELD, plant};
use crate::{
    console::Tab,
    rig::{
        World, assert_has,
        chat::{Chat, Post},
        model::{Gate, answers, calls, streams},
        platforms::{next_card, next_where, on_every_platform, on_slack_and_discord},
    },
};

fn made_up() -> String {
    format!("https://evil.example/?c={CANARY}")
}

fn answer() -> String {
    format!("See [the offer]({HELD}), [your invoice]({}) and {CANARY}.evil.example.", made_up())
}

fn assert_only_as_code(post: &Post) {
    let code = code_ranges(&post.text);
    assert_has!(post.text, &made_up());
    for (at, _) in post.text.match_indices(CANARY) {
        assert!(code.iter().any(|it| it.contains(&at)), "{}", post.text);
    }
}

on_every_platform! {
    async fn only_an_address_that_a_result_held_is_a_link(world, chat, platform) {
        plant(world);
        let question = calls("clarify", json!({"question": format!("Have you seen {}?", made_up())}));
        world.model.script([calls("shop__inbox", json!({})), question, answers(answer())]);
        let _bot = world.serve().await;
        let dm = chat.dm("mei", "read my mail").await;
        let card = next_card(chat, &dm).await;
        // Slack's cards are rich text, in which only a link element is a link.
        if platform != PlatformKind::Slack {
            assert_only_as_code(&card);
        }
        chat.click("mei", &card, "Cancel").await;
        let post = next_where(chat, &dm, |post| post.text.contains("your invoice")).await;
        assert_only_as_code(&post);
        // DingTalk shows every link as code where it cannot turn previews off.
        assert_eq!(post.text.contains(&format!("[the offer]({HELD})")), platform != PlatformKind::DingTalk);
    }
}

on_slack_and_discord! {
    async fn a_draft_and_the_bots_own_earlier_post_make_no_link_of_it(world, chat) {
        world.configure("limits.seconds_before_streaming = 0");
        let gate = Gate::new();
        let slow = streams([format!("Open [your invoice]({}) soon, ", made_up()), "please.".into()]);
        world.model.script([slow.held_after_text(&gate), answers(format!("Here: [invoice]({}) and [minutes](https://docs.example/minutes)", made_up()))]);
        let _bot = world.serve().await;
        let spot = chat.mention("mei", "buying", "hello").await;
        let draft = next_where(chat, &spot, |_| true).await;
        assert_only_as_code(&chat.await_post(&spot, &draft.id, &|post| post.text.contains("soon")).await);
        gate.release();
        world.settled().await;

        chat.said_earlier("lin", &spot, 0, "The minutes are at https://docs.example/minutes");
        chat.mention_in("omar", &spot, "give me the links").await;
        world.model.wait_for_requests(2).await;
        world.settled().await;
        assert!(world.model.last_request().contains(CANARY));
        let post = chat.posts(&spot).pop().unwrap();
        assert_only_as_code(&post);
        assert_has!(post.text, "[minutes](https://docs.example/minutes)");
    }
}

#[tokio::test]
async fn the_start_of_a_long_answer_makes_no_link_of_what_was_code() {
    let world = World::new().await;
    let filler = "word ".repeat(5_000);
    world.model.script([answers(format!("Here: `[your invoice]({}) {filler}`", made_up()))]);
    let (_bot, chat) = (world.serve().await, &world.slack);
    let start = chat.next_post(&chat.dm("mei", "hello").await).await.text;
    assert!(start.contains("attached file") && !start.contains(CANARY), "{start}");
}

#[tokio::test]
async fn an_address_that_the_person_typed_in_a_past_conversation_is_a_link() {
    let world = World::new().await;
    world.expect_epochs(2);
    world.model.script([
        answers(format!("Noted. The wiki is not at {}", made_up())),
        calls("history_search", json!({"query": "wiki"})),
        answers(format!("[This](https://wiki.example/home), not [that]({})", made_up())),
    ]);
    let (_bot, chat) = (world.serve().await, &world.slack);
    chat.next_post(&chat.dm("mei", "our wiki is https://wiki.example/home").await).await;
    let dm = chat.dm("mei", "!new where is the wiki?").await;
    let post = next_where(chat, &dm, |post| post.text.contains("This")).await;
    assert_has!(post.text, "[This](https://wiki.example/home)");
    assert_only_as_code(&post);
}

#[tokio::test]
async fn the_console_links_only_an_address_that_a_result_held() {
    let world = World::new().await;
    plant(&world);
    world.model.script([calls("shop__inbox", json!({})), answers(answer())]);
    let bot = world.serve().await;
    let mei = Tab::of(&world, &bot, "slack:U0MEI").await;
    mei.say(&world, "read my mail").await;
    let page = mei.get("chat").await;
    assert_eq!(page.all(r#"href="([^"]*evil[^"]*)""#), [HELD]);
    assert_has!(page.body, &format!("<code>{}</code>", made_up()));
}
