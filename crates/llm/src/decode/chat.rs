//! Reads a Chat Completions reply, with the ways in which compatible servers deviate.

use serde_json::{Map, Value, json};

use super::reader::{
    EventEffect, PartialReply, ReplyReader, arguments, emit_text, list, text, tokens,
};
use crate::{FinishReason, ModelError, Reply, ToolCall, Usage, classify};

/// The finish reasons that mean the output limit was reached.
/// OpenRouter says `tool_calls` for a cut call, and gives the upstream's reason beside it.
const LENGTH_REASONS: [&str; 4] = ["length", "max_tokens", "max_output_tokens", "model_length"];

#[derive(Default)]
pub struct ChatReader {
    calls: Vec<Call>,
    /// The message's reasoning, under the field names that it came with.
    reasoning: Map<String, Value>,
    /// OpenRouter's `reasoning_details`.
    details: Vec<Map<String, Value>>,
}

#[derive(Default)]
struct Call {
    index: Option<u64>,
    id: String,
    name: String,
    arguments: String,
    extra_content: Option<Value>,
}

impl ReplyReader for ChatReader {
    fn event(&mut self, chunk: &Value, out: &mut PartialReply) -> Result<EventEffect, ModelError> {
        let choice = &chunk["choices"][0];
        if classify::is_error(choice) {
            return Err(classify::event(choice));
        }
        let places = [&chunk["usage"], &choice["usage"], &chunk["x_groq"]["usage"]];
        out.reply.usage = places.into_iter().find_map(|it| usage(it, chunk)).or(out.reply.usage);
        let delta = choice.get("delta").filter(|it| it.is_object()).unwrap_or(&choice["message"]);
        let has_content = self.read_delta(delta, out);

        let reason = text(&choice["finish_reason"]);
        classify::finish_reason(reason)?;
        let reasons = [reason, text(&choice["native_finish_reason"])];
        if reasons.iter().any(|it| LENGTH_REASONS.iter().any(|cut| it.eq_ignore_ascii_case(cut))) {
            out.reply.ending = FinishReason::Length;
        }
        out.is_finished |= !reason.is_empty();
        let is_idle = !has_content && reason.is_empty();
        Ok(if is_idle { EventEffect::Idle } else { EventEffect::Progress })
    }

    fn whole(&mut self, body: &Value, out: &mut PartialReply) -> Result<(), ModelError> {
        out.is_finished = body["choices"][0]["message"].is_object();
        self.event(body, out).map(drop)
    }

    fn finish(mut self: Box<Self>, reply: &mut Reply) -> Option<Value> {
        self.calls.retain(|call| !(call.name.is_empty() && call.arguments.is_empty()));
        let signed = self.calls.iter().any(|call| call.extra_content.is_some());
        if signed || !self.details.is_empty() {
            let issued = self.calls.iter().map(|call| match &call.extra_content {
                Some(extra) => json!({ "id": call.id, "extra_content": extra }),
                None => json!({ "id": call.id }),
            });
            self.reasoning.insert("calls".into(), issued.collect());
        }
        if !self.details.is_empty() {
            // Drops the plain reasoning text, which the details repeat.
            self.reasoning.shift_remove("reasoning");
            self.reasoning.insert("reasoning_details".into(), self.details.into());
        }
        let calls = self.calls.into_iter().map(|it| ToolCall::new(&it.id, &it.name, it.arguments));
        reply.message.calls = calls.collect();
        (!self.reasoning.is_empty()).then_some(Value::Object(self.reasoning))
    }
}

impl ChatReader {
    /// Reads one delta, and returns whether it held anything.
    fn read_delta(&mut self, delta: &Value, out: &mut PartialReply) -> bool {
        let answer = &mut out.reply.message.text;
        let length_before = answer.len();
        emit_text(answer, text(&delta["content"]), out.on_text);
        let parts = list(&delta["content"]);
        for part in parts.iter().filter(|part| part["type"] == "text") {
            emit_text(answer, text(&part["text"]), out.on_text);
        }
        let refusal = text(&delta["refusal"]);
        if !refusal.is_empty() {
            out.reply.ending = FinishReason::Refused;
            emit_text(answer, refusal, out.on_text);
        }
        // Takes only the first field, since a server that is renaming it sends both.
        let field = ["reasoning_content", "reasoning"].map(|field| (field, text(&delta[field])));
        let thought = field.into_iter().find(|(_, thought)| !thought.is_empty());
        if let Some((field, thought)) = thought {
            append(&mut self.reasoning, field, thought);
        }
        if delta["extra_content"].is_object() {
            self.reasoning.insert("extra_content".into(), delta["extra_content"].clone());
        }
        let (details, calls) = (list(&delta["reasoning_details"]), list(&delta["tool_calls"]));
        details.iter().filter_map(Value::as_object).for_each(|piece| self.add_detail(piece));
        calls.iter().for_each(|fragment| self.add_call_fragment(fragment));
        let pieces = parts.len() + details.len() + calls.len();
        answer.len() > length_before || thought.is_some() || pieces > 0
    }

    /// Joins the pieces of one block of reasoning, since its signature covers the whole text.
    fn add_detail(&mut self, piece: &Map<String, Value>) {
        let is_signed = |block: &Map<_, _>| !block.get("signature").map_or("", text).is_empty();
        let open = self.details.last_mut().filter(|block| {
            let same = ["type", "index"].iter().all(|key| block.get(*key) == piece.get(*key));
            same && !block.contains_key("data") && !is_signed(block)
        });
        let Some(block) = open else { return self.details.push(piece.clone()) };
        for (key, value) in piece.iter().filter(|(_, value)| !value.is_null()) {
            match key.as_str() {
                "text" | "summary" => append(block, key, text(value)),
                _ => drop(block.insert(key.clone(), value.clone())),
            }
        }
    }

    fn add_call_fragment(&mut self, fragment: &Value) {
        let (index, id) = (fragment["index"].as_u64(), text(&fragment["id"]));
        let name = text(&fragment["function"]["name"]);
        let more = arguments(&fragment["function"]["arguments"]);
        let position = self.find_call(index, id, name, &more).unwrap_or_else(|| {
            self.calls.push(Call { index, ..Call::default() });
            self.calls.len() - 1
        });
        let call = &mut self.calls[position];
        for (field, value) in [(&mut call.id, id), (&mut call.name, name)] {
            if field.is_empty() {
                field.push_str(value);
            }
        }
        call.arguments.push_str(&more);
        if fragment["extra_content"].is_object() {
            call.extra_content = Some(fragment["extra_content"].clone());
        }
    }

    /// The call that a fragment extends. Indexes may be missing or all zero, and ids empty.
    fn find_call(&self, index: Option<u64>, id: &str, name: &str, more: &str) -> Option<usize> {
        let position = self.calls.iter().rposition(|call| {
            (index.is_none() || call.index == index)
                && (id.is_empty() || call.id.is_empty() || call.id == id)
        })?;
        let call = &self.calls[position];
        // Where indexes and ids do not differ, a second name starts a new call. Some servers repeat
        // the name on every fragment, so that counts only if new arguments follow whole ones.
        let is_named_again = !name.is_empty() && !call.name.is_empty();
        let restarts = || {
            more.trim_start().starts_with('{')
                && serde_json::from_str::<serde::de::IgnoredAny>(&call.arguments).is_ok()
        };
        (!(is_named_again && (call.name != name || restarts()))).then_some(position)
    }
}

/// Extends the string under `key`, which may not be there yet.
fn append(fields: &mut Map<String, Value>, key: &str, more: &str) {
    match fields.get_mut(key) {
        Some(Value::String(so_far)) => so_far.push_str(more),
        _ => drop(fields.insert(key.into(), more.into())),
    }
}

fn usage(usage: &Value, chunk: &Value) -> Option<Usage> {
    let input = tokens([&usage["prompt_tokens"]])?;
    let details = &usage["prompt_tokens_details"];
    let cache_read = tokens([
        &details["cached_tokens"],
        &usage["prompt_cache_hit_tokens"],
        &usage["cached_tokens"],
        &chunk["timings"]["cache_n"],
    ]);
    let cache_write =
        tokens([&details["cache_write_tokens"], &details["cache_creation_input_tokens"]]);
    // Gemini bills its thinking but counts it only in the total.
    let beyond_input = tokens([&usage["total_tokens"]]).unwrap_or(0).saturating_sub(input);
    Some(Usage {
        input,
        cache_read: cache_read.unwrap_or(0),
        cache_write: cache_write.unwrap_or(0),
        output: tokens([&usage["completion_tokens"]]).unwrap_or(0).max(beyond_input),
        cost: usage["cost"].as_f64().filter(|cost| *cost >= 0.0),
    })
}
