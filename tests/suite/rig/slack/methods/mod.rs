//! The table of the fake Slack's Web API methods, with each one's rate tier, scope and handler.

mod chat;
mod conversations;
pub mod files;
mod streams;
mod typing_indicator;
mod views;

pub(super) use self::views::preset;
use serde_json::{Value, json};

use super::api::{Args, Refusal};
use super::directory::handle;
use super::rate::Tier;
use super::state::State;
use super::{APP_ID, APP_TOKEN, BOT_ID, BOT_TOKEN, BOT_USER, Message, TEAM};
use crate::rig::chat::Refused;

type Answer = Result<Value, Refusal>;
type Run = fn(&mut State, &Args) -> Answer;

pub struct Method {
    pub name: &'static str,
    pub tier: Tier,
    pub token: &'static str,
    /// In it, `*` stands for the kind of the call's channel, such as `im`.
    pub scope: Option<&'static str>,
    /// All methods take a query or a form; not all take JSON.
    pub takes_json: bool,
    pub run: Run,
}

const fn method(name: &'static str, tier: Tier, scope: &'static str, run: Run) -> Method {
    let scope = if scope.is_empty() { None } else { Some(scope) };
    Method { name, tier, token: BOT_TOKEN, scope, takes_json: true, run }
}

const fn no_json(name: &'static str, tier: Tier, scope: &'static str, run: Run) -> Method {
    Method { takes_json: false, ..method(name, tier, scope, run) }
}

pub static ALL: [Method; 24] = [
    Method { token: APP_TOKEN, ..method("apps.connections.open", Tier::One, "", open_connection) },
    method("assistant.threads.setStatus", Tier::Status, "chat:write", typing_indicator::set_status),
    method("auth.test", Tier::Generous, "", identify),
    no_json("bots.info", Tier::Three, "users:read", bot_info),
    method("chat.appendStream", Tier::Four, "chat:write", streams::append),
    method("chat.delete", Tier::Three, "chat:write", chat::delete),
    method("chat.postEphemeral", Tier::Four, "chat:write", chat::post_ephemeral),
    method("chat.postMessage", Tier::Posting, "chat:write", chat::post),
    method("chat.startStream", Tier::Two, "chat:write", streams::start),
    method("chat.stopStream", Tier::Two, "chat:write", streams::stop),
    method("chat.update", Tier::Three, "chat:write", chat::update),
    method("conversations.history", Tier::Three, "*:history", conversations::history),
    no_json("conversations.info", Tier::Three, "*:read", conversations::info),
    no_json("conversations.members", Tier::Four, "*:read", conversations::members),
    method("conversations.open", Tier::Three, "im:write", conversations::open_dm),
    no_json("conversations.replies", Tier::Three, "*:history", conversations::replies),
    method("files.completeUploadExternal", Tier::Four, "files:write", files::complete),
    no_json("files.getUploadURLExternal", Tier::Four, "files:write", files::upload_url),
    no_json("files.info", Tier::Four, "files:read", files::info),
    method("reactions.add", Tier::Three, "reactions:write", typing_indicator::react),
    method("reactions.remove", Tier::Two, "reactions:write", typing_indicator::unreact),
    no_json("users.conversations", Tier::Two, "", conversations::of_the_bot),
    no_json("users.info", Tier::Four, "users:read", user_info),
    method("views.open", Tier::Four, "", views::open),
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

fn user_info(state: &mut State, args: &Args) -> Answer {
    let profile = args.text("user").and_then(|user| state.directory.profile(user));
    Ok(json!({"user": profile.ok_or_else(|| Refusal::new("user_not_found"))?}))
}

fn bot_info(_: &mut State, args: &Args) -> Answer {
    if args.text("bot") != Some(BOT_ID) {
        return Err(Refusal::new("bot_not_found"));
    }
    Ok(
        json!({"bot": {"id": BOT_ID, "name": handle(BOT_USER), "app_id": APP_ID, "user_id": BOT_USER}}),
    )
}

fn channel<'a>(state: &State, id: Option<&'a str>) -> Result<&'a str, Refusal> {
    let id = id.unwrap_or_default();
    let known = state.directory.channel(id).map(|_| id);
    known.ok_or_else(|| Refusal::misuse("channel_not_found", format!("{id:?}")))
}

/// The channel that the named argument gives, if it takes a post there or in `thread_ts`.
fn writable<'a>(state: &State, args: &'a Args, name: &str) -> Result<&'a str, Refusal> {
    let id = channel(state, args.text(name))?;
    let code = match (state.faults.refused.get(id), args.text("thread_ts")) {
        _ if !state.directory.is_in(id, BOT_USER) => "not_in_channel",
        (Some(Refused::All), _) => "restricted_action",
        (Some(Refused::InThreads), Some(_)) => "restricted_action_thread_locked",
        (Some(Refused::AtTheTop), None) => "restricted_action_thread_only_channel",
        _ => return Ok(id),
    };
    Err(Refusal::new(code))
}

fn own_message(state: &State, args: &Args, not_own: &str) -> Result<Message, Refusal> {
    match state.find(channel(state, args.text("channel"))?, args.text("ts").unwrap_or_default()) {
        None => Err(Refusal::new("message_not_found")),
        Some(message) if message.is_from_bot() => Ok(message.clone()),
        Some(_) => Err(Refusal::misuse(not_own, "somebody else wrote it")),
    }
}

fn bot_message() -> Value {
    json!({"user": BOT_USER, "bot_id": BOT_ID, "app_id": APP_ID, "team": TEAM, "text": ""})
}
