//! Tests each adapter's list cards, whose rows have buttons of their own and which are edited many
//! times.

use teamhand_protocol::{Card, Content, Destination, Platform, Row};

use super::{Harness, button};
use crate::rig::{
    assert_has,
    chat::{Chat, Spot},
    dingtalk::FakeDingTalk,
    discord::FakeDiscord,
};

fn list(rows: usize, state: &str, goal: &str, labels: &[&str]) -> Card {
    let row = |number| {
        let own =
            |label: &&str| button(label, &format!("{}:7kq2m9x4ab:{number}", label.to_lowercase()));
        [
            Row::text(format!("{number}. analyst · {state} · 12 s\n{goal}")),
            Row::Buttons(labels.iter().map(own).collect()),
        ]
    };
    Card { title: "Tasks".into(), rows: (1..=rows).flat_map(row).collect(), buttons: Vec::new() }
}

async fn in_a_room(harness: &Harness) -> (Spot, Destination) {
    let spot = harness.chat.mention("mei", "general", "go").await;
    (spot, Destination::Place(harness.next_message().await.place))
}

#[tokio::test]
async fn each_row_has_its_own_buttons() {
    for harness in Harness::all().await {
        let (chat, (spot, to)) = (&harness.chat, in_a_room(&harness).await);
        harness.send(&to, Content::Card(list(2, "running", "Compare", &["View", "Cancel"]))).await;
        let post = chat.next_post(&spot).await;

        if harness.adapter.route() == Platform::chat("dingtalk").route() {
            assert_eq!(post.buttons, ["View 1", "Cancel 1", "View 2", "Cancel 2"]);
            assert_has!(post.text, "Compare", "Cancel 2: `!cancel 7kq2m9x4ab 2`");
        } else {
            assert_eq!(post.buttons, ["View", "Cancel", "View", "Cancel"]);
        }
        chat.click_in_row("mei", &post, 2, "View").await;
        assert_eq!(harness.next_click().await.value, chat.values(&post)[2]);
        assert_eq!(chat.values(&post)[2], "view:7kq2m9x4ab:2");
        chat.click_value("mei", &post, "made:up").await;
        assert_eq!(harness.next_click().await.value, "made:up");
    }
}

#[tokio::test]
async fn the_fullest_list_stays_one_message_that_shows_every_state_and_pings_nobody() {
    let goal = format!("@everyone <!here> https://example.com {}", "比较*".repeat(40));
    for harness in Harness::all().await {
        let (chat, (spot, to)) = (&harness.chat, in_a_room(&harness).await);
        let mut posted =
            harness.send(&to, Content::Card(list(8, "waiting", &goal, &["Cancel"]))).await;
        let mut post = chat.next_post(&spot).await;

        for (state, labels) in
            [("running", &["View", "Cancel"][..]), ("failed", &["View", "Retry", "Cancel"])]
        {
            posted = harness.edit(&to, posted, list(8, state, &goal, labels)).await;
            post =
                chat.await_post(&spot, &post.id, &|it| it.text.matches(state).count() == 8).await;
        }

        assert_eq!(chat.posts(&spot).len(), 1);
        chat.click_in_row("mei", &post, 8, "Cancel").await;
        if harness.adapter.route() == Platform::chat("dingtalk").route() {
            assert_eq!(harness.next_message().await.markdown, "!cancel 7kq2m9x4ab 8");
        } else {
            assert_eq!(harness.next_click().await.value, "cancel:7kq2m9x4ab:8");
        }
    }
}

#[tokio::test]
async fn a_discord_card_can_become_a_list_and_a_list_can_outgrow_its_message() {
    let harness = Harness::on(&FakeDiscord::start().await, "").await;
    let (to, spot) = (harness.top_level_of("general"), harness.chat.top_level_of("general"));
    let posted = harness.send(&to, Content::Card(list(0, "", "", &[]))).await;

    harness.edit(&to, posted, list(9, "done", "Compare", &["View", "Retry", "Cancel"])).await;

    let counts: Vec<_> = harness.chat.posts(&spot).iter().map(|post| post.buttons.len()).collect();
    assert_eq!(counts, [24, 3]);
}

#[tokio::test]
async fn a_list_that_dingtalk_refuses_as_a_card_is_told_once() {
    let ding = FakeDingTalk::start().await;
    ding.withhold("Card.Instance.Write");
    let (harness, spot) = (Harness::on(&ding, "").await, ding.top_level_of("general"));
    let to = harness.top_level_of("general");
    let posted = harness.send(&to, Content::Card(list(2, "running", "Compare", &["Cancel"]))).await;
    let calls = ding.metered_calls().len();

    harness.edit(&to, posted, list(2, "done", "Compare", &["View"])).await;

    assert_has!(ding.next_post(&spot).await.text, "!cancel 7kq2m9x4ab 2");
    assert_eq!(ding.metered_calls().len(), calls);
}
