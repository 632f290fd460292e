//! Looks up people in Slack. It allows a hundred look-ups of one person a minute,
//! and twenty pages of everybody, so results are cached.

mod account;
mod groups;
mod roster;

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use futures::future::join_all;
use teamhand_kit::{Cache, Result, WaitPolicy};
use teamhand_protocol::{Profile, UserId};

pub use self::{
    account::{Account, Reach},
    groups::UserGroups,
    roster::Roster,
};
use crate::api::{Api, wait};

/// Up to this many people are looked up one by one. For more, listing everybody is cheaper.
pub const MAX_SINGLE_LOOKUPS: usize = 15;

/// Without an event, a change takes ten minutes at most to be noticed.
pub struct Directory {
    api: Arc<Api>,
    accounts: Cache<UserId, Arc<Account>, 600>,
    roster: Cache<(), Arc<Roster>, 600>,
    pub groups: UserGroups,
}

impl Directory {
    pub fn new(api: Arc<Api>) -> Self {
        let (accounts, roster) = Default::default();
        Self { groups: UserGroups::new(api.clone()), api, accounts, roster }
    }

    pub async fn account(&self, user: &UserId, wait: WaitPolicy) -> Result<Arc<Account>> {
        self.accounts.get_or_fetch(user.clone(), Account::fetch(&self.api, user, wait)).await
    }

    /// Drops what is cached of somebody who has changed. Returns the account as it was, if known.
    pub fn forget(&self, changed: &Account) -> Option<Arc<Account>> {
        let (cached, roster) = (self.accounts.get(changed.id()), self.roster.get(&()));
        let listed = roster.and_then(|roster| roster.get(changed.id()));
        self.accounts.remove(changed.id());
        if listed.as_deref() != Some(changed) {
            self.roster.remove(&());
        }
        cached.or(listed)
    }

    /// Each user's name, or why it is not known. Single look-ups spend only spare rate limit, since
    /// access checks need it more.
    pub async fn names(
        &self,
        users: HashSet<UserId>,
        wait: WaitPolicy,
    ) -> HashMap<UserId, Result<String>> {
        let uncached = users.iter().filter(|user| self.accounts.get(user).is_none()).count();
        let roster = match uncached > MAX_SINGLE_LOOKUPS {
            true => self.roster(wait).await.ok(),
            false => self.roster.get(&()),
        };
        let roster = roster.as_deref();
        let name = |user: UserId| async move {
            let account = match roster.and_then(|roster| roster.get(&user)) {
                Some(account) => Ok(account),
                None => self.account(&user, wait::IF_SPARE).await,
            };
            (user, account.map(|account| account.profile.person.name.clone()))
        };
        join_all(users.into_iter().map(name)).await.into_iter().collect()
    }

    /// None if there is no match among those who could be listed, and there are more.
    pub async fn find_people(&self, name: &str) -> Result<Option<Vec<Profile>>> {
        let roster = self.roster(wait::READING).await?;
        Ok(Some(roster.search(name)).filter(|found| roster.is_complete || !found.is_empty()))
    }

    async fn roster(&self, wait: WaitPolicy) -> Result<Arc<Roster>> {
        self.roster.get_or_fetch((), Roster::fetch(&self.api, wait)).await
    }
}
