//! Tests sending answers to Slack: no pings or unfurls, rate limits, and one copy of each.

use futures::future::join_all;
use teamhand_protocol::{Adapter, Delivery, SendError};

use super::harness::{Bot, CHANNEL, answer, texts};

/// Paragraphs of which each takes a message of its own.
fn long_paragraphs() -> [String; 3] {
    ["一", "二", "三"].map(|sign| sign.repeat(9_000))
}

#[tokio::test]
async fn an_answer_neither_pings_nor_unfurls() {
    let (slack, bot) = Bot::connected().await;
    let thread = slack.user("U0MEI").says(CHANNEL, "hi").await;
    bot.send(&answer(&thread, "**Hi** <!channel> `<@U0OMAR>` ![x](https://a.example/x)")).await;

    let shown = "**Hi** &lt;\u{200B}!channel&gt; `<\u{200B}@U0OMAR>` [x](https://a.example/x)";
    assert_eq!(texts(&thread), [shown]);
    let call = &slack.calls_to("chat.postMessage")[0].args;
    let fallback = "Hi &lt;\u{200B}!channel&gt; &lt;\u{200B}@U0OMAR&gt; x (https://a.example/x)";
    assert_eq!(call["text"], fallback);
    assert_eq!([&call["unfurl_links"], &call["unfurl_media"]], [false, false]);
    slack.assert_no_violations();
}

#[tokio::test]
async fn an_answer_whose_formatting_is_refused_still_arrives() {
    let (slack, bot) = Bot::connected().await;
    let thread = slack.user("U0MEI").says(CHANNEL, "hi").await;
    slack.fail_next("chat.postMessage", 1, "invalid_blocks");
    bot.send(&answer(&thread, "# Totals")).await;
    assert_eq!(texts(&thread), ["# Totals"]);
}

#[tokio::test]
async fn a_delivery_in_doubt_sends_only_the_missing_parts() {
    let (slack, bot) = Bot::connected().await;
    let mei = slack.user("U0MEI");
    let busy = mei.says(CHANNEL, "hi").await;
    // More than one page of replies comes before the answer.
    join_all((0..210).map(|_| mei.replies(&busy, "chatter").into_future())).await;

    for thread in [busy, mei.dm()] {
        let first = answer(&thread, &long_paragraphs().join("\n\n"));
        slack.lose_next_response("chat.postMessage");
        assert!(matches!(bot.adapter.send(&first).await, Err(SendError::Transient(_))));
        assert_eq!(thread.messages().len(), 1);
        let again = Delivery { in_doubt: true, ..first };
        assert_eq!(bot.send(&again.clone()).await, bot.send(&again).await);
        assert_eq!(texts(&thread), long_paragraphs());
    }
    slack.assert_no_violations();
}

#[tokio::test]
async fn a_delivery_in_doubt_is_repeated_only_if_it_can_never_be_read_back() {
    let (slack, bot) = Bot::connected().await;
    let thread = slack.user("U0MEI").says(CHANNEL, "hi").await;
    let again = || Delivery { in_doubt: true, ..answer(&thread, "Done") };
    bot.send(&again()).await;
    slack.fail_next("conversations.replies", 1, "internal_error");
    assert!(matches!(bot.adapter.send(&again()).await, Err(SendError::Transient(_))));
    assert_eq!(texts(&thread), ["Done"]);
    slack.fail_next("conversations.replies", 1, "missing_scope");
    bot.send(&again()).await;
    assert_eq!(texts(&thread), ["Done", "Done"]);
}

#[tokio::test]
async fn a_short_throttle_is_waited_out_and_a_long_one_is_reported_and_remembered() {
    let (slack, bot) = Bot::connected().await;
    let thread = slack.user("U0MEI").says(CHANNEL, "hi").await;
    slack.throttle_next("chat.postMessage", 1, 1);
    bot.send(&answer(&thread, "One")).await;
    slack.throttle_next("chat.postMessage", 1, 600);
    for _ in 0..2 {
        let outcome = bot.adapter.send(&answer(&thread, "Two")).await;
        assert!(matches!(outcome, Err(SendError::Throttled(wait)) if wait.as_secs() > 500));
    }
    assert_eq!(slack.calls_to("chat.postMessage").len(), 3);
    assert_eq!(texts(&thread), ["One"]);
}

#[tokio::test]
async fn a_burst_of_posts_stays_within_the_channels_budget() {
    let (slack, bot) = Bot::connected().await;
    let thread = slack.user("U0MEI").says(CHANNEL, "hi").await;
    join_all((0..12).map(async |_| bot.send(&answer(&thread, "Again")).await)).await;
    assert_eq!(thread.messages().len(), 12);
    slack.assert_no_violations();
}

#[tokio::test]
async fn a_permanent_refusal_names_its_remedy() {
    let (slack, bot) = Bot::connected().await;
    let thread = slack.user("U0MEI").says(CHANNEL, "hi").await;
    slack.fail_next("chat.postMessage", 1, "not_in_channel");
    let outcome = bot.adapter.send(&answer(&thread, "Done")).await;
    assert!(
        matches!(outcome, Err(SendError::Permanent(message)) if message.to_string().contains("/invite"))
    );
}
