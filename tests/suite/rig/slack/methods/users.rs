//! The fake Slack's methods that look up people and user groups.

use serde_json::{Value, json};

use super::{Answer, paged};
use crate::rig::slack::{
    BOT_USER, TEAM,
    api::{Args, Refusal},
    directory::Role,
    state::State,
};

pub fn info(state: &mut State, args: &Args) -> Answer {
    let profile = args.text("user").and_then(|user| state.directory.profile(user));
    Ok(json!({"user": profile.ok_or_else(|| Refusal::new("user_not_found"))?}))
}

/// It has bots and closed accounts, and nobody of another organisation.
pub fn list(state: &mut State, args: &Args) -> Answer {
    let directory = &state.directory;
    let people = directory.people.iter().map(String::as_str).filter(|user| *user != BOT_USER);
    let ours = people.chain([BOT_USER]).filter(|user| directory.role(user) != Some(Role::Outsider));
    paged("members", ours.filter_map(|user| directory.profile(user)).collect(), args, usize::MAX)
}

pub fn groups(state: &mut State, args: &Args) -> Answer {
    let groups = state.directory.groups.iter().map(|(id, handle)| {
let mut group = json!({"id": id, "team_id": TEAM, "is_usergroup": true, "name": handle, "handle": handle});
if args.text("include_users") == Some("true") { group["users"] = json!(state.directory.group_members.get(id).unwrap_or(&Vec::new())); }
group });
    Ok(json!({"usergroups": Value::from_iter(groups)}))
}
