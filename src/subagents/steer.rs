//! View, Retry and Cancel.

use rust_i18n::t;
use teamhand_protocol::{Content, Destination, Person, Place};

use super::{FanOutId, Subagent};
use crate::{
    session::{Input, random_code},
    store::{Deed, Outgoing, Tx},
    text::{code_block, inline_code},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Move {
    View,
    Retry,
    Cancel,
}

impl Move {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::View => "view",
            Self::Retry => "retry",
            Self::Cancel => "cancel",
        }
    }

    pub fn named(name: &str) -> Option<Self> {
        [Self::View, Self::Retry, Self::Cancel].into_iter().find(|it| it.as_str() == name)
    }
}

#[derive(Debug, PartialEq, Eq)]
pub struct Steering {
    pub chosen: Move,
    pub fan_out: FanOutId,
    pub number: usize,
    /// The try that the button was drawn for. A typed command means the present one.
    pub round: Option<u32>,
}

/// If it changes nothing, says why.
pub async fn steer(
    tx: &mut Tx<'_>,
    steering: &Steering,
    (by, is_admin): (&Person, bool),
    place: &Place,
) -> anyhow::Result<Result<(), String>> {
    let Some(subagent) = tx.lock_subagent(&steering.fan_out, steering.number).await? else {
        return Ok(Err(t!("click.unknown").into()));
    };
    let session = &subagent.session;
    // An admin's rights do not reach into a room, or a DM, from outside it.
    if by.id != session.owner && !(is_admin && place.room() == session.place.room()) {
        return Ok(Err(t!("click.not_your_subagent").into()));
    }
    let is_current = steering.round.is_none_or(|round| round == subagent.report.round)
        && subagent.moves().contains(&steering.chosen);
    let key = format!("{}/{}", steering.chosen.as_str(), random_code(16));
    match steering.chosen {
        Move::View => {
            let to = Destination::Aside(place.clone(), by.id.clone());
            tx.post(&by.id, place, &Outgoing::new(to, Content::Notice(subagent.account()))).await?;
        }
        _ if !is_current => return Ok(Err(t!("click.moved_on").into())),
        Move::Retry => tx.retry_subagent(session, &key).await?,
        Move::Cancel => tx.enqueue_once(session, &key, &Input::Stop).await?,
    }
    if by.id != session.owner {
        let act = match steering.chosen {
            Move::View => "subagent_viewed",
            Move::Retry => "subagent_retried",
            Move::Cancel => "subagent_cancelled",
        };
        let run = session.lineage.last().map(|link| &link.run);
        tx.audit_deed(Deed { act, by: Some(&by.id), on: "runs", whose: Some(&session.owner), run })
            .await?;
    }
    Ok(Ok(()))
}

impl Subagent {
    /// Its goal, its figures and its full result, as Markdown.
    fn account(&self) -> String {
        let effort = self.report.effort;
        let figures = t!(
            "subagents.figures",
            steps = effort.steps,
            calls = effort.calls,
            tokens = effort.tokens
        );
        let conclusion = self.report.conclusion.as_ref().filter(|_| self.state.has_ended());
        let result = conclusion.map_or(t!("subagents.no_result"), |it| {
            let mut numbering = crate::knowledge::citations::Numbering::new(&self.report.sources);
            (numbering.push(&it.text, true) + &numbering.list()).into()
        });
        format!(
            "{} · {figures}\n\n{}\n\n{result}",
            inline_code(&self.heading()),
            code_block(&self.goal)
        )
    }
}
