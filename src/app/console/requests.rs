//! Reads the approval requests that a visitor made or may decide, with where and when each was made.

use std::time::Duration;

use itertools::Itertools;
use jiff::Timestamp;
use teamhand_protocol::{Card, PersonId, Place};

use super::{changes::Changes, visitor::Visitor};
use crate::{
    domain::{ApprovalId, ButtonValue},
    engine::approvals::{card_of, full_card, requests_of_participant},
    store::{Sql, millis},
};

const MAX_REQUESTS: usize = 200;
/// A decided request stays listed this long, so that the next one does not move under the pointer.
const DECIDED_REQUEST_TTL: Duration = Duration::from_secs(600);

/// A request without its card. Reading these takes no transaction, so open pages do it often.
pub struct RequestHead {
    pub id: ApprovalId,
    pub asker: PersonId,
    pub place: Place,
    pub made_at: Timestamp,
    pub is_open: bool,
    /// It changes with each vote.
    pub version: String,
}

/// The request that a button or a form is about.
pub fn request_of(value: &str) -> Option<ApprovalId> {
    match ButtonValue::parse(value)? {
        ButtonValue::Decide { approval, .. }
        | ButtonValue::Edit { approval, .. }
        | ButtonValue::Choose { request: approval } => Some(card_of(&approval)),
        _ => None,
    }
}

impl Visitor {
    /// The open requests, and those that were decided a moment ago, oldest first.
    pub async fn request_heads(&self) -> anyhow::Result<Vec<RequestHead>> {
        let select = Sql::read(
            "SELECT COALESCE(batch, a.id) AS card, a.owner, place, MIN(a.created_at) AS since,
                COUNT(*) - COUNT(closed_at) AS still_open, CAST(SUM(length(approval)) AS BIGINT) AS size
            FROM concerns JOIN approvals AS a ON a.id = approval_id JOIN sessions ON sessions.id = a.session_id
            WHERE person = $1 AND (closed_at IS NULL OR closed_at > NOW_MS - $2)
            GROUP BY COALESCE(batch, a.id), a.owner, place ORDER BY since, card",
        );
        let select = select.text(&self.person.id).int(millis(DECIDED_REQUEST_TTL));
        let rows = select.rows(self.store().on()).await?;
        let heads = rows.iter().map(|row| {
            let open = row.int("still_open")?;
            Ok(RequestHead {
                id: ApprovalId::new(row.text("card")?),
                asker: row.person("owner")?,
                place: row.json("place")?,
                made_at: Timestamp::from_millisecond(row.int("since")?)?,
                is_open: open > 0,
                version: format!("{} {open}", row.int("size")?),
            })
        });
        heads.collect()
    }

    /// The cards of the same requests, with only the buttons that the visitor may press.
    pub async fn request_cards(&self) -> anyhow::Result<Vec<(ApprovalId, Card)>> {
        let (me, mut tx) = (&self.person.id, self.store().begin().await?);
        let all =
            requests_of_participant(&mut tx, me, Some(DECIDED_REQUEST_TTL), MAX_REQUESTS).await?;
        Ok(all.iter().map(|it| (it.id.clone(), full_card(it, me))).collect())
    }

    /// How many requests are open. None if the page shows that already.
    pub async fn count_waiting(&self, changes: &mut Changes) -> anyhow::Result<Option<usize>> {
        let heads = self.request_heads().await?;
        let open = heads.iter().filter(|it| it.is_open).map(|it| it.id.as_str()).join(" ");
        if !changes.is_new("waiting", &open) {
            return Ok(None);
        }
        if open.is_empty() {
            return Ok(Some(0));
        }
        let (me, mut tx) = (&self.person.id, self.store().begin().await?);
        Ok(Some(requests_of_participant(&mut tx, me, None, MAX_REQUESTS).await?.len()))
    }
}
