//! The daily budgets of rooms and watches. They count only while one is set, and reserve nothing, so
//! the calls that are under way when one runs out can exceed it.

use teamhand_protocol::Place;

use super::{Amount, Budgets, NonZeroU64, Spend, spending};
use crate::{
    domain::{Budget, Unattended, WatchLimits},
    store::{Sql, Tx},
};

#[derive(Clone, Debug)]
pub struct DailyCap {
    budget: Budget,
    /// What its spending is stored under.
    key: String,
    tokens: NonZeroU64,
}

impl DailyCap {
    /// The caps on work in a place whose room has that budget.
    pub fn all(
        place: &Place,
        of_room: Option<NonZeroU64>,
        unattended: Option<&Unattended>,
    ) -> Vec<Self> {
        let room = of_room.map(|tokens| Self {
            budget: Budget::Room,
            key: format!("room/{}", place.channel_room()),
            tokens,
        });
        let watch =
            unattended.and_then(|it| Some(Self::of_watch(it.trigger.name(), it.watch.as_ref()?)));
        room.into_iter().chain(watch).collect()
    }

    pub fn of_watch(id: &str, limits: &WatchLimits) -> Self {
        Self { budget: Budget::Watch, key: format!("watch/{id}"), tokens: limits.tokens_per_day }
    }
}

pub async fn charge_caps(
    tx: &mut Tx<'_>,
    budgets: &Budgets,
    caps: &[DailyCap],
    spend: &Spend,
) -> anyhow::Result<()> {
    for cap in caps {
        spending::add_to(tx, &cap.key, &budgets.period(cap.budget), Amount::of(&spend.usage))
            .await?;
    }
    Ok(())
}

/// The first of the caps that is used up today.
pub async fn spent_cap(
    tx: &mut Tx<'_>,
    budgets: &Budgets,
    caps: &[DailyCap],
) -> anyhow::Result<Option<Budget>> {
    for DailyCap { budget, key, tokens } in caps {
        let select =
            Sql::read("SELECT 1 FROM spending WHERE period = $1 AND owner = $2 AND tokens >= $3");
        let select = select
            .text(budgets.period(*budget))
            .text(key)
            .int(i64::try_from(tokens.get()).unwrap_or(i64::MAX));
        if select.row(tx.on()).await?.is_some() {
            return Ok(Some(*budget));
        }
    }
    Ok(None)
}
