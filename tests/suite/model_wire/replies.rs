//! Tests that the model client returns the same text, calls and usage in every wire format.

use serde_json::json;
use teamhand_llm::ErrorClass;
use teamhand_llm::FinishReason;
use teamhand_llm::Reply;

use super::{APIS, Conversation, SSE, call, cut};
use crate::rig::model::{
    Gate, answers, breaks_after, calls, calls_cut_off, calls_raw, empty, serves, stalls_after,
    streams,
};

#[tokio::test]
async fn text_is_shown_as_it_comes_and_reasoning_is_not() {
    for api in APIS {
        let mut conversation = Conversation::over(api).await;
        let reply =
            conversation.turn(streams(["奥斯陆 is ", "cold."]).thinking("It is winter.")).await;
        assert_eq!(conversation.shown, ["奥斯陆 is ", "cold."], "{api}");
        assert_eq!(reply.message.text, "奥斯陆 is cold.");
        assert_eq!(reply.ending, FinishReason::Finished);
    }
}

#[tokio::test]
async fn several_calls_arrive_in_order_beside_the_text() {
    for api in APIS {
        let step = answers("Looking.").and_calls("weather", json!({ "city": "Oslo" }));
        let step = step.with_call_id("a").and_calls_raw("clock", "").with_call_id("b");
        let reply = Conversation::over(api).await.turn(step).await;
        assert_eq!(reply.message.text, "Looking.");
        let expected = [call("a", "weather", r#"{"city":"Oslo"}"#), call("b", "clock", "{}")];
        assert_eq!(reply.message.calls, expected, "{api}");
    }
}

#[tokio::test]
async fn an_empty_reply_is_a_reply() {
    for api in APIS {
        let reply = Conversation::over(api).await.attempt(empty().without_usage()).await;
        assert_eq!(reply, Ok(Reply::default()), "{api}");
    }
}

#[tokio::test]
async fn the_output_limit_cuts_off_the_last_call_and_not_a_whole_one_before_it() {
    for api in APIS {
        let mut conversation = Conversation::over(api).await;
        for partial in ["", r#"{"city":"Be"#, r#"{"city":"Be"}"#] {
            let step = calls("weather", json!({})).with_call_id("a");
            let step = step.and_calls_raw("weather", partial).with_call_id("b").cut_short();
            let reply = conversation.attempt(step).await.unwrap();
            let expected = [call("a", "weather", "{}"), cut(call("b", "weather", partial))];
            assert_eq!(
                (&reply.message.calls[..], reply.ending),
                (&expected[..], FinishReason::Length)
            );
        }
        let alone = conversation.attempt(calls_cut_off("weather", "{")).await.unwrap();
        assert!(alone.message.calls[0].cut_off, "{api}");
    }
}

#[tokio::test]
async fn arguments_that_end_inside_json_are_cut_off_whatever_the_ending() {
    let cases = [
        (r#"{"amount": 12"#, true),
        (r#"{"note": "a } b"#, true),
        (r#"{"note": "a \"}"#, true),
        (r#"{"ids": [1, 2,], "more": {"#, true),
        ("```json\n{\"a\": {\"b\": 1}", true),
        (r#""{\"a\": 1""#, true),
        (r#"{"a": 1,}"#, false),
        (r#"{"path": "C:\\", "note": "{["}"#, false),
        ("```json\n{\"a\": 1}\n```", false),
        (r#""{\"a\": 1}""#, false),
    ];
    for api in APIS {
        let mut conversation = Conversation::over(api).await;
        for (arguments, cut_off) in cases {
            let reply = conversation.attempt(calls_raw("weather", arguments)).await.unwrap();
            let call = &reply.message.calls[0];
            assert_eq!((call.arguments.as_str(), call.cut_off), (arguments, cut_off), "{api}");
        }
    }
}

#[tokio::test]
async fn a_stream_that_breaks_is_interrupted_and_not_a_short_answer() {
    for api in APIS {
        let mut conversation = Conversation::over(api).await;
        let error = conversation.attempt(breaks_after("It is")).await.unwrap_err();
        assert_eq!(
            (error.class, conversation.shown.concat()),
            (ErrorClass::Interrupted, "It is".into())
        );
        let error =
            conversation.attempt(calls("weather", json!({})).then_breaks()).await.unwrap_err();
        assert_eq!(error.class, ErrorClass::Interrupted, "{api}");
    }
}

#[tokio::test]
async fn silence_times_out_and_keep_alives_do_not_put_it_off() {
    let stall = async |api: &str| {
        let mut conversation =
            Conversation::with(&format!("api = '{api}'\ntimeout_seconds = 1")).await;
        for step in [stalls_after("It is"), answers("Late.").held(&Gate::new())] {
            let error = conversation.attempt(step).await.unwrap_err();
            assert_eq!(error.class, ErrorClass::Interrupted, "{api}");
            assert!(error.detail.contains("timeout_seconds"), "{error}");
        }
    };
    futures::future::join_all(APIS.map(stall)).await;
}

#[tokio::test]
async fn dropping_the_call_hangs_up() {
    for api in APIS {
        let mut conversation = Conversation::over(api).await;
        let (before, inside) = (Gate::new(), Gate::new());
        let steps = [answers("a").held(&before), streams(["a", "b"]).held_after_text(&inside)];
        for (step, gate) in steps.into_iter().zip([&before, &inside]) {
            tokio::select! {
                reply = conversation.attempt(step) => panic!("{api} got past the gate: {reply:?}"),
                () = gate.reached() => {}
            }
            gate.hung_up().await;
        }
        conversation.server.wait_for_hang_ups(2).await;
    }
}

#[tokio::test]
async fn a_held_reply_goes_on_when_released() {
    let (mut conversation, gate) = (Conversation::over("chat").await, Gate::new());
    let release = async {
        gate.reached().await;
        gate.release();
    };
    let (reply, ()) =
        tokio::join!(conversation.turn(streams(["a", "b"]).held_after_text(&gate)), release);
    assert_eq!(reply.message.text, "ab");
}

#[tokio::test]
async fn a_reply_without_end_is_given_up_at_a_size() {
    let mut conversation = Conversation::with("max_output_tokens = 10").await;
    for kind in [SSE, "application/json"] {
        let endless_line = std::iter::repeat_n(vec![b'x'; 1 << 20], 5);
        let error = conversation.attempt(serves(kind, endless_line)).await.unwrap_err();
        assert_eq!(error.class, ErrorClass::Interrupted);
        assert!(error.detail.contains("ran past"), "{error}");
    }
}

#[tokio::test]
async fn usage_counts_the_whole_prompt_and_is_priced_by_kind() {
    for api in APIS {
        let price = "price = { input = 2, output = 10, cache_read = 0.5 }";
        let mut conversation = Conversation::with(&format!("api = '{api}'\n{price}")).await;
        conversation.turn(answers("Cold.")).await;
        let usage = conversation.turn(answers("Still cold.")).await.usage.unwrap();
        let requests = conversation.server.requests();
        let (cached, input) = (requests[0].tokens(), requests[1].tokens());
        assert_eq!((usage.input, usage.cache_read, usage.output), (input, cached, 3), "{api}");
        let cost = ((input - cached) as f64 * 2.0 + cached as f64 * 0.5 + 30.0) / 1e6;
        assert_eq!(usage.cost, Some(cost));
    }
}
