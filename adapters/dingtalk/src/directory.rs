//! Knows the names of people and groups. Messages tell most of them. For the rest it asks the
//! organisation's directory, if the app has the optional permissions for that.

use std::time::Duration;

use futures::future::join_all;
use serde_json::{Value, json};
use teamhand_kit::{ApiError, Cache, Result, none_if_code};
use teamhand_protocol::{ChannelId, Membership, Person, Profile, UserId};
use tokio::time::timeout;
use tracing::{debug, warn};

use crate::{
    api::{Api, Method},
    ids,
};

const YEAR_SECONDS: u64 = 365 * 86_400;
/// A name is not worth a longer wait, since the staff id can stand in for it.
const LOOKUP_TIMEOUT: Duration = Duration::from_secs(2);
const MAX_MATCHES: usize = 10;
const NO_SUCH_USER: &str = "60121";

#[derive(Default)]
pub struct Directory {
    /// The name under which each person last wrote.
    pub names: Cache<UserId, String, YEAR_SECONDS>,
    /// Groups' titles, which only messages tell.
    pub titles: Cache<ChannelId, String, YEAR_SECONDS>,
    entries: Cache<UserId, Entry, 600>,
    /// The methods that the app was not allowed to call, which are not tried again for a while.
    denied: Cache<Method, (), 600>,
}

/// What the directory says of a member of staff. It is empty for somebody whom the app cannot see.
#[derive(Clone, Default)]
struct Entry {
    name: Option<String>,
    job_title: Option<String>,
}

impl Directory {
    /// It makes no call for somebody who has written. The id alone says whether they are staff.
    pub async fn profile(&self, api: &Api, user: &UserId) -> Profile {
        let entry = match self.names.get(user) {
            Some(_) => Entry::default(),
            None => self.entry(api, user).await,
        };
        self.profile_from(user, entry)
    }

    /// None if the app may not search, or its quota is spent. Each search is one metered call.
    pub async fn find_people(&self, api: &Api, name: &str) -> Result<Option<Vec<Profile>>> {
        let query = json!({"queryWord": name, "offset": 0, "size": MAX_MATCHES});
        let found = match self
            .if_allowed(Method::SEARCH_USERS, api.call(Method::SEARCH_USERS, &query))
            .await
        {
            Ok(Some(found)) => found,
            Ok(None) | Err(ApiError::QuotaSpent(..)) => return Ok(None),
            Err(error) => return Err(error),
        };
        let ids = found["list"].as_array().into_iter().flatten().take(MAX_MATCHES);
        let users = Vec::from_iter(ids.filter_map(|id| ids::user(id.as_str(), "")));
        let entries = join_all(users.iter().map(|user| self.entry(api, user))).await;
        Ok(Some(users.iter().zip(entries).map(|(user, it)| self.profile_from(user, it)).collect()))
    }

    /// Somebody whom the app may merely not see gets another error code.
    pub async fn has_left(&self, api: &Api, user: &UserId) -> Result<bool> {
        let Some(staff_id) = ids::staff_id(user) else { return Ok(false) };
        let found =
            self.if_allowed(Method::GET_USER, api.look_up(Method::GET_USER, ("userid", staff_id)));
        Ok(none_if_code(&[NO_SUCH_USER], found.await)?.is_none())
    }

    fn profile_from(&self, user: &UserId, Entry { name, job_title }: Entry) -> Profile {
        let name = self.names.get(user).or(name).unwrap_or_else(|| user.to_string());
        Profile {
            person: Person { id: ids::person(user.clone()), name },
            membership: ids::staff_id(user).map_or(Membership::Outsider, |_| Membership::Member),
            time_zone: None,
            details: Vec::from_iter(job_title),
        }
    }

    async fn entry(&self, api: &Api, user: &UserId) -> Entry {
        let Some(staff_id) = ids::staff_id(user) else { return Entry::default() };
        let fetch = async {
            let found = match self
                .if_allowed(Method::GET_USER, api.look_up(Method::GET_USER, ("userid", staff_id)))
                .await
            {
                Ok(found) => found.unwrap_or_default(),
                Err(error) if error.is_permanent() => Value::Null,
                Err(error) => return Err(error),
            };
            let field = |name| found[name].as_str().filter(|it| !it.is_empty()).map(str::to_owned);
            Ok(Entry { name: field("name"), job_title: field("title") })
        };
        match timeout(LOOKUP_TIMEOUT, self.entries.get_or_fetch(user.clone(), fetch)).await {
            Ok(found) => {
                found.inspect_err(|cause| debug!(%cause, "A name is not known")).unwrap_or_default()
            }
            Err(_) => Entry::default(),
        }
    }

    /// Makes the call, unless the app is known to lack the permission for it.
    async fn if_allowed(
        &self,
        method: Method,
        call: impl Future<Output = Result<Value>>,
    ) -> Result<Option<Value>> {
        if self.denied.get(&method).is_some() {
            return Ok(None);
        }
        match call.await {
            Err(ApiError::Denied(cause)) => {
                warn!("Only people who have written to the robot are known by name: {cause}");
                self.denied.insert(method, ());
                Ok(None)
            }
            outcome => outcome.map(Some),
        }
    }
}
