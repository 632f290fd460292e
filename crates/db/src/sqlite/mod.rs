//! Runs statements on a SQLite file, through one writer and two readers, and vacuums that file.
//!
//! Most statements take microseconds, far less than handing them to another thread and back. So
//! they run where they are awaited, and only what may wait or take long goes to the blocking pool.

mod writer;

use std::{path::Path, sync::Arc};

use rusqlite::{Connection, config::DbConfig};
use tokio::sync::Mutex;

use self::writer::Writer;
pub use self::writer::{BatchFailed, Savepoint};
use crate::{Outcome, Pool, Row, SHORT_TIMEOUT, Statement, Value};

/// The statement cache's capacity, which is more than the program has statements.
const MAX_PREPARED_STATEMENTS: usize = 400;

pub struct Sqlite {
    writer: Arc<Mutex<Writer>>,
    quick_reader: Arc<Mutex<Connection>>,
    /// Runs lengthy reads, so that a search does not hold up quick ones.
    slow_reader: Arc<Mutex<Connection>>,
}

fn connect(file: &Path) -> rusqlite::Result<Connection> {
    let connection = Connection::open(file)?;
    connection.busy_timeout(SHORT_TIMEOUT)?;
    connection.set_prepared_statement_cache_capacity(MAX_PREPARED_STATEMENTS);
    // Fixes query plans, or a statement with a bound LIMIT would be compiled anew each time.
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG, true)?;
    connection.execute_batch("PRAGMA temp_store = MEMORY")?;
    Ok(connection)
}

/// Runs `work` on the resource, on the blocking pool if `lengthy`, and returns the resource too.
async fn run_with<Resource: Send + 'static, T: Send + 'static>(
    mut resource: Resource,
    lengthy: bool,
    work: impl FnOnce(&mut Resource) -> T + Send + 'static,
) -> anyhow::Result<(T, Resource)> {
    let work = move || (work(&mut resource), resource);
    Ok(if lengthy { tokio::task::spawn_blocking(work).await? } else { work() })
}

impl Sqlite {
    /// Opens the connections. The file must be in WAL mode.
    pub fn open(file: &Path) -> rusqlite::Result<Pool> {
        let writer = connect(file)?;
        // An acknowledged message has to survive a power cut too, which on macOS takes a full sync.
        writer.execute_batch(
            "PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA foreign_keys = ON",
        )?;
        let writer = Arc::new(Mutex::new(Writer::new(writer)));
        let reader = || connect(file).map(|it| Arc::new(Mutex::new(it)));
        Ok(Pool::Sqlite(Self { writer, quick_reader: reader()?, slow_reader: reader()? }.into()))
    }

    pub(crate) async fn run(&self, statement: Statement) -> anyhow::Result<Outcome> {
        if statement.is_write {
            let mut transaction = Savepoint::begin(self).await?;
            let outcome = transaction.run(statement).await?;
            return transaction.commit(|| {}).await.map(|()| outcome);
        }
        // Reads on the idle writer if it can, since each commit empties the readers' page caches.
        if !statement.is_lengthy
            && let Ok(writer) = self.writer.try_lock()
            && let Some(connection) = writer.idle_connection()
        {
            return Ok(execute(connection, statement)?);
        }
        let reader = if statement.is_lengthy { &self.slow_reader } else { &self.quick_reader };
        let reader = reader.clone().lock_owned().await;
        Ok(run_with(reader, statement.is_lengthy, |reader| execute(reader, statement)).await?.0?)
    }

    /// Purges deleted bytes from the file and its log. Returns false if a reader prevented that.
    pub async fn rewrite(&self) -> anyhow::Result<bool> {
        let writer = self.writer.clone().lock_owned().await;
        Ok(run_with(writer, true, |writer| writer.rewrite()).await?.0?)
    }
}

/// Runs one statement, and copies out its rows.
fn execute(connection: &Connection, statement: Statement) -> rusqlite::Result<Outcome> {
    let mut prepared = connection.prepare_cached(statement.translated.text)?;
    for (number, argument) in (1..=prepared.parameter_count()).zip(statement.into_arguments()) {
        match argument {
            Value::Integer(integer) => prepared.raw_bind_parameter(number, integer)?,
            Value::Text(text) => prepared.raw_bind_parameter(number, text)?,
            Value::Bytes(bytes) => prepared.raw_bind_parameter(number, bytes)?,
        }
    }
    let (mut found, mut rows) = (prepared.raw_query(), Vec::new());
    while let Some(row) = found.next()? {
        let names = match rows.first() {
            Some(Row::Sqlite(names, _)) => names.clone(),
            _ => row.as_ref().column_names().map(Into::into).collect(),
        };
        let values = (0..names.len()).map(|at| row.get(at)).collect::<Result<_, _>>()?;
        rows.push(Row::Sqlite(names, values));
    }
    Ok(Outcome { rows, changed: connection.changes() })
}
