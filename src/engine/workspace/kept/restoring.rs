//! Brings back the files that a request deleted or overwrote, and finds those of which the model
//! has not been told yet. It never loses a file: one that has changed since stays, and the earlier
//! one comes back under another name.

use std::collections::HashMap;

use teamhand_protocol::{PersonId, Place};

use super::{
    Change, KeptFile, State, lock, notice, of_run,
    recording::{CurrentFile, Request},
};
use crate::{
    domain::{RunId, Session, ThreadKey, VersionKey, random_code},
    engine::workspace::{Location, file_name, location::paths_clash, storage::versions},
    store::{Sql, SqlRow, Store, Tx},
};

const MAX_NUMBERED_NAMES: usize = 3;

/// What came of a person's Undo.
pub enum Restoration {
    /// `has_notice` says that the request's notice in the chat now shows these files.
    Restored {
        files: Vec<KeptFile>,
        has_notice: bool,
    },
    RestoredBefore,
    NotAllowed,
    /// The files have expired or were purged, or there never were any.
    Gone,
}

/// Restores a request's files for the person with these accounts, who asks in this place. The
/// person for whom it ran may restore all of them, and anybody in a thread that thread's.
pub async fn restore(
    tx: &mut Tx<'_>,
    run: &RunId,
    (accounts, here): (&[PersonId], &Place),
) -> anyhow::Result<Restoration> {
    let unlocked = of_run(tx, run).await?;
    let Some(KeptFile { owner, place, .. }) = unlocked.first() else {
        return Ok(Restoration::Gone);
    };
    let this_thread = ThreadKey::of(here);
    let is_allowed = |file: &KeptFile| {
        accounts.contains(owner) || this_thread.is_some() && file.thread() == this_thread.as_ref()
    };
    if !unlocked.iter().any(is_allowed) {
        return Ok(Restoration::NotAllowed);
    }
    lock(tx, owner, &place.room()).await?;
    versions::lock_threads(tx, unlocked.iter().filter_map(KeptFile::thread).collect()).await?;
    // Read again under the locks, so that only one of two clicks finds the files still kept.
    let (kept, others): (Vec<_>, Vec<_>) =
        of_run(tx, run).await?.into_iter().filter(is_allowed).partition(KeptFile::is_kept);
    if kept.is_empty() {
        let was_restored = others.iter().any(|file| file.state == State::Restored);
        return Ok(if was_restored { Restoration::RestoredBefore } else { Restoration::Gone });
    }
    let undo = Request { owner, place, run: &RunId::new(random_code(12)) };
    let mut restorer = Restorer { undo, current: HashMap::new(), restored: Vec::new() };
    for file in &kept {
        restorer.restore(tx, file).await?;
    }
    let has_notice = notice::show(tx, run).await?;
    let mut files = of_run(tx, run).await?;
    files.retain(|file| kept.iter().any(|it| it.id == file.id));
    Ok(Restoration::Restored { files, has_notice })
}

struct Restorer<'r> {
    /// What Undo itself replaces is kept too, as if by a request of its own.
    undo: Request<'r>,
    /// The files before the Undo: each thread's, and under None the person's own.
    current: HashMap<Option<ThreadKey>, HashMap<String, CurrentFile>>,
    /// The paths that have been restored to so far.
    restored: Vec<(Option<ThreadKey>, String)>,
}

impl Restorer<'_> {
    async fn restore(&mut self, tx: &mut Tx<'_>, file: &KeptFile) -> anyhow::Result<()> {
        let holder = file.thread().cloned();
        // A thread's file would hide a person's own of the same name.
        let hiding = ThreadKey::of(&file.place).filter(|_| holder.is_none() && !file.is_private);
        let holders = Vec::from_iter([holder.clone()].into_iter().chain(hiding.map(Some)));
        for holder in &holders {
            if !self.current.contains_key(holder) {
                let files = self.undo.current_files(tx, holder.as_ref()).await?;
                self.current.insert(holder.clone(), files);
            }
        }
        let files = self.current.entry(holder.clone()).or_default();
        let is_unchanged = |now: &CurrentFile| now.made_in.as_ref() == Some(&file.run);
        if files.get(&file.path).is_some_and(is_unchanged)
            && let Some(written) = files.remove(&file.path)
        {
            self.undo.keep(tx, (&file.path, &written), Change::Undone, written.size).await?;
        }
        let before = holders.iter().filter_map(|it| self.current.get(it)).flat_map(HashMap::keys);
        let since =
            self.restored.iter().filter(|(it, _)| holders.contains(it)).map(|(_, path)| path);
        let path = free_path(&file.path, &Vec::from_iter(before.chain(since).map(String::as_str)));
        let exists = match &file.version {
            Some((thread, key)) => restore_version(tx, file, (thread, key), &path).await?,
            None => restore_own(tx, file, &path).await?,
        };
        if exists {
            let update = Sql::write(
                "UPDATE kept_files SET state = 'restored', restored_as = $2, content_id = NULL,
                    content = NULL WHERE id = $1",
            );
            update.int(file.id).text(&path).lengthy().run(tx.on()).await?;
            self.restored.push((holder, path));
        }
        Ok(())
    }
}

/// The path itself if nothing is in its way, or else one such as `report-restored.md`.
fn free_path(path: &str, taken: &[&str]) -> String {
    let is_free = |path: &str| !taken.iter().any(|other| paths_clash(other, path));
    if is_free(path) {
        return path.into();
    }
    let (folder, name) = path.rsplit_once('/').unwrap_or_default();
    let (stem, extension) =
        name.split_at(name.rfind('.').filter(|at| *at > 0).unwrap_or(name.len()));
    let mut candidates = (1..=MAX_NUMBERED_NAMES).flat_map(|number| {
        let number = if number == 1 { String::new() } else { format!("-{number}") };
        let name = format!("{stem}-restored{number}{extension}");
        // Its folder may be a file by now, or the longer name may be too long.
        [format!("{folder}/{name}"), format!("/workspace/{}", file_name(&name))]
    });

    let found = candidates.find(|path| Location::parse(path).is_ok() && is_free(path));
    found.unwrap_or_else(|| format!("/workspace/restored-{}", random_code(10)))
}

async fn restore_own(tx: &mut Tx<'_>, file: &KeptFile, path: &str) -> anyhow::Result<bool> {
    let insert = Sql::write(
        "INSERT INTO files (owner, room, path, size, changed_at, private_to, content_id, content, made_in, made_for)
        SELECT owner, room, $2, size, NOW_MS, private_to, content_id, content,
            CASE WHEN path = $2 THEN made_in END, CASE WHEN path = $2 THEN made_for END
        FROM kept_files WHERE id = $1",
    );
    Ok(insert.int(file.id).text(path).lengthy().run(tx.on()).await? > 0)
}

/// Makes a kept version the newest at a path. It is moved and not copied, so that it takes no more
/// space and keeps its author.
async fn restore_version(
    tx: &mut Tx<'_>,
    file: &KeptFile,
    (thread, key): (&ThreadKey, &VersionKey),
    path: &str,
) -> anyhow::Result<bool> {
    // An upload keeps its key, by which it is stored only once. With a new key, any other version is
    // news even to a conversation that knew it.
    let (old_key, new_key) = (random_code(16), random_code(16));
    let free_key = Sql::write("UPDATE thread_files SET key = $2 WHERE key = $1");
    if free_key.text(key).text(&old_key).run(tx.on()).await? == 0 {
        return Ok(false);
    }
    let insert = Sql::write(
        "INSERT INTO thread_files (key, thread, path, number, owner, owner_name, room, action, message,
            upload_name, uploaded_at, size, created_at, content_id, content, made_in, made_for)
        SELECT CASE WHEN action = 'uploaded' THEN $2 ELSE $3 END, thread, $4,
            (SELECT COALESCE(MAX(number), 0) + 1 FROM thread_files WHERE thread = $5 AND path = $4),
            owner, owner_name, room, action, message, upload_name, uploaded_at, size, NOW_MS, content_id,
            content, CASE WHEN path = $4 THEN made_in END, CASE WHEN path = $4 THEN made_for END
        FROM thread_files WHERE key = $1",
    );
    insert.text(&old_key).text(key).text(new_key).text(path).text(thread).run(tx.on()).await?;
    // Without the record of the deletion, the versions before it are the file's history again.
    let delete = Sql::write(
        "DELETE FROM thread_files WHERE thread = $2
            AND (key = $1 OR path = $3 AND action = 'deleted' AND made_in = $4)",
    );
    delete.text(old_key).text(thread).text(path).text(&file.run).run(tx.on()).await.map(|_| true)
}

/// The files that were restored in the session's place, and of which its model has not been told:
/// each one's id, its path, and the path that it has now.
pub async fn untold(
    store: &Store,
    session: &Session,
) -> anyhow::Result<Vec<(i64, String, String)>> {
    let select = Sql::read(
        "SELECT id, path, restored_as FROM kept_files
        WHERE owner = $1 AND room = $2 AND state = 'restored' AND run_thread = $3 AND is_told = 0 ORDER BY id",
    );
    let thread = ThreadKey::of(&session.place);
    let select = select.text(&session.owner).text(session.place.room());
    let rows = select.text(thread.as_ref().map_or("", ThreadKey::as_str)).rows(store.on()).await?;
    let file = |row: &SqlRow| {
        Ok((row.int("id")?, row.text("path")?.into(), row.text("restored_as")?.into()))
    };
    rows.iter().map(file).collect()
}

pub async fn mark_told(tx: &mut Tx<'_>, ids: &[i64]) -> anyhow::Result<()> {
    for id in ids {
        Sql::write("UPDATE kept_files SET is_told = 1 WHERE id = $1").int(*id).run(tx.on()).await?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_restored_file_gets_a_path_that_nothing_else_has() {
        let cases: [(&str, &[&str], &str); 5] = [
            ("/workspace/a/b.md", &["/workspace/a/c.md"], "/workspace/a/b.md"),
            ("/workspace/a/b.md", &["/workspace/a/b.md"], "/workspace/a/b-restored.md"),
            ("/workspace/b", &["/workspace/b/c"], "/workspace/b-restored"),
            ("/workspace/a/b.md", &["/workspace/a"], "/workspace/b-restored.md"),
            ("/workspace/b", &["/workspace/b", "/workspace/b-restored"], "/workspace/b-restored-2"),
        ];
        for (path, taken, expected) in cases {
            assert_eq!(free_path(path, taken), expected);
        }
        let long = format!("/workspace/{}.md", "a".repeat(197));
        assert!(Location::parse(&free_path(&long, &[&long])).is_ok());
    }
}
