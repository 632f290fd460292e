//! Tells an outage, in which the database is down or takes no writes, from other errors, and
//! retries through it.

use std::{io::ErrorKind, time::Duration};

use backon::Retryable;
use rusqlite::ErrorCode;
use tokio::time::Instant;

use crate::sqlite::BatchFailed;

pub const MAX_OUTAGE: Duration = Duration::from_secs(600);
pub const RETRY_INTERVAL: Duration = Duration::from_millis(250);

fn cause(error: &anyhow::Error) -> Option<&sqlx::Error> {
    error.chain().find_map(|cause| cause.downcast_ref())
}

/// Whether the database answers but takes no writes, as when its disk is full.
pub fn is_write_refusal(error: &anyhow::Error) -> bool {
    use ErrorCode::{CannotOpen, DiskFull, ReadOnly, SystemIoFailure};
    // A full disk, an I/O error such as a quota gives, and a read-only server.
    const CODES: [&str; 3] = ["53100", "58030", "25006"];
    const SQLITE_CODES: [ErrorCode; 4] = [DiskFull, SystemIoFailure, ReadOnly, CannotOpen];
    let by_sqlite = |error: &rusqlite::Error| {
        error.sqlite_error_code().is_some_and(|code| SQLITE_CODES.contains(&code))
    };
    let code = cause(error).and_then(|error| error.as_database_error()?.code());
    code.is_some_and(|code| CODES.contains(&&*code))
        || error.chain().any(|cause| match cause.downcast_ref() {
            Some(BatchFailed::Undone) => true,
            Some(BatchFailed::Refused(error)) => by_sqlite(error),
            None => cause.downcast_ref().is_some_and(by_sqlite),
        })
}

/// Whether the same statement may well succeed a little later.
pub fn is_outage(error: &anyhow::Error) -> bool {
    // Connection faults, shutdowns, too many connections, a transaction left idle, and a deadlock.
    const CODES: [&str; 5] = ["08", "57P0", "53300", "25P03", "40P01"];
    match cause(error) {
        _ if is_write_refusal(error) => true,
        Some(sqlx::Error::Io(_) | sqlx::Error::Tls(_) | sqlx::Error::PoolTimedOut) => true,
        Some(sqlx::Error::Database(error)) => {
            error.code().is_some_and(|code| CODES.iter().any(|start| code.starts_with(start)))
        }
        _ => false,
    }
}

/// Whether the database took too long to answer.
pub fn is_timeout(error: &anyhow::Error) -> bool {
    matches!(cause(error), Some(sqlx::Error::Io(io)) if io.kind() == ErrorKind::TimedOut)
}

/// Retries until the database is back. An attempt that seemed to fail may have taken effect.
pub async fn retry_outages<T, Attempt: Future<Output = anyhow::Result<T>>>(
    attempt: impl FnMut() -> Attempt,
) -> anyhow::Result<T> {
    let started = Instant::now();
    // Refused writes are retried without a time limit, since a full disk waits for a person.
    let is_worth_retrying = |error: &anyhow::Error| {
        is_write_refusal(error) || is_outage(error) && started.elapsed() < MAX_OUTAGE
    };
    attempt.retry(std::iter::repeat(RETRY_INTERVAL)).when(is_worth_retrying).await
}
