//! Questions that wait for a click.

use teamhand_protocol::{PersonId, Place};

use super::{
    Store, Tx,
    inbox::{session_from, session_key},
    sql::sql,
};
use crate::{
    approvals::{Approval, ApprovalId},
    session::Session,
};

impl Tx<'_> {
    pub(super) async fn open_approval(
        &mut self,
        session: &Session,
        approval: &Approval,
    ) -> anyhow::Result<()> {
        sql(
            "INSERT INTO approvals (id, owner, room, session_id, approval, takes_words, created_at)
            VALUES ($1, $2, $3, $4, $5, $6, NOW_MS)",
        )
        .text(&approval.id)
        .text(&session.owner)
        .text(session.place.room())
        .int(session.id.0)
        .json(approval)?
        .int(i64::from(approval.takes_words()))
        .run(self.on())
        .await?;
        Ok(())
    }

    /// Reads an approval and locks its session. Two people can click at once; the second waits
    /// here and then sees the first one's vote.
    pub async fn lock_approval(
        &mut self,
        id: &ApprovalId,
    ) -> anyhow::Result<Option<(Session, Approval)>> {
        let lock = sql("SELECT id, owner, place FROM sessions
            WHERE id = (SELECT session_id FROM approvals WHERE id = $1) FOR UPDATE");
        let Some(session) = lock.text(id).row(self.on()).await? else { return Ok(None) };
        let select = sql("SELECT approval FROM approvals WHERE id = $1").text(id);
        let Some(approval) = select.row(self.on()).await? else { return Ok(None) };
        Ok(Some((session_from(&session)?, approval.json("approval")?)))
    }

    /// Only for an approval that this transaction has locked.
    pub async fn update_approval(&mut self, approval: &Approval) -> anyhow::Result<()> {
        let update = sql("UPDATE approvals SET approval = $1,
            closed_at = CASE WHEN $2 = 1 THEN NOW_MS END WHERE id = $3")
        .json(approval)?
        .int(i64::from(approval.closed.is_some()))
        .text(&approval.id);
        update.run(self.on()).await?;
        Ok(())
    }
}

impl Store {
    /// Whether the person was asked something there in the last hour that words can answer.
    pub async fn awaits_words(&self, person: &PersonId, place: &Place) -> anyhow::Result<bool> {
        let select = sql(
            "SELECT 1 FROM approvals WHERE session_id = (SELECT id FROM sessions WHERE key = $1)
            AND closed_at IS NULL AND takes_words = 1 AND created_at > NOW_MS - 3600000 LIMIT 1",
        );
        Ok(select.text(session_key(person, place)).row(self.on()).await?.is_some())
    }
}
