//! Writes a request for OpenAI's Responses API, and has it store nothing.

use std::borrow::Cow;

use serde::Serialize;
use serde_json::{Result, Value, json};

use super::{
    Body, Encoder,
    parts::{DataUrl, WireMessage, call_id, visible_content},
};
use crate::{
    AssistantMessage, Endpoint, Image, Message, Request,
    layout::{Part, arrange},
};

pub fn add_fixed_fields(endpoint: &Endpoint, head: &mut Value) {
    head["store"] = false.into();
    head["include"] = json!(["reasoning.encrypted_content"]);
    head["max_output_tokens"] = endpoint.max_output_tokens.into();
}

pub fn write(encoder: &Encoder, request: Request, body: &mut Body) -> Result<()> {
    if !request.system.is_empty() {
        body.field("instructions", request.system)?;
    }
    body.open_list("input")?;
    let vision = encoder.endpoint.vision;
    request.messages.iter().try_for_each(|message| match message {
        Message::User { text, images } => {
            body.push(WireMessage { role: "user", content: content(text, images, vision) })
        }
        Message::Assistant(turn) => write_assistant(turn, encoder.reasoning_of(turn), body),
        Message::Tool(result) => body.push(Item::FunctionCallOutput {
            call_id: call_id(&result.call),
            output: content(&result.text, &result.images, vision),
        }),
    })
}

fn write_assistant(turn: &AssistantMessage, layout: &Value, body: &mut Body) -> Result<()> {
    // An item's id is sent only after the reasoning that it refers to, or it would be refused.
    let mut has_reasoning = false;
    for part in arrange(turn, layout) {
        match part {
            Part::Reasoning(item) => {
                has_reasoning = true;
                body.push(item)?;
            }
            Part::Text(text, labels) => body.push(Item::Message {
                id: labels["id"].as_str().filter(|_| has_reasoning),
                role: "assistant",
                status: "completed",
                phase: labels["phase"].as_str(),
                content: [Content::OutputText { text, annotations: [] }],
            })?,
            Part::Call(call, labels) => body.push(Item::FunctionCall {
                id: labels["id"].as_str().filter(|_| has_reasoning),
                call_id: call_id(&call.id),
                name: &call.name,
                arguments: &call.arguments,
            })?,
        }
    }
    Ok(())
}

fn content<'a>(text: &'a str, images: &'a [Image], vision: bool) -> Output<'a> {
    let (text, images) = visible_content(text, images, vision);
    if images.is_empty() {
        return Output::Text(text);
    }
    let images = images.into_iter().map(|it| Content::InputImage { image_url: DataUrl(it) });
    Output::Parts([Content::InputText { text }].into_iter().chain(images).collect())
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Item<'a> {
    Message {
        #[serde(skip_serializing_if = "Option::is_none")]
        id: Option<&'a str>,
        role: &'static str,
        status: &'static str,
        #[serde(skip_serializing_if = "Option::is_none")]
        phase: Option<&'a str>,
        content: [Content<'a>; 1],
    },
    FunctionCall {
        #[serde(skip_serializing_if = "Option::is_none")]
        id: Option<&'a str>,
        call_id: Cow<'a, str>,
        name: &'a str,
        arguments: &'a str,
    },
    FunctionCallOutput {
        call_id: Cow<'a, str>,
        output: Output<'a>,
    },
}

#[derive(Serialize)]
#[serde(untagged)]
enum Output<'a> {
    Text(Cow<'a, str>),
    Parts(Vec<Content<'a>>),
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Content<'a> {
    OutputText { text: &'a str, annotations: [(); 0] },
    InputText { text: Cow<'a, str> },
    InputImage { image_url: DataUrl<'a> },
}
