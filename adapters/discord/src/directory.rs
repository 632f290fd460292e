//! Who somebody is and where a channel is. Events tell most of it, and the rest is looked up.

use std::sync::Arc;

use serenity::{
    all::{ChannelId, GuildId, RoleId, UserId},
    http::Route,
};
use teamhand_protocol::{
    self as protocol, Cause, Person, PersonId, Place, Platform, Profile, Standing,
};
use tokio::sync::OnceCell;

use crate::{
    Discord,
    api::{Fault, Need, found},
    cache::Cache,
    ids::{self, Site},
    models::{Channel, Guild, Member, Named, Readers, User},
};

#[derive(Default)]
pub struct Directory {
    pub me: OnceCell<UserId>,
    /// Somebody who left every server can write directly for this long, at most.
    profiles: Cache<UserId, Profile, 300>,
    /// A thread never moves to another channel.
    pub sites: Cache<ChannelId, Site, 86_400>,
    guilds: Cache<GuildId, Arc<Guild>, 60>,
    /// Who can read what. Only schedules and webhooks, which ask in bursts, are answered from these.
    pub members: Cache<(GuildId, UserId), Option<Arc<Member>>, 60>,
    pub readers: Cache<ChannelId, Arc<Readers>, 60>,
    pub thread_members: Cache<(ChannelId, UserId), bool, 60>,
}

impl Directory {
    /// Notes somebody who acted in a listed server, which saves looking them up.
    pub fn saw(&self, user: &User, member: Option<&Member>) {
        let profile = profile(user, member);
        // A guest here may be a full member of another listed server.
        if matches!(profile.standing, Standing::Member | Standing::Bot) {
            self.profiles.put(user.id, profile);
        }
    }

    /// A webhook writes under an id that is no user's.
    pub fn saw_webhook(&self, author: &User) {
        self.profiles.put(author.id, Profile { standing: Standing::Bot, ..profile(author, None) });
    }
}

fn profile(user: &User, member: Option<&Member>) -> Profile {
    let name = member.and_then(|member| member.nick.as_deref()).unwrap_or(user.name());
    let standing = match member {
        _ if user.bot == Some(true) => Standing::Bot,
        Some(member) if member.is_guest() => Standing::Guest,
        Some(_) => Standing::Member,
        None => Standing::Outsider,
    };
    Profile { person: Person { id: ids::person(user.id), name: name.to_owned() }, standing }
}

fn gone(user: &protocol::UserId) -> Profile {
    let id = PersonId { platform: Platform::Discord, user: user.clone() };
    Profile { person: Person { id, name: user.to_string() }, standing: Standing::Gone }
}

impl Discord {
    pub async fn me(&self) -> Result<UserId, Fault> {
        let ask = || async { Ok(self.api.get(Route::UserMe).read::<Named<UserId>>().await?.id) };
        self.directory.me.get_or_try_init(ask).await.copied()
    }

    pub async fn profile(&self, user: &protocol::UserId, need: Need) -> Result<Profile, Fault> {
        let Ok(user_id) = ids::parse(user.as_str()) else { return Ok(gone(user)) };
        let look_up = async {
            let mut as_guest = None;
            for &guild in &self.guilds {
                let member = self.member(guild, user_id, need).await?;
                self.directory.members.put((guild, user_id), member.clone());
                let Some(member) = member else { continue };
                match member.user.as_ref().map(|user| profile(user, Some(&member))) {
                    Some(full) if full.standing != Standing::Guest => return Ok(full),
                    guest => as_guest = guest,
                }
            }
            if let Some(guest) = as_guest {
                return Ok(guest);
            }
            let stranger = found(self.api.get(Route::User { user_id }).need(need).read().await)?;
            Ok(stranger.map_or_else(|| gone(user), |stranger| profile(&stranger, None)))
        };
        self.directory.profiles.get_or_fetch(user_id, look_up).await
    }

    pub async fn member(
        &self,
        guild_id: GuildId,
        user_id: UserId,
        need: Need,
    ) -> Result<Option<Arc<Member>>, Fault> {
        found(self.api.get(Route::GuildMember { guild_id, user_id }).need(need).read().await)
    }

    pub async fn guild(&self, guild_id: GuildId) -> Result<Arc<Guild>, Fault> {
        let ask = async { self.api.get(Route::Guild { guild_id }).read().await.map(Arc::new) };
        self.directory.guilds.get_or_fetch(guild_id, ask).await
    }

    /// The role that Discord made for the bot. It has the bot's name, so people pick it by mistake.
    pub async fn own_role(&self, guild: GuildId) -> Result<Option<RoleId>, Fault> {
        let (me, guild) = (self.me().await?, self.guild(guild).await?);
        let mut roles = guild.roles.iter();
        let own = roles.find(|role| role.tags.as_ref().is_some_and(|tags| tags.bot_id == Some(me)));
        Ok(own.map(|role| role.id))
    }

    /// Finds the server and the kind of a place that only the configuration names.
    pub async fn locate(&self, place: &Place) -> Result<Place, Fault> {
        if !place.is_only_named() {
            return Ok(place.clone());
        }
        let channel_id = ids::parse(place.channel.as_str())?;
        let ask = async {
            let channel: Channel = self.api.get(Route::Channel { channel_id }).read().await?;
            Ok::<_, Fault>(
                channel.guild_id.map_or(Site::direct(channel_id), |guild| channel.site(guild)),
            )
        };
        let site = self.directory.sites.get_or_fetch(channel_id, ask).await?;
        if site.guild.is_none() || !self.serves(site.guild) {
            // Clicks there would go unheard.
            return Err(Fault::Invalid(
                Cause::NotInRoom,
                format!("the channel {channel_id} is in no server that discord.guilds lists"),
            ));
        }
        Ok(site.place())
    }

    /// A message names only the channel that it is in, which may be a thread.
    pub async fn site(
        &self,
        guild: Option<GuildId>,
        channel_id: ChannelId,
        need: Need,
    ) -> Result<Site, Fault> {
        let Some(guild) = guild else { return Ok(Site::direct(channel_id)) };
        let ask = async {
            let call = self.api.get(Route::Channel { channel_id }).need(need);
            Ok(call.read::<Channel>().await?.site(guild))
        };
        self.directory.sites.get_or_fetch(channel_id, ask).await
    }
}
