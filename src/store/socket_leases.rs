//! Leases on a platform's socket that only one replica may hold. A lock on `listener.lock` in the
//! data folder lets a restarted process take its lease back at once.

use std::{
    fs::File,
    io::{Read, Seek, Write},
    path::{Path, PathBuf},
};

use teamhand_protocol::{Route, SocketLease};
use tokio::sync::OnceCell;

use super::{Sql, Store};
use crate::domain::random_code;

/// This process, among those that use the store.
pub struct Process {
    pub id: String,
    lock_file: PathBuf,
    /// The file lock, and the id of the process that had it last. That process is dead, so its
    /// lease can be taken at once.
    file_lock: OnceCell<Option<(File, String)>>,
}

impl Process {
    pub fn new(data_dir: &Path) -> Self {
        let lock_file = data_dir.join("listener.lock");
        Self { id: random_code(12), lock_file, file_lock: OnceCell::new() }
    }

    async fn predecessor(&self) -> Option<&String> {
        let (path, id) = (self.lock_file.clone(), self.id.clone());
        let take_lock = move || {
            let mut options = File::options();
            let mut file = options.read(true).write(true).create(true).open(path).ok()?;
            file.try_lock().ok()?;
            let mut predecessor = String::new();
            file.read_to_string(&mut predecessor).ok()?;
            file.rewind().and_then(|()| file.write_all(id.as_bytes())).ok()?;
            Some((file, predecessor))
        };
        let locking = || async { tokio::task::spawn_blocking(take_lock).await.ok().flatten() };
        self.file_lock.get_or_init(locking).await.as_ref().map(|(_, id)| id)
    }
}

/// Takes the lease. Returns None while another process holds it.
pub async fn acquire(store: &Store, route: &Route) -> anyhow::Result<Option<SocketLease>> {
    let insert = Sql::write(
        "INSERT INTO socket_leases (route, ends_at, note) VALUES ($1, 0, '') ON CONFLICT (route) DO NOTHING",
    );
    insert.text(route).run(store.on()).await?;
    let take = Sql::write(
        "UPDATE socket_leases SET holder = $2, ends_at = TIMER_MS + $3 WHERE route = $1
            AND (holder IS NULL OR holder IN ($2, $4) OR (ends_at <= TIMER_MS AND ends_at <= $5))
        RETURNING note",
    );
    let take = take.text(route).text(&store.process.id).int(store.lease_ms());
    let take = take.maybe_text(store.process.predecessor().await).int(store.takeover_cutoff());
    let Some(row) = take.row(store.on()).await? else { return Ok(None) };
    Ok(Some(SocketLease { duration: store.lease, state: row.text("note")?.to_owned() }))
}

/// Extends the lease, and stores the state from which the next holder resumes. Returns false if
/// another process has taken the lease.
pub async fn renew(store: &Store, route: &Route, state: &str) -> anyhow::Result<bool> {
    let keep = Sql::write(
        "UPDATE socket_leases SET note = $3, ends_at = TIMER_MS + $4 WHERE route = $1 AND holder = $2",
    );
    let keep = keep.text(route).text(&store.process.id).text(state).int(store.lease_ms());
    Ok(keep.run(store.on_renewal_pool()).await? == 1)
}

pub async fn release(store: &Store, route: &Route, state: Option<&str>) -> anyhow::Result<()> {
    let release = Sql::write(
        "UPDATE socket_leases SET note = COALESCE($3, note), holder = NULL WHERE route = $1 AND holder = $2",
    );
    release.text(route).text(&store.process.id).maybe_text(state).run(store.on()).await.map(drop)
}
