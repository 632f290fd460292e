//! Who somebody is. Slack allows a hundred look-ups a minute, so answers are kept for a while.

use serde::Deserialize;
use teamhand_protocol::{Person, Profile, Standing, UserId, WorkspaceId, cache::Cache};

use crate::{
    api::{Api, Fault, Method, Patience},
    identity::Identity,
    inbound::person,
};

/// How long somebody who was demoted or removed keeps their standing, at most.
const LIFETIME_SECONDS: u64 = 600;

#[derive(Default)]
pub struct Directory(Cache<UserId, Profile, LIFETIME_SECONDS>);

impl Directory {
    pub async fn profile(
        &self,
        api: &Api,
        me: &Identity,
        user: &UserId,
        patience: Patience,
    ) -> Result<Profile, Fault> {
        self.0.get_or_fetch(user.clone(), look_up(api, me, user, patience)).await
    }
}

async fn look_up(
    api: &Api,
    me: &Identity,
    user: &UserId,
    patience: Patience,
) -> Result<Profile, Fault> {
    #[derive(Deserialize)]
    struct Answer {
        user: Account,
    }
    let profile = |name: Option<&str>, standing| Profile {
        person: Person { id: person(user.as_str()), name: name.unwrap_or(user.as_str()).into() },
        standing,
    };
    // `users.info` knows no bot ids, and takes Slackbot for a person.
    if user.as_str().starts_with('B') || user.as_str() == "USLACKBOT" {
        return Ok(profile(None, Standing::Bot));
    }
    match api.get(Method::UserInfo, &[("user", Some(user.as_str()))], patience).await {
        Ok(Answer { user }) => Ok(profile(user.name(), user.standing(me))),
        Err(fault) if fault.is(&["user_not_found", "user_not_visible"]) => {
            Ok(profile(None, Standing::Gone))
        }
        Err(fault) => Err(fault),
    }
}

#[derive(Deserialize)]
struct Account {
    team_id: Option<WorkspaceId>,
    name: Option<String>,
    profile: Option<Names>,
    deleted: Option<bool>,
    is_bot: Option<bool>,
    is_stranger: Option<bool>,
    is_restricted: Option<bool>,
    is_ultra_restricted: Option<bool>,
    enterprise_user: Option<GridAccount>,
}

#[derive(Deserialize)]
struct Names {
    display_name: Option<String>,
    real_name: Option<String>,
}

#[derive(Deserialize)]
struct GridAccount {
    enterprise_id: Option<String>,
}

impl Account {
    fn name(&self) -> Option<&str> {
        let chosen = self.profile.iter().flat_map(|names| [&names.display_name, &names.real_name]);
        chosen.chain([&self.name]).flatten().map(|name| name.trim()).find(|name| !name.is_empty())
    }

    fn standing(&self, me: &Identity) -> Standing {
        let is = |flag: Option<bool>| flag == Some(true);
        // On Enterprise Grid a colleague's `team_id` can name any workspace of the organisation.
        let grid = self.enterprise_user.as_ref().and_then(|grid| grid.enterprise_id.as_ref());
        let is_ours = self.team_id.as_ref() == Some(&me.team)
            || (grid.is_some() && grid == me.enterprise.as_ref());
        if is(self.deleted) {
            Standing::Gone
        } else if is(self.is_bot) {
            Standing::Bot
        } else if is(self.is_stranger) || !is_ours {
            Standing::Outsider
        } else if is(self.is_restricted) || is(self.is_ultra_restricted) {
            Standing::Guest
        } else {
            Standing::Member
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn standing(our_grid: Option<&str>, account: Value) -> Standing {
        let me = Identity { enterprise: our_grid.map(Into::into), ..crate::inbound::tests::me() };
        serde_json::from_value::<Account>(account).unwrap().standing(&me)
    }

    #[test]
    fn another_workspace_counts_only_within_our_own_grid() {
        let from = |grid| json!({"team_id": "T2", "enterprise_user": {"enterprise_id": grid}});
        assert_eq!(standing(Some("E1"), from("E1")), Standing::Member);
        assert_eq!(standing(Some("E1"), from("E2")), Standing::Outsider);
        assert_eq!(standing(None, json!({"team_id": "T2"})), Standing::Outsider);
        assert_eq!(standing(None, json!({})), Standing::Outsider);
    }

    #[test]
    fn a_single_channel_guest_is_a_guest() {
        let account = json!({"team_id": "T1", "is_ultra_restricted": true});
        assert_eq!(standing(None, account), Standing::Guest);
    }
}
