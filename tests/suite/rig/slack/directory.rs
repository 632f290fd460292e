//! The fake Slack's users, channels and memberships.

use std::collections::{BTreeSet, HashMap, HashSet};

use serde_json::{Value, json};

use super::{BOT_USER, OTHER_TEAM, TEAM};

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Member,
    Guest,
    Outsider,
    Bot,
    Deactivated,
}

#[derive(Clone, PartialEq)]
pub enum ChannelKind {
    Ordinary,
    Shared,
    Private { members: Vec<String> },
    Dm { with: String },
}

#[derive(Default)]
pub struct Directory {
    pub names: HashMap<String, String>,
    pub time_zones: HashMap<String, String>,
    /// Everybody whom a test has named.
    pub people: BTreeSet<String>,
    /// The handles of the user groups, by id.
    pub groups: HashMap<String, String>,
    pub group_members: HashMap<String, Vec<String>>,
    /// Who made each channel, where a test has said so.
    pub creators: HashMap<String, String>,
    /// The guests who are in no public channel but these.
    pub guests_channels: HashMap<String, HashSet<String>>,
    pub admins_post_in: HashSet<String>,
    roles: HashMap<String, Role>,
    channels: HashMap<String, ChannelKind>,
    absences: HashSet<(String, String)>,
}

impl Directory {
    pub fn set_role(&mut self, user: &str, role: Role) {
        self.people.insert(user.into());
        self.roles.insert(user.into(), role);
    }

    pub fn role(&self, user: &str) -> Option<Role> {
        if user == BOT_USER {
            return Some(Role::Bot);
        }
        self.roles.get(user).copied().or(user.starts_with('U').then_some(Role::Member))
    }

    pub fn team_of(&self, user: &str) -> &'static str {
        if self.role(user) == Some(Role::Outsider) { OTHER_TEAM } else { TEAM }
    }

    /// The user object of `users.info`. `U0MEI` is `mei`, shown as `Mei`.
    pub fn profile(&self, user: &str) -> Option<Value> {
        let role = self.role(user)?;
        let name = handle(user);
        let mut letters = name.chars();
        let shown: String =
            letters.next().map(|c| c.to_ascii_uppercase()).into_iter().chain(letters).collect();
        let (shown, team) = (self.names.get(user).unwrap_or(&shown), self.team_of(user));
        let mut profile = json!({
            "id": user, "team_id": team, "name": name, "real_name": shown,
            "deleted": role == Role::Deactivated,
            "is_restricted": role == Role::Guest, "is_ultra_restricted": false,
            "is_stranger": role == Role::Outsider, "is_bot": role == Role::Bot,
            "is_admin": false, "is_owner": false, "is_app_user": false,
            "updated": 1_700_000_000,
            "profile": {"real_name": shown, "display_name": shown, "team": team},
        });
        if let Some(zone) = self.time_zones.get(user) {
            profile["tz"] = zone.as_str().into();
        }
        Some(profile)
    }

    /// The conversation object of `users.conversations`, and for the most part `conversations.info`.
    pub fn describe(&self, id: &str) -> Option<Value> {
        let kind = self.channel(id)?;
        if let ChannelKind::Dm { with } = kind {
            return Some(json!({"id": id, "is_im": true, "user": with}));
        }
        Some(json!({
            "id": id, "name": handle(id), "is_channel": true, "is_im": false, "is_mpim": false,
            "creator": self.creators.get(id).map_or("U0FOUNDER", String::as_str),
            "is_private": self.is_private(id), "is_ext_shared": *kind == ChannelKind::Shared,
        }))
    }

    pub fn add_channel(&mut self, id: &str, kind: ChannelKind) {
        self.channels.insert(id.into(), kind);
    }

    pub fn channel(&self, id: &str) -> Option<&ChannelKind> {
        self.channels.get(id)
    }

    /// The channels that the user is in, of those that the bot can see.
    pub fn channels_of(&self, user: &str) -> BTreeSet<&String> {
        self.channels.keys().filter(|id| self.is_member(id, user) && self.is_visible(id)).collect()
    }

    /// Whether the bot can tell that the channel exists.
    pub fn is_visible(&self, channel: &str) -> bool {
        self.channel(channel).is_some()
            && (!self.is_private(channel) || self.is_in(channel, BOT_USER))
    }

    pub fn is_private(&self, channel: &str) -> bool {
        matches!(self.channel(channel), Some(ChannelKind::Private { .. }))
    }

    /// The id of the bot's DM with this user: `D0MEI` for `U0MEI`.
    pub fn open_dm(&mut self, user: &str) -> String {
        let id = user.replacen('U', "D", 1);
        self.add_channel(&id, ChannelKind::Dm { with: user.into() });
        id
    }

    pub fn is_dm(&self, channel: &str) -> bool {
        matches!(self.channel(channel), Some(ChannelKind::Dm { .. }))
    }

    /// Of an open channel, only the people with a role of their own are listed.
    pub fn members(&self, channel: &str) -> Vec<String> {
        let mut members = match self.channel(channel) {
            Some(ChannelKind::Dm { with }) => vec![with.clone()],
            Some(ChannelKind::Private { members }) => members.clone(),
            _ => self.roles.keys().filter(|user| self.is_member(channel, user)).cloned().collect(),
        };
        members.push(BOT_USER.into());
        members.sort();
        members
    }

    /// What the names of the scopes for this channel start with.
    pub fn scope_prefix(&self, channel: &str) -> &'static str {
        match self.channel(channel) {
            Some(ChannelKind::Dm { .. }) => "im",
            Some(ChannelKind::Private { .. }) => "groups",
            _ => "channels",
        }
    }

    pub fn add_to(&mut self, channel: &str, user: &str) {
        self.absences.remove(&(channel.into(), user.into()));
        if let Some(channels) = self.guests_channels.get_mut(user) {
            channels.insert(channel.into());
        }
        if let Some(ChannelKind::Private { members }) = self.channels.get_mut(channel)
            && user != BOT_USER
            && !members.iter().any(|member| member == user)
        {
            members.push(user.into());
        }
    }

    pub fn remove_from(&mut self, channel: &str, user: &str) {
        if let Some(ChannelKind::Private { members }) = self.channels.get_mut(channel) {
            members.retain(|member| member != user);
        }
        self.absences.insert((channel.into(), user.into()));
    }

    /// Tests let outsiders write in any public channel, but Slack lists them in none that is not shared.
    fn is_member(&self, channel: &str, user: &str) -> bool {
        self.is_in(channel, user)
            && (self.role(user) != Some(Role::Outsider)
                || self.channel(channel) != Some(&ChannelKind::Ordinary))
    }

    pub fn is_in(&self, channel: &str, user: &str) -> bool {
        let is_absent = self.absences.contains(&(channel.into(), user.into()));
        match self.channel(channel) {
            Some(ChannelKind::Dm { with }) => with == user || user == BOT_USER,
            Some(ChannelKind::Private { .. }) if user == BOT_USER => !is_absent,
            Some(ChannelKind::Private { members }) => members.iter().any(|member| member == user),
            _ => {
                self.role(user).is_some_and(|role| role != Role::Deactivated)
                    && self.guests_channels.get(user).is_none_or(|own| own.contains(channel))
                    && !is_absent
            }
        }
    }
}

/// The lower-case name that goes with a user's or a channel's id.
pub fn handle(id: &str) -> String {
    id.get(1..).unwrap_or(id).trim_start_matches('0').to_lowercase()
}
