//! Reads a Responses reply. Deltas are shown as they come; the finished items are what counts.

use serde_json::{Value, json};

use crate::{
    CallId, FinishReason, ModelError, OnText, Reply, ToolCall, Usage, classify,
    wire::{EventEffect, ReplyReader, arguments, emit_text, list, text, tokens, turn_order},
};

#[derive(Default)]
pub struct ResponsesReader {
    items: Vec<Item>,
    ending: FinishReason,
    finished: bool,
    usage: Option<Usage>,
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
    fn event(&mut self, event: &Value, on_text: OnText) -> Result<EventEffect, ModelError> {
        let (index, delta) = (event["output_index"].as_u64(), text(&event["delta"]));
        let id = &event["item_id"];
        match text(&event["type"]) {
            "response.output_item.added" => {
                let item = Item { index, value: event["item"].clone(), ..Item::default() };
                // Commentary and the answer come as two messages, and must not run together.
                let has_text =
                    |item: &Item| item.value["type"] == "message" && !item.written.is_empty();
                if item.value["type"] == "message"
                    && let Some(before) = self.items.iter_mut().rfind(|item| has_text(item))
                {
                    emit_text(&mut before.written, "\n\n", on_text);
                }
                self.items.push(item);
            }
            "response.output_item.done" => self.finish_item(index, &event["item"], on_text),
            "response.output_text.delta" => {
                emit_text(&mut self.item(index, id, "message").written, delta, on_text);
            }
            "response.refusal.delta" => {
                self.ending = FinishReason::Refused;
                emit_text(&mut self.item(index, id, "message").written, delta, on_text);
            }
            "response.function_call_arguments.delta" => {
                self.item(index, id, "function_call").written.push_str(delta);
            }
            kind @ ("response.completed" | "response.incomplete" | "response.failed") => {
                self.finish_response(
                    kind.trim_start_matches("response."),
                    &event["response"],
                    on_text,
                )?;
                return Ok(EventEffect::End);
            }
            "response.in_progress" | "response.queued" | "keepalive" | "ping" => {
                return Ok(EventEffect::Idle);
            }
            _ => {}
        }
        Ok(EventEffect::Progress)
    }

    fn whole(&mut self, body: &Value, on_text: OnText) -> Result<(), ModelError> {
        if body["output"].is_array() {
            self.finish_response(text(&body["status"]), body, on_text)?;
        }
        Ok(())
    }

    fn is_finished(&self) -> bool {
        self.finished
    }

    fn finish(self: Box<Self>) -> (Reply, Option<Value>) {
        let mut reply = Reply { ending: self.ending, usage: self.usage, ..Reply::default() };
        let (mut slots, mut needs_layout) = (Vec::new(), false);
        for Item { value, written, .. } in self.items {
            match text(&value["type"]) {
                "message" => {
                    needs_layout |= value["phase"].is_string();
                    let labels = json!({ "id": value["id"], "phase": value["phase"] });
                    slots.push(turn_order::text_slot(&written, labels));
                    reply.message.text.push_str(&written);
                }
                "function_call" => {
                    slots.push(turn_order::call_slot(json!({ "id": value["id"] })));
                    reply.message.calls.push(ToolCall {
                        id: CallId::new(text(&value["call_id"])),
                        name: text(&value["name"]).into(),
                        arguments: written,
                        cut_off: value["status"] == "incomplete",
                    });
                }
                // Nothing is stored, so an item that is only an id cannot be looked up again.
                "reasoning" if has_content(&value) => {
                    needs_layout = true;
                    slots.push(turn_order::reasoning_slot(as_input(value)));
                }
                _ => {}
            }
        }
        (reply, needs_layout.then(|| slots.into()))
    }
}

impl ResponsesReader {
    /// The item that an event is about. llama.cpp sends no index.
    fn item(&mut self, index: Option<u64>, id: &Value, kind: &str) -> &mut Item {
        let position = self.items.iter().rposition(|item| match (index, item.index) {
            (Some(index), Some(own)) => index == own,
            _ => {
                item.value["type"] == kind
                    && ["id", "call_id"].iter().any(|it| item.value[it] == *id)
            }
        });
        let position = position.unwrap_or_else(|| {
            let value = json!({ "type": kind, "id": id });
            self.items.push(Item { index, value, ..Item::default() });
            self.items.len() - 1
        });
        &mut self.items[position]
    }

    fn finish_item(&mut self, index: Option<u64>, done: &Value, on_text: OnText) {
        let parts = list(&done["content"]);
        if parts.iter().any(|part| part["type"] == "refusal") {
            self.ending = FinishReason::Refused;
        }
        let id = done.get("id").unwrap_or(&done["call_id"]);
        let item = self.item(index, id, text(&done["type"]));
        if done["type"] == "message" {
            let pieces =
                parts.iter().flat_map(|part| [text(&part["text"]), text(&part["refusal"])]);
            let whole: String = pieces.collect();
            let unseen = whole.strip_prefix(&item.written).unwrap_or_default();
            emit_text(&mut item.written, unseen, on_text);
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
        on_text: OnText,
    ) -> Result<(), ModelError> {
        if status == "failed" {
            return Err(classify::event(&json!({ "error": response["error"] })));
        }
        classify::finish_reason(status)?;
        classify::finish_reason(text(&response["incomplete_details"]["reason"]))?;
        if self.items.is_empty() {
            for (index, item) in (0..).zip(list(&response["output"])) {
                self.finish_item(Some(index), item, on_text);
            }
        }
        if status == "incomplete" || response["status"] == "incomplete" {
            self.ending = FinishReason::Length;
        }
        self.usage = usage(&response["usage"]);
        self.finished = true;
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
