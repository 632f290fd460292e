//! What each Web API method does to the workspace.

use serde_json::{Value, json};

use super::api::{Args, Refusal};
use super::content::Content;
use super::directory::{Role, handle};
use super::rate::Tier;
use super::state::State;
use super::{APP_ID, APP_TOKEN, BOT_ID, BOT_TOKEN, BOT_USER, Message, TEAM};

const POSTED_CHARACTERS: usize = 40_000;
const EDITED_CHARACTERS: usize = 4_000;

type Answer = Result<Value, Refusal>;
type Run = fn(&mut State, &Args) -> Answer;

pub struct Method {
    pub name: &'static str,
    pub tier: Tier,
    pub token: &'static str,
    /// All methods take a query or a form; not all take JSON.
    pub takes_json: bool,
    pub run: Run,
}

const fn method(name: &'static str, tier: Tier, run: Run) -> Method {
    Method { name, tier, token: BOT_TOKEN, takes_json: true, run }
}

pub static ALL: [Method; 10] = [
    Method { token: APP_TOKEN, ..method("apps.connections.open", Tier::One, open_connection) },
    method("auth.test", Tier::Generous, identify),
    method("chat.delete", Tier::Three, delete),
    method("chat.postEphemeral", Tier::Four, post_ephemeral),
    method("chat.postMessage", Tier::Posting, post),
    method("chat.update", Tier::Three, update),
    method("conversations.history", Tier::Three, history),
    method("conversations.open", Tier::Three, open_dm),
    Method { takes_json: false, ..method("conversations.replies", Tier::Three, replies) },
    Method { takes_json: false, ..method("users.info", Tier::Four, user_info) },
];

/// Each method's name, with the name of its rate tier.
pub fn rate_tiers() -> impl Iterator<Item = (&'static str, &'static str)> {
    ALL.iter().map(|method| (method.name, method.tier.name()))
}

fn open_connection(state: &mut State, _: &Args) -> Answer {
    Ok(json!({"url": state.sockets.issue_url()}))
}

fn identify(_: &mut State, _: &Args) -> Answer {
    Ok(json!({
        "url": "https://team.slack.test/", "team": handle(TEAM), "user": handle(BOT_USER),
        "team_id": TEAM, "user_id": BOT_USER, "bot_id": BOT_ID, "is_enterprise_install": false,
    }))
}

fn post(state: &mut State, args: &Args) -> Answer {
    let channel = match args.text("channel") {
        Some(user) if state.directory.role(user).is_some() => state.directory.open_dm(user),
        _ => channel(state, args)?.into(),
    };
    let mut content = Content::read(args, "msg_blocks_too_long")?;
    if content.text_length() > POSTED_CHARACTERS {
        state.violated(format!("chat.postMessage: text cut at {POSTED_CHARACTERS} characters"));
        content.cut_text(POSTED_CHARACTERS);
    }
    let message = state.add(&channel, args.text("thread_ts"), from_bot(content));
    state.announce(&message);
    Ok(json!({"channel": channel, "ts": message.ts(), "message": message.on_the_wire()}))
}

fn post_ephemeral(state: &mut State, args: &Args) -> Answer {
    let channel = channel(state, args)?;
    let user = args.text("user").unwrap_or_default();
    if !state.directory.is_in(channel, user) {
        return Err(Refusal::new("user_not_in_channel"));
    }
    let content = Content::read(args, "msg_too_long")?;
    if content.text_length() > POSTED_CHARACTERS {
        return Err(Refusal::misuse(
            "msg_too_long",
            format!("over {POSTED_CHARACTERS} characters"),
        ));
    }
    let ts = state.next_ts();
    let mut raw = from_bot(content);
    raw["ts"] = ts.as_str().into();
    if let Some(root) = args.text("thread_ts") {
        raw["thread_ts"] = root.into();
    }
    let message = Message::new(channel, raw);
    state.note_message(&format!(" (only to {user})"), &message);
    state.ephemerals.push((user.into(), message));
    Ok(json!({"message_ts": ts}))
}

fn update(state: &mut State, args: &Args) -> Answer {
    let before = own_message(state, args, "cant_update_message")?;
    let content = Content::read(args, "msg_too_long")?;
    if content.text_length() > EDITED_CHARACTERS && args.text("markdown_text").is_none() {
        return Err(Refusal::misuse(
            "msg_too_long",
            format!("over {EDITED_CHARACTERS} characters"),
        ));
    }
    let mut raw = before.raw().clone();
    content.apply(&mut raw);
    let (after, _) = state.edit(&before, raw);
    Ok(json!({
        "channel": after.channel(), "ts": after.ts(), "text": after.raw()["text"],
        "message": after.on_the_wire(),
    }))
}

fn delete(state: &mut State, args: &Args) -> Answer {
    let message = own_message(state, args, "cant_delete_message")?;
    state.delete(&message);
    Ok(json!({"channel": message.channel(), "ts": message.ts()}))
}

fn open_dm(state: &mut State, args: &Args) -> Answer {
    let user = args.text("users");
    let user = user.ok_or_else(|| Refusal::misuse("users_list_not_supplied", "no users"))?;
    match state.directory.role(user) {
        None => Err(Refusal::new("user_not_found")),
        Some(Role::Deactivated) => Err(Refusal::new("user_disabled")),
        Some(_) => Ok(json!({"channel": {"id": state.directory.open_dm(user)}})),
    }
}

fn user_info(state: &mut State, args: &Args) -> Answer {
    let profile = args.text("user").and_then(|user| state.directory.profile(user));
    Ok(json!({"user": profile.ok_or_else(|| Refusal::new("user_not_found"))?}))
}

fn history(state: &mut State, args: &Args) -> Answer {
    let channel = channel(state, args)?;
    let newest_first = state.messages.iter().rev().filter(|message| {
        message.channel() == channel && message.root().is_none() && in_range(message, args)
    });
    page(state, newest_first.collect(), args)
}

fn replies(state: &mut State, args: &Args) -> Answer {
    let named = state.find(channel(state, args)?, args.text("ts").unwrap_or_default());
    let named = named.ok_or_else(|| Refusal::new("thread_not_found"))?;
    let replies = (state.messages.iter())
        .filter(|message| message.root() == Some(named.ts()) && in_range(message, args));
    page(state, [named].into_iter().chain(replies).collect(), args)
}

fn in_range(message: &Message, args: &Args) -> bool {
    let (oldest, latest, ts) = (args.text("oldest"), args.text("latest"), message.ts());
    (oldest.is_none_or(|oldest| ts > oldest) && latest.is_none_or(|latest| ts < latest))
        || (args.flag("inclusive") && [oldest, latest].contains(&Some(ts)))
}

fn page(state: &State, messages: Vec<&Message>, args: &Args) -> Answer {
    let cursor_at = |message: &Message| format!("next_ts:{}", message.ts());
    let start = match args.text("cursor").filter(|cursor| !cursor.is_empty()) {
        None => 0,
        Some(cursor) => (messages.iter().position(|message| cursor_at(message) == cursor))
            .ok_or_else(|| Refusal::misuse("invalid_cursor", cursor))?,
    };
    let limit = args.json("limit").and_then(|limit| limit.as_u64()).unwrap_or(100).clamp(1, 1000);
    let mut rest = messages.into_iter().skip(start);
    let listed: Vec<Value> =
        rest.by_ref().take(limit as usize).map(|message| listed(state, message, args)).collect();
    Ok(match rest.next() {
        Some(next) => json!({
            "messages": listed, "has_more": true,
            "response_metadata": {"next_cursor": cursor_at(next)},
        }),
        None => json!({"messages": listed, "has_more": false}),
    })
}

fn listed(state: &State, message: &Message, args: &Args) -> Value {
    let mut raw = message.on_the_wire();
    if !args.flag("include_all_metadata") {
        raw.as_object_mut().unwrap().remove("metadata");
    }
    let replies = state.messages.iter().filter(|reply| reply.root() == Some(message.ts())).count();
    if replies > 0 {
        raw["thread_ts"] = message.ts().into();
        raw["reply_count"] = replies.into();
    }
    raw
}

fn channel<'a>(state: &State, args: &'a Args) -> Result<&'a str, Refusal> {
    let id = args.text("channel").unwrap_or_default();
    let known = state.directory.channel(id).map(|_| id);
    known.ok_or_else(|| Refusal::misuse("channel_not_found", format!("{id:?}")))
}

fn own_message(state: &State, args: &Args, not_own: &str) -> Result<Message, Refusal> {
    match state.find(channel(state, args)?, args.text("ts").unwrap_or_default()) {
        None => Err(Refusal::new("message_not_found")),
        Some(message) if message.is_from_bot() => Ok(message.clone()),
        Some(_) => Err(Refusal::misuse(not_own, "somebody else wrote it")),
    }
}

fn from_bot(content: Content) -> Value {
    let mut raw =
        json!({"user": BOT_USER, "bot_id": BOT_ID, "app_id": APP_ID, "team": TEAM, "text": ""});
    content.apply(&mut raw);
    raw
}
