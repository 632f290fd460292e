//! Deletes kept files for good: when their person says so, and when their week is over.

use itertools::Itertools;
use teamhand_protocol::{PersonId, RoomId};

use super::{KeptFile, lock, notice, of_run};
use crate::{
    domain::{RunId, ThreadKey},
    engine::workspace::storage::{delete_contents, versions},
    store::{
        Sql, Store, Tx,
        retention::{self, Cutoffs},
    },
};

/// An older notice keeps its Undo button, which then says that the files are gone.
const MAX_NOTICES_UPDATED: usize = 10;

/// Purges the files of one request that count against its person's quota, if it ran for one of
/// these accounts. Returns how many there were.
pub async fn purge_run(
    tx: &mut Tx<'_>,
    run: &RunId,
    accounts: &[PersonId],
) -> anyhow::Result<usize> {
    let files = of_run(tx, run).await?;
    match files.first().filter(|file| accounts.contains(&file.owner)) {
        Some(KeptFile { owner, place, .. }) => purge(tx, owner, &place.room(), Some(run)).await,
        None => Ok(0),
    }
}

/// Purges every kept file that counts against a person's quota in a room. Returns how many there were.
pub async fn purge_room(tx: &mut Tx<'_>, owner: &PersonId, room: &RoomId) -> anyhow::Result<usize> {
    purge(tx, owner, room, None).await
}

async fn purge(
    tx: &mut Tx<'_>,
    owner: &PersonId,
    room: &RoomId,
    run: Option<&RunId>,
) -> anyhow::Result<usize> {
    lock(tx, owner, room).await?;
    let threads = Sql::read(
        "SELECT DISTINCT thread FROM thread_files WHERE owner = $1 AND room = $2 AND kept_until > NOW_MS",
    );
    let threads = threads.text(owner).text(room).lengthy().rows(tx.on()).await?;
    let threads: Vec<_> =
        threads.iter().map(|row| row.text("thread").map(ThreadKey::new)).try_collect()?;
    versions::lock_threads(tx, threads.iter().collect()).await?;
    let run = run.map_or("", RunId::as_str);
    let own = Sql::read(
        "SELECT run_id, content_id FROM kept_files WHERE owner = $1 AND room = $2 AND state = 'kept'
            AND version_key IS NULL AND ($3 = '' OR run_id = $3) ORDER BY id DESC",
    );
    let mut purged = own.text(owner).text(room).text(run).lengthy().rows(tx.on()).await?;
    let clear = Sql::write(
        "UPDATE kept_files SET state = 'purged', content_id = NULL, content = NULL
        WHERE owner = $1 AND room = $2 AND state = 'kept' AND version_key IS NULL AND ($3 = '' OR run_id = $3)",
    );
    clear.text(owner).text(room).text(run).lengthy().run(tx.on()).await?;
    // A kept version is the file again if the later ones have been erased, and then it stays.
    let versions = Sql::write(
        "DELETE FROM thread_files WHERE id IN (SELECT id FROM thread_files AS v
            WHERE owner = $1 AND room = $2 AND kept_until > NOW_MS AND ($3 = '' OR kept_for = $3)
                AND EXISTS (SELECT 1 FROM thread_files AS later
                    WHERE later.thread = v.thread AND later.path = v.path AND later.number > v.number))
        RETURNING kept_for AS run_id, content_id",
    );
    purged.extend(versions.text(owner).text(room).text(run).lengthy().rows(tx.on()).await?);
    delete_contents(tx, &purged).await?;
    let runs: Vec<_> = purged.iter().map(|row| row.text("run_id").map(RunId::new)).try_collect()?;
    for run in Vec::from_iter(runs.iter().unique().take(MAX_NOTICES_UPDATED)) {
        notice::show(tx, run).await?;
    }
    Ok(purged.len())
}

/// Deletes the kept files whose week is over, and those that are older than `retention.files_days`.
/// A version that was only replaced stays until its space is needed.
pub async fn expire(store: &Store, cutoffs: &Cutoffs) -> anyhow::Result<()> {
    let expired = [
        "DELETE FROM kept_files WHERE id IN (SELECT id FROM kept_files WHERE kept_until < $1 LIMIT 100)",
        "DELETE FROM thread_files WHERE id IN (SELECT id FROM thread_files AS v
            WHERE kept_until > 0 AND kept_until < $1 AND EXISTS (SELECT 1 FROM thread_files AS later
                WHERE later.thread = v.thread AND later.path = v.path AND later.number > v.number
                    AND later.action = 'deleted' AND later.owner = v.owner) LIMIT 100)",
    ];
    retention::prune(store, &expired, cutoffs.now).await?;
    let deletions_of_nothing = "DELETE FROM thread_files WHERE id IN (SELECT id FROM thread_files AS v
        WHERE action = 'deleted' AND created_at < $1 AND NOT EXISTS (SELECT 1 FROM thread_files AS other
            WHERE other.thread = v.thread AND other.path = v.path AND other.action <> 'deleted') LIMIT 1000)";
    retention::prune(store, &[deletions_of_nothing], cutoffs.leftovers).await?;
    let too_old = "DELETE FROM kept_files WHERE id IN (SELECT id FROM kept_files WHERE changed_at < $1 LIMIT 100)";
    retention::prune(store, &[too_old], cutoffs.files).await
}
