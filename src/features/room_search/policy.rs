//! Decides which rooms' messages are kept for search, and for how long.

use teamhand_protocol::{Place, RoomKind};

use crate::engine::{access::AccessConfig, room_rules::RoomsConfig};

/// The operator's rules for the index of rooms.
#[derive(Debug)]
pub struct SearchPolicy {
    pub rooms: RoomsConfig,
    pub access: AccessConfig,
    /// For how many milliseconds a message is kept. None for ever.
    pub kept_ms: Option<i64>,
}

impl SearchPolicy {
    /// Whether the place is searchable, if the operator has left its owner no choice.
    pub fn fixed(&self, place: &Place) -> Option<bool> {
        let is_room = matches!(place.kind, RoomKind::Group | RoomKind::Shared);
        if !is_room || self.access.admit_room(place).is_err() {
            return Some(false);
        }
        let by_default = self.rooms.defaults().searchable.filter(|is_on| !is_on);
        self.rooms.fixed(&place.room()).searchable.or(by_default)
    }

    /// `choice` is that of the room's owner or an admin.
    pub fn is_searchable(&self, place: &Place, is_public: bool, choice: Option<bool>) -> bool {
        self.fixed(place).or(choice).or(self.rooms.defaults().searchable).unwrap_or(is_public)
    }

    pub fn allows_any_room(&self) -> bool {
        self.rooms.defaults().searchable != Some(false)
            || self.rooms.tables().any(|room| room.searchable == Some(true))
    }

    /// The given time, or that of the oldest message which is kept if that is later.
    pub fn within_retention(&self, since: i64, now: i64) -> i64 {
        self.kept_ms.map_or(since, |kept| since.max(now - kept))
    }
}
