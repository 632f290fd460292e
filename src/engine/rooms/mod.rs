//! What a run may read of the chat's rooms, and how their messages are shown to the model.

mod cursor;
mod lines;
mod names;
pub mod revisions;
mod rights;

use std::sync::Arc;

use teamhand_protocol::{Adapter, Platform};

pub use self::{
    cursor::Cursor,
    lines::{Label, Lines},
    names::Names,
    rights::{ReadableRooms, RightsVersion, Scope, drop_stale_caches, record_rights_change},
};
use crate::engine::{
    access::AccessConfig, directory::Directories, hooks::Hooks, room_rules::RoomRules,
};

/// The chat platforms that this process is connected to, with the operator's rules for them.
#[derive(Clone, Copy)]
pub struct Platforms<'a> {
    pub adapters: &'a [Arc<dyn Adapter>],
    pub access: &'a AccessConfig,
    pub hooks: &'a Hooks,
    pub rights_version: &'a RightsVersion,
    pub rules: &'a RoomRules,
}

impl<'a> Platforms<'a> {
    /// The adapter of a chat service. None for the terminal, and for one that is not configured.
    pub fn adapter(&self, platform: Platform) -> Option<&'a dyn Adapter> {
        self.directories().adapter(platform)
    }

    pub fn directories(&self) -> Directories<'a> {
        Directories(self.adapters)
    }
}
