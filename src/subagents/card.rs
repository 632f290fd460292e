//! The one live card of a fan-out.

use rust_i18n::t;
use teamhand_protocol::{Button, ButtonStyle, Card, Content, Destination, Row};

use super::{FanOutId, Move, State, Subagent, definition::GENERAL};
use crate::{
    store::{Outgoing, Tx},
    text::one_line,
};

/// Brings the card up to date, in the transaction that changed what it shows.
pub async fn redraw(tx: &mut Tx<'_>, id: &FanOutId) -> anyhow::Result<()> {
    let subagents = tx.subagents(id).await?;
    let Some(Subagent { session, .. }) = subagents.first() else { return Ok(()) };
    let rows = subagents.iter().flat_map(|subagent| {
        let buttons = subagent.moves().into_iter().map(|it| subagent.button(id, it));
        let line = format!("{}\n{}", subagent.heading(), one_line(&subagent.goal, 100));
        [Row::text(line), Row::Buttons(buttons.collect())]
    });
    let card =
        Card { title: t!("subagents.title").into(), rows: rows.collect(), buttons: Vec::new() };
    let card = Outgoing::new(Destination::Place(session.place.clone()), Content::Card(card));
    tx.post(&session.owner, &session.place, &card.in_live_slot(format!("subagents/{id}"))).await
}

impl Subagent {
    pub(super) fn heading(&self) -> String {
        let (state, mark) = (t!(format!("subagents.{}", self.state.as_str())), self.mark());
        let mut parts = Vec::from_iter((self.agent() != GENERAL).then(|| self.agent().to_owned()));
        parts.push(format!("{mark} {state}"));
        parts.push(
            t!("subagents.seconds", count = self.report.effort.worked_ms.div_ceil(1000)).into(),
        );
        format!("{}. {}", self.number, parts.join(" · "))
    }

    fn mark(&self) -> char {
        match self.state {
            State::Queued | State::Waiting => '○',
            State::Running => '▸',
            State::Done => '✓',
            State::Failed | State::Cancelled => '✕',
        }
    }

    pub(super) fn moves(&self) -> Vec<Move> {
        match self.state {
            State::Queued | State::Running | State::Waiting => vec![Move::View, Move::Cancel],
            State::Failed | State::Cancelled => vec![Move::View, Move::Retry],
            State::Done => vec![Move::View],
        }
    }

    fn button(&self, id: &FanOutId, chosen: Move) -> Button {
        let (name, number, round) = (chosen.as_str(), self.number, self.report.round);
        Button {
            label: t!(format!("button.{name}")).into(),
            value: format!("{name}:{id}:{number}:{round}"),
            style: ButtonStyle::Plain,
            typed: format!("!{name} {id} {number}"),
        }
    }
}
