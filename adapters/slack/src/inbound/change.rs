//! Parses Slack's events about channels, their members and people's accounts. It does no I/O.

use serde::Deserialize;
use serde_json::{Value, value::RawValue};
use teamhand_protocol::ChannelId;

use crate::{directory::Account, identity::Identity};

/// Something that may change who can read what, or what a channel or a person is called.
#[derive(Debug)]
pub enum Change {
    /// The bot left the channel or was removed, or no channel has this id any more.
    BotLeft(ChannelId),
    /// The channel's members, name, privacy or sharing changed, or it was archived or brought back.
    Channel(ChannelId),
    /// The members of a user group changed.
    Group,
    /// The account as it is now.
    User(Box<Account>),
}

/// Reads an event of this type, or a notice of this subtype. A channel's turning private is told
/// only by a notice. The other notices reach an app that subscribes to nothing but messages.
pub fn read(kind: &str, event: &str, me: &Identity) -> Option<Change> {
    let field = |name: &str| {
        let event: Value = serde_json::from_str(event).ok()?;
        event[name].as_str().or(event[name]["id"].as_str()).map(String::from)
    };
    let channel = || field("channel").map(ChannelId::new);
    match kind {
        "user_change" | "team_join" => user(event, me).map(|it| Change::User(Box::new(it))),
        "channel_left" | "group_left" | "channel_deleted" | "group_deleted" => {
            channel().map(Change::BotLeft)
        }
        "subteam_members_changed" => Some(Change::Group),
        "channel_id_changed" => field("old_channel_id").map(ChannelId::new).map(Change::BotLeft),
        "member_left_channel" | "channel_leave" | "group_leave" => {
            let is_bot = field("user").is_some_and(|user| user == me.user.as_str());
            channel().map(if is_bot { Change::BotLeft } else { Change::Channel })
        }
        "member_joined_channel" | "channel_join" | "group_join" => channel().map(Change::Channel),
        "channel_rename" | "group_rename" | "channel_name" | "group_name" => {
            channel().map(Change::Channel)
        }
        "channel_archive" | "group_archive" | "channel_unarchive" | "group_unarchive" => {
            channel().map(Change::Channel)
        }
        "channel_shared" | "channel_unshared" => channel().map(Change::Channel),
        "channel_convert_to_private" | "channel_convert_to_public" => {
            channel().map(Change::Channel)
        }
        _ => None,
    }
}

fn user(event: &str, me: &Identity) -> Option<Account> {
    #[derive(Deserialize)]
    struct Event<'a> {
        #[serde(borrow)]
        user: &'a RawValue,
    }
    Account::parse(serde_json::from_str::<Event>(event).ok()?.user.get(), me)
}
