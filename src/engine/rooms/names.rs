//! Puts names into the mentions of a text, so that the model reads names and not bare ids. It asks
//! the platforms' directories, and never trusts a name that the text came with.

use std::{collections::HashMap, time::Duration};

use futures::future::join_all;
use itertools::Itertools;
use teamhand_protocol::{Adapter, Mention, Mentioned, PersonId, Place, Platform, RoomId, RoomKind};
use tokio::time::timeout;

use super::Platforms;

const MAX_LOOKUPS: usize = 100;
/// Only so many look-ups wait for a rate limit. The rest use what is cached or spare, so that one
/// text full of mentions cannot hold up the checks of other people's messages.
const MAX_WAITING_LOOKUPS: usize = 10;
const LOOKUP_TIMEOUT: Duration = Duration::from_secs(3);

/// Looks up the names that one prompt needs.
pub struct Names<'a> {
    platforms: Platforms<'a>,
    place: &'a Place,
    reader: Option<&'a PersonId>,
}

impl<'a> Names<'a> {
    /// For a run in this place.
    pub fn new(platforms: Platforms<'a>, place: &'a Place) -> Self {
        Self { platforms, place, reader: None }
    }

    /// If the place is this person's DM, the private rooms that they can read are named too.
    pub fn read_by(self, person: &'a PersonId) -> Self {
        Self { reader: Some(person).filter(|_| self.place.kind == RoomKind::Direct), ..self }
    }

    /// Gives each mention the directory's name, if there is one that this place may know. Any other
    /// is left as a bare id.
    pub async fn fill_in(&self, texts: &mut [&mut String]) {
        let mentions = texts.iter().flat_map(|text| Mention::find_all(text));
        let targets: Vec<_> =
            mentions.map(|(_, mention)| mention.target).unique().take(MAX_LOOKUPS).collect();
        if targets.is_empty() {
            return;
        }
        let mut lookups = Vec::new();
        for (nth, target) in targets.iter().enumerate() {
            lookups.push(timeout(LOOKUP_TIMEOUT, self.name(target, nth < MAX_WAITING_LOOKUPS)));
        }
        let found = join_all(lookups).await;
        let names: HashMap<_, _> = targets.into_iter().zip(found).collect();
        for text in texts {
            **text = Mention::replace_all(text, |Mention { target, .. }| {
                let name = names.get(&target).and_then(|found| found.as_ref().ok()?.as_deref());
                Mention::new(target, name).to_string()
            });
        }
    }

    async fn name(&self, target: &Mentioned, may_wait: bool) -> Option<String> {
        match target {
            Mentioned::Person(id) => {
                let adapter = self.adapter(id.platform)?;
                let profile = match may_wait {
                    true => adapter.profile(id).await,
                    false => adapter.profile_in_background(id).await,
                };
                // A directory gives the id in place of a name that it does not know.
                Some(profile.ok()?.person.name).filter(|name| name != id.user.as_str())
            }
            Mentioned::Room(id) => self.room_name(id).await,
            Mentioned::Group(platform, id) => self.adapter(*platform)?.group_name(id).await,
        }
    }

    /// A room's name is for those who can read it, and so for a place in which everybody can.
    pub async fn room_name(&self, id: &RoomId) -> Option<String> {
        let (place, platform) = (self.place, Place::top_level_of(id)?.platform);
        let adapter = self.adapter(platform)?;
        if *id == place.room() {
            return adapter.room_name(place).await;
        }
        let rooms = adapter.rooms()?;
        let all = rooms.list().await.ok()?;
        let room = all.iter().find(|room| room.place.room() == *id)?;
        let may_know = match self.reader.filter(|reader| reader.platform == platform) {
            Some(reader) => rooms.readable_by(&reader.user).await.ok()?.contains(id),
            None if *id == place.channel_room() => true,
            None => {
                room.is_public
                    && (platform, &room.place.workspace) == (place.platform, &place.workspace)
                    && place.kind != RoomKind::Shared
                    && rooms.has_only_members(place).await.ok()?
            }
        };
        may_know.then(|| room.name.clone())
    }

    /// A room's readers need not be known to another platform, so its directory is not asked.
    fn adapter(&self, platform: Platform) -> Option<&'a dyn Adapter> {
        let may_ask = platform == self.place.platform || self.place.kind == RoomKind::Direct;
        self.platforms.adapter(platform).filter(|_| may_ask)
    }
}
