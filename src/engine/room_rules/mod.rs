//! Says which settings are in force in a room, and who may change them: its owners and the admins.

mod config;
mod setup;
pub mod storage;

use std::time::Duration;

use teamhand_protocol::{Freshness, PersonId, Place, RoomKind};
use tokio::time::timeout;

pub use self::{
    config::{MAIN_MODEL, MAX_INSTRUCTIONS_CHARS, RoomsConfig},
    setup::{Allowlist, RoomSetup},
};
use crate::{
    domain::{Groups, Member, People},
    engine::directory::Directories,
    store::Store,
};

const LOOKUP_TIMEOUT: Duration = Duration::from_secs(5);

/// The operator's part in that.
#[derive(Default)]
pub struct RoomRules {
    pub config: RoomsConfig,
    pub groups: Groups,
    pub admins: People,
}

impl RoomRules {
    pub fn new(config: &RoomsConfig, groups: &Groups, admins: &[Member]) -> anyhow::Result<Self> {
        groups.check(admins).map_err(|why| anyhow::anyhow!("`admins` {why}"))?;
        config.check(groups)?;
        Ok(Self { config: config.clone(), admins: groups.expand(admins), groups: groups.clone() })
    }

    /// The settings in force. A private thread has those of its channel.
    pub async fn setup(&self, store: &Store, place: &Place) -> anyhow::Result<RoomSetup> {
        if place.kind == RoomKind::Direct {
            return Ok(RoomSetup::default());
        }
        let room = place.channel_room();
        let latest = storage::latest(store.on(), &room).await?;
        Ok(RoomSetup::new(&self.config, &room, (latest.number, &latest.settings)))
    }

    /// Whether the person is an admin or one of the room's owners. In doubt they are not.
    pub async fn is_owner(
        &self,
        (store, directories): (&Store, Directories<'_>),
        place: &Place,
        person: &PersonId,
        freshness: Freshness,
    ) -> anyhow::Result<bool> {
        if place.kind == RoomKind::Direct {
            return Ok(false);
        }
        let setup = self.setup(store, place).await?;
        if directories.includes(&self.admins, person, freshness).await
            || directories.includes(&self.groups.expand(&setup.owners), person, freshness).await
        {
            return Ok(true);
        }
        let adapter =
            directories.adapter(place.platform).filter(|_| person.platform == place.platform);
        let Some(rooms) = adapter.and_then(|it| it.rooms()).filter(|_| setup.is_owned_by_managers)
        else {
            return Ok(false);
        };
        Ok(matches!(
            timeout(LOOKUP_TIMEOUT, rooms.is_managed_by(&person.user, &place.channel_room())).await,
            Ok(Ok(true))
        ))
    }

    /// The room's owners besides the admins, to show or to ask. Of those who manage it on its
    /// platform, it has only the one whom that names as its owner.
    pub async fn owners(
        &self,
        directories: Directories<'_>,
        place: &Place,
        setup: &RoomSetup,
    ) -> People {
        let mut members = setup.owners.clone();
        if setup.is_owned_by_managers
            && let Some(rooms) = directories.adapter(place.platform).and_then(|it| it.rooms())
            && let Ok(Ok(all)) = timeout(LOOKUP_TIMEOUT, rooms.list()).await
        {
            let room = all.iter().find(|room| room.place.room() == place.channel_room());
            // Whoever made a channel may have left it since.
            if let Some(user) = room.and_then(|room| room.owner.clone())
                && rooms.is_managed_by(&user, &place.channel_room()).await.unwrap_or(false)
            {
                members.push(Member::Person(PersonId { platform: place.platform, user }));
            }
        }
        self.groups.expand(&members)
    }
}
