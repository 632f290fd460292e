//! Reads a reply from Anthropic's Messages API.

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};

use super::reader::{
    EventEffect, PartialReply, ReplyReader, arguments, emit_text, list, text, tokens,
};
use crate::{FinishReason, ModelError, Reply, ToolCall, Usage, classify, layout};

#[derive(Default)]
pub struct MessagesReader {
    blocks: BTreeMap<u64, Block>,
    /// Token counts by name. A later figure replaces an earlier one of the same name.
    usage: Map<String, Value>,
}

#[derive(Default)]
struct Block {
    /// The block as the server opened it.
    start: Value,
    /// Text, thinking or arguments.
    written: String,
    signature: String,
}

impl ReplyReader for MessagesReader {
    fn event(&mut self, event: &Value, out: &mut PartialReply) -> Result<EventEffect, ModelError> {
        let (index, delta) = (event["index"].as_u64().unwrap_or(0), &event["delta"]);
        match text(&event["type"]) {
            "message_start" => self.add_usage(&event["message"]["usage"]),
            "content_block_start" => self.start_block(index, &event["content_block"], out),
            "content_block_delta" => {
                let block = self.blocks.entry(index).or_default();
                emit_text(&mut block.written, text(&delta["text"]), out.on_text);
                block.written.push_str(text(&delta["thinking"]));
                block.written.push_str(text(&delta["partial_json"]));
                block.signature.push_str(text(&delta["signature"]));
            }
            "message_delta" => {
                self.add_usage(&event["usage"]);
                read_stop_reason(text(&delta["stop_reason"]), out)?;
            }
            "message_stop" => return Ok(EventEffect::End),
            "ping" => return Ok(EventEffect::Idle),
            _ => {}
        }
        Ok(EventEffect::Progress)
    }

    fn whole(&mut self, body: &Value, out: &mut PartialReply) -> Result<(), ModelError> {
        out.is_finished = body["content"].is_array();
        read_stop_reason(text(&body["stop_reason"]), out)?;
        self.add_usage(&body["usage"]);
        for (index, block) in (0..).zip(list(&body["content"])) {
            self.start_block(index, block, out);
        }
        Ok(())
    }

    fn finish(self: Box<Self>, reply: &mut Reply) -> Option<Value> {
        reply.usage = usage(&self.usage.into());
        let mut slots = Vec::new();
        let last = self.blocks.keys().next_back().copied();
        for (index, Block { start, written, signature }) in self.blocks {
            match text(&start["type"]) {
                "text" => {
                    slots.push(layout::text_slot(&written, Value::Null));
                    reply.message.text.push_str(&written);
                }
                "tool_use" => {
                    slots.push(layout::call_slot(Value::Null));
                    // A stream opens every call with `{}`; anything more is the whole input.
                    let is_whole = written.is_empty() && start["input"] != json!({});
                    let input = if is_whole { arguments(&start["input"]).into() } else { written };
                    let call = ToolCall::new(text(&start["id"]), text(&start["name"]), input);
                    reply.message.calls.push(call);
                }
                // Drops thinking that was cut short: it has no signature, and would be refused.
                "thinking" if signature.is_empty() && Some(index) == last => {}
                "thinking" => slots.push(layout::reasoning_slot(
                    json!({ "type": "thinking", "thinking": written, "signature": signature }),
                )),
                "redacted_thinking" => slots.push(layout::reasoning_slot(start)),
                _ => {}
            }
        }
        layout::if_needed(slots)
    }
}

impl MessagesReader {
    fn start_block(&mut self, index: u64, start: &Value, out: &mut PartialReply) {
        let mut written = text(&start["thinking"]).to_owned();
        emit_text(&mut written, text(&start["text"]), out.on_text);
        let signature = text(&start["signature"]).to_owned();
        self.blocks.insert(index, Block { start: start.clone(), written, signature });
    }

    fn add_usage(&mut self, usage: &Value) {
        let figures = usage.as_object().into_iter().flatten().filter(|(_, it)| it.is_number());
        self.usage.extend(figures.map(|(name, figure)| (name.clone(), figure.clone())));
    }
}

fn read_stop_reason(reason: &str, out: &mut PartialReply) -> Result<(), ModelError> {
    if reason == "max_tokens" {
        out.reply.ending = FinishReason::Length;
    }
    out.is_finished |= !reason.is_empty();
    classify::finish_reason(reason)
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
