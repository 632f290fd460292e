//! Reasoning goes back to the model that wrote it, in that model's form, and to no other.

use rand::{Rng, SeedableRng, rngs::StdRng, seq::IndexedRandom};
use serde_json::{Value, json};
use teamhand_llm::CallId;
use teamhand_llm::Message;

use super::{SSE, Talk, result};
use crate::rig::model::{Imitation, Step, answers, calls, serves};

const PROVIDERS: [(&str, Imitation); 7] = [
    ("llama.cpp", Imitation::LlamaCpp),
    ("deepseek", Imitation::DeepSeek),
    ("kimi", Imitation::DeepSeek),
    ("openrouter", Imitation::OpenRouter),
    ("gemini", Imitation::Gemini),
    ("openai", Imitation::LlamaCpp),
    ("anthropic", Imitation::LlamaCpp),
];

fn change_to(talk: &mut Talk, (provider, imitation): (&str, Imitation)) {
    talk.server.also_serve(provider);
    talk.server.imitate(imitation);
    talk.change_model(&format!("provider = '{provider}'\nname = '{provider}'"));
}

async fn talk_with(provider: (&str, Imitation)) -> Talk {
    let mut talk = Talk::over("chat").await;
    change_to(&mut talk, provider);
    talk
}

fn looks_up(reasoning: &str) -> Step {
    calls("weather", json!({})).and_calls("weather", json!({})).thinking(reasoning)
}

fn drop_reasoning(talk: &mut Talk) {
    for message in &mut talk.messages {
        if let Message::Assistant(turn) = message {
            turn.reasoning = None;
        }
    }
}

#[tokio::test]
async fn reasoning_goes_back_to_its_origin_after_being_stored() {
    for provider in PROVIDERS {
        let mut talk = talk_with(provider).await;
        talk.turn(looks_up("First thought.").saying("Looking.")).await;
        talk.turn(looks_up("Second thought.")).await;
        talk.messages = serde_json::from_str(&json!(talk.messages).to_string()).unwrap();
        talk.turn(answers("Cold.")).await;
        let request = talk.server.last_request();
        assert_eq!(request.reasoning(), ["First thought.", "Second thought."], "{provider:?}");
    }
}

#[tokio::test]
async fn every_provider_takes_over_from_every_other_without_its_reasoning() {
    for first in PROVIDERS {
        for second in PROVIDERS.into_iter().filter(|second| *second != first) {
            let mut talk = talk_with(first).await;
            talk.turn(looks_up("Private thought.").saying("Looking.")).await;
            change_to(&mut talk, second);
            talk.turn(answers("Cold.")).await;
            assert!(!talk.server.last_request().body.contains("Private"), "{first:?} {second:?}");
        }
    }
}

#[tokio::test]
async fn a_changed_prefix_is_refused_until_the_reasoning_is_dropped() {
    for provider in PROVIDERS {
        let mut talk = talk_with(provider).await;
        talk.turn(looks_up("A thought.").saying("Looking.")).await;
        (talk.system, talk.epoch) = ("Be thorough.".into(), 3);
        let error = talk.send().await.unwrap_err();
        assert!(error.detail.contains("bound to a different conversation"), "{error}");
        drop_reasoning(&mut talk);
        talk.epoch = 4;
        talk.attempt(answers("Cold.")).await.unwrap();
        assert_eq!(talk.server.violations().len(), 1, "{provider:?}");
    }
}

#[tokio::test]
async fn the_caller_may_filter_the_text_and_rename_or_drop_calls() {
    for provider in PROVIDERS {
        for text in ["Filtered.", ""] {
            let mut talk = talk_with(provider).await;
            talk.turn(looks_up("A thought.").saying("<b>Raw</b>")).await;
            let turn = talk.turn_at(1);
            turn.text = text.into();
            turn.calls.pop();
            turn.calls[0].id = CallId::new("ours");
            talk.messages.splice(2.., [result("ours", "4 °C")]);
            talk.turn(answers("Cold.")).await;
            let turn = &talk.server.last_request().messages[1];
            assert_eq!((turn.text.as_str(), turn.reasoning.as_deref()), (text, Some("A thought.")));
        }
    }
}

#[tokio::test]
async fn any_mix_of_turns_epochs_and_providers_is_accepted() {
    for seed in 0..12 {
        let mut random = StdRng::seed_from_u64(seed);
        let mut talk = talk_with(*PROVIDERS.choose(&mut random).unwrap()).await;
        for number in 0..15 {
            if random.random_bool(0.3) {
                drop_reasoning(&mut talk);
                change_to(&mut talk, *PROVIDERS.choose(&mut random).unwrap());
            }
            let thought = format!("Thought {number}.");
            let steps = [
                answers("Cold."),
                answers("Cold.").thinking(&thought),
                calls("weather", json!({})).saying("\n"),
                looks_up(&thought),
                looks_up(&thought).saying("Looking."),
            ];
            talk.turn(steps.choose(&mut random).unwrap().clone()).await;
        }
        assert_eq!(talk.server.requests().len(), 15);
    }
}

#[tokio::test]
async fn responses_gets_the_phase_of_its_messages_back() {
    let mut talk = Talk::over("responses").await;
    talk.turn(calls("weather", json!({})).saying("Looking.")).await;
    talk.turn(answers("Cold.")).await;
    talk.turn(answers("Yes.")).await;
    let input = &talk.sent()["input"];
    assert_eq!([&input[1]["phase"], &input[4]["phase"]], ["commentary", "final_answer"]);
}

#[tokio::test]
async fn interleaved_thinking_keeps_its_order_and_never_ends_a_turn() {
    let thinking = |text| json!({ "type": "thinking", "thinking": text, "signature": "s" });
    let blocks = [
        thinking(""),
        json!({ "type": "text", "text": "One 一" }),
        json!({ "type": "redacted_thinking", "data": "d" }),
        json!({ "type": "text", "text": "Two" }),
        json!({ "type": "tool_use", "id": "a", "name": "weather", "input": {} }),
        thinking("Unfinished"),
    ];
    let mut talk = Talk::over("anthropic").await;
    talk.turn(serves("application/json", [json!({ "content": blocks }).to_string()])).await;
    // The scripted model did not sign these blocks, and so refuses them.
    talk.send().await.unwrap_err();
    assert_eq!(talk.sent()["messages"][1]["content"], Value::from(&blocks[..5]));
}

#[tokio::test]
async fn an_openrouter_signature_follows_its_call_to_a_new_id() {
    let delta = json!({
        "reasoning_details": [{ "type": "reasoning.encrypted", "id": "theirs", "data": "d" }],
        "tool_calls": [{ "id": "theirs", "function": { "name": "weather", "arguments": "{}" } }],
    });
    let chunk = json!({ "choices": [{ "delta": delta, "finish_reason": "tool_calls" }] });
    let mut talk = Talk::with("provider = 'openrouter'").await;
    talk.turn(serves(SSE, [format!("data: {chunk}\n\n")])).await;
    talk.turn_at(1).calls[0].id = CallId::new("ours");
    talk.messages[2] = result("ours", "4 °C");
    talk.send().await.unwrap_err();
    assert_eq!(talk.sent()["messages"][2]["reasoning_details"][0]["id"], "ours");
}
