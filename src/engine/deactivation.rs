//! Takes away what acts for somebody who has left the organisation: their sign-ins, and whatever
//! features keep for them, such as console sessions and schedules. It erases nothing that they wrote.

use std::time::Duration;

use itertools::Itertools;
use rand::seq::SliceRandom;
use teamhand_protocol::{Membership, PersonId, Platform};
use tokio::time::sleep;

use crate::{
    engine::{access::AccessConfig, directory::Directories, feature::Features},
    store::{AuditAction, Sql, Store, audit, erasure},
};
/// The pause between two look-ups of the hourly check, which leaves the rate limit to people.
const LOOKUP_INTERVAL: Duration = Duration::from_secs(3);
const SIGN_INS: [&str; 2] =
    ["DELETE FROM mcp_accounts WHERE owner = $1", "DELETE FROM mcp_sign_ins WHERE owner = $1"];

pub struct Deactivation<'a> {
    pub store: &'a Store,
    pub features: &'a Features,
    pub access: &'a AccessConfig,
    pub directories: Directories<'a>,
}

impl Deactivation<'_> {
    /// Acts only if the directory says outright that the person has left, since it cannot be undone.
    pub async fn check(&self, person: &PersonId) -> anyhow::Result<()> {
        let Some(adapter) = self.directories.adapter(person.platform) else { return Ok(()) };
        if !adapter.has_left(&person.user).await? {
            return Ok(());
        }
        // Somebody who is outside the organisation may still be admitted.
        if adapter.profile(person).await.is_ok_and(|it| {
            it.membership != Membership::Member && self.access.admit_person(&it).is_ok()
        }) {
            return Ok(());
        }
        let mut tx = self.store.begin().await?;
        let mut rows = erasure::delete_rows(&mut tx, &SIGN_INS, person).await?;
        for feature in self.features.iter() {
            rows += feature.revoke(&mut tx, person).await?;
        }
        if rows > 0 {
            let action = AuditAction {
                act: "person_deactivated",
                by: None,
                on: "store",
                whose: Some(person),
                run: None,
            };
            audit::audit_action(&mut tx, action).await?;
        }
        tx.commit().await
    }

    /// Checks everybody who has something to lose, since not every platform reports who leaves. The
    /// order is random, so that restarts leave nobody out for good.
    pub async fn check_everybody(&self) -> anyhow::Result<()> {
        let mut people = owners_in(self.store, "SELECT DISTINCT owner FROM mcp_accounts").await?;
        for feature in self.features.iter() {
            people.extend(feature.holders(self.store).await?);
        }
        let is_in_chat = |person: &PersonId| matches!(person.platform, Platform::Chat(_));
        let mut people = people.into_iter().filter(is_in_chat).unique().collect_vec();
        people.shuffle(&mut rand::rng());
        for person in people {
            if let Err(error) = self.check(&person).await {
                tracing::warn!("cannot tell whether {person} has left: {error:#}");
            }
            sleep(LOOKUP_INTERVAL).await;
        }
        Ok(())
    }
}

/// The people in the column `owner` of a query's rows.
pub async fn owners_in(store: &Store, query: &'static str) -> anyhow::Result<Vec<PersonId>> {
    Sql::read(query)
        .lengthy()
        .rows(store.on())
        .await?
        .iter()
        .map(|row| row.person("owner"))
        .collect()
}
