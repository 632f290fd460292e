//! Tests streaming an answer to a DingTalk card, which is opt-in.

use teamhand_protocol::{Adapter, Content, Delivery};

use super::{adapter, orders, organisation, to_person};
use crate::rig::{
    World,
    chat::{Chat, Post, Spot},
    dingtalk::{FakeDingTalk, Route},
    model::{Gate, Step, streams},
};

async fn streaming() -> (FakeDingTalk, World) {
    let (ding, world) = organisation().await;
    world.configure("dingtalk.streaming = true\nlimits.seconds_before_streaming = 0");
    (ding, world)
}

/// Lets the reply go on once its start is on a card.
async fn draft_of(reply: Step, ding: &FakeDingTalk, world: &World, spot: &Spot) -> Post {
    let gate = Gate::new();
    world.model.script([reply.held_after_text(&gate)]);
    ding.mention_in("mei", spot, "how many?").await;
    let draft = ding.shows(spot, |post| post.text.starts_with("Forty")).await;
    assert!(!ding.is_finished(&draft));
    gate.release();
    world.settled().await;
    draft
}

#[tokio::test]
async fn a_slow_answer_is_written_on_a_card_that_ends_with_all_of_it() {
    let (ding, world) = streaming().await;
    let _bot = world.serve().await;
    let group = ding.group("buying");

    let draft = draft_of(streams(["Forty bolts ", "are left."]), &ding, &world, &group).await;

    assert!(ding.is_finished(&draft));
    assert_eq!(ding.posts(&group), [Post { text: "Forty bolts are left.".into(), ..draft }]);
}

#[tokio::test]
async fn an_answer_that_outgrows_its_card_takes_its_place_as_a_message() {
    let (ding, world) = streaming().await;
    let _bot = world.serve().await;
    let (dm, rest) = (ding.dm_of("mei"), "螺栓".repeat(400));

    draft_of(streams(["Forty bolts ", &rest]), &ding, &world, &dm).await;

    let [answer] = ding.posts(&dm).try_into().unwrap();
    assert_eq!(
        (ding.route_of(&answer), answer.text),
        (Route::Webhook, format!("Forty bolts {rest}"))
    );
}

#[tokio::test]
async fn words_before_a_tool_call_are_taken_back() {
    let (ding, world) = streaming().await;
    let _bot = world.serve().await;
    let group = ding.group("buying");

    draft_of(orders("bolts").saying("Forty, I think. "), &ding, &world, &group).await;

    let [card] = ding.posts(&group).try_into().unwrap();
    assert_eq!(card.buttons, ["Approve", "Reject", "Edit", "Details"]);
}

#[tokio::test]
async fn without_the_permission_for_cards_the_answer_still_arrives() {
    let (ding, world) = streaming().await;
    ding.withhold("Card.Instance.Write");
    let gate = Gate::new();
    world.model.script([streams(["Forty bolts ", "are left."]).held_after_text(&gate)]);
    let bot = world.serve().await;

    let dm = ding.dm("mei", "how many?").await;
    bot.logs("not streamed").await;
    gate.release();

    assert_eq!(ding.next_post(&dm).await.text, "Forty bolts are left.");
    assert_eq!(ding.calls_to("/createAndDeliver").len(), 1);
}

#[tokio::test]
async fn each_draft_carries_the_whole_text_and_one_without_budget_is_skipped() {
    let ding = FakeDingTalk::start().await;
    let (adapter, dm) = (adapter(&ding, "streaming = true"), ding.dm_of("mei"));
    let (mut replaces, mut shown) = (None, Vec::new());

    for number in 0..30 {
        let draft = Content::Draft(format!("Counting to {number}"));
        let delivery = to_person(&ding, "mei", &format!("draft{number}"), draft);
        replaces = Some(adapter.send(&Delivery { replaces, ..delivery }).await.unwrap());
        shown.push(ding.posts(&dm)[0].text.clone());
    }
    let answer = to_person(&ding, "mei", "answer", Content::Answer("Done.".into()));
    let posted = adapter.send(&Delivery { replaces, ..answer }).await.unwrap();

    assert_eq!(shown[..3], ["Counting to 0", "Counting to 1", "Counting to 2"]);
    assert!(ding.calls_to("/streaming").len() < 30);
    let [card] = ding.posts(&dm).try_into().unwrap();
    assert_eq!((card.text.as_str(), posted.as_str()), ("Done.", card.id.as_str()));
    assert!(ding.is_finished(&card) && ding.violations().is_empty());
}
