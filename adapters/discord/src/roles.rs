//! Finds out who has which role in the listed servers, and who has left them all.

use serenity::{
    all::{Member, RoleId},
    http::Route,
};
use teamhand_kit::{Result, none_if_code};
use teamhand_protocol::{self as protocol, DirectoryGroup, Freshness};

use crate::{
    PLATFORM,
    api::{code, none_if_refused},
    directory::Directory,
    ids,
};

/// Discord's largest page of members.
const MEMBERS_PER_PAGE: usize = 1_000;
const MAX_PAGES: usize = 10;

pub async fn of(
    directory: &Directory,
    user: &protocol::UserId,
    freshness: Freshness,
) -> Result<Vec<DirectoryGroup>> {
    let (user, mut groups) = (ids::parse(user.as_str())?, Vec::new());
    for &guild in &directory.listed_guilds {
        if freshness == Freshness::Now {
            directory.members.remove(&(guild, user));
        }
        let member = directory.member(guild, user).await?;
        let roles = member.iter().flat_map(|member| &member.roles);
        groups.extend(roles.map(|role| DirectoryGroup {
            platform: PLATFORM,
            id: format!("{}{role}", ids::ROLE_PREFIX),
        }));
    }
    Ok(groups)
}

/// A role's holders. Discord lists members only to a bot that has the Server Members Intent.
pub async fn holders(directory: &Directory, role: RoleId) -> Result<Vec<protocol::UserId>> {
    let mut holders = Vec::new();
    for &guild_id in &directory.listed_guilds {
        if !directory.guild(guild_id).await?.roles.contains_key(&role) {
            continue;
        }
        let mut after = 0;
        for _ in 0..MAX_PAGES {
            let call = directory.api.get(Route::GuildMembers { guild_id }).query("after", after);
            let page = call.query("limit", MEMBERS_PER_PAGE).read::<Vec<Member>>().await;
            let page = none_if_refused(page)?.unwrap_or_default();
            let having = page.iter().filter(|member| member.roles.contains(&role));
            holders.extend(having.map(|member| ids::person(member.user.id).user));
            let Some(last) = page.get(MEMBERS_PER_PAGE - 1) else { break };
            after = last.user.id.get();
        }
    }
    Ok(holders)
}

/// Any other refusal is an error, since it may mean that the bot has lost the server.
pub async fn has_left(directory: &Directory, user: &protocol::UserId) -> Result<bool> {
    let user_id = ids::parse(user.as_str())?;
    for &guild_id in &directory.listed_guilds {
        // Nearly everybody is still there, which the cache can say.
        if directory.member(guild_id, user_id).await?.is_some() {
            return Ok(false);
        }
        let member =
            directory.api.get(Route::GuildMember { guild_id, user_id }).read::<Member>().await;
        if none_if_code(&[code::UNKNOWN_MEMBER, code::UNKNOWN_USER], member)?.is_some() {
            return Ok(false);
        }
    }
    Ok(true)
}
