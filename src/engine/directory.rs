//! Asks the platforms' directories who is in a group, and what people, groups and rooms are called.
//! Where a directory does not answer, nobody is in its groups.

use std::{collections::HashMap, sync::Arc, time::Duration};

use futures::future::join_all;
use itertools::Itertools;
use teamhand_protocol::{Adapter, DirectoryGroup, Freshness, PersonId, Place, Platform, RoomId};
use teamhand_text::one_line;
use tokio::time::timeout;

use crate::domain::{Member, Memberships, People};

const LOOKUP_TIMEOUT: Duration = Duration::from_secs(5);
/// How many members of a group are notified.
const MAX_NOTIFIED: usize = 25;
const MAX_ROOMS_NAMED: usize = 50;

pub type RoomNames = HashMap<RoomId, String>;

#[derive(Clone, Copy)]
pub struct Directories<'a>(pub &'a [Arc<dyn Adapter>]);

impl<'a> Directories<'a> {
    pub fn adapter(self, platform: Platform) -> Option<&'a dyn Adapter> {
        let route = platform.route();
        self.0.iter().find(|adapter| adapter.route() == route).map(|adapter| &**adapter)
    }

    /// Updates what is known of the person's groups. Without an answer, nothing is known any more.
    pub async fn look_up_groups(
        self,
        person: &PersonId,
        freshness: Freshness,
        known: &mut Memberships,
    ) {
        known.remove(person);
        let Some(adapter) = self.adapter(person.platform) else { return };
        match timeout(LOOKUP_TIMEOUT, adapter.groups_of(&person.user, freshness)).await {
            Ok(Ok(groups)) => known.extend([(person.clone(), groups)]),
            Ok(Err(error)) => tracing::warn!("cannot tell which groups {person} is in: {error}"),
            Err(_) => tracing::warn!("cannot tell in time which groups {person} is in"),
        }
    }

    /// Whether the person is in the list. For a fresh answer, only a yes from the cache is checked
    /// again, so that everybody else's clicks cost no call.
    pub async fn includes(self, list: &People, person: &PersonId, freshness: Freshness) -> bool {
        let mut known = Memberships::new();
        if list.includes(person, &known).is_none() {
            self.look_up_groups(person, Freshness::WithinAMinute, &mut known).await;
            if freshness == Freshness::Now && list.includes(person, &known) == Some(true) {
                self.look_up_groups(person, freshness, &mut known).await;
            }
        }
        list.includes(person, &known) == Some(true)
    }

    /// The list's people and some members of each group, for notifying them. It gives no right.
    pub async fn to_notify(self, list: &People) -> Vec<PersonId> {
        let mut all = list.people.clone();
        for DirectoryGroup { platform, id } in &list.groups {
            let Some(adapter) = self.adapter(*platform) else { continue };
            let Ok(Ok(users)) = timeout(LOOKUP_TIMEOUT, adapter.group_members(id)).await else {
                continue;
            };
            all.extend(
                users
                    .into_iter()
                    .take(MAX_NOTIFIED)
                    .map(|user| PersonId { platform: *platform, user }),
            );
        }
        all.into_iter().unique().collect()
    }

    /// The directory's name, or else the id.
    pub async fn name_of(self, member: &Member) -> String {
        let name = async {
            match member {
                Member::Person(id) => {
                    Some(self.adapter(id.platform)?.profile(id).await.ok()?.person.name)
                }
                Member::Directory(group) => {
                    Some(format!("@{}", self.adapter(group.platform)?.group_name(&group.id).await?))
                }
                Member::Named(_) => None,
            }
        };
        timeout(LOOKUP_TIMEOUT, name)
            .await
            .ok()
            .flatten()
            .map_or(member.to_string(), |name| one_line(&name, 80))
    }

    pub async fn names_of(self, members: impl IntoIterator<Item = Member>) -> Vec<String> {
        let names = members.into_iter().map(|member| async move { self.name_of(&member).await });
        join_all(Vec::from_iter(names)).await
    }

    /// The names, each with a `#`, of those of the first few rooms that the platforms know. They are
    /// only for somebody who has been in these rooms.
    pub async fn room_names(self, rooms: Vec<RoomId>) -> RoomNames {
        let named = rooms.into_iter().unique().take(MAX_ROOMS_NAMED).map(|room| async move {
            let name = self.room_name(&Place::top_level_of(&room)?).await;
            name.starts_with('#').then_some((room, name))
        });
        join_all(Vec::from_iter(named)).await.into_iter().flatten().collect()
    }

    /// The room's name with a `#`, or else its id. It is only for those who may know of the room.
    pub async fn room_name(self, place: &Place) -> String {
        let name = async { self.adapter(place.platform)?.room_name(place).await };
        let name = timeout(LOOKUP_TIMEOUT, name).await.ok().flatten();
        name.map_or(place.room().to_string(), |name| format!("#{}", one_line(&name, 80)))
    }
}
