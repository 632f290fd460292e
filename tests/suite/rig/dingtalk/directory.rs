//! The fake DingTalk's directory API: searching the staff by name, one person's details, and departments.

use std::collections::HashMap;

use itertools::Itertools;
use serde_json::{Value, json};

use super::{
    http::{Answer, Refusal},
    people::{display_name, staff_id},
    state::State,
    string,
};

impl State {
    pub fn search_users(&mut self, body: &Value) -> Answer {
        let (wanted, size) = (string(&body["queryWord"]).to_lowercase(), body["size"].as_u64());
        let is_valid = !wanted.is_empty() && body["offset"].is_u64() && size.is_some();
        self.require(is_valid, "parameter.error")?;
        let staff = self.people.difference(&self.outsiders);
        let all = Vec::from_iter(staff.filter(|it| it.contains(&wanted)).sorted());
        let page = Vec::from_iter(all.iter().take(size.unwrap() as usize).map(|it| staff_id(it)));
        Ok(json!({"hasMore": page.len() < all.len(), "totalCount": all.len(), "list": page}))
    }

    /// These calls are outside the monthly quota.
    pub fn look_up(&mut self, path: &str, form: &HashMap<String, String>) -> Answer {
        let permission = if path.contains("/department/") {
            "qyapi_get_department_list"
        } else {
            "qyapi_get_member"
        };
        if self.token.is_none() || self.token.as_ref() != form.get("access_token") {
            return Err(Refusal::Errcode(40014));
        } else if self.faults.lacking_permissions.contains(permission) {
            return Err(Refusal::Errcode(60011));
        }
        let person = || {
            let id = form.get("userid").ok_or(Refusal::Errcode(400_002))?;
            let name = id
                .strip_prefix("staff-")
                .filter(|_| self.dm_of_staff(id).is_some())
                .ok_or(Refusal::Errcode(33012))?;
            if self.former_staff.contains(name) { Err(Refusal::Errcode(60121)) } else { Ok(name) }
        };
        let department = || {
            let number =
                form.get("dept_id").and_then(|id| id.parse::<usize>().ok()?.checked_sub(2));
            number.and_then(|at| self.departments.get(at)).ok_or(Refusal::Errcode(60003))
        };
        let result = match path {
            "/topapi/v2/user/get" => {
                let name = person()?;
                json!({"userid": staff_id(name), "name": display_name(name), "title": self.job_titles.get(name)})
            }
            "/topapi/v2/department/listparentbyuser" => {
                let name = person()?;
                let own = (2..)
                    .zip(&self.departments)
                    .filter(|(_, (_, staff))| staff.iter().any(|it| it == name));
                json!({"parent_list": Value::from_iter(own.map(|(id, _)| json!({"parent_dept_id_list": [id, 1]})))})
            }
            "/topapi/v2/department/get" => json!({"name": department()?.0, "parent_id": 1}),
            "/topapi/v2/department/listsubid" => {
                department().map(|_| json!({"dept_id_list": []}))?
            }
            "/topapi/user/listid" => {
                json!({"userid_list": Value::from_iter(department()?.1.iter().map(|it| staff_id(it)))})
            }
            _ => return Err(Refusal::Errcode(22)),
        };
        Ok(json!({"errcode": 0, "errmsg": "ok", "result": result}))
    }
}
