//! The fake Slack's users, channels and memberships.

use std::collections::{HashMap, HashSet};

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
    roles: HashMap<String, Role>,
    channels: HashMap<String, ChannelKind>,
    absences: HashSet<(String, String)>,
}

impl Directory {
    pub fn set_role(&mut self, user: &str, role: Role) {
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
        Some(json!({
            "id": user, "team_id": team, "name": name, "real_name": shown,
            "deleted": role == Role::Deactivated,
            "is_restricted": role == Role::Guest, "is_ultra_restricted": false,
            "is_stranger": role == Role::Outsider, "is_bot": role == Role::Bot,
            "is_admin": false, "is_owner": false, "is_app_user": false,
            "tz": "Europe/London", "tz_label": "Greenwich Mean Time", "tz_offset": 0,
            "updated": 1_700_000_000,
            "profile": {"real_name": shown, "display_name": shown, "team": team},
        }))
    }

    pub fn add_channel(&mut self, id: &str, kind: ChannelKind) {
        self.channels.insert(id.into(), kind);
    }

    pub fn channel(&self, id: &str) -> Option<&ChannelKind> {
        self.channels.get(id)
    }

    /// The channels that the bot is in, by id.
    pub fn own_channels(&self) -> Vec<(&String, &ChannelKind)> {
        let mut own =
            Vec::from_iter(self.channels.iter().filter(|(id, _)| self.is_in(id, BOT_USER)));
        own.sort_by_key(|(id, _)| *id);
        own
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
            _ => self.roles.keys().filter(|user| self.is_in(channel, user)).cloned().collect(),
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

    pub fn remove_from(&mut self, channel: &str, user: &str) {
        self.absences.insert((channel.into(), user.into()));
    }

    pub fn is_in(&self, channel: &str, user: &str) -> bool {
        match self.channel(channel) {
            Some(ChannelKind::Dm { with }) => with == user || user == BOT_USER,
            Some(ChannelKind::Private { members }) => {
                user == BOT_USER || members.iter().any(|member| member == user)
            }
            _ => {
                self.role(user).is_some_and(|role| role != Role::Deactivated)
                    && !self.absences.contains(&(channel.into(), user.into()))
            }
        }
    }
}

/// The lower-case name that goes with a user's or a channel's id.
pub fn handle(id: &str) -> String {
    id.get(1..).unwrap_or(id).trim_start_matches('0').to_lowercase()
}
