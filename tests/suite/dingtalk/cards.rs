//! Tests DingTalk cards: clicks, typed commands in place of buttons, the size limit, and the
//! fallback when cards are unavailable.

use serde_json::json;

use super::{orders, organisation, typed};
use crate::rig::{
    assert_has,
    chat::Chat,
    dingtalk::Route,
    model::{answers, calls},
};

#[tokio::test]
async fn a_click_counts_in_a_process_that_has_seen_neither_the_card_nor_the_person() {
    let (ding, world) = organisation().await;
    world.model.script([orders("bolts"), answers("Ordered."), orders("nuts"), answers("Ordered.")]);
    let mut bot = world.serve().await;

    for spot in [ding.group("buying"), ding.dm_of("mei")] {
        ding.mention_in("mei", &spot, "order").await;
        let card = ding.next_post(&spot).await;
        world.settled().await;
        bot.kill().await;
        bot = world.serve().await;

        ding.click("mei", &card, "Approve").await;
        let answer = ding.next_post(&spot).await;
        assert_eq!((answer.text.as_str(), ding.route_of(&answer)), ("Ordered.", Route::Robot));
        let closed = ding.shows(&spot, |post| post.id == card.id && post.buttons.is_empty()).await;
        assert!(closed.text.contains("Approved by") && !closed.text.contains("!approve"));
    }
    assert_eq!(world.shop.calls().len(), 2);
}

#[tokio::test]
async fn the_command_on_a_card_does_what_its_button_does() {
    let (ding, world) = organisation().await;
    world.model.script([orders("bolts"), answers("Ordered.")]);
    let _bot = world.serve().await;
    let group = ding.mention("mei", "buying", "order").await;
    let card = ding.next_post(&group).await;
    assert_has!(card.text, "Mei", "Place a purchase order", "Reject: `!reject ");

    ding.mention_in("mei", &group, &typed(&card.text, "!approve ")).await;

    ding.shows(&group, |post| post.text == "Ordered.").await;
    ding.shows(&group, |post| post.id == card.id && post.buttons.is_empty()).await;
    assert_eq!(world.shop.calls().len(), 1);
}

#[tokio::test]
async fn the_operators_own_template_is_used_and_its_clicks_count() {
    let (ding, world) = organisation().await;
    ding.add_template("ours.schema");
    world.configure("dingtalk.card_template_id = 'ours.schema'");
    world.model.script([orders("bolts"), answers("Ordered.")]);
    let _bot = world.serve().await;
    let group = ding.mention("mei", "buying", "order").await;
    let card = ding.next_post(&group).await;
    assert_eq!(ding.calls_to("/createAndDeliver")[0]["cardTemplateId"], "ours.schema");
    assert_eq!(card.buttons, ["Approve", "Reject", "Edit", "Details"]);

    ding.click("mei", &card, "Approve").await;

    assert_eq!(ding.next_post(&group).await.text, "Ordered.");
    ding.shows(&group, |post| post.id == card.id && post.buttons.is_empty()).await;
}

#[tokio::test]
async fn a_card_over_the_limit_follows_its_full_text_which_is_sent_once() {
    let (ding, world) = organisation().await;
    let item = "螺栓".repeat(400);
    world.model.script([orders(&item), answers("Ordered.")]);
    let bot = world.serve().await;
    ding.lose_next_response();
    let group = ding.mention("mei", "buying", "order").await;
    let (text, card) = (ding.next_post(&group).await, ding.next_post(&group).await);
    assert_has!(text.text, &item);
    assert_has!(card.text, "Place a purchase order", "…", "!approve ");
    assert!(!card.text.contains("螺栓"), "arguments are shown whole or not at all");
    world.settled().await;
    bot.kill().await;
    let _bot = world.serve().await;

    ding.click("mei", &card, "Approve").await;

    assert_eq!(ding.next_post(&group).await.text, "Ordered.");
    ding.shows(&group, |post| post.id == card.id && post.text.contains("Approved by")).await;
    world.settled().await;
    assert_eq!(ding.posts(&group).len(), 3);
}

#[tokio::test]
async fn an_option_whose_button_does_not_fit_can_be_typed() {
    let (ding, world) = organisation().await;
    let options: Vec<_> =
        (1..=20).map(|number| format!("{}{number}", "供应商".repeat(10))).collect();
    let question = json!({"question": "Which one?", "options": options});
    world.model.script([calls("clarify", question), answers("Chosen.")]);
    let _bot = world.serve().await;
    let dm = ding.dm("mei", "order").await;
    let (text, card) = (ding.next_post(&dm).await, ding.next_post(&dm).await);
    assert!(options.iter().all(|option| text.text.contains(option)));
    assert!(card.buttons.contains(&options[0]) && !card.buttons.contains(&options[19]));

    let from_the_last = text.text.split_once(&options[19]).unwrap().1;
    ding.dm("mei", &typed(from_the_last, "!choose ")).await;

    ding.shows(&dm, |post| post.text == "Chosen.").await;
    assert_has!(world.model.last_request().last_text(), &options[19]);
}

#[tokio::test]
async fn a_card_that_is_refused_goes_out_as_a_message_with_its_commands() {
    for is_template_missing in [true, false] {
        let (ding, world) = organisation().await;
        match is_template_missing {
            true => world.configure("dingtalk.card_template_id = 'deleted.schema'"),
            false => ding.withhold("Card.Instance.Write"),
        }
        world.model.script([orders("bolts"), answers("Ordered.")]);
        let bot = world.serve().await;
        let group = ding.mention("mei", "buying", "order").await;
        let message = ding.next_post(&group).await;
        assert_eq!(ding.route_of(&message), Route::Webhook);
        assert_has!(message.text, "bolts");
        let cause = bot.logs("goes out as a plain message").await;
        assert_has!(
            cause,
            if is_template_missing { "templateNotExist" } else { "Card.Instance.Write" }
        );

        ding.mention_in("mei", &group, &typed(&message.text, "!approve ")).await;

        ding.shows(&group, |post| post.text == "Ordered.").await;
        let news = ding.shows(&group, |post| post.text.contains("Approved by Mei")).await;
        assert!(!news.text.contains("bolts"));
    }
}

#[tokio::test]
async fn a_card_that_reached_nobody_is_not_taken_for_sent_on_the_second_try() {
    let (ding, world) = organisation().await;
    ding.deliver_no_cards();
    ding.throttle_next_post();
    world.model.script([orders("bolts")]);
    let _bot = world.serve().await;

    let message = ding.next_post(&ding.dm("mei", "order").await).await;

    assert_has!(message.text, "bolts", "!approve ");
}

#[tokio::test]
async fn a_refused_click_is_explained_to_the_clicker_alone() {
    let (ding, world) = organisation().await;
    world.model.script([orders("bolts")]);
    let _bot = world.serve().await;
    let group = ding.mention("mei", "buying", "order").await;
    let card = ding.next_post(&group).await;

    ding.click("omar", &card, "Approve").await;
    assert_eq!(ding.route_of(&ding.next_ephemeral_post("omar", &group).await), Route::Card);
    ding.withhold("Card.Instance.Write");
    ding.click("ana", &card, "Approve").await;
    assert_eq!(ding.route_of(&ding.next_ephemeral_post("ana", &group).await), Route::Robot);
    // Somebody of another organisation, whose staff id there is the same as Mei's here.
    ding.make_outsider("mei");
    ding.click("mei", &card, "Approve").await;

    world.settled().await;
    assert_eq!((ding.posts(&group), world.shop.calls().len()), (vec![card], 0));
}

#[tokio::test]
async fn markup_in_a_name_or_an_argument_stays_text_on_a_card_and_in_its_stand_in() {
    let (ding, world) = organisation().await;
    let markup =
        "![x](http://localhost/x.png) <font color=red>[ok](dtmd://dingtalkclient/sendMessage) ```";
    world.model.respond_with(move |_| orders(markup));
    let _bot = world.serve().await;

    for room in ["with-cards", "without"] {
        let fields =
            json!({"msgtype": "text", "text": {"content": " order"}, "senderNick": markup});
        ding.says("mei", &ding.group(room), fields).await;
        assert_has!(ding.next_post(&ding.group(room)).await.text, "x.png");
        ding.withhold("Card.Instance.Write");
    }
    assert_eq!(ding.violations(), [""; 0]);
}
