//! Fetches Slack's user groups with their members, all in one call.

use std::sync::Arc;

use serde::Deserialize;
use teamhand_kit::{ApiError, Cache, Result};
use teamhand_protocol::{Cause, DirectoryGroup, Freshness, UserId};
use tracing::warn;

use crate::{
    PLATFORM,
    api::{Api, Method, wait},
};

const PREFIX: &str = "group/";

pub struct UserGroups {
    api: Arc<Api>,
    /// It holds None after a refusal, as for a missing scope or on a free plan.
    cache: Cache<(), Option<Arc<[Group]>>, 60>,
}

#[derive(Deserialize)]
struct Group {
    id: String,
    handle: Option<String>,
    #[serde(default)]
    users: Vec<UserId>,
}

impl UserGroups {
    pub fn new(api: Arc<Api>) -> Self {
        Self { api, cache: Cache::default() }
    }

    pub async fn of(&self, user: &UserId, freshness: Freshness) -> Result<Vec<DirectoryGroup>> {
        let all = self.all(freshness).await?;
        let own = all.iter().filter(|group| group.users.contains(user));
        Ok(own
            .map(|it| DirectoryGroup { platform: PLATFORM, id: format!("{PREFIX}{}", it.id) })
            .collect())
    }

    pub async fn members(&self, id: &str) -> Result<Vec<UserId>> {
        Ok(find(&self.all(Freshness::WithinAMinute).await?, id)
            .map(|group| group.users.clone())
            .unwrap_or_default())
    }

    pub async fn handle(&self, id: &str) -> Option<String> {
        find(&self.all(Freshness::WithinAMinute).await.ok()?, id)?.handle.clone()
    }

    pub fn forget(&self) {
        self.cache.remove(&());
    }

    /// A fresh fetch that fails leaves the cache as it is, for those who need no fresh answer.
    async fn all(&self, freshness: Freshness) -> Result<Arc<[Group]>> {
        #[derive(Deserialize)]
        struct Response {
            usergroups: Vec<Group>,
        }
        let fetch = async {
            let query = [("include_users", Some("true"))];
            match self.api.get(Method::USER_GROUPS, &query, wait::BRIEF).await {
                Ok(Response { usergroups }) => Ok(Some(usergroups.into())),
                Err(cause) if cause.is_permanent() => {
                    warn!(%cause, "Slack does not list its user groups");
                    Ok(None)
                }
                Err(error) => Err(error),
            }
        };
        let listed = match freshness {
            Freshness::WithinAMinute => self.cache.get_or_fetch((), fetch).await?,
            Freshness::Now => {
                fetch.await.inspect(|listed| self.cache.insert((), listed.clone()))?
            }
        };
        listed.ok_or_else(|| ApiError::invalid(Cause::Other, "Slack does not list its user groups"))
    }
}

fn find<'g>(groups: &'g [Group], id: &str) -> Option<&'g Group> {
    groups.iter().find(|group| group.id == id.trim_start_matches(PREFIX))
}
