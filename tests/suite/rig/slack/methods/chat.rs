//! The fake Slack's `chat.*` methods that post, edit and delete messages.

use serde_json::{Value, json};

use super::{Answer, bot_message, own_message, writable};
use crate::rig::slack::api::{Args, Refusal};
use crate::rig::slack::content::Content;
use crate::rig::slack::state::State;
use crate::rig::slack::{Message, unwanted_effects};

const MAX_POST_CHARACTERS: usize = 40_000;
const MAX_EDIT_CHARACTERS: usize = 4_000;

pub fn post(state: &mut State, args: &Args) -> Answer {
    let channel = match args.text("channel") {
        Some(user) if state.directory.role(user).is_some() => state.directory.open_dm(user),
        _ => writable(state, args, "channel")?.into(),
    };
    let mut content = Content::read(args, "msg_blocks_too_long")?;
    if content.text_length() > MAX_POST_CHARACTERS {
        state.violated(format!("chat.postMessage: text cut at {MAX_POST_CHARACTERS} characters"));
        content.cut_text(MAX_POST_CHARACTERS);
    }
    let message = state.add(&channel, args.text("thread_ts"), from_bot(content));
    let is_off = |switch| args.json(switch).is_some() && !args.flag(switch);
    let unfurls = !(is_off("unfurl_links") && is_off("unfurl_media"));
    unwanted_effects::report(state, "chat.postMessage", message.raw(), unfurls);
    state.statuses.remove(message.root().unwrap_or_default());
    state.announce(&message);
    Ok(json!({"channel": channel, "ts": message.ts(), "message": message.on_the_wire()}))
}

pub fn post_ephemeral(state: &mut State, args: &Args) -> Answer {
    let channel = writable(state, args, "channel")?;
    let user = args.text("user").unwrap_or_default();
    if !state.directory.is_in(channel, user) {
        return Err(Refusal::new("user_not_in_channel"));
    }
    let content = Content::read(args, "msg_too_long")?;
    if content.text_length() > MAX_POST_CHARACTERS {
        return Err(Refusal::misuse(
            "msg_too_long",
            format!("over {MAX_POST_CHARACTERS} characters"),
        ));
    }
    let ts = state.next_ts();
    let mut raw = from_bot(content);
    raw["ts"] = ts.as_str().into();
    if let Some(root) = args.text("thread_ts") {
        raw["thread_ts"] = root.into();
        if !state.messages.iter().any(|message| message.root() == Some(root)) {
            state
                .violated("an ephemeral message in a thread with no replies is never shown".into());
        }
    }
    let message = Message::new(channel, raw);
    unwanted_effects::report(state, "chat.postEphemeral", message.raw(), false);
    state.note_message(&format!(" (only to {user})"), &message);
    state.ephemerals.push((user.into(), message));
    Ok(json!({"message_ts": ts}))
}

pub fn update(state: &mut State, args: &Args) -> Answer {
    let before = own_message(state, args, "cant_update_message")?;
    if state.streams.contains(before.ts()) {
        return Err(Refusal::misuse("streaming_state_conflict", "the stream is live"));
    }
    let content = Content::read(args, "msg_too_long")?;
    if content.text_length() > MAX_EDIT_CHARACTERS && args.text("markdown_text").is_none() {
        return Err(Refusal::misuse(
            "msg_too_long",
            format!("over {MAX_EDIT_CHARACTERS} characters"),
        ));
    }
    let mut raw = before.raw().clone();
    content.apply(&mut raw);
    unwanted_effects::report(state, "chat.update", &raw, true);
    let (after, _) = state.edit(&before, raw);
    Ok(json!({
        "channel": after.channel(), "ts": after.ts(), "text": after.raw()["text"],
        "message": after.on_the_wire(),
    }))
}

pub fn delete(state: &mut State, args: &Args) -> Answer {
    let message = own_message(state, args, "cant_delete_message")?;
    state.delete(&message);
    Ok(json!({"channel": message.channel(), "ts": message.ts()}))
}

fn from_bot(content: Content) -> Value {
    let mut raw = bot_message();
    content.apply(&mut raw);
    raw
}
