//! Tests streamed drafts at Slack's limits, sent straight to the adapter.

use std::time::Duration;

use teamhand_protocol::markdown::{self, Dialect, Limit};
use teamhand_protocol::{Adapter, Content, Delivery, MessageHandle, SendError};

use super::harness::{CHANNEL, answer, detached, texts};
use crate::rig::assert_has;
use crate::rig::slack::{FakeSlack, Thread};

/// One answer in the making. Each version is sent by a new adapter, from the handle alone.
struct StreamedAnswer {
    slack: FakeSlack,
    thread: Thread,
    posted: Option<MessageHandle>,
}

impl StreamedAnswer {
    async fn start() -> Self {
        Self::in_slack(FakeSlack::start().await)
    }

    fn in_slack(slack: FakeSlack) -> Self {
        let thread = slack.user("U0MEI").says(CHANNEL, "hi").without_waiting();
        Self { slack, thread, posted: None }
    }

    async fn send(&self, content: Content, in_doubt: bool) -> Result<MessageHandle, SendError> {
        let replaces = self.posted.clone();
        let delivery = Delivery { content, replaces, in_doubt, ..answer(&self.thread, "") };
        detached(&self.slack).send(&delivery).await
    }

    async fn draft(&mut self, text: &str) {
        self.posted = Some(self.send(Content::Draft(text.into()), false).await.unwrap());
    }

    async fn ends_as(&self, text: &str) {
        self.send(Content::Answer(text.into()), false).await.unwrap();
        self.assert_only(&[text]);
    }

    #[track_caller]
    fn assert_only(&self, messages: &[&str]) {
        assert_eq!(texts(&self.thread), messages);
        assert_eq!(self.slack.live_streams(), 0);
        self.slack.assert_no_violations();
    }
}

#[tokio::test]
async fn wherever_a_draft_is_cut_nothing_pings_or_unfurls_and_the_answer_has_live_links() {
    let mut writing = StreamedAnswer::start().await;
    let text = "Hi <!channel> and **see https://a.com/x** or ![the chart](https://a.com/c.png) now";
    for cut in 1..=text.len() {
        writing.draft(&text[..cut]).await;
    }
    assert_has!(texts(&writing.thread)[0], "`https://a.com/x`", "`https://a.com/c.png`");
    assert_eq!(writing.slack.calls_to("chat.startStream").len(), 1);

    writing.send(Content::Answer(text.into()), false).await.unwrap();
    let posted = markdown::render(text, Dialect::Slack, Limit::Characters(999)).remove(0).markup;
    assert_has!(posted, "[the chart](https://a.com/c.png)");
    writing.assert_only(&[&posted]);
}

#[tokio::test]
async fn an_unthreaded_dm_takes_no_draft() {
    let mut writing = StreamedAnswer::start().await;
    writing.thread = writing.slack.user("U0MEI").dm();
    writing.draft("One two ").await;
    assert!(writing.slack.calls().is_empty());
    writing.ends_as("One two three").await;
}

#[tokio::test]
async fn once_the_budget_is_spent_answers_come_unstreamed() {
    let slack = FakeSlack::start().await;
    let (adapter, mei) = (detached(&slack), slack.user("U0MEI"));
    let mut drafts = Vec::new();
    for number in 0..30 {
        let thread = mei.says(&format!("C{number}"), "hi").without_waiting();
        let draft = Delivery { content: Content::Draft("One two ".into()), ..answer(&thread, "") };
        drafts.push((adapter.send(&draft).await.unwrap(), thread));
    }
    assert!((1..=20).contains(&slack.live_streams()));
    for (posted, thread) in drafts {
        let answer = Delivery { replaces: Some(posted), ..answer(&thread, "One two three") };
        adapter.send(&answer).await.unwrap();
        assert_eq!(texts(&thread), ["One two three"]);
    }
    assert_eq!(slack.live_streams(), 0);
    slack.assert_no_violations();
}

#[tokio::test]
async fn no_stream_starts_while_none_could_be_stopped() {
    let mut writing = StreamedAnswer::start().await;
    writing.draft("One two ").await;
    writing.slack.throttle_next("chat.stopStream", 1, 600);
    let (adapter, whole) = (detached(&writing.slack), answer(&writing.thread, "One two three"));
    adapter.send(&Delivery { replaces: writing.posted.take(), ..whole.clone() }).await.unwrap();
    adapter
        .send(&Delivery { content: Content::Draft("Four five ".into()), ..whole })
        .await
        .unwrap();
    writing.assert_only(&["One two three"]);
}

#[tokio::test]
async fn a_long_draft_rolls_over_with_no_line_lost_or_repeated() {
    let mut writing = StreamedAnswer::start().await;
    let lines: Vec<_> = (0..1_500).map(|number| format!("line {number:04}\n")).collect();
    for count in (100..=lines.len()).step_by(100) {
        writing.draft(&format!("```\n{}", lines[..count].concat())).await;
    }
    let streams = texts(&writing.thread);
    assert_eq!((streams.len(), writing.slack.live_streams()), (2, 1));
    let code = streams.iter().map(|stream| format!("{}\n", stream.strip_prefix("```\n").unwrap()));
    assert_eq!(code.collect::<String>(), lines.concat());

    writing.send(Content::Nothing, false).await.unwrap();
    writing.assert_only(&[]);
}

#[tokio::test]
async fn an_old_stream_rolls_over_before_slack_ends_it_or_else_after() {
    let slack = FakeSlack::start().await;
    slack.set_lag(Duration::from_secs(241));
    let mut writing = StreamedAnswer::in_slack(slack);
    writing.draft("One ").await;
    writing.slack.set_lag(Duration::ZERO);
    writing.draft("One two ").await;
    assert!(writing.slack.calls_to("chat.appendStream").is_empty());

    let second = writing.thread.streaming("two").await;
    writing.slack.end_stream(&second, "message_not_in_streaming_state");
    writing.draft("One two three ").await;
    assert_eq!(texts(&writing.thread), ["One", "two", "three"]);
    writing.ends_as("One two three four").await;
}

#[tokio::test]
async fn a_stream_that_the_reader_stopped_is_not_taken_up_again() {
    let mut writing = StreamedAnswer::start().await;
    writing.draft("One ").await;
    writing.slack.end_stream(&writing.thread.streaming("One").await, "stopped_by_user");
    writing.draft("One two ").await;
    writing.draft("One two three ").await;
    assert_eq!(texts(&writing.thread), ["One"]);
    writing.ends_as("One two three four").await;
}

#[tokio::test]
async fn a_draft_that_starts_again_replaces_the_old_one() {
    let mut writing = StreamedAnswer::start().await;
    writing.draft("First try ").await;
    writing.draft("Second try ").await;
    assert_eq!(texts(&writing.thread), ["Second try"]);
    writing.ends_as("Second try works").await;
}

#[tokio::test]
async fn a_throttled_append_is_made_up_for_and_a_doubtful_one_is_never_repeated() {
    let mut writing = StreamedAnswer::start().await;
    writing.draft("One ").await;
    writing.slack.throttle_next("chat.appendStream", 1, 1);
    writing.draft("One two ").await;
    writing.slack.lose_next_response("chat.appendStream");
    writing.draft("One two three ").await;
    writing.draft("One two three four ").await;
    assert_eq!(texts(&writing.thread), ["One two three"]);
    writing.ends_as("One two three four").await;
}

#[tokio::test]
async fn a_stream_whose_start_was_never_heard_of_is_found_and_removed() {
    let text = "One **two** https://a.com/x three";
    for was_killed in [false, true] {
        let mut writing = StreamedAnswer::start().await;
        // An earlier answer with the same words must survive the search.
        let same = Delivery { key: "key0".into(), ..answer(&writing.thread, text) };
        detached(&writing.slack).send(&same).await.unwrap();
        let draft = format!("{text} ");
        if was_killed {
            writing.send(Content::Draft(draft.clone()), false).await.unwrap();
            writing.posted = Some(writing.send(Content::Draft(draft), true).await.unwrap());
        } else {
            writing.slack.lose_next_response("chat.startStream");
            writing.draft(&draft).await;
        }
        assert_eq!(writing.slack.live_streams(), 1);
        writing.send(Content::Answer("Done".into()), false).await.unwrap();
        writing.assert_only(&[text, "Done"]);
    }
}

#[tokio::test]
async fn whichever_step_of_the_ending_is_in_doubt_one_copy_remains() {
    for (method, text) in [
        ("chat.stopStream", "One two"),
        ("chat.postMessage", "One https://a.com"),
        ("chat.delete", "One https://a.com"),
    ] {
        let mut writing = StreamedAnswer::start().await;
        writing.draft("One ").await;
        writing.slack.lose_next_response(method);
        let ending = |in_doubt| writing.send(Content::Answer(text.into()), in_doubt);
        assert!(matches!(ending(false).await, Err(SendError::Transient(_))), "{method}");
        ending(true).await.unwrap();
        writing.assert_only(&[text]);
    }
}
