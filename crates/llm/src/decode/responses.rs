//! Reads a reply from OpenAI's Responses API. Deltas are shown, but finished items overrule them.

use serde_json::{Value, json};

use super::reader::{
    EventEffect, PartialReply, ReplyReader, arguments, emit_text, list, text, tokens,
};
use crate::{FinishReason, ModelError, Reply, ToolCall, Usage, classify, layout};

#[derive(Default)]
pub struct ResponsesReader {
    items: Vec<Item>,
}

#[derive(Default)]
struct Item {
    index: Option<u64>,
    /// The item as the server last sent it.
    value: Value,
    /// A message's text or a call's arguments.
    written: String,
}

impl ReplyReader for ResponsesReader {
    fn event(&mut self, event: &Value, out: &mut PartialReply) -> Result<EventEffect, ModelError> {
        let (index, delta) = (event["output_index"].as_u64(), text(&event["delta"]));
        let id = &event["item_id"];
        match text(&event["type"]) {
            "response.output_item.added" => {
                // Puts a blank line between messages, so commentary and answer stay apart.
                let has_text = |it: &Item| it.value["type"] == "message" && !it.written.is_empty();
                if event["item"]["type"] == "message"
                    && let Some(before) = self.items.iter_mut().rfind(|item| has_text(item))
                {
                    emit_text(&mut before.written, "\n\n", out.on_text);
                }
                self.items.push(Item { index, value: event["item"].clone(), ..Item::default() });
            }
            "response.output_item.done" => self.finish_item(index, &event["item"], out),
            "response.output_text.delta" => {
                emit_text(&mut self.item(index, id, "message").written, delta, out.on_text);
            }
            "response.refusal.delta" => {
                out.reply.ending = FinishReason::Refused;
                emit_text(&mut self.item(index, id, "message").written, delta, out.on_text);
            }
            "response.function_call_arguments.delta" => {
                self.item(index, id, "function_call").written.push_str(delta);
            }
            kind @ ("response.completed" | "response.incomplete" | "response.failed") => {
                let status = kind.trim_start_matches("response.");
                self.finish_response(status, &event["response"], out)?;
                return Ok(EventEffect::End);
            }
            "response.in_progress" | "response.queued" | "keepalive" | "ping" => {
                return Ok(EventEffect::Idle);
            }
            _ => {}
        }
        Ok(EventEffect::Progress)
    }

    fn whole(&mut self, body: &Value, out: &mut PartialReply) -> Result<(), ModelError> {
        if body["output"].is_array() {
            self.finish_response(text(&body["status"]), body, out)?;
        }
        Ok(())
    }

    fn finish(self: Box<Self>, reply: &mut Reply) -> Option<Value> {
        let mut slots = Vec::new();
        for Item { value, written, .. } in self.items {
            match text(&value["type"]) {
                "message" => {
                    let labels = json!({ "id": value["id"], "phase": value["phase"] });
                    slots.push(layout::text_slot(&written, labels));
                    reply.message.text.push_str(&written);
                }
                "function_call" => {
                    slots.push(layout::call_slot(json!({ "id": value["id"] })));
                    let (id, name) = (text(&value["call_id"]), text(&value["name"]));
                    let mut call = ToolCall::new(id, name, written);
                    call.cut_off = value["status"] == "incomplete";
                    reply.message.calls.push(call);
                }
                // Reasoning that is only an id is dropped, since the provider stores nothing.
                "reasoning" if has_content(&value) => {
                    slots.push(layout::reasoning_slot(as_input(value)))
                }
                _ => {}
            }
        }
        layout::if_needed(slots)
    }
}

impl ResponsesReader {
    /// The item that an event is about. llama.cpp sends no index.
    fn item(&mut self, index: Option<u64>, id: &Value, kind: &str) -> &mut Item {
        let has_id = |item: &Value| item["id"] == *id || item["call_id"] == *id;
        let position = self.items.iter().rposition(|item| match (index, item.index) {
            (Some(index), Some(own)) => index == own,
            _ => item.value["type"] == kind && has_id(&item.value),
        });
        let position = position.unwrap_or_else(|| {
            let value = json!({ "type": kind, "id": id });
            self.items.push(Item { index, value, ..Item::default() });
            self.items.len() - 1
        });
        &mut self.items[position]
    }

    fn finish_item(&mut self, index: Option<u64>, done: &Value, out: &mut PartialReply) {
        let parts = list(&done["content"]);
        if parts.iter().any(|part| part["type"] == "refusal") {
            out.reply.ending = FinishReason::Refused;
        }
        let id = done.get("id").unwrap_or(&done["call_id"]);
        let item = self.item(index, id, text(&done["type"]));
        if done["type"] == "message" {
            let pieces = parts.iter().flat_map(|part| [&part["text"], &part["refusal"]]);
            let whole: String = pieces.map(text).collect();
            let unseen = whole.strip_prefix(&item.written).unwrap_or_default();
            emit_text(&mut item.written, unseen, out.on_text);
        } else if let whole = arguments(&done["arguments"])
            && !whole.is_empty()
        {
            item.written = whole.into();
        }
        item.value = done.clone();
    }

    fn finish_response(
        &mut self,
        status: &str,
        response: &Value,
        out: &mut PartialReply,
    ) -> Result<(), ModelError> {
        if status == "failed" {
            return Err(classify::event(&json!({ "error": response["error"] })));
        }
        classify::finish_reason(status)?;
        classify::finish_reason(text(&response["incomplete_details"]["reason"]))?;
        if self.items.is_empty() {
            for (index, item) in (0..).zip(list(&response["output"])) {
                self.finish_item(Some(index), item, out);
            }
        }
        if status == "incomplete" || response["status"] == "incomplete" {
            out.reply.ending = FinishReason::Length;
        }
        out.reply.usage = usage(&response["usage"]);
        out.is_finished = true;
        Ok(())
    }
}

fn has_content(reasoning: &Value) -> bool {
    !text(&reasoning["encrypted_content"]).is_empty() || !list(&reasoning["content"]).is_empty()
}

/// Turns a reasoning item of the output into one for the input, where `status` is refused.
fn as_input(mut reasoning: Value) -> Value {
    if let Value::Object(fields) = &mut reasoning {
        fields.retain(|key, value| key != "status" && !value.is_null());
    }
    reasoning
}

fn usage(usage: &Value) -> Option<Usage> {
    let details = &usage["input_tokens_details"];
    Some(Usage {
        input: tokens([&usage["input_tokens"]])?,
        cache_read: tokens([&details["cached_tokens"]]).unwrap_or(0),
        cache_write: tokens([&details["cache_write_tokens"]]).unwrap_or(0),
        output: tokens([&usage["output_tokens"]]).unwrap_or(0),
        cost: usage["cost"].as_f64().filter(|cost| *cost >= 0.0),
    })
}
