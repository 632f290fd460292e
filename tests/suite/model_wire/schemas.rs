//! Tests how tool schemas are adapted to each provider.

use serde_json::{Map, Value, json};

use super::{Conversation, tool};
use crate::rig::model::answers;

async fn sent_to(provider: &str, schema: &Value) -> Value {
    let mut conversation = Conversation::with(&format!("provider = '{provider}'")).await;
    conversation.tools = vec![tool("lookup", schema.clone())];
    conversation.turn(answers("Fine.")).await;
    conversation.server.last_request().tools[0].schema.clone()
}

#[tokio::test]
async fn the_root_always_becomes_a_plain_object() {
    let (text, number) = (json!({ "type": "string" }), json!({ "type": "number" }));
    let by = |name: &str, kind: &Value| json!({ "properties": { name: kind }, "required": [name] });
    let cases = [
        (Value::Null, json!({ "type": "object", "properties": {} })),
        (
            json!({ "$schema": "x", "type": "string" }),
            json!({ "type": "object", "properties": {} }),
        ),
        (
            json!({ "oneOf": [by("id", &text), by("id", &number), by("name", &text)] }),
            json!({ "type": "object", "properties": { "id": { "anyOf": [text, number] }, "name": text } }),
        ),
        (
            json!({ "allOf": [{ "$ref": "#/allOf/1" }, by("id", &text), by("n", &number)] }),
            json!({ "type": "object", "properties": { "id": text, "n": number }, "required": ["id", "n"] }),
        ),
        (
            by("tags", &json!({ "type": "array" })),
            json!({ "type": "object", "properties": { "tags": { "type": "array", "items": {} } }, "required": ["tags"] }),
        ),
    ];
    for provider in ["openai", "anthropic", "deepseek"] {
        for (schema, expected) in &cases {
            assert_eq!(&sent_to(provider, schema).await, expected, "{provider}");
        }
    }
}

#[tokio::test]
async fn narrow_providers_get_only_what_they_understand() {
    let schema = json!({
        "type": "object",
        "additionalProperties": false,
        "$defs": { "Day": { "type": ["string", "null"], "pattern": "\\d+", "format": "date" } },
        "properties": {
            "day": { "$ref": "#/$defs/Day" },
            "const": { "const": "x" },
            "pattern": { "type": "integer", "oneOf": [{ "minimum": 1 }, { "maximum": -1 }] },
            "labels": { "type": "object" },
        },
    });
    assert_eq!(sent_to("openai", &schema).await, schema);

    let mut typed = json!({
        "day": { "type": "string", "pattern": "\\d+", "format": "date" },
        "const": { "type": "string", "enum": ["x"] },
        "pattern": { "anyOf": [{ "type": "integer", "minimum": 1 }, { "type": "integer", "maximum": -1 }] },
        "labels": { "type": "object" },
    });
    assert_eq!(sent_to("gemini", &schema).await, json!({ "type": "object", "properties": typed }));

    typed["labels"]["required"] = json!([]);
    let kimi = sent_to("kimi", &schema).await;
    assert_eq!((&kimi["properties"], &kimi["required"]), (&typed, &json!([])));

    let grammar = &sent_to("llama.cpp", &schema).await["properties"];
    assert_eq!(grammar["day"], json!({ "type": "string" }));
    let open = json!({ "type": "object", "properties": {}, "additionalProperties": true });
    assert_eq!(grammar["labels"], open);
}

#[tokio::test]
async fn references_that_loop_or_multiply_stay_small() {
    let tree = json!({ "type": "object", "properties": { "child": { "$ref": "#/$defs/Tree" } } });
    let looping = json!({ "$ref": "#/$defs/Tree", "$defs": { "Tree": tree } });
    let sent = sent_to("gemini", &looping).await;
    assert!(sent["properties"]["child"].is_object() && !sent.to_string().contains("$ref"));

    let level = |depth: usize| {
        let next = json!({ "$ref": format!("#/$defs/{}", depth + 1) });
        let properties: Map<_, _> = (0..10).map(|n| (n.to_string(), next.clone())).collect();
        (depth.to_string(), json!({ "type": "object", "properties": properties }))
    };
    let levels: Map<_, _> = (0..20).map(level).collect();
    let multiplying = json!({ "$ref": "#/$defs/0", "$defs": levels });
    assert!(sent_to("gemini", &multiplying).await.to_string().len() < 50_000);

    let selfish = json!({ "allOf": [{ "$ref": "#" }], "properties": { "a": { "$ref": "#" } } });
    assert_eq!(sent_to("kimi", &selfish).await["type"], "object");
}
