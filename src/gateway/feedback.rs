//! What people think of their own runs, and which of them they let admins read.

use rust_i18n::t;
use teamhand_protocol::{Card, Content, Destination, PersonId, Place, RoomKind, Row};

use crate::{
    runs::Rating,
    session::RunId,
    store::{Outgoing, Tx},
    text::{inline_code, one_line},
};

#[derive(Debug, PartialEq, Eq)]
pub enum Feedback {
    /// Typed, about the last answer here.
    OnLatest {
        rating: Rating,
        shares: bool,
    },
    Rate(RunId, Option<Rating>),
    /// With the number of messages that the person was shown it would open.
    Share(RunId, Option<usize>),
    Unshare(RunId),
}

impl Feedback {
    pub fn pressed(verb: &str, run: &str) -> Option<Self> {
        let run = RunId::new(run);
        Some(match verb {
            "share" => Self::Share(run, None),
            "unshare" => Self::Unshare(run),
            "unrate" => Self::Rate(run, None),
            _ => Self::Rate(run, Some(Rating::named(verb)?)),
        })
    }

    pub fn share(run: &str, messages_shown: &str) -> Self {
        Self::Share(RunId::new(run), messages_shown.parse().ok())
    }

    /// Gives a word for the person alone, if there is one.
    pub(super) async fn give(
        self,
        tx: &mut Tx<'_>,
        by: &PersonId,
        place: &Place,
    ) -> anyhow::Result<Option<String>> {
        let is_theirs = match self {
            Self::OnLatest { rating, shares } => {
                let Some((run, request)) = tx.latest_run(by, place).await? else {
                    return Ok(Some(t!("feedback.no_run").into()));
                };
                tx.rate_run(by, &run, Some(rating)).await?;
                let sharing = match shares && share(tx, (by, place), &run, None).await? {
                    true if place.kind == RoomKind::Direct => t!("feedback.confirm_here"),
                    true => t!("feedback.confirm_by_dm"),
                    false => t!("feedback.may_share", command = rating.as_str()),
                };
                let request = inline_code(&one_line(&request, 60));
                return Ok(Some(format!(
                    "{} {sharing}",
                    t!(format!("feedback.{}", rating.as_str()), run = run, request = request)
                )));
            }
            Self::Rate(run, rating) => tx.rate_run(by, &run, rating).await?,
            Self::Share(run, shown) => share(tx, (by, place), &run, shown).await?,
            Self::Unshare(run) => tx.share_run(by, &run, false).await?,
        };
        Ok((!is_theirs).then(|| t!("click.unknown").into()))
    }
}

/// Shares the run if the person has been shown all that this opens, and otherwise shows them.
/// False unless the run is theirs.
async fn share(
    tx: &mut Tx<'_>,
    (by, place): (&PersonId, &Place),
    run: &RunId,
    messages_shown: Option<usize>,
) -> anyhow::Result<bool> {
    let Some(disclosure) = tx.disclosure(by, run).await? else { return Ok(false) };
    let (card, count) = (disclosure.card(run, &rust_i18n::locale()), disclosure.messages.len());
    let slot = format!("share/{run}/{count}");
    let (to, card) = if messages_shown == Some(count) {
        tx.share_run(by, run, true).await?;
        // The console shows it on the run's page, and so has no card in a chat to bring up to date.
        let Some(to) = tx.destination_of(by, &slot).await? else { return Ok(true) };
        let rows = [card.rows, vec![Row::text(t!("feedback.shared"))]].concat();
        (to, Card { rows, buttons: Vec::new(), ..card })
    } else {
        (Destination::private(by, place), card)
    };
    tx.post(by, place, &Outgoing::new(to, Content::Card(card)).in_slot(slot)).await.map(|()| true)
}
