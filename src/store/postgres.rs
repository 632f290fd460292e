//! Connections to Postgres.
//!
//! sqlx's own pool pings a connection after each use, which doubles the round trips of a turn, and
//! with no time limit. Here one goes back only if its last statement ended well, and needs no ping.

use std::time::Duration;

use deadpool::managed::{Manager, Metrics, Object, Pool, PoolError, QueueMode, RecycleResult};
use futures::TryStreamExt;
use sqlx::{
    ConnectOptions, Connection, Either, Error, Execute, Executor, PgConnection, Row,
    postgres::{PgConnectOptions, PgRow},
};
use tokio::time::{sleep, timeout};

use super::{Open, Tx, open::STATEMENT_TIMEOUT, outages::within, sql::Sql};

/// A process that is paused inside a transaction must not keep a session from other workers.
/// Compiling a search's many look-ups would take longer than making them. And a plan that reads a
/// queue whole, made while that was short, would be kept as it grows.
const SETTINGS: &str =
    "SET idle_in_transaction_session_timeout = '5s'; SET jit = off; SET enable_seqscan = off";
const PING_TIMEOUT: Duration = Duration::from_secs(2);
/// A connection that was in use this lately is not tried before it is used again.
const FRESH: Duration = Duration::from_secs(1);
/// A firewall may drop a quiet connection without a word.
const IDLE_TIMEOUT: Duration = Duration::from_secs(60);
/// Its buffers stay as large as its largest statement.
const MAX_LIFETIME: Duration = Duration::from_secs(1_800);
/// A connection that has read a larger value is closed for the same reason.
const MAX_VALUE_BYTES: usize = 4 << 20;
const MIN_RETRY_DELAY: Duration = Duration::from_millis(10);
const MAX_RETRY_DELAY: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub struct Postgres(Pool<Connector>);

impl Postgres {
    /// It connects when it is first used.
    pub fn new(options: PgConnectOptions, connections: usize) -> anyhow::Result<Self> {
        let pool = Pool::builder(Connector(options)).max_size(connections);
        Ok(Self(pool.queue_mode(QueueMode::Lifo).build()?))
    }

    pub async fn link(&self, time_limit: Duration) -> sqlx::Result<PooledConnection> {
        match timeout(time_limit.min(STATEMENT_TIMEOUT), self.0.get()).await {
            Ok(Ok(connection)) => Ok(PooledConnection::new(connection, State::Clean)),
            Ok(Err(PoolError::Backend(error))) => Err(error),
            Ok(Err(_)) => Err(Error::PoolClosed),
            Err(_) => Err(Error::PoolTimedOut),
        }
    }

    pub async fn begin(&self, time_limit: Duration) -> sqlx::Result<PooledConnection> {
        let mut link = self.link(time_limit).await?;
        link.run("BEGIN", time_limit).await?;
        link.state = State::InTransaction;
        Ok(link)
    }

    /// Closes the connections that are old, or have long been idle.
    pub fn prune(&self) {
        let is_fit = |uses: Metrics| uses.last_used() < IDLE_TIMEOUT && uses.age() < MAX_LIFETIME;
        for connection in self.0.retain(|_, uses| is_fit(uses)).removed {
            tokio::spawn(within(PING_TIMEOUT, connection.close()));
        }
    }

    pub async fn close(&self) {
        let idle = self.0.retain(|_, _| false).removed;
        self.0.close();
        for connection in idle {
            let _ = connection.close().await;
        }
    }
}

/// A connection on loan. Dropping it undoes its transaction.
pub struct PooledConnection {
    connection: Option<Object<Connector>>,
    state: State,
    has_large_buffer: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    Clean,
    InTransaction,
    /// A statement is under way, has failed, or was given up.
    Unsettled,
}

impl PooledConnection {
    fn new(connection: Object<Connector>, state: State) -> Self {
        Self { connection: Some(connection), state, has_large_buffer: false }
    }

    /// The rows, and how many it changed.
    pub async fn run(
        &mut self,
        statement: impl Execute<'static, sqlx::Postgres> + 'static,
        time_limit: Duration,
    ) -> sqlx::Result<(Vec<PgRow>, u64)> {
        let before = std::mem::replace(&mut self.state, State::Unsettled);
        let connection = self.connection.as_deref_mut().filter(|_| before != State::Unsettled);
        let given_up = || Error::Protocol("the transaction was given up".into());
        let mut results = connection.ok_or_else(given_up)?.fetch_many(statement);
        let reading = async {
            let (mut rows, mut changed) = (Vec::new(), 0);
            while let Some(result) = results.try_next().await? {
                match result {
                    Either::Left(done) => changed += done.rows_affected(),
                    Either::Right(row) => rows.push(row),
                }
            }
            Ok((rows, changed))
        };
        let outcome = within(time_limit, reading).await?;
        self.state = before;
        self.has_large_buffer |= outcome.0.iter().any(has_large_value);
        Ok(outcome)
    }

    pub async fn commit(self, time_limit: Duration) -> sqlx::Result<()> {
        self.end("COMMIT", time_limit).await
    }

    async fn end(mut self, how: &'static str, time_limit: Duration) -> sqlx::Result<()> {
        self.run(how, time_limit).await?;
        self.state = State::Clean;
        Ok(())
    }
}

fn has_large_value(row: &PgRow) -> bool {
    let mut values = (0..row.len()).filter_map(|column| row.try_get_raw(column).ok());
    values.any(|value| value.as_bytes().is_ok_and(|bytes| bytes.len() > MAX_VALUE_BYTES))
}

impl Drop for PooledConnection {
    fn drop(&mut self) {
        let Some(connection) = self.connection.take() else { return };
        match self.state {
            _ if self.has_large_buffer => drop(Object::take(connection)),
            State::Clean => {}
            // Postgres undoes whatever a closed connection leaves open.
            State::Unsettled => drop(Object::take(connection)),
            State::InTransaction => {
                let mut link = Self::new(connection, State::Unsettled);
                tokio::spawn(async move {
                    // Not before, since a task that never runs would be spawned again as it is dropped.
                    link.state = State::InTransaction;
                    link.end("ROLLBACK", PING_TIMEOUT).await
                });
            }
        }
    }
}

struct Connector(PgConnectOptions);

impl Connector {
    /// Waits for a server that is starting, or has no connection to spare.
    async fn connect(&self) -> sqlx::Result<PgConnection> {
        let mut pause = MIN_RETRY_DELAY;
        loop {
            match self.0.connect().await {
                Ok(mut connection) => {
                    return connection.execute(SETTINGS).await.map(|_| connection);
                }
                Err(Error::Io(error)) if error.kind() == std::io::ErrorKind::ConnectionRefused => {}
                Err(Error::Database(error)) if error.is_transient_in_connect_phase() => {}
                Err(error) => return Err(error),
            }
            sleep(pause).await;
            pause = MAX_RETRY_DELAY.min(pause * 2);
        }
    }
}

impl Manager for Connector {
    type Type = PgConnection;
    type Error = Error;

    // Boxed, or each of thousands that queue for a connection would hold room for making one.
    async fn create(&self) -> sqlx::Result<PgConnection> {
        Box::pin(self.connect()).await
    }

    async fn recycle(&self, connection: &mut PgConnection, uses: &Metrics) -> RecycleResult<Error> {
        if uses.last_used() > FRESH {
            Box::pin(within(PING_TIMEOUT, connection.ping())).await?;
        }
        Ok(())
    }
}

impl Tx<'_> {
    /// Makes the transactions that lock one name take turns, where there is no row to lock. On SQLite
    /// all of them do anyway.
    pub async fn lock_name(&mut self, name: &str) -> anyhow::Result<()> {
        let Open::Postgres(_) = self.open else { return Ok(()) };
        let lock = Sql::read("SELECT pg_advisory_xact_lock(hashtextextended($1, 0))");
        lock.text(name).row(self.on()).await.map(drop)
    }
}
