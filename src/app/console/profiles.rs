//! Keeps what a platform last said of each signed-in person, with their sessions. While the platform
//! does not answer, that stands in for it, so the console goes on working.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use teamhand_protocol::{Membership, Person, PersonId, Profile};

use crate::store::{Sql, Store, millis};

/// An older profile is not trusted, since its person may have left meanwhile.
const MAX_AGE: Duration = Duration::from_secs(86_400);
/// An unchanged profile is written again after this long.
const RENEWAL: Duration = Duration::from_secs(600);

#[derive(Serialize, Deserialize)]
#[serde(remote = "Membership", rename_all = "snake_case")]
enum StoredMembership {
    Member,
    Guest,
    Outsider,
    Bot,
    Gone,
}

#[derive(Serialize, Deserialize)]
struct StoredProfile {
    name: String,
    #[serde(with = "StoredMembership")]
    membership: Membership,
    time_zone: Option<String>,
}

/// Stores a profile that the platform has just given. Mostly it only reads.
pub async fn record(store: &Store, profile: &Profile) -> anyhow::Result<()> {
    let Profile { person: Person { id, name }, membership, time_zone, .. } = profile.clone();
    let stored = StoredProfile { name, membership, time_zone };
    let outdated = Sql::read(
        "SELECT 1 FROM console_sessions WHERE owner = $1 AND (profile_at < NOW_MS - $3 OR profile <> $2) LIMIT 1",
    );
    if outdated.text(&id).json(&stored)?.int(millis(RENEWAL)).row(store.on()).await?.is_some() {
        let update = Sql::write(
            "UPDATE console_sessions SET profile = $2, profile_at = NOW_MS WHERE owner = $1",
        );
        update.text(&id).json(&stored)?.run(store.on()).await?;
    }
    Ok(())
}

pub async fn last_known(store: &Store, id: &PersonId) -> anyhow::Result<Option<Profile>> {
    let select = Sql::read(
        "SELECT profile FROM console_sessions WHERE owner = $1 AND profile_at > NOW_MS - $2 ORDER BY profile_at DESC LIMIT 1",
    );
    let Some(row) = select.text(id).int(millis(MAX_AGE)).row(store.on()).await? else {
        return Ok(None);
    };
    let StoredProfile { name, membership, time_zone } = row.json("profile")?;
    Ok(Some(Profile { time_zone, ..Profile::new(Person { id: id.clone(), name }, membership) }))
}
