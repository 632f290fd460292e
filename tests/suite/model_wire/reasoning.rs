//! Tests that reasoning is sent back to the model that wrote it, in that model's form, and to no
//! other.

use rand::{Rng, SeedableRng, rngs::StdRng, seq::IndexedRandom};
use serde_json::{Value, json};
use teamhand_llm::CallId;
use teamhand_llm::Message;

use super::{Conversation, SSE, result};
use crate::rig::model::{Provider, Step, answers, calls, serves};

const PROVIDERS: [(&str, Provider); 7] = [
    ("llama.cpp", Provider::LlamaCpp),
    ("deepseek", Provider::DeepSeek),
    ("kimi", Provider::DeepSeek),
    ("openrouter", Provider::OpenRouter),
    ("gemini", Provider::Gemini),
    ("openai", Provider::LlamaCpp),
    ("anthropic", Provider::LlamaCpp),
];

fn change_to(conversation: &mut Conversation, (provider, imitation): (&str, Provider)) {
    conversation.server.also_serve(provider);
    conversation.server.imitate(imitation);
    conversation.change_model(&format!("provider = '{provider}'\nname = '{provider}'"));
}

async fn conversation_with(provider: (&str, Provider)) -> Conversation {
    let mut conversation = Conversation::over("chat").await;
    change_to(&mut conversation, provider);
    conversation
}

fn looks_up(reasoning: &str) -> Step {
    calls("weather", json!({})).and_calls("weather", json!({})).thinking(reasoning)
}

fn drop_reasoning(conversation: &mut Conversation) {
    for message in &mut conversation.messages {
        if let Message::Assistant(turn) = message {
            turn.reasoning = None;
        }
    }
}

#[tokio::test]
async fn reasoning_goes_back_to_its_origin_after_being_stored() {
    for provider in PROVIDERS {
        let mut conversation = conversation_with(provider).await;
        conversation.turn(looks_up("First thought.").saying("Looking.")).await;
        conversation.turn(looks_up("Second thought.")).await;
        conversation.messages =
            serde_json::from_str(&json!(conversation.messages).to_string()).unwrap();
        conversation.turn(answers("Cold.")).await;
        let request = conversation.server.last_request();
        assert_eq!(request.reasoning(), ["First thought.", "Second thought."], "{provider:?}");
    }
}

#[tokio::test]
async fn every_provider_takes_over_from_every_other_without_its_reasoning() {
    for first in PROVIDERS {
        for second in PROVIDERS.into_iter().filter(|second| *second != first) {
            let mut conversation = conversation_with(first).await;
            conversation.turn(looks_up("Private thought.").saying("Looking.")).await;
            change_to(&mut conversation, second);
            conversation.turn(answers("Cold.")).await;
            assert!(
                !conversation.server.last_request().body.contains("Private"),
                "{first:?} {second:?}"
            );
        }
    }
}

#[tokio::test]
async fn a_changed_prefix_is_refused_until_the_reasoning_is_dropped() {
    for provider in PROVIDERS {
        let mut conversation = conversation_with(provider).await;
        conversation.turn(looks_up("A thought.").saying("Looking.")).await;
        (conversation.system, conversation.epoch) = ("Be thorough.".into(), 3);
        let error = conversation.send().await.unwrap_err();
        assert!(error.detail.contains("bound to a different conversation"), "{error}");
        drop_reasoning(&mut conversation);
        conversation.epoch = 4;
        conversation.attempt(answers("Cold.")).await.unwrap();
        assert_eq!(conversation.server.violations().len(), 1, "{provider:?}");
    }
}

#[tokio::test]
async fn the_caller_may_filter_the_text_and_rename_or_drop_calls() {
    for provider in PROVIDERS {
        for text in ["Filtered.", ""] {
            let mut conversation = conversation_with(provider).await;
            conversation.turn(looks_up("A thought.").saying("<b>Raw</b>")).await;
            let turn = conversation.turn_at(1);
            turn.text = text.into();
            turn.calls.pop();
            turn.calls[0].id = CallId::new("ours");
            conversation.messages.splice(2.., [result("ours", "4 °C")]);
            conversation.turn(answers("Cold.")).await;
            let turn = &conversation.server.last_request().messages[1];
            assert_eq!((turn.text.as_str(), turn.reasoning.as_deref()), (text, Some("A thought.")));
        }
    }
}

#[tokio::test]
async fn any_mix_of_turns_epochs_and_providers_is_accepted() {
    for seed in 0..12 {
        let mut random = StdRng::seed_from_u64(seed);
        let mut conversation = conversation_with(*PROVIDERS.choose(&mut random).unwrap()).await;
        for number in 0..15 {
            if random.random_bool(0.3) {
                drop_reasoning(&mut conversation);
                change_to(&mut conversation, *PROVIDERS.choose(&mut random).unwrap());
            }
            let thought = format!("Thought {number}.");
            let steps = [
                answers("Cold."),
                answers("Cold.").thinking(&thought),
                calls("weather", json!({})).saying("\n"),
                looks_up(&thought),
                looks_up(&thought).saying("Looking."),
            ];
            conversation.turn(steps.choose(&mut random).unwrap().clone()).await;
        }
        assert_eq!(conversation.server.requests().len(), 15);
    }
}

#[tokio::test]
async fn responses_gets_the_phase_of_its_messages_back() {
    let mut conversation = Conversation::over("responses").await;
    conversation.turn(calls("weather", json!({})).saying("Looking.")).await;
    conversation.turn(answers("Cold.")).await;
    conversation.turn(answers("Yes.")).await;
    let input = &conversation.sent()["input"];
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
    let mut conversation = Conversation::over("anthropic").await;
    conversation.turn(serves("application/json", [json!({ "content": blocks }).to_string()])).await;
    // The scripted model did not sign these blocks, and so refuses them.
    conversation.send().await.unwrap_err();
    assert_eq!(conversation.sent()["messages"][1]["content"], Value::from(&blocks[..5]));
}

#[tokio::test]
async fn an_openrouter_signature_follows_its_call_to_a_new_id() {
    let delta = json!({
        "reasoning_details": [{ "type": "reasoning.encrypted", "id": "theirs", "data": "d" }],
        "tool_calls": [{ "id": "theirs", "function": { "name": "weather", "arguments": "{}" } }],
    });
    let chunk = json!({ "choices": [{ "delta": delta, "finish_reason": "tool_calls" }] });
    let mut conversation = Conversation::with("provider = 'openrouter'").await;
    conversation.turn(serves(SSE, [format!("data: {chunk}\n\n")])).await;
    conversation.turn_at(1).calls[0].id = CallId::new("ours");
    conversation.messages[2] = result("ours", "4 °C");
    conversation.send().await.unwrap_err();
    assert_eq!(conversation.sent()["messages"][2]["reasoning_details"][0]["id"], "ours");
}
