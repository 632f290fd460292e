//! A person's own things as cards, for the console to show them in private.

use std::time::Duration;

use rust_i18n::t;
use teamhand_protocol::{Button, ButtonStyle, Card, Destination, Person, Place, RoomKind, Row};

use super::{Audience, Door};
use crate::{
    console::sign_in_link,
    memory, schedules,
    store::{Outgoing, Tx},
};

const MOST_REQUESTS: usize = 200;
/// A decided request keeps its place this long, so that the next one does not move under the pointer.
const DECIDED_REQUESTS_STAY: Duration = Duration::from_secs(600);

#[derive(Clone, Copy)]
pub enum Belongings {
    /// Those that they made or may decide.
    Approvals,
    Memory,
    Skills,
    Schedules,
    Accounts,
}

impl Door {
    pub async fn belongings(
        &self,
        which: Belongings,
        by: &Person,
        place: &Place,
    ) -> anyhow::Result<Vec<Card>> {
        let tx = &mut self.store.begin().await?;
        Ok(match which {
            Belongings::Approvals => {
                let closed_within = Some(DECIDED_REQUESTS_STAY);
                let all = tx.approvals_concerning(&by.id, closed_within, MOST_REQUESTS).await?;
                all.iter().map(|approval| approval.whole_card_for(&by.id)).collect()
            }
            Belongings::Memory => {
                let audience = Audience::in_private(tx, &by.id, place).await?;
                memory::items(tx, &audience)
                    .await?
                    .into_iter()
                    .map(memory::Item::into_card)
                    .collect()
            }
            Belongings::Skills => self.own_skill_cards(tx, by, place).await?,
            Belongings::Schedules => {
                tx.schedules_of(&by.id).await?.iter().map(schedules::Schedule::card).collect()
            }
            Belongings::Accounts => {
                let accounts = tx.accounts_of(&by.id).await?;
                let unlink = (accounts.len() > 1).then(|| Button {
                    label: t!("button.unlink").into(),
                    value: "link:unlink".into(),
                    style: ButtonStyle::Danger,
                    typed: "!unlink".into(),
                });
                let rows = accounts.iter().map(|it| Row::text(it.to_string())).collect();
                vec![Card { title: by.name.clone(), rows, buttons: unlink.into_iter().collect() }]
            }
        })
    }

    /// `!console`. Gives a word for the person alone, if there is one.
    pub(super) async fn send_console_link(
        &self,
        tx: &mut Tx<'_>,
        by: &Person,
        place: &Place,
    ) -> anyhow::Result<Option<String>> {
        let link = sign_in_link(&self.public_url, &tx.issue_link(&by.id, Some(&by.id)).await?);
        let notice = t!("gateway.console_link", link = link).into();
        tx.post(&by.id, place, &Outgoing::secret(Destination::private(&by.id, place), notice))
            .await?;
        Ok((place.kind != RoomKind::Direct).then(|| t!("gateway.link_by_dm").into()))
    }
}
