//! Validates the text, blocks and modals that the bot sends to the fake Slack against Slack's
//! limits.

use std::{collections::HashSet, ops::RangeInclusive};

use serde_json::{Value, json};

use super::{
    api::{Args, Refusal},
    message::{list, string},
};

const MAX_MARKDOWN_CHARACTERS: usize = 12_000;

/// The checked content of a post or an edit. What the call left out is `None`.
pub struct Content {
    text: Option<String>,
    blocks: Option<Vec<Value>>,
    metadata: Option<Value>,
}

impl Content {
    /// `too_long` is the method's error code for too much Markdown.
    pub fn read(args: &Args, too_long: &'static str) -> Result<Self, Refusal> {
        let mut text = args.text("text").map(String::from);
        let mut blocks = match args.json("blocks") {
            None => None,
            Some(Value::Array(blocks)) => Some(blocks),
            Some(_) => return Err(Refusal::misuse("invalid_blocks_format", "not a JSON array")),
        };
        if let Some(markdown) = args.text("markdown_text") {
            if text.is_some() || blocks.is_some() {
                return Err(Refusal::misuse("markdown_text_conflict", "sent with text or blocks"));
            }
            text = Some(markdown.into());
            blocks = Some(vec![json!({"type": "markdown", "text": markdown})]);
        }
        let sent = blocks.as_deref().unwrap_or_default();
        if sent.is_empty() && text.as_deref().is_none_or(|text| text.trim().is_empty()) {
            return Err(Refusal::misuse("no_text", "the message is empty"));
        }
        check_blocks(sent).map_err(|why| Refusal::misuse("invalid_blocks", why))?;
        let markdown = sent.iter().filter(|block| block["type"] == "markdown");
        let total = markdown.map(|block| string(&block["text"]).chars().count()).sum();
        within("Markdown characters", total, 0..=MAX_MARKDOWN_CHARACTERS)
            .map_err(|why| Refusal::misuse(too_long, why))?;

        let metadata = args.json("metadata");
        if let Some(metadata) = &metadata
            && !(metadata["event_type"].is_string() && metadata["event_payload"].is_object())
        {
            let why = "metadata needs event_type and event_payload";
            return Err(Refusal::misuse("invalid_metadata_format", why));
        }
        Ok(Self { text, blocks, metadata })
    }

    pub fn text_length(&self) -> usize {
        self.text.as_deref().map_or(0, |text| text.chars().count())
    }

    pub fn cut_text(&mut self, length: usize) {
        self.text = self.text.take().map(|text| text.chars().take(length).collect());
    }

    /// Writes what was sent into a message object, and keeps the rest of it.
    pub fn apply(self, raw: &mut Value) {
        if let Some(text) = self.text {
            raw["text"] = text.into();
        }
        if let Some(mut blocks) = self.blocks {
            for (index, block) in blocks.iter_mut().enumerate() {
                if block["block_id"].is_null() || block["type"] == "markdown" {
                    block["block_id"] = format!("auto{index}").into();
                }
            }
            raw["blocks"] = blocks.into();
        }
        if let Some(metadata) = self.metadata {
            raw["metadata"] = metadata;
        }
    }
}

pub fn check_view(view: &Value) -> Result<(), String> {
    if view["type"] != "modal" {
        return Err("the view is no modal".into());
    }
    ["title", "submit", "close"].iter().try_for_each(|key| plain_text(key, &view[key], 24))?;
    optional_length(view, "callback_id", 255)?;
    optional_length(view, "private_metadata", 3000)?;
    let blocks = list(&view["blocks"]);
    within("blocks", blocks.len(), 1..=100)?;
    unique("block_id", blocks)?;
    blocks.iter().try_for_each(check_input)
}

fn check_input(block: &Value) -> Result<(), String> {
    length("block_id", &block["block_id"], 255)?;
    plain_text("label", &block["label"], 2000)?;
    let options = list(&block["element"]["options"]);
    match (string(&block["type"]), string(&block["element"]["type"])) {
        ("input", "plain_text_input") => optional_length(&block["element"], "initial_value", 3000),
        ("input", "static_select" | "multi_static_select") => {
            within("options", options.len(), 1..=100)?;
            unique("value", options)?;
            if block["element"].get("initial_option").is_some_and(|it| !options.contains(it)) {
                return Err("initial_option is not exactly one of the options".into());
            }
            options.iter().try_for_each(|option| {
                plain_text("option text", &option["text"], 75)?;
                length("option value", &option["value"], 150)
            })
        }
        other => Err(format!("the fake knows no input {other:?}")),
    }
}

fn check_blocks(blocks: &[Value]) -> Result<(), String> {
    within("blocks", blocks.len(), 0..=50)?;
    unique("block_id", blocks)?;
    blocks.iter().try_for_each(check_block)
}

fn check_block(block: &Value) -> Result<(), String> {
    optional_length(block, "block_id", 255)?;
    let elements = list(&block["elements"]);
    match string(&block["type"]) {
        "divider" => Ok(()),
        "markdown" => length("markdown text", &block["text"], usize::MAX),
        "header" => plain_text("header text", &block["text"], 150),
        "rich_text" => within("rich text elements", elements.len(), 1..=usize::MAX),
        "section" => {
            let fields = list(&block["fields"]);
            if fields.is_empty() || block.get("text").is_some() {
                text_object("section text", &block["text"], 3000)?;
            }
            within("section fields", fields.len(), 0..=10)?;
            fields.iter().try_for_each(|field| text_object("section field", field, 2000))?;
            block.get("accessory").map_or(Ok(()), check_button)
        }
        "context" => {
            within("context elements", elements.len(), 1..=10)?;
            elements.iter().try_for_each(|element| text_object("context text", element, 3000))
        }
        "actions" => {
            within("action elements", elements.len(), 1..=25)?;
            unique("action_id", elements)?;
            elements.iter().try_for_each(check_button)
        }
        other => Err(format!("the fake knows no block of type {other:?}")),
    }
}

fn check_button(button: &Value) -> Result<(), String> {
    if button["type"] != "button" {
        return Err(format!("the fake knows no element of type {}", button["type"]));
    }
    if let Some(style) = button.get("style").filter(|&s| s != "primary" && s != "danger") {
        return Err(format!("a button cannot have the style {style}"));
    }
    plain_text("button text", &button["text"], 75)?;
    optional_length(button, "action_id", 255)?;
    optional_length(button, "value", 2000)
}

fn plain_text(what: &str, object: &Value, max: usize) -> Result<(), String> {
    if object["type"] != "plain_text" {
        return Err(format!("{what} must be plain_text"));
    }
    text_object(what, object, max)
}

fn text_object(what: &str, object: &Value, max: usize) -> Result<(), String> {
    if object["type"] != "plain_text" && object["type"] != "mrkdwn" {
        return Err(format!("{what} must be plain_text or mrkdwn"));
    }
    length(what, &object["text"], max)
}

fn optional_length(object: &Value, key: &str, max: usize) -> Result<(), String> {
    object.get(key).map_or(Ok(()), |text| length(key, text, max))
}

fn length(what: &str, text: &Value, max: usize) -> Result<(), String> {
    within(&format!("characters of {what}"), string(text).chars().count(), 1..=max)
}

fn within(what: &str, count: usize, allowed: RangeInclusive<usize>) -> Result<(), String> {
    if count < *allowed.start() {
        return Err(format!("no {what}"));
    }
    if count > *allowed.end() {
        return Err(format!("{count} {what}, over the limit of {}", allowed.end()));
    }
    Ok(())
}

fn unique(key: &str, objects: &[Value]) -> Result<(), String> {
    let mut seen = HashSet::new();
    let mut ids = objects.iter().filter_map(|object| object[key].as_str());
    ids.find(|&id| !seen.insert(id)).map_or(Ok(()), |id| Err(format!("{key} {id:?} is used twice")))
}
