//! Reads a Messages reply.

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};

use crate::{
    CallId, FinishReason, ModelError, OnText, Reply, ToolCall, Usage, classify,
    wire::{EventEffect, ReplyReader, arguments, emit_text, list, text, tokens, turn_order},
};

#[derive(Default)]
pub struct MessagesReader {
    blocks: BTreeMap<u64, Block>,
    ending: FinishReason,
    finished: bool,
    /// Token counts by name. A later figure replaces an earlier one of the same name.
    usage: Map<String, Value>,
}

#[derive(Default)]
struct Block {
    start: Value,
    /// Text, thinking or arguments.
    written: String,
    signature: String,
}

impl ReplyReader for MessagesReader {
    fn event(&mut self, event: &Value, on_text: OnText) -> Result<EventEffect, ModelError> {
        let (index, delta) = (event["index"].as_u64().unwrap_or(0), &event["delta"]);
        match text(&event["type"]) {
            "message_start" => self.add_usage(&event["message"]["usage"]),
            "content_block_start" => self.start_block(index, &event["content_block"], on_text),
            "content_block_delta" => {
                let block = self.blocks.entry(index).or_default();
                emit_text(&mut block.written, text(&delta["text"]), on_text);
                block.written.push_str(text(&delta["thinking"]));
                block.written.push_str(text(&delta["partial_json"]));
                block.signature.push_str(text(&delta["signature"]));
            }
            "message_delta" => {
                self.add_usage(&event["usage"]);
                self.set_stop_reason(text(&delta["stop_reason"]))?;
            }
            "message_stop" => return Ok(EventEffect::End),
            "ping" => return Ok(EventEffect::Idle),
            _ => {}
        }
        Ok(EventEffect::Progress)
    }

    fn whole(&mut self, body: &Value, on_text: OnText) -> Result<(), ModelError> {
        self.finished = body["content"].is_array();
        self.set_stop_reason(text(&body["stop_reason"]))?;
        self.add_usage(&body["usage"]);
        for (index, block) in (0..).zip(list(&body["content"])) {
            self.start_block(index, block, on_text);
        }
        Ok(())
    }

    fn is_finished(&self) -> bool {
        self.finished
    }

    fn finish(self: Box<Self>) -> (Reply, Option<Value>) {
        let usage = usage(&self.usage.into());
        let mut reply = Reply { ending: self.ending, usage, ..Reply::default() };
        let (mut slots, mut has_thinking) = (Vec::new(), false);
        let last = self.blocks.keys().next_back().copied();
        for (index, Block { start, written, signature }) in self.blocks {
            match text(&start["type"]) {
                "text" => {
                    slots.push(turn_order::text_slot(&written, Value::Null));
                    reply.message.text.push_str(&written);
                }
                "tool_use" => {
                    slots.push(turn_order::call_slot(Value::Null));
                    // A stream opens every call with `{}`; anything more is the whole input.
                    let given = written.is_empty() && start["input"] != json!({});
                    reply.message.calls.push(ToolCall {
                        id: CallId::new(text(&start["id"])),
                        name: text(&start["name"]).into(),
                        arguments: if given { arguments(&start["input"]).into() } else { written },
                        cut_off: false,
                    });
                }
                // Thinking that was cut short has no signature yet, and would be refused.
                "thinking" if signature.is_empty() && Some(index) == last => {}
                "thinking" => {
                    has_thinking = true;
                    slots.push(turn_order::reasoning_slot(
                        json!({ "type": "thinking", "thinking": written, "signature": signature }),
                    ));
                }
                "redacted_thinking" => {
                    has_thinking = true;
                    slots.push(turn_order::reasoning_slot(start));
                }
                _ => {}
            }
        }
        (reply, has_thinking.then(|| slots.into()))
    }
}

impl MessagesReader {
    fn start_block(&mut self, index: u64, start: &Value, on_text: OnText) {
        let mut written = text(&start["thinking"]).to_owned();
        emit_text(&mut written, text(&start["text"]), on_text);
        let signature = text(&start["signature"]).to_owned();
        self.blocks.insert(index, Block { start: start.clone(), written, signature });
    }

    fn set_stop_reason(&mut self, reason: &str) -> Result<(), ModelError> {
        if reason == "max_tokens" {
            self.ending = FinishReason::Length;
        }
        self.finished |= !reason.is_empty();
        classify::finish_reason(reason)
    }

    fn add_usage(&mut self, usage: &Value) {
        let figures = usage.as_object().into_iter().flatten().filter(|(_, it)| it.is_number());
        self.usage.extend(figures.map(|(name, figure)| (name.clone(), figure.clone())));
    }
}

fn usage(usage: &Value) -> Option<Usage> {
    let cache_read = tokens([&usage["cache_read_input_tokens"]]).unwrap_or(0);
    let cache_write = tokens([&usage["cache_creation_input_tokens"]]).unwrap_or(0);
    Some(Usage {
        input: tokens([&usage["input_tokens"]])? + cache_read + cache_write,
        cache_read,
        cache_write,
        output: tokens([&usage["output_tokens"]]).unwrap_or(0),
        cost: usage["cost"].as_f64().filter(|cost| *cost >= 0.0),
    })
}
