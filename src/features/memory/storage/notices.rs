//! SQL for the cards that show a run's changes to memory. A row of `undos` is one card.

use teamhand_protocol::PersonId;

use crate::{
    domain::{EntryId, RunId},
    features::memory::{MemoryEntry, change::MemoryChange, notice::MemoryNotice},
    store::{Audience, Sql, SqlRow, Tx},
};

fn from_row(row: SqlRow) -> anyhow::Result<MemoryNotice> {
    Ok(MemoryNotice {
        code: row.text("code")?.into(),
        place: row.json("place")?,
        change: row.json("change")?,
        offered: row.json("offered")?,
    })
}

/// The run's latest card, unless it has been undone.
pub async fn notice_of_run(
    tx: &mut Tx<'_>,
    owner: &PersonId,
    run: &RunId,
) -> anyhow::Result<Option<MemoryNotice>> {
    let select = Sql::read(
        "SELECT code, place, change, offered FROM undos WHERE owner = $1 AND run_id = $2
        ORDER BY created_at DESC LIMIT 1 FOR UPDATE",
    );
    select.text(owner).text(run).row(tx.on()).await?.map(from_row).transpose()
}

pub async fn save_notice(
    tx: &mut Tx<'_>,
    owner: &PersonId,
    run: &RunId,
    notice: &MemoryNotice,
) -> anyhow::Result<()> {
    let upsert = Sql::write(
        "INSERT INTO undos (code, owner, room, place, change, offered, run_id, created_at)
        VALUES ($1, $2, $3, $4, $5, $6, $7, NOW_MS)
        ON CONFLICT (code) DO UPDATE SET change = excluded.change, offered = excluded.offered",
    );
    let upsert =
        upsert.text(&notice.code).text(owner).text(notice.place.room()).json(&notice.place)?;
    upsert.json(&notice.change)?.json(&notice.offered)?.text(run).run(tx.on()).await.map(drop)
}

pub async fn find_notice(
    tx: &mut Tx<'_>,
    audience: &Audience,
    code: &str,
) -> anyhow::Result<Option<MemoryNotice>> {
    let select =
        Sql::read("SELECT code, place, change, offered FROM undos WHERE IN_AUDIENCE AND code = $4");
    select.audience(audience)?.text(code).row(tx.on()).await?.map(from_row).transpose()
}

/// Removes and returns a card's record, to undo its change. Only one click gets it.
pub async fn take_notice(
    tx: &mut Tx<'_>,
    audience: &Audience,
    code: &str,
) -> anyhow::Result<Option<MemoryNotice>> {
    let take = Sql::write(
        "DELETE FROM undos WHERE IN_AUDIENCE AND code = $4 RETURNING code, place, change, offered",
    );
    take.audience(audience)?.text(code).row(tx.on()).await?.map(from_row).transpose()
}

/// The entries that a card offers to use everywhere, as far as they still exist.
pub async fn offered_entries(
    tx: &mut Tx<'_>,
    notice: &MemoryNotice,
) -> anyhow::Result<Vec<MemoryEntry>> {
    let select = Sql::read("SELECT entry FROM memories WHERE id AMONG_IDS");
    super::entries(select.json(&notice.offered)?.rows(tx.on()).await?)
}

/// Takes a forgotten entry out of every card's record. The other changes can still be undone.
pub(super) async fn remove_from_notices(tx: &mut Tx<'_>, id: &EntryId) -> anyhow::Result<()> {
    let select =
        Sql::read("SELECT code, change FROM undos WHERE change LIKE '%' || $1 || '%' FOR UPDATE");
    for row in select.text(id).rows(tx.on()).await? {
        let mut change: MemoryChange = row.json("change")?;
        change.entries.retain(|(before, after)| before.iter().chain(after).all(|it| it.id != *id));
        let update = Sql::write("UPDATE undos SET change = $2 WHERE code = $1");
        update.text(row.text("code")?).json(&change)?.run(tx.on()).await?;
    }
    Ok(())
}
