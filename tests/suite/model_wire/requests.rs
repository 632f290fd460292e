//! Tests the requests that the model client sends to each provider.

use serde_json::json;
use teamhand_llm::Image;
use teamhand_llm::Message;

use super::{APIS, Conversation, call, calling, result, user};
use crate::rig::model::{Role, answers, calls};

#[tokio::test]
async fn each_request_starts_with_the_one_before() {
    for api in APIS {
        let mut conversation = Conversation::over(api).await;
        conversation
            .turn(calls("weather", json!({ "city": "Oslo" })).and_calls("weather", json!({})))
            .await;
        conversation.messages.push(user("And \"Bergen\"?"));
        conversation.turn(answers("Wet.")).await;
        conversation.messages.push(user("Thanks."));
        conversation.turn(answers("Welcome.")).await;

        let requests = conversation.server.requests();
        for pair in requests.windows(2) {
            assert!(pair[1].body.starts_with(pair[0].body.strip_suffix("]}").unwrap()), "{api}");
        }
        let last = &requests[2];
        assert_eq!((last.system.as_str(), last.cache_key.as_str()), ("Be brief.", "talk-1"));
        assert_eq!((last.tool_names(), last.results()), (vec!["weather"], vec!["4 °C"; 2]));
        assert_eq!(last.calls()[0].arguments, json!({ "city": "Oslo" }));
        let said = ["How warm is Oslo?", "And \"Bergen\"?", "And now?", "Thanks."];
        assert_eq!(last.texts(Role::User), said);
    }
}

#[tokio::test]
async fn each_provider_gets_its_own_fields() {
    let marker = json!({ "type": "ephemeral" });
    let claude = "provider = 'openrouter'\nname = 'anthropic/claude'";
    let cases = [
        ("", "/max_tokens", Some(json!(8192))),
        ("", "/prompt_cache_key", None),
        ("provider = 'openai'", "/prompt_cache_key", Some(json!("talk-1"))),
        ("provider = 'openai'", "/max_output_tokens", Some(json!(32000))),
        ("provider = 'openai'\napi = 'chat'", "/max_completion_tokens", Some(json!(32000))),
        ("provider = 'openai'\napi = 'chat'", "/max_tokens", None),
        ("provider = 'anthropic'", "/cache_control", Some(marker.clone())),
        ("provider = 'anthropic'", "/system/0/cache_control", Some(marker.clone())),
        (
            "provider = 'anthropic'\nextra_body.cache_control = { type = 'ephemeral', ttl = '1h' }",
            "/system/0/cache_control/ttl",
            Some(json!("1h")),
        ),
        ("provider = 'openrouter'", "/session_id", Some(json!("talk-1"))),
        ("provider = 'openrouter'", "/cache_control", None),
        (claude, "/cache_control", Some(marker.clone())),
        (claude, "/messages/0/content/0/cache_control", Some(marker)),
    ];
    for (settings, place, expected) in cases {
        let mut conversation = Conversation::with(settings).await;
        conversation.server.also_serve("anthropic/claude");
        conversation.turn(answers("Cold.")).await;
        assert_eq!(conversation.sent().pointer(place), expected.as_ref(), "{settings}");
    }
}

#[tokio::test]
async fn extra_body_is_merged_into_the_request() {
    let extra = "extra_body = { reasoning_effort = 'low', max_tokens = 9, stream_options.x = 1 }";
    let mut conversation = Conversation::with(extra).await;
    conversation.turn(answers("Cold.")).await;
    let sent = conversation.sent();
    assert_eq!((&sent["reasoning_effort"], &sent["max_tokens"]), (&json!("low"), &json!(9)));
    assert_eq!(sent["stream_options"], json!({ "include_usage": true, "x": 1 }));
}

async fn with_images(settings: &str, media_type: &str, is_error: bool) -> Conversation {
    let mut conversation = Conversation::with(settings).await;
    let mut chart = result("a", "A chart.");
    if let Message::Tool(chart) = &mut chart {
        chart.images.push(Image { media_type: media_type.into(), base64: "AAAA".into() });
        chart.is_error = is_error;
    }
    let calls = calling([call("a", "weather", "{}"), call("b", "weather", "{}")]);
    conversation.messages.extend([calls, chart, result("b", "4 °C")]);
    conversation.turn(answers("I see.")).await;
    conversation.turn(answers("Yes.")).await;
    conversation
}

#[tokio::test]
async fn images_reach_a_model_that_can_see() {
    for api in APIS {
        let conversation =
            with_images(&format!("api = '{api}'\nvision = true"), "image/png", false).await;
        let request = conversation.server.last_request();
        assert_eq!(request.results(), ["A chart.", "4 °C"]);
        let (at, role) = if api == "chat" { (4, Role::User) } else { (2, Role::Tool) };
        assert_eq!(request.messages[at].role, role);
        assert_eq!(request.messages[at].images, ["data:image/png;base64,AAAA"], "{api}");
    }
}

#[tokio::test]
async fn an_image_that_cannot_be_sent_leaves_a_note() {
    let mut cases = vec![("api = 'anthropic'\nvision = true".to_owned(), "image/png", true)];
    for api in APIS {
        cases.push((format!("api = '{api}'"), "image/png", false));
        cases.push((format!("api = '{api}'\nvision = true"), "image/svg+xml", false));
    }
    for (settings, media_type, is_error) in cases {
        let request = with_images(&settings, media_type, is_error).await.server.last_request();
        assert_eq!(request.images(), [""; 0], "{settings}");
        assert_eq!(request.results()[0], "A chart.\n[An image is left out: you cannot see it.]");
    }
}

#[tokio::test]
async fn another_providers_call_ids_are_rewritten_on_both_halves() {
    for api in APIS {
        let mut conversation = Conversation::over(api).await;
        let ids = ["functions.weather:0", "functions.weather:1", &"x".repeat(41), "kept_1"];
        conversation.messages.push(calling(ids.map(|id| call(id, "weather", "{}"))));
        conversation.messages.extend(ids.map(|id| result(id, "4 °C")));
        conversation.turn(answers("Cold.")).await;
        assert_eq!(conversation.server.last_request().calls()[3].id, "kept_1");
    }
}

#[tokio::test]
async fn a_history_with_calls_can_be_sent_without_tools_or_system_text() {
    for api in APIS {
        let mut conversation = Conversation::over(api).await;
        conversation
            .turn(calls("weather", json!({ "city": "Tromsø" })).thinking("Look it up."))
            .await;
        conversation.turn_at(1).reasoning = None;
        (conversation.tools, conversation.system, conversation.epoch) =
            (Vec::new(), String::new(), 2);
        conversation.turn(answers("Cold.")).await;
        let request = conversation.server.last_request();
        assert!(request.contains("Tromsø") && request.contains("4 °C"), "{api}");
        assert_eq!(request.json().get("tools"), None);
        assert_eq!(request.texts(crate::rig::model::Role::Assistant).concat(), "", "{api}");
    }
}
