//! The fake Slack's methods that start, extend and stop a streamed message.

use serde_json::json;

use super::{Answer, bot_message, own_message, writable};
use crate::rig::slack::api::{Args, Refusal};
use crate::rig::slack::message::string;
use crate::rig::slack::state::State;
use crate::rig::slack::{FakeSlack, Message, unwanted_effects};

const MAX_CHARACTERS: usize = 12_000;
/// Slack ends even a busy stream after about this long.
const MAX_SECONDS: f64 = 300.0;

impl FakeSlack {
    /// Ends a stream from Slack's side. Later calls for it fail with this error code.
    pub fn end_stream(&self, message: &Message, error: &'static str) {
        self.change(|state| {
            state.streams.remove(message.ts());
            state.ended_streams.insert(message.ts().into(), error);
        });
    }

    /// How many streams were started and have not ended.
    pub fn live_streams(&self) -> usize {
        self.0.state.lock().streams.len()
    }
}

pub fn start(state: &mut State, args: &Args) -> Answer {
    let channel = writable(state, args, "channel")?;
    let root = args.text("thread_ts").filter(|root| state.find(channel, root).is_some());
    let root = root.ok_or_else(|| Refusal::misuse("invalid_arguments", "no thread"))?;
    for recipient in ["recipient_user_id", "recipient_team_id"] {
        if !state.directory.is_dm(channel) && args.text(recipient).is_none() {
            return Err(Refusal::misuse(&format!("missing_{recipient}"), "outside a DM"));
        }
    }
    let raw = extended(state, &Message::new(channel, bot_message()), args)?.raw().clone();
    let message = state.add(channel, Some(root), raw);
    state.streams.insert(message.ts().into());
    state.announce(&message);
    Ok(json!({"channel": channel, "ts": message.ts()}))
}

pub fn append(state: &mut State, args: &Args) -> Answer {
    let before = live(state, args)?;
    if args.text("markdown_text").is_none_or(str::is_empty) {
        return Err(Refusal::misuse("no_text", "nothing to append"));
    }
    let after = extended(state, &before, args)?;
    state.replace(&after);
    Ok(json!({"channel": after.channel(), "ts": after.ts()}))
}

pub fn stop(state: &mut State, args: &Args) -> Answer {
    let before = live(state, args)?;
    let mut raw = extended(state, &before, args)?.raw().clone();
    if let Some(metadata) = args.json("metadata") {
        raw["metadata"] = metadata;
    }
    state.streams.remove(before.ts());
    state.edit(&before, raw);
    Ok(json!({}))
}

fn live(state: &mut State, args: &Args) -> Result<Message, Refusal> {
    let message = own_message(state, args, "message_not_owned_by_app")?;
    let age = state.now() as f64 / 1e6 - message.ts().parse::<f64>().unwrap();
    if age > MAX_SECONDS {
        state.streams.remove(message.ts());
    }
    if state.streams.contains(message.ts()) {
        return Ok(message);
    }
    let error = state.ended_streams.get(message.ts());
    Err(Refusal::new(error.unwrap_or(&"message_not_in_streaming_state")))
}

/// The whole text is judged each time, since Slack joins the pieces before it reads them.
fn extended(state: &mut State, before: &Message, args: &Args) -> Result<Message, Refusal> {
    if args.json("chunks").is_some() {
        return Err(Refusal::misuse("invalid_chunks", "the fake streams only text"));
    }
    let mut raw = before.raw().clone();
    let text = [string(&raw["text"]), args.text("markdown_text").unwrap_or_default()].concat();
    if text.chars().count() > MAX_CHARACTERS {
        return Err(Refusal::misuse("msg_blocks_too_long", "the stream is too long"));
    }
    raw["blocks"] = json!([{"type": "markdown", "block_id": "auto0", "text": text}]);
    unwanted_effects::report(state, "a stream", &json!({"blocks": raw["blocks"]}), true);
    raw["text"] = text.into();
    Ok(Message::new(before.channel(), raw))
}
