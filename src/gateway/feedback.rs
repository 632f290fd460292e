//! What people think of their own runs, and which of them they let admins read.

use rust_i18n::t;
use teamhand_protocol::{PersonId, Place};

use crate::{
    runs::Rating,
    session::RunId,
    store::{Deed, Tx},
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
    Share(RunId, bool),
}

impl Feedback {
    pub fn pressed(verb: &str, run: &str) -> Option<Self> {
        let run = RunId::new(run);
        Some(match verb {
            "share" | "unshare" => Self::Share(run, verb == "share"),
            "unrate" => Self::Rate(run, None),
            _ => Self::Rate(run, Some(Rating::named(verb)?)),
        })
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
                let sharing = match shares && share(tx, by, &run, true).await? {
                    true => t!("feedback.shared"),
                    false => t!("feedback.may_share", command = rating.as_str()),
                };
                let request = inline_code(&one_line(&request, 60));
                return Ok(Some(format!(
                    "{} {sharing}",
                    t!(format!("feedback.{}", rating.as_str()), run = run, request = request)
                )));
            }
            Self::Rate(run, rating) => tx.rate_run(by, &run, rating).await?,
            Self::Share(run, is_shared) => share(tx, by, &run, is_shared).await?,
        };
        Ok((!is_theirs).then(|| t!("click.unknown").into()))
    }
}

async fn share(
    tx: &mut Tx<'_>,
    by: &PersonId,
    run: &RunId,
    is_shared: bool,
) -> anyhow::Result<bool> {
    if !tx.share_run(by, run, is_shared).await? {
        return Ok(false);
    }
    let act = if is_shared { "run_shared" } else { "run_unshared" };
    tx.audit_deed(Deed { act, by: Some(by), on: "runs", whose: Some(by), run: Some(run) }).await?;
    Ok(true)
}
