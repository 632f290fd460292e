//! Looks up departments in the organisation's directory. A department includes those below it.

use serde_json::Value;
use teamhand_kit::{Cache, Result};
use teamhand_protocol::{DirectoryGroup, Freshness, UserId};

use crate::{
    PLATFORM,
    api::{Api, Method},
    ids,
};

const PREFIX: &str = "department/";
/// Each takes two calls to list.
const MAX_LISTED_DEPARTMENTS: usize = 20;

#[derive(Default)]
pub struct Departments {
    of_users: Cache<UserId, Vec<DirectoryGroup>, 60>,
    names: Cache<String, Option<String>, 600>,
}

impl Departments {
    pub async fn of(
        &self,
        api: &Api,
        user: &UserId,
        freshness: Freshness,
    ) -> Result<Vec<DirectoryGroup>> {
        let Some(staff_id) = ids::staff_id(user) else { return Ok(Vec::new()) };
        if freshness == Freshness::Now {
            self.of_users.remove(user);
        }
        let fetch = async {
            let found = api.look_up(Method::DEPARTMENTS_OF_USER, ("userid", staff_id)).await?;
            let ids =
                items(&found["parent_list"]).flat_map(|path| items(&path["parent_dept_id_list"]));
            Ok(ids
                .map(|id| DirectoryGroup { platform: PLATFORM, id: format!("{PREFIX}{id}") })
                .collect())
        };
        self.of_users.get_or_fetch(user.clone(), fetch).await
    }

    pub async fn name(&self, api: &Api, id: &str) -> Option<String> {
        let fetch = async {
            let found = api
                .look_up(Method::GET_DEPARTMENT, ("dept_id", id.trim_start_matches(PREFIX)))
                .await;
            found.map(|found| found["name"].as_str().map(String::from))
        };
        self.names.get_or_fetch(id.into(), fetch).await.ok()?
    }
}

/// The department's own staff first, and then that of the departments below it.
pub async fn members(api: &Api, id: &str) -> Result<Vec<UserId>> {
    let (mut departments, mut members) =
        (vec![id.trim_start_matches(PREFIX).to_owned()], Vec::new());
    for nth in 0..MAX_LISTED_DEPARTMENTS {
        let Some(id) = departments.get(nth) else { break };
        let staff = api.look_up(Method::DEPARTMENT_MEMBERS, ("dept_id", id)).await?;
        members.extend(items(&staff["userid_list"]).filter_map(|id| ids::user(id.as_str(), "")));
        let below = api.look_up(Method::SUB_DEPARTMENTS, ("dept_id", id)).await?;
        departments.extend(items(&below["dept_id_list"]).map(Value::to_string));
    }
    Ok(members)
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}
