//! The fake Slack's `conversations.*` methods: a channel's details, members and history.

use serde_json::{Value, json};

use super::{Answer, channel};
use crate::rig::slack::api::{Args, Refusal};
use crate::rig::slack::directory::{ChannelKind, Role, handle};
use crate::rig::slack::state::State;
use crate::rig::slack::{BOT_USER, Message};

/// Slack may give fewer than were asked for.
const MEMBERS_PER_PAGE: usize = 3;

pub fn info(state: &mut State, args: &Args) -> Answer {
    let id = args.text("channel").unwrap_or_default();
    let kind = state.directory.channel(id).ok_or_else(|| Refusal::new("channel_not_found"))?;
    if state.directory.is_dm(id) {
        return Ok(json!({"channel": {"id": id, "is_im": true}}));
    }
    Ok(json!({"channel": {
        "id": id, "name": handle(id), "is_channel": true, "is_im": false, "is_mpim": false,
        "is_private": matches!(kind, ChannelKind::Private { .. }),
        "is_ext_shared": *kind == ChannelKind::Shared,
        "is_member": state.directory.is_in(id, BOT_USER),
    }}))
}

pub fn members(state: &mut State, args: &Args) -> Answer {
    let members = state.directory.members(channel(state, args.text("channel"))?);
    let start = args.text("cursor").map_or(Ok(0), str::parse);
    let start = start.map_err(|_| Refusal::misuse("invalid_cursor", "made up"))?;
    let page: Vec<_> = members.iter().skip(start).take(MEMBERS_PER_PAGE).collect();
    let next = Some(start + page.len()).filter(|next| *next < members.len());
    let next = next.map(|next| next.to_string()).unwrap_or_default();
    Ok(json!({"members": page, "response_metadata": {"next_cursor": next}}))
}

/// Each of the types that are asked for needs its own scope.
pub fn of_the_bot(state: &mut State, args: &Args) -> Answer {
    let mut prefixes = Vec::new();
    for channel_type in args.text("types").unwrap_or("public_channel").split(',') {
        prefixes.push(match channel_type {
            "public_channel" => "channels",
            "private_channel" => "groups",
            "im" | "mpim" => channel_type,
            _ => return Err(Refusal::misuse("invalid_types", channel_type)),
        });
    }
    if prefixes.iter().any(|prefix| !state.scopes.contains(&format!("{prefix}:read").as_str())) {
        return Err(Refusal::new("missing_scope"));
    }
    let directory = &state.directory;
    let mut channels = directory.own_channels();
    channels.retain(|(id, _)| {
        prefixes.contains(&directory.scope_prefix(id))
            && id.as_str() >= args.text("cursor").unwrap_or("")
    });
    let limit = args.json("limit").and_then(|limit| limit.as_u64()).unwrap_or(100) as usize;
    let listed = channels.iter().take(limit).map(|(id, kind)| {
        json!({"id": id, "is_im": directory.is_dm(id), "is_ext_shared": **kind == ChannelKind::Shared})
    });
    let next = channels.get(limit).map_or("", |(id, _)| id.as_str());
    Ok(json!({"channels": Value::from_iter(listed), "response_metadata": {"next_cursor": next}}))
}

pub fn open_dm(state: &mut State, args: &Args) -> Answer {
    let user = args.text("users");
    let user = user.ok_or_else(|| Refusal::misuse("users_list_not_supplied", "no users"))?;
    match state.directory.role(user) {
        None => Err(Refusal::new("user_not_found")),
        Some(Role::Deactivated) => Err(Refusal::new("user_disabled")),
        Some(_) => Ok(json!({"channel": {"id": state.directory.open_dm(user)}})),
    }
}

pub fn history(state: &mut State, args: &Args) -> Answer {
    let channel = channel(state, args.text("channel"))?;
    let newest_first = state.messages.iter().rev().filter(|message| {
        message.channel() == channel && message.root().is_none() && in_range(message, args)
    });
    page(state, newest_first.collect(), args)
}

pub fn replies(state: &mut State, args: &Args) -> Answer {
    let named =
        state.find(channel(state, args.text("channel"))?, args.text("ts").unwrap_or_default());
    let named = named.ok_or_else(|| Refusal::new("thread_not_found"))?;
    let replies = (state.since(named.ts()).iter())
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
    let later = state.since(message.ts()).iter().filter(|it| it.channel() == message.channel());
    let replies = Vec::from_iter(later.filter(|reply| reply.root() == Some(message.ts())));
    if let Some(latest) = replies.last() {
        raw["latest_reply"] = latest.ts().into();
        raw["thread_ts"] = message.ts().into();
        raw["reply_count"] = replies.len().into();
    }
    raw
}
