//! `Message`: a snapshot of a message in the fake Slack, as a reader sees it and as the API returns
//! it.

use std::fmt;

use serde_json::{Value, json};

use super::BOT_USER;
use crate::rig::chat::Control;

/// A message at one moment. Later edits do not change the copy.
#[derive(Clone, Debug, PartialEq)]
pub struct Message {
    channel: String,
    raw: Value,
}

impl Message {
    pub(super) fn new(channel: &str, raw: Value) -> Self {
        Self { channel: channel.into(), raw }
    }

    /// The message object, with its blocks as they were sent.
    pub fn raw(&self) -> &Value {
        &self.raw
    }

    pub fn channel(&self) -> &str {
        &self.channel
    }

    pub fn ts(&self) -> &str {
        string(&self.raw["ts"])
    }

    /// The `ts` of the message that this one replies to.
    pub fn root(&self) -> Option<&str> {
        self.raw["thread_ts"].as_str()
    }

    pub fn author(&self) -> &str {
        string(&self.raw["user"])
    }

    /// What a reader sees: the blocks' text, one to a line, or else `text`. Markup stays as it was sent,
    /// but for the three escapes of mrkdwn.
    pub fn text(&self) -> String {
        if self.blocks().is_empty() {
            return unescape(&self.raw["text"]);
        }
        self.blocks().iter().flat_map(lines).collect::<Vec<_>>().join("\n")
    }

    /// The labels of its buttons, in order.
    pub fn buttons(&self) -> Vec<String> {
        self.button_elements().map(|(_, button)| unescape(&button["text"]["text"])).collect()
    }

    pub(super) fn controls(&self) -> Vec<Control> {
        let rows = self.blocks().iter().filter(|block| block["type"] == "actions").zip(1..);
        let buttons = rows.flat_map(|(block, row)| {
            list(&block["elements"]).iter().map(move |button| Control {
                label: unescape(&button["text"]["text"]),
                value: string(&button["value"]).into(),
                row,
            })
        });
        buttons.collect()
    }

    pub(super) fn is_from_bot(&self) -> bool {
        self.author() == BOT_USER
    }

    /// The first such button, after the block that holds it.
    pub(super) fn button(&self, is_it: impl Fn(&Value) -> bool) -> Option<(&Value, &Value)> {
        self.button_elements().find(|(_, button)| is_it(button))
    }

    /// The message as Slack hands it out, which keeps Markdown as rich text and not as it was sent.
    pub(super) fn on_the_wire(&self) -> Value {
        let mut raw = self.raw.clone();
        for block in raw.get_mut("blocks").and_then(Value::as_array_mut).into_iter().flatten() {
            if block["type"] == "markdown" {
                *block = json!({
                    "type": "rich_text", "block_id": block["block_id"],
                    "elements": [{
                        "type": "rich_text_section",
                        "elements": [{"type": "text", "text": block["text"]}],
                    }],
                });
            }
        }
        raw
    }

    fn blocks(&self) -> &[Value] {
        list(&self.raw["blocks"])
    }

    fn button_elements(&self) -> impl Iterator<Item = (&Value, &Value)> {
        self.blocks()
            .iter()
            .flat_map(|block| {
                let elements = list(&block["elements"]).iter().chain(block.get("accessory"));
                elements.map(move |element| (block, element))
            })
            .filter(|(_, element)| element["type"] == "button")
    }
}

impl fmt::Display for Message {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text())?;
        self.buttons().iter().try_for_each(|label| write!(f, " [{label}]"))
    }
}

fn lines(block: &Value) -> Vec<String> {
    match string(&block["type"]) {
        "markdown" => vec![string(&block["text"]).into()],
        "rich_text" => list(&block["elements"]).iter().map(rich_text).collect(),
        "actions" => Vec::new(),
        _ => (block.get("text").into_iter())
            .chain(list(&block["fields"]))
            .chain(list(&block["elements"]))
            .filter_map(|object| object.get("text").map(unescape))
            .collect(),
    }
}

fn rich_text(element: &Value) -> String {
    match string(&element["type"]) {
        "text" => string(&element["text"]).into(),
        "link" => string(element.get("text").unwrap_or(&element["url"])).into(),
        "user" => format!("<@{}>", string(&element["user_id"])),
        _ => list(&element["elements"]).iter().map(rich_text).collect(),
    }
}

pub(super) fn unescape(text: &Value) -> String {
    string(text).replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")
}

/// The text of a JSON string, and empty for anything else.
pub fn string(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// The items of a JSON array, and none for anything else.
pub fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}
