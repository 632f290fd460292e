//! Reads a person's approval requests, memory, skills, schedules or linked accounts from the store,
//! as cards (messages with buttons) for the console to show them in private.

use std::time::Duration;

use teamhand_protocol::{Card, Person, Place};

use super::Console;
use crate::{
    engine::approvals,
    features::{
        accounts::accounts_card,
        memory::{self, ListItem},
        schedules::{self, Schedule},
    },
    store::Audience,
};

const MAX_REQUESTS: usize = 200;

/// A decided request stays listed this long, so that the next one does not move under the pointer.
const DECIDED_REQUEST_TTL: Duration = Duration::from_secs(600);

#[derive(Clone, Copy)]
pub enum UserResources {
    /// The approval requests that the person made or may decide.
    Approvals,
    Memory,
    Skills,
    Schedules,
    Accounts,
}

impl UserResources {
    pub async fn cards(
        self,
        console: &Console,
        by: &Person,
        place: &Place,
    ) -> anyhow::Result<Vec<Card>> {
        let tx = &mut console.store.begin().await?;
        Ok(match self {
            Self::Approvals => {
                let all = approvals::approvals_for_participant(
                    tx,
                    &by.id,
                    Some(DECIDED_REQUEST_TTL),
                    MAX_REQUESTS,
                )
                .await?;
                all.iter().map(|approval| approval.full_card_for(&by.id)).collect()
            }
            Self::Memory => {
                let audience = Audience::in_private(tx, &by.id, place).await?;
                memory::items(tx, &audience).await?.into_iter().map(ListItem::into_card).collect()
            }
            Self::Skills => console.skills.own_skill_cards(tx, by, place).await?,
            Self::Schedules => {
                schedules::schedules_of(tx, &by.id).await?.iter().map(Schedule::card).collect()
            }
            Self::Accounts => vec![accounts_card(tx, by).await?],
        })
    }
}
