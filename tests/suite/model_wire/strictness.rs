//! Tests the scripted model itself: other tests prove nothing unless it refuses what providers
//! refuse.

use serde_json::json;
use teamhand_llm::AssistantMessage;
use teamhand_llm::ErrorClass;
use teamhand_llm::Message;

use super::{APIS, Conversation, call, calling, result, tool, user};
use crate::rig::model::{Provider, answers, calls, count_tokens};

async fn refusal(mut conversation: Conversation) -> String {
    let error = conversation.attempt(answers("Unused.")).await.unwrap_err();
    assert_eq!(error.class, ErrorClass::BadRequest, "{error}");
    assert_eq!(
        (conversation.server.violations().len(), conversation.server.steps_left()),
        (1, 1),
        "{error}"
    );
    error.detail
}

#[tokio::test]
async fn it_refuses_a_history_that_providers_refuse() {
    let orphan = ["must be a response to", "No tool call found", "unexpected `tool_use_id`"];
    let missing = ["must be followed by", "No tool output found", "without `tool_result`"];
    let asks = |arguments| calling([call("a", "weather", arguments)]);
    let gets = || result("a", "4 °C");
    let said = Message::Assistant(AssistantMessage {
        text: "Cold.".into(),
        ..AssistantMessage::default()
    });
    let cases = [
        (vec![gets()], orphan),
        (vec![asks("{}"), gets(), gets()], orphan),
        (vec![asks("{}"), user("Well?")], missing),
        (vec![asks("{}"), user("Well?"), gets()], missing),
        (vec![asks("{}"), gets(), asks("{}"), gets()], ["must be unique"; 3]),
        (vec![calling([call("", "weather", "{}")]), result("", "4 °C")], ["pattern"; 3]),
        (vec![asks("[1]"), gets()], ["valid dictionary"; 3]),
        (vec![user(" ")], ["non-empty"; 3]),
        (vec![said], ["must end with a user message"; 3]),
    ];
    for (history, words) in cases {
        for (api, words) in APIS.into_iter().zip(words) {
            let mut conversation = Conversation::over(api).await;
            conversation.messages.extend(history.clone());
            let detail = refusal(conversation).await;
            assert!(detail.contains(words), "{api}: {detail}");
        }
    }
}

#[tokio::test]
async fn it_refuses_bad_tool_names() {
    for api in APIS {
        for (name, words) in [("erp.order", "pattern"), ("weather", "must be unique")] {
            let mut conversation = Conversation::over(api).await;
            conversation.tools.push(tool(name, json!({})));
            assert!(refusal(conversation).await.contains(words), "{api}");
        }
    }
}

#[tokio::test]
async fn it_refuses_what_our_client_never_writes() {
    let conversation = Conversation::over("chat").await;
    conversation.server.need_no_key();
    let hello = json!({ "role": "user", "content": "Hi" });
    let with =
        |schema| json!([{ "type": "function", "function": { "name": "f", "parameters": schema } }]);
    let cases = [
        ("messages", json!([hello, { "role": "system", "content": "Late" }]), "at the beginning"),
        ("tools", json!([]), "empty array"),
        ("tools", with(json!({ "type": "string" })), "should be 'object'"),
        ("tools", with(json!({ "type": "object", "anyOf": [] })), "at the top level"),
        (
            "tools",
            with(json!({ "type": "object", "properties": { "a": { "type": "array" } } })),
            "missing items",
        ),
    ];
    let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
    for (field, value, words) in cases {
        let mut body = json!({ "model": "scripted-1", "stream": true, "messages": [hello] });
        body[field] = value;
        let request = client.post(conversation.server.base_url() + "/chat/completions").json(&body);
        let response = request.header("x-session-affinity", "raw-1").send().await.unwrap();
        assert_eq!(response.status(), 400);
        assert!(response.text().await.unwrap().contains(words), "{words}");
    }
}

#[tokio::test]
async fn it_refuses_reasoning_that_is_forged_or_missing() {
    for api in APIS {
        let mut conversation = Conversation::over(api).await;
        conversation.turn(answers("Cold.").thinking("Genuine.")).await;
        let forged = json!(conversation.messages).to_string().replace("Genuine", "Forged");
        conversation.messages = serde_json::from_str(&forged).unwrap();
        let detail = refusal(conversation).await;
        assert!(detail.contains("signature") || detail.contains("verified"), "{detail}");
    }
    for (imitation, words) in
        [(Provider::DeepSeek, "must be passed back"), (Provider::Gemini, "thought_signature")]
    {
        let mut conversation = Conversation::over("chat").await;
        conversation.turn(calls("weather", json!({}))).await;
        conversation.server.imitate(imitation);
        assert!(refusal(conversation).await.contains(words));
    }
}

#[tokio::test]
async fn it_notices_an_edit_within_an_epoch_and_counts_epochs() {
    let mut conversation = Conversation::over("chat").await;
    conversation.server.respond_with(|request| answers(request.last_text()));
    assert_eq!(conversation.send().await.unwrap().message.text, "How warm is Oslo?");
    (conversation.messages[0], conversation.epoch) = (user("How warm is Rome?"), 2);
    conversation.send().await.unwrap();
    assert_eq!(conversation.server.violations(), [""; 0]);
    conversation.messages[0] = user("How warm is Bern?");
    conversation.send().await.unwrap();
    assert!(conversation.server.violations()[0].contains("does not start with the one before"));
    assert_eq!(conversation.server.epochs(), [("talk".to_owned(), 2)].into());
    assert_eq!(conversation.server.wait_for_requests(3).await.len(), 3);
}

#[tokio::test]
async fn a_request_that_nothing_answers_is_a_violation() {
    let mut conversation = Conversation::over("chat").await;
    conversation.send().await.unwrap_err();
    assert!(conversation.server.violations()[0].contains("no step is scripted"));
}

#[test]
fn it_charges_a_token_for_four_ascii_bytes_or_one_other_character() {
    assert_eq!(["", "four", "five!", "你好, you"].map(count_tokens), [0, 1, 2, 4]);
}
