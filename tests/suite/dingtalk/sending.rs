//! Tests sending to DingTalk: by session webhook and by robot API, long answers, and files.

use teamhand_protocol::{Adapter, Content, Delivery, File, SendError};

use super::{adapter, organisation, to_person};
use crate::rig::{
    chat::Chat,
    dingtalk::{FakeDingTalk, Route},
    model::{Gate, answers},
};

#[tokio::test]
async fn a_plain_answer_costs_one_call_and_its_webhook_is_kept_nowhere() {
    let (ding, world) = organisation().await;
    world.configure("limits.seconds_before_streaming = 0\nlimits.seconds_before_status = 0");
    world.model.script([answers("Hello.")]);
    let bot = world.serve().await;

    let answer = ding.next_post(&ding.mention("mei", "buying", "hi").await).await;
    world.settled().await;

    assert_eq!((ding.route_of(&answer), ding.metered_calls().len()), (Route::Webhook, 1));
    let stored = "SELECT event FROM journal UNION ALL SELECT place FROM sessions
        UNION ALL SELECT destination || COALESCE(posted, '') FROM outbox";
    let kept = world.database.texts(stored).await.concat() + &bot.log();
    assert!(
        kept.contains("Hello.") && !kept.contains("session%2B") && !kept.contains("sendBySession")
    );
}

#[tokio::test]
async fn a_webhook_that_expires_during_a_run_leaves_the_answer_to_the_robot_api() {
    let (ding, world) = organisation().await;
    let _bot = world.serve().await;

    for spot in [ding.group("buying"), ding.dm_of("mei")] {
        let gate = Gate::new();
        world.model.script([answers("At last.").held(&gate)]);
        ding.mention_in("mei", &spot, "take your time").await;
        gate.reached().await;
        ding.expire_webhooks();
        gate.release();

        let answer = ding.next_post(&spot).await;
        assert_eq!((answer.text.as_str(), ding.route_of(&answer)), ("At last.", Route::Robot));
    }
}

#[tokio::test]
async fn a_webhook_past_its_time_is_not_tried_and_a_stale_token_is_renewed() {
    let (ding, world) = organisation().await;
    ding.issue_expired_webhooks();
    world.model.respond_with(|_| answers("Hello."));
    let _bot = world.serve().await;

    for tokens_so_far in [1, 1, 2] {
        if tokens_so_far == 2 {
            ding.expire_token();
        }
        ding.next_post(&ding.dm("mei", "hi").await).await;
        assert_eq!(ding.calls_to("/accessToken").len(), tokens_so_far);
    }
    assert_eq!(ding.calls_to("/sendBySession").len(), 0);
}

#[tokio::test]
async fn a_busy_chat_goes_on_through_the_robot_api_before_its_webhook_is_blocked() {
    let (ding, world) = organisation().await;
    let _bot = world.serve().await;

    let mut routes = Vec::new();
    for number in 0..21 {
        let group = ding.mention(&format!("person{number}"), "buying", "!help").await;
        routes.push(ding.route_of(&ding.next_post(&group).await));
    }
    assert!(routes[..10] == [Route::Webhook; 10] && routes.contains(&Route::Robot), "{routes:?}");
}

#[tokio::test]
async fn a_long_answer_fits_as_json_and_throttling_repeats_none_of_its_parts() {
    let ding = FakeDingTalk::start().await;
    let adapter = adapter(&ding, "");
    let paragraphs: Vec<_> =
        (0..60).map(|number| format!("第{number}段 {}", "\"引\"".repeat(120))).collect();
    let delivery = to_person(&ding, "mei", "long", Content::Answer(paragraphs.join("\n\n")));

    ding.throttle_after(2);
    assert!(matches!(adapter.send(&delivery).await, Err(SendError::Throttled(_))));
    adapter.send(&Delivery { in_doubt: true, ..delivery }).await.unwrap();

    let parts: Vec<_> = ding.posts(&ding.dm_of("mei")).into_iter().map(|post| post.text).collect();
    assert_eq!(parts.join("\n\n"), paragraphs.join("\n\n"));
    assert_eq!(ding.violations(), [""; 0]);
}

#[tokio::test]
async fn a_picture_goes_as_a_picture_a_listed_type_as_it_is_and_any_other_zipped() {
    let ding = FakeDingTalk::start().await;
    let adapter = adapter(&ding, "");
    let cases = [
        ("chart.PNG", "sampleImageMsg", "photoURL"),
        ("报价.pdf", "sampleFile", "\"报价.pdf\""),
        ("订单.csv", "sampleFile", "\"订单.csv.zip\""),
    ];
    for (name, template, parameter) in cases {
        ding.expire_token();
        let file = File { name: name.into(), bytes: name.into() };
        adapter.send(&to_person(&ding, "mei", "file", Content::File(file))).await.unwrap();

        assert_eq!(ding.next_post(&ding.dm_of("mei")).await.files, [(name.into(), name.into())]);
        let sent = ding.calls_to("/batchSend").pop().unwrap();
        assert!(
            sent["msgKey"] == template && sent["msgParam"].as_str().unwrap().contains(parameter)
        );
    }
    assert_eq!(ding.violations(), [""; 0]);
}

#[tokio::test]
async fn a_missing_permission_may_pass_but_an_unreachable_person_will_not() {
    let ding = FakeDingTalk::start().await;
    let adapter = adapter(&ding, "");
    let hello = |who| to_person(&ding, who, "hello", Content::Notice("Hello.".into()));

    let departed = hello("omar");
    ding.make_outsider("omar");
    for unreachable in [departed, hello("omar")] {
        assert!(matches!(adapter.send(&unreachable).await, Err(SendError::Permanent(_))));
    }
    ding.withhold("qyapi_robot_sendmsg");
    let refused = adapter.send(&hello("mei")).await;
    assert!(
        matches!(refused, Err(SendError::Transient(cause)) if cause.contains("qyapi_robot_sendmsg"))
    );
}
