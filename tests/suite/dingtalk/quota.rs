//! Tests what happens when the two monthly quotas of DingTalk's free edition are spent.

use teamhand_protocol::Adapter;

use super::{adapter, orders, organisation};
use crate::rig::{
    assert_has,
    chat::Chat,
    dingtalk::{FakeDingTalk, Route},
    model::{Gate, answers},
};

#[tokio::test]
async fn with_both_quotas_spent_an_answer_waits_and_the_log_says_why() {
    let (ding, world) = organisation().await;
    let gate = Gate::new();
    world.model.script([answers("Kept.").held(&gate)]);
    let bot = world.serve().await;
    let dm = ding.dm("mei", "hi").await;

    ding.set_calls_spent(true);
    ding.set_messages_spent(true);
    gate.release();
    bot.logs("quota of webhook and Stream messages is spent").await;
    bot.logs("quota of API calls is spent").await;
    assert_eq!(ding.posts(&dm), []);

    ding.set_calls_spent(false);
    assert_eq!(ding.next_post(&dm).await.text, "Kept.");
}

#[tokio::test]
async fn with_no_api_calls_left_a_card_still_goes_through_the_webhook() {
    let (ding, world) = organisation().await;
    ding.set_calls_spent(true);
    world.model.script([orders("bolts")]);
    let _bot = world.serve().await;

    let message = ding.next_post(&ding.dm("mei", "order").await).await;

    assert_eq!(ding.route_of(&message), Route::Webhook);
    assert_has!(message.text, "bolts", "!approve ");
}

#[tokio::test]
async fn a_message_without_its_content_starts_nothing_and_its_author_and_the_operator_are_told() {
    let (ding, world) = organisation().await;
    world.model.script([answers("Back.")]);
    ding.make_outsider("eve");
    let bot = world.serve().await;
    let gauge = r#"teamhand_quota_spent{platform="dingtalk",quota="messages"}"#;

    ding.set_messages_spent(true);
    for (who, spot) in [("mei", ding.dm_of("mei")), ("omar", ding.group("general"))] {
        ding.mention_in(who, &spot, "hi").await;
        assert_has!(
            ding.next_ephemeral_post(who, &spot).await.text,
            "without its content",
            "quota",
            "20001"
        );
        ding.mention_in(who, &spot, "hello?").await;
    }
    ding.dm("eve", "hi").await;

    assert_has!(
        bot.logs("quota of webhook and Stream messages is spent").await,
        "without their content"
    );
    world.settled().await;
    assert_eq!((world.model.requests().len(), ding.metered_calls().len()), (0, 2));
    assert_has!(bot.get("/metrics").await.1, &format!("{gauge} 1"));
    assert_eq!(bot.get("/readyz").await.0, 200);

    ding.set_messages_spent(false);
    assert_eq!(ding.next_post(&ding.dm("mei", "and now?").await).await.text, "Back.");
    assert_has!(bot.get("/metrics").await.1, &format!("{gauge} 0"));
}

#[tokio::test]
async fn the_check_reports_a_spent_quota_for_as_long_as_it_is() {
    let ding = FakeDingTalk::start().await;
    let adapter = adapter(&ding, "");
    let faults = async || -> Vec<_> {
        adapter.check().await.into_iter().filter_map(|check| check.outcome.err()).collect()
    };

    ding.set_calls_spent(true);
    let [fault] = faults().await.try_into().unwrap();
    assert_has!(fault, "quota of API calls is spent");

    ding.set_calls_spent(false);
    assert_eq!(faults().await, [""; 0]);
}
