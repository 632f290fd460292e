//! What somebody may do in a server or a channel, by Discord's order of roles and overwrites.

use std::{hash::Hash, sync::Arc};

use serde::de::IgnoredAny;
use serenity::{
    all::{PermissionOverwrite, PermissionOverwriteType, Permissions, RoleId, UserId},
    http::Route,
};
use teamhand_protocol::{self as protocol, Place};

use crate::{
    Discord,
    api::{Fault, Need, found},
    cache::Cache,
    ids::{self, Site},
    models::{Guild, Readers},
};

pub fn permissions(
    guild: &Guild,
    user: UserId,
    roles: &[RoleId],
    overwrites: &[PermissionOverwrite],
) -> Permissions {
    use PermissionOverwriteType::{Member, Role};
    let everyone = RoleId::new(guild.id.get());
    let held = guild.roles.iter().filter(|role| role.id == everyone || roles.contains(&role.id));
    let mut granted = held.fold(Permissions::empty(), |all, role| all | role.permissions);
    if user == guild.owner_id || granted.contains(Permissions::ADMINISTRATOR) {
        return Permissions::all();
    }
    let layers: [&dyn Fn(PermissionOverwriteType) -> bool; 3] = [
        &|whose| whose == Role(everyone),
        &|whose| matches!(whose, Role(role) if roles.contains(&role)),
        &|whose| whose == Member(user),
    ];
    for applies in layers {
        let layer = || overwrites.iter().filter(|overwrite| applies(overwrite.kind));
        granted = layer().fold(granted, |granted, overwrite| granted - overwrite.deny);
        granted = layer().fold(granted, |granted, overwrite| granted | overwrite.allow);
    }
    granted
}

/// An optional look-up may be answered from the cache. An essential one always asks Discord.
async fn look_up<K: Eq + Hash, V: Clone>(
    need: Need,
    (cache, key): (&Cache<K, V, 60>, K),
    fetch: impl Future<Output = Result<V, Fault>>,
) -> Result<V, Fault> {
    if need == Need::Optional { cache.get_or_fetch(key, fetch).await } else { fetch.await }
}

impl Discord {
    pub async fn can_read(
        &self,
        user: &protocol::UserId,
        place: &Place,
        need: Need,
    ) -> Result<bool, Fault> {
        let (user_id, site) = (ids::parse(user.as_str())?, Site::of(&self.locate(place).await?)?);
        let channel = self.api.get(Route::Channel { channel_id: site.channel }).need(need);
        let readers: Arc<Readers> =
            look_up(need, (&self.directory.readers, site.channel), channel.read()).await?;
        let Some(guild) = site.guild else {
            return Ok(readers.recipients.iter().any(|recipient| recipient.id == user_id));
        };
        let member = self.member(guild, user_id, need);
        let member = look_up(need, (&self.directory.members, (guild, user_id)), member).await?;
        let Some(member) = member else { return Ok(false) };
        let guild = self.guild(guild).await?;
        let granted = permissions(&guild, user_id, &member.roles, &readers.permission_overwrites);
        let reading = Permissions::VIEW_CHANNEL | Permissions::READ_MESSAGE_HISTORY;
        if member.is_guest() || !granted.contains(reading) {
            return Ok(false);
        }
        let Some(channel_id) = site.thread.filter(|_| site.is_private_thread) else {
            return Ok(true);
        };
        let membership = self.api.get(Route::ChannelThreadMember { channel_id, user_id });
        let is_in =
            async { Ok(found(membership.need(need).read::<IgnoredAny>().await)?.is_some()) };
        look_up(need, (&self.directory.thread_members, (channel_id, user_id)), is_in).await
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_members_overwrite_beats_a_roles_which_beats_everyones() {
        let guild: Guild = serde_json::from_value(json!({
            "id": "1", "name": "Acme", "owner_id": "10",
            "roles": [{"id": "1", "permissions": "1024"}, {"id": "4", "permissions": "8"}],
        }))
        .unwrap();
        let overwrites: Vec<_> = serde_json::from_value(json!([
            {"id": "12", "type": 1, "allow": "0", "deny": "1024"},
            {"id": "2", "type": 0, "allow": "1024", "deny": "0"},
            {"id": "3", "type": 0, "allow": "0", "deny": "1024"},
            {"id": "1", "type": 0, "allow": "0", "deny": "1024"},
        ]))
        .unwrap();
        let sees = |user, roles: &[u64]| {
            let roles: Vec<_> = roles.iter().copied().map(RoleId::new).collect();
            permissions(&guild, UserId::new(user), &roles, &overwrites).view_channel()
        };
        assert!(!sees(11, &[]));
        assert!(sees(11, &[2, 3]));
        assert!(!sees(12, &[2]));
        assert!(sees(12, &[4]), "an administrator");
        assert!(sees(10, &[]), "the owner");
    }
}
