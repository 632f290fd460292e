//! Builds the chat card that shows the state of a fan-out (the subagents that one call started),
//! and queues it for posting.

use rust_i18n::t;
use teamhand_protocol::{Button, ButtonStyle, Card, Content, Destination, Row};
use teamhand_text::one_line;

use super::storage;
use crate::{
    domain::{ButtonValue, DEFAULT_SUBAGENT, FanOutId, Subagent, SubagentState},
    store::{Outgoing, Tx, outbox},
};

/// Brings the card up to date, in the transaction that changed what it shows.
pub async fn redraw(tx: &mut Tx<'_>, id: &FanOutId) -> anyhow::Result<()> {
    let subagents = storage::subagents(tx, id).await?;
    let Some(Subagent { session, .. }) = subagents.first() else { return Ok(()) };
    let rows = subagents.iter().flat_map(|subagent| {
        let buttons = subagent.actions().into_iter().map(|it| subagent.button(id, it));
        let line = format!("{}\n{}", subagent.heading(), one_line(&subagent.goal, 100));
        [Row::text(line), Row::Buttons(buttons.collect())]
    });
    let card =
        Card { title: t!("subagents.title").into(), rows: rows.collect(), buttons: Vec::new() };
    let card = Outgoing::new(Destination::Place(session.place.clone()), Content::Card(card));
    outbox::post(tx, &session.owner, &session.place, &card.in_live_slot(format!("subagents/{id}")))
        .await
}

impl Subagent {
    pub fn heading(&self) -> String {
        let mark = match self.state {
            SubagentState::Queued | SubagentState::Waiting => '○',
            SubagentState::Running => '▸',
            SubagentState::Done => '✓',
            SubagentState::Failed | SubagentState::Cancelled => '✕',
        };
        let name = match self.agent() {
            DEFAULT_SUBAGENT => String::new(),
            name => format!("{name} · "),
        };
        let state = t!(format!("subagents.{}", self.state.as_str()));
        // Time is counted as each step ends, so there is none to show during the first.
        let time = match self.report.effort.worked_ms.div_ceil(1000) {
            0 => String::new(),
            count => format!(" · {}", t!("subagents.seconds", count = count)),
        };
        format!("{}. {name}{mark} {state}{time}", self.number)
    }

    /// What the person can do with it now.
    pub fn actions(&self) -> Vec<SubagentAction> {
        use SubagentAction::{Cancel, Retry, View};
        match self.state {
            SubagentState::Queued | SubagentState::Running | SubagentState::Waiting => {
                vec![View, Cancel]
            }
            SubagentState::Failed | SubagentState::Cancelled => vec![View, Retry],
            SubagentState::Done => vec![View],
        }
    }

    fn button(&self, id: &FanOutId, chosen: SubagentAction) -> Button {
        let (name, number, round) = (<&str>::from(chosen), self.number, self.report.round);
        Button {
            label: t!(format!("button.{name}")).into(),
            value: ButtonValue::Subagent { verb: name.into(), fan_out: id.clone(), number, round }
                .to_string(),
            style: ButtonStyle::Plain,
            typed: format!("!{name} {id} {number}"),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::EnumString, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum SubagentAction {
    View,
    Retry,
    Cancel,
}
