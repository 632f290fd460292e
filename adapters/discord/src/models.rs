//! What we read of Discord's objects. serenity's own models refuse a whole event over one field
//! that they do not expect, and Discord never sends it again.

use serde::{Deserialize, Deserializer, de::DeserializeOwned};
use serde_json::value::RawValue;
use serenity::all::{
    AttachmentId, ChannelId, ChannelType, GuildId, MessageId, MessageType, PermissionOverwrite,
    Permissions, RoleId, UserId, WebhookId,
};

use teamhand_protocol::parse_fields;

use crate::ids::Site;

/// What says whose a message is, where it is and whom it addresses.
const ADDRESS_FIELDS: [&str; 10] = [
    "id",
    "channel_id",
    "guild_id",
    "author",
    "member",
    "webhook_id",
    "type",
    "mentions",
    "mention_roles",
    "edited_timestamp",
];

/// Reads a field that a message can do without.
pub fn lenient<'de, D, T>(field: D) -> Result<T, D::Error>
where
    D: Deserializer<'de>,
    T: DeserializeOwned + Default,
{
    Ok(serde_json::from_str(<&RawValue>::deserialize(field)?.get()).unwrap_or_default())
}

/// A forwarded copy has no ids and no author.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Message {
    pub id: MessageId,
    pub channel_id: ChannelId,
    /// Absent from direct messages, and from all that the REST API lists.
    pub guild_id: Option<GuildId>,
    pub author: User,
    #[serde(deserialize_with = "lenient")]
    pub member: Option<Member>,
    pub webhook_id: Option<WebhookId>,
    #[serde(rename = "type")]
    pub kind: MessageType,
    pub content: String,
    pub mentions: Vec<User>,
    pub mention_roles: Vec<RoleId>,
    pub mention_everyone: bool,
    #[serde(deserialize_with = "lenient")]
    pub attachments: Vec<Attachment>,
    #[serde(deserialize_with = "lenient")]
    pub embeds: Vec<Embed>,
    #[serde(deserialize_with = "lenient")]
    pub components: Vec<Component>,
    #[serde(deserialize_with = "lenient")]
    pub referenced_message: Option<Box<Message>>,
    #[serde(deserialize_with = "lenient")]
    pub message_snapshots: Vec<Snapshot>,
    /// It stays as it is when a link gets its preview.
    #[serde(deserialize_with = "lenient")]
    pub edited_timestamp: Option<String>,
    /// Only its author and its place could be read.
    #[serde(skip)]
    pub is_unreadable: bool,
}

impl Message {
    pub fn parse(json: &str) -> Option<Self> {
        serde_json::from_str(json)
            .ok()
            .or_else(|| Some(Self { is_unreadable: true, ..parse_fields(json, &ADDRESS_FIELDS)? }))
    }

    /// Whether somebody wrote it, unlike a notice that a thread was opened or a message pinned.
    pub fn is_written(&self) -> bool {
        use MessageType::{ChatInputCommand, ContextMenuCommand, InlineReply, Regular};
        matches!(self.kind, Regular | InlineReply | ChatInputCommand | ContextMenuCommand)
    }
}

#[derive(Deserialize)]
pub struct Snapshot {
    pub message: Message,
}

#[derive(Default, Deserialize)]
pub struct User {
    pub id: UserId,
    username: Option<String>,
    global_name: Option<String>,
    pub bot: Option<bool>,
}

impl User {
    pub fn name(&self) -> &str {
        self.global_name.as_deref().or(self.username.as_deref()).unwrap_or_default()
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Member {
    pub user: Option<User>,
    pub nick: Option<String>,
    pub roles: Vec<RoleId>,
    pending: bool,
    flags: u64,
}

impl Member {
    /// They have not passed the server's screening, or came by a guest invite to a voice channel.
    pub fn is_guest(&self) -> bool {
        const IS_GUEST: u64 = 1 << 4;
        self.pending || self.flags & IS_GUEST != 0
    }
}

#[derive(Deserialize)]
pub struct Attachment {
    pub id: AttachmentId,
    pub filename: String,
    pub size: Option<u64>,
    pub url: String,
}

#[derive(Deserialize)]
pub struct Embed {
    pub author: Option<EmbedText>,
    pub title: Option<String>,
    pub url: Option<String>,
    pub description: Option<String>,
    pub fields: Option<Vec<EmbedText>>,
    pub footer: Option<EmbedText>,
}

#[derive(Deserialize)]
pub struct EmbedText {
    pub name: Option<String>,
    #[serde(alias = "text")]
    pub value: Option<String>,
}

/// Any part of a message's layout or of a submitted form.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Component {
    pub custom_id: Option<String>,
    pub content: Option<String>,
    pub value: Option<String>,
    pub values: Option<Vec<String>>,
    component: Option<Box<Component>>,
    components: Vec<Component>,
}

/// The components with all that they hold, in reading order.
pub fn unnest(components: &[Component]) -> Vec<&Component> {
    let mut all = Vec::new();
    for component in components {
        all.push(component);
        all.extend(component.component.as_deref());
        all.extend(unnest(&component.components));
    }
    all
}

#[derive(Deserialize)]
pub struct Channel {
    pub id: ChannelId,
    #[serde(rename = "type")]
    kind: ChannelType,
    pub guild_id: Option<GuildId>,
    /// A thread's channel, or a channel's category.
    parent_id: Option<ChannelId>,
    #[serde(default, deserialize_with = "lenient")]
    pub last_message_id: Option<MessageId>,
}

impl Channel {
    pub fn site(&self, guild: GuildId) -> Site {
        use ChannelType::{NewsThread, PrivateThread, PublicThread};
        let is_thread = matches!(self.kind, NewsThread | PublicThread | PrivateThread);
        let parent = self.parent_id.filter(|_| is_thread);
        Site {
            guild: Some(guild),
            channel: parent.unwrap_or(self.id),
            thread: parent.map(|_| self.id),
            is_private_thread: self.kind == PrivateThread,
        }
    }
}

/// Who may read a channel.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Readers {
    pub permission_overwrites: Vec<PermissionOverwrite>,
    pub recipients: Vec<User>,
}

#[derive(Deserialize)]
pub struct Guild {
    pub id: GuildId,
    pub name: String,
    pub owner_id: UserId,
    pub roles: Vec<Role>,
}

#[derive(Deserialize)]
pub struct Role {
    pub id: RoleId,
    pub permissions: Permissions,
    pub tags: Option<RoleTags>,
}

#[derive(Deserialize)]
pub struct RoleTags {
    pub bot_id: Option<UserId>,
}

/// Any object of which only the id matters.
#[derive(Deserialize)]
pub struct Named<Id> {
    pub id: Id,
}
