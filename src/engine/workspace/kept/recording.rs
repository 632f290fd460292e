//! Keeps what a run's changes are about to delete or overwrite, and posts the notice of it, in the
//! transaction that stores the changes.

use std::collections::{BTreeSet, HashMap, HashSet};

use teamhand_protocol::{PersonId, Place};

use super::{Change, KEPT_FOR_MS, KeptFile, lock, notice, of_run};
use crate::{
    domain::{RunId, Session, ThreadKey, VersionKey},
    engine::workspace::{
        FileChanges, RESULTS, is_within,
        loss::is_small_edit,
        storage::{FileAction, versions},
    },
    store::{Sql, Tx},
};

/// Who made the files that a change writes.
#[derive(Default)]
pub struct Provenance {
    /// The request's first run. None for attachments and results.
    pub made_in: Option<RunId>,
    trigger: Option<String>,
    /// The paths of files that the trigger has only edited, which do not become its own.
    only_edited: HashSet<String>,
}

impl Provenance {
    /// The schedule, watch or webhook that may overwrite this file without a notice.
    pub fn made_for(&self, path: &str) -> Option<&str> {
        self.trigger.as_deref().filter(|_| !self.only_edited.contains(path))
    }
}

/// A file as it is stored now.
pub(super) struct CurrentFile {
    pub size: u64,
    pub made_in: Option<RunId>,
    made_for: Option<String>,
    version: Option<(ThreadKey, VersionKey)>,
}

/// The request for which files are kept.
pub(super) struct Request<'r> {
    pub owner: &'r PersonId,
    pub place: &'r Place,
    pub run: &'r RunId,
}

/// What is kept of a file from earlier requests. A run that nobody watches may repeat many times, so
/// its small edits add up, and of its own file one copy a day is enough.
#[derive(Default)]
struct KeptBefore {
    lost_in_edits: u64,
    is_from_today: bool,
}

/// A file that a change deletes or overwrites, if it exists.
struct Target<'c> {
    /// None for a file of the person's own.
    thread: Option<&'c ThreadKey>,
    path: &'c str,
    is_deletion: bool,
}

/// The first run of the request that a run belongs to. A click can start a further one.
pub async fn first_run(tx: &mut Tx<'_>, run: &RunId) -> anyhow::Result<RunId> {
    let select = Sql::read("SELECT origin FROM runs WHERE id = $1");
    let Some(row) = select.text(run).row(tx.on()).await? else { return Ok(run.clone()) };
    Ok(RunId::new(row.text("origin")?))
}

/// Keeps each file that the changes delete or overwrite, unless their own request made it.
pub async fn keep_replaced(
    tx: &mut Tx<'_>,
    session: &Session,
    changes: &FileChanges,
) -> anyhow::Result<Provenance> {
    let targets = targets(changes);
    let Some(writer) = changes.writer.as_ref().filter(|_| !targets.is_empty()) else {
        return Ok(Provenance::default());
    };
    let run = first_run(tx, &writer.run).await?;
    let request = Request { owner: &session.owner, place: &session.place, run: &run };
    let threads = BTreeSet::from_iter(targets.iter().map(|it| it.thread.map(ThreadKey::as_str)));
    lock(tx, &session.owner, &session.place.room()).await?;
    versions::lock_threads(tx, targets.iter().filter_map(|it| it.thread).collect()).await?;
    let mut current = HashMap::new();
    for thread in threads {
        current
            .insert(thread, request.current_files(tx, thread.map(ThreadKey::new).as_ref()).await?);
    }
    let earlier = of_run(tx, &run).await?;
    let (mut only_edited, mut has_news) = (HashSet::new(), false);
    for Target { thread, path, is_deletion } in targets {
        let files = current.get(&thread.map(ThreadKey::as_str));
        let kept =
            earlier.iter().rfind(|it| it.is_kept() && it.path == path && it.thread() == thread);
        let Some(file) = files.and_then(|files| files.get(path)) else {
            if let Some(deleted) = kept.filter(|it| it.change == Change::Deleted && !is_deletion) {
                add_to_change(tx, deleted, false, 0).await?;
                has_news = true;
            }
            continue;
        };
        let is_triggers_own = writer.trigger.is_some() && file.made_for == writer.trigger;
        let lost_bytes = match changes.lost_bytes.get(path) {
            _ if is_triggers_own || thread.is_none() && changes.posted.as_deref() == Some(path) => {
                0
            }
            measured => measured.copied().unwrap_or(file.size),
        };
        let change = if file.made_in.as_ref() != Some(&run) {
            let before = match writer.trigger {
                Some(_) if !is_deletion => request.kept_before(tx, path).await?,
                _ => KeptBefore::default(),
            };
            if is_triggers_own && before.is_from_today {
                continue;
            }
            let lost_so_far = if lost_bytes > 0 { lost_bytes + before.lost_in_edits } else { 0 };
            let change = classify(is_deletion, lost_so_far, file.size);
            request.keep(tx, (path, file), change, lost_bytes).await?;
            has_news = true;
            change
        } else if let Some(kept) = kept {
            let change = add_to_change(tx, kept, is_deletion, lost_bytes).await?;
            has_news |= change != kept.change;
            change
        } else {
            continue;
        };
        if let (Some(thread), true) = (thread, is_deletion) {
            request.keep_versions(tx, thread, path, None).await?;
        }
        if change == Change::Edited && !is_triggers_own {
            only_edited.insert(path.to_owned());
        }
    }
    if has_news {
        notice::show(tx, &run).await?;
    }
    Ok(Provenance { made_in: Some(run), trigger: writer.trigger.clone(), only_edited })
}

fn targets(changes: &FileChanges) -> Vec<Target<'_>> {
    let deleted = changes.deleted.iter().map(|path| Target {
        thread: None,
        path,
        is_deletion: changes.posted.as_ref() != Some(path),
    });
    let written = changes.written.iter().map(|file| Target {
        thread: file.version.as_ref().map(|version| &version.thread),
        path: &file.path,
        is_deletion: file
            .version
            .as_ref()
            .is_some_and(|it| it.origin.action() == FileAction::Deleted),
    });
    deleted.chain(written).filter(|target| !is_within(target.path, RESULTS)).collect()
}

fn classify(is_deletion: bool, lost_bytes: u64, size: u64) -> Change {
    match is_deletion {
        true => Change::Deleted,
        false if is_small_edit(lost_bytes, size) => Change::Edited,
        false => Change::Replaced,
    }
}

/// Records a further change to a file that is kept already. Small edits add up.
async fn add_to_change(
    tx: &mut Tx<'_>,
    kept: &KeptFile,
    is_deletion: bool,
    lost_bytes: u64,
) -> anyhow::Result<Change> {
    let lost_bytes = kept.lost_bytes + lost_bytes;
    let change = match kept.change {
        Change::Deleted | Change::Replaced if !is_deletion => Change::Replaced,
        _ => classify(is_deletion, lost_bytes, kept.size),
    };
    let update = Sql::write("UPDATE kept_files SET change = $2, lost_bytes = $3 WHERE id = $1");
    update.int(kept.id).text(change).int(i64::try_from(lost_bytes)?).run(tx.on()).await?;
    Ok(change)
}

impl Request<'_> {
    /// A thread's files, or with None the person's own in the room, by path.
    pub async fn current_files(
        &self,
        tx: &mut Tx<'_>,
        thread: Option<&ThreadKey>,
    ) -> anyhow::Result<HashMap<String, CurrentFile>> {
        let select = match thread {
            Some(thread) => Sql::read(
                "SELECT path, size, made_in, made_for, key FROM thread_files AS v
                WHERE thread = $1 AND action <> 'deleted' AND NOT EXISTS (SELECT 1 FROM thread_files AS later
                    WHERE later.thread = v.thread AND later.path = v.path AND later.number > v.number)",
            )
            .text(thread),
            None => Sql::read(
                "SELECT path, size, made_in, made_for, CAST(NULL AS TEXT) AS key
                FROM files WHERE owner = $1 AND room = $2",
            )
            .text(self.owner)
            .text(self.place.room()),
        };
        let mut files = HashMap::new();
        for row in select.lengthy().rows(tx.on()).await? {
            let file = CurrentFile {
                size: row.int("size")?.try_into()?,
                made_in: row.maybe_text("made_in")?.map(RunId::new),
                made_for: row.maybe_text("made_for")?.map(Into::into),
                version: thread.cloned().zip(row.maybe_text("key")?.map(VersionKey::new)),
            };
            files.insert(row.text("path")?.into(), file);
        }
        Ok(files)
    }

    async fn kept_before(&self, tx: &mut Tx<'_>, path: &str) -> anyhow::Result<KeptBefore> {
        let select = Sql::read(
            "SELECT CAST(SUM(CASE WHEN change = 'edited' THEN lost_bytes ELSE 0 END) AS BIGINT) AS lost, NOW_MS - MAX(created_at) AS age
            FROM kept_files WHERE owner = $1 AND room = $2 AND path = $3 AND state = 'kept' AND kept_until > NOW_MS",
        );
        let select = select.text(self.owner).text(self.place.room()).text(path).lengthy();
        let Some(row) = select.row(tx.on()).await? else { return Ok(KeptBefore::default()) };
        Ok(KeptBefore {
            lost_in_edits: row.maybe_int("lost")?.unwrap_or_default().try_into()?,
            is_from_today: row.maybe_int("age")?.is_some_and(|age| age < 24 * 3_600_000),
        })
    }

    /// Keeps a file for a week. One of the person's own is taken out of the workspace.
    pub async fn keep(
        &self,
        tx: &mut Tx<'_>,
        (path, file): (&str, &CurrentFile),
        change: Change,
        lost_bytes: u64,
    ) -> anyhow::Result<()> {
        let insert = Sql::write(match file.version {
            Some(_) => "INSERT INTO kept_files (owner, room, path, place, run_thread, run_id, change,
                    lost_bytes, kept_until, created_at, size, thread, version_key)
                SELECT $1, $2, $3, $4, $5, $6, $7, $8, NOW_MS + $9, NOW_MS, size, thread, key
                FROM thread_files WHERE key = $10",
            None => "INSERT INTO kept_files (owner, room, path, place, run_thread, run_id, change,
                    lost_bytes, kept_until, created_at, size, made_in, made_for, private_to, changed_at,
                    content_id, content)
                SELECT $1, $2, $3, $4, $5, $6, $7, $8, NOW_MS + $9, NOW_MS, size, made_in, made_for,
                    private_to, changed_at, content_id, content
                FROM files WHERE owner = $1 AND room = $2 AND path = $3",
        });
        let (room, run_thread) = (self.place.room(), ThreadKey::of(self.place));
        let insert = insert.text(self.owner).text(&room).text(path).json(self.place)?;
        let insert = insert.text(run_thread.as_ref().map_or("", ThreadKey::as_str)).text(self.run);
        let insert = insert.text(change).int(i64::try_from(lost_bytes)?).int(KEPT_FOR_MS).lengthy();
        if let Some((thread, key)) = &file.version {
            insert.text(key).run(tx.on()).await?;
            return self.keep_versions(tx, thread, path, Some(key)).await;
        }
        insert.run(tx.on()).await?;
        // Its chunks stay, since they now belong to the kept row.
        let delete = Sql::write("DELETE FROM files WHERE owner = $1 AND room = $2 AND path = $3");
        delete.text(self.owner).text(room).text(path).lengthy().run(tx.on()).await.map(drop)
    }

    /// Marks one version of a thread's file as kept, or all that the request did not make.
    async fn keep_versions(
        &self,
        tx: &mut Tx<'_>,
        thread: &ThreadKey,
        path: &str,
        only: Option<&VersionKey>,
    ) -> anyhow::Result<()> {
        let update = Sql::write(
            "UPDATE thread_files SET kept_until = NOW_MS + $5,
                kept_for = CASE WHEN kept_until > NOW_MS THEN kept_for ELSE $4 END
            WHERE thread = $1 AND path = $2 AND ($3 = '' OR key = $3) AND action <> 'deleted'
                AND COALESCE(made_in, '') <> $4",
        );
        let update = update.text(thread).text(path).text(only.map_or("", VersionKey::as_str));
        update.text(self.run).int(KEPT_FOR_MS).lengthy().run(tx.on()).await.map(drop)
    }
}
