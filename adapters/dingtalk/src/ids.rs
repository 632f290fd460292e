//! Builds and parses the ids of people, chats and cards, so that any process can act on an id
//! alone. A corp is a DingTalk organisation, and an outsider is anybody who is not on our staff.

use teamhand_protocol::{ChannelId, PersonId, Place, RoomKind, UserId, WorkspaceId};

use crate::PLATFORM;

const OUTSIDER: &str = "outsider:";
const DIRECT: &str = "dm:";

pub fn person(user: UserId) -> PersonId {
    PersonId { platform: PLATFORM, user }
}

/// Makes a user id: the staff id, or for anybody else DingTalk's opaque id behind a prefix.
pub fn user(staff_id: Option<&str>, opaque: &str) -> Option<UserId> {
    // Staff ids are chosen by an administrator, so one could be empty or spell the prefix.
    let is_valid = |id: &&str| !id.is_empty() && id.trim() == *id && !id.starts_with('@');
    match staff_id.filter(is_valid).filter(|id| !id.starts_with(OUTSIDER)) {
        Some(id) => Some(UserId::new(id)),
        None => is_valid(&opaque).then(|| UserId::new(format!("{OUTSIDER}{opaque}"))),
    }
}

pub fn staff_id(user: &UserId) -> Option<&str> {
    Some(user.as_str()).filter(|id| !id.starts_with(OUTSIDER))
}

/// The channel id of a person's DM. It is built from their user id, because the robot API cannot
/// address a DM by its conversation id.
pub fn direct_channel(user: &UserId) -> ChannelId {
    ChannelId::new(format!("{DIRECT}{user}"))
}

#[derive(Clone, Debug)]
pub enum Chat {
    Group(ChannelId),
    Direct(UserId),
}

impl Chat {
    pub fn of(place: &Place) -> Self {
        match place.channel.as_str().strip_prefix(DIRECT) {
            Some(user) if place.kind == RoomKind::Direct => Self::Direct(UserId::new(user)),
            _ => Self::Group(place.channel.clone()),
        }
    }

    pub fn channel(&self) -> ChannelId {
        match self {
            Self::Group(channel) => channel.clone(),
            Self::Direct(user) => direct_channel(user),
        }
    }

    /// Whether it is the DM of somebody who is not staff, which only its webhook can reach.
    pub fn is_outsiders_dm(&self) -> bool {
        matches!(self, Self::Direct(user) if staff_id(user).is_none())
    }

    pub fn place(&self, corp: &str) -> Place {
        let kind = match self {
            Self::Group(_) => RoomKind::Group,
            Self::Direct(_) => RoomKind::Direct,
        };
        let (workspace, channel) = (WorkspaceId::new(corp), self.channel());
        Place { platform: PLATFORM, workspace, channel, thread: None, kind }
    }
}

/// The id that we give a card (`outTrackId`). Every attempt uses the same, so a repeat makes no
/// second card. It also says what a click does not: whether it is in a group, and of which corp.
#[derive(Clone, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
#[serde(transparent)]
pub struct TrackId(String);

impl TrackId {
    pub fn new(key: &str, chat: &Chat, corp: &str) -> Self {
        match chat {
            Chat::Group(_) => Self::in_group(key, corp),
            Chat::Direct(_) => Self(key.to_owned()),
        }
    }

    /// A new id for a further card, which no attempt has used before.
    pub fn another(&self) -> Self {
        let now = std::time::UNIX_EPOCH.elapsed().unwrap_or_default();
        Self(format!("{}{:x}", self.0, now.as_nanos()))
    }

    pub fn is_in_group(&self) -> bool {
        self.0.contains('-')
    }

    /// Whether it went to a group that only the configuration named, and so names no organisation.
    pub fn lacks_corp(&self) -> bool {
        self.is_in_group() && self.matches_corp("")
    }

    /// Whether a click's staff id can be trusted, since those are unique only within an
    /// organisation. A DM's card can be seen by nobody else.
    pub fn allows_staff_of(&self, corp: &str, own_corp: Option<&str>) -> bool {
        if self.lacks_corp() { own_corp == Some(corp) } else { self.matches_corp(corp) }
    }

    fn in_group(key: &str, corp: &str) -> Self {
        Self(format!("{key}-{:016x}", fingerprint(corp)))
    }

    fn matches_corp(&self, corp: &str) -> bool {
        self.0.split_once('-').is_none_or(|(key, _)| *self == Self::in_group(key, corp))
    }
}

/// FNV-1a, which unlike the standard library's hash is the same in every release.
pub fn fingerprint(text: &str) -> u64 {
    text.bytes().fold(0xcbf2_9ce4_8422_2325, |hash, byte| {
        (hash ^ u64::from(byte)).wrapping_mul(0x0100_0000_01b3)
    })
}
