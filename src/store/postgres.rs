//! The pool of connections to Postgres.
//!
//! sqlx's own pool pings a connection after each use, with no timeout, which doubles the round
//! trips. Here a connection is reused only if its last statement succeeded, and needs no ping.

use std::time::Duration;

use backon::{ExponentialBuilder, Retryable};
use deadpool::managed::{Manager, Metrics, Object, Pool, PoolError, QueueMode, RecycleResult};
use futures::TryStreamExt;
use sqlx::{
    ConnectOptions, Connection, Either, Error, Execute, Executor, PgConnection, Row,
    postgres::{PgConnectOptions, PgRow},
};
use tokio::time::timeout;

use super::{OpenTx, Tx, open::STATEMENT_TIMEOUT, outages::with_timeout, sql::Sql};

/// The idle timeout keeps a process that is paused inside a transaction from blocking other
/// workers. JIT is off, since compiling a search's many lookups takes longer than running them.
/// Sequential scans are off, since a plan made while a queue was short is kept as it grows.
const SETTINGS: &str =
    "SET idle_in_transaction_session_timeout = '5s'; SET jit = off; SET enable_seqscan = off";
const PING_TIMEOUT: Duration = Duration::from_secs(2);
/// A connection that was idle for longer than this is pinged before it is reused.
const PING_AFTER_IDLE: Duration = Duration::from_secs(1);
/// Idle connections are closed, since a firewall may drop them silently.
const IDLE_TIMEOUT: Duration = Duration::from_secs(60);
/// Old connections are closed, since their buffers stay as large as their largest statement.
const MAX_LIFETIME: Duration = Duration::from_secs(1_800);
/// A connection that has read a larger value is closed for the same reason.
const MAX_VALUE_BYTES: usize = 4 << 20;
const MIN_RETRY_DELAY: Duration = Duration::from_millis(10);
const MAX_RETRY_DELAY: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub struct Postgres(Pool<Connector>);

impl Postgres {
    /// Creates a pool, which connects when it is first used.
    pub fn new(options: PgConnectOptions, connections: usize) -> anyhow::Result<Self> {
        let pool = Pool::builder(Connector(options)).max_size(connections);
        Ok(Self(pool.queue_mode(QueueMode::Lifo).build()?))
    }

    pub async fn acquire(&self, statement_timeout: Duration) -> sqlx::Result<PooledConnection> {
        match timeout(statement_timeout.min(STATEMENT_TIMEOUT), self.0.get()).await {
            Ok(Ok(connection)) => Ok(PooledConnection::new(connection, State::Clean)),
            Ok(Err(PoolError::Backend(error))) => Err(error),
            Ok(Err(_)) => Err(Error::PoolClosed),
            Err(_) => Err(Error::PoolTimedOut),
        }
    }

    pub async fn begin(&self, statement_timeout: Duration) -> sqlx::Result<PooledConnection> {
        let mut pooled = self.acquire(statement_timeout).await?;
        pooled.run("BEGIN", statement_timeout).await?;
        pooled.state = State::InTransaction;
        Ok(pooled)
    }

    /// Closes the connections that are old, or have long been idle.
    pub fn prune(&self) {
        let is_reusable =
            |metrics: Metrics| metrics.last_used() < IDLE_TIMEOUT && metrics.age() < MAX_LIFETIME;
        for connection in self.0.retain(|_, metrics| is_reusable(metrics)).removed {
            tokio::spawn(with_timeout(PING_TIMEOUT, connection.close()));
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

/// A connection from the pool. Dropping it rolls back its transaction.
pub struct PooledConnection {
    connection: Option<Object<Connector>>,
    state: State,
    has_large_buffer: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    Clean,
    InTransaction,
    /// A statement is running, has failed, or was cancelled.
    Unsettled,
}

impl PooledConnection {
    fn new(connection: Object<Connector>, state: State) -> Self {
        Self { connection: Some(connection), state, has_large_buffer: false }
    }

    /// Runs a statement, and returns its rows and how many it changed.
    pub async fn run(
        &mut self,
        statement: impl Execute<'static, sqlx::Postgres> + 'static,
        statement_timeout: Duration,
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
        let outcome = with_timeout(statement_timeout, reading).await?;
        self.state = before;
        self.has_large_buffer |= outcome.0.iter().any(has_large_value);
        Ok(outcome)
    }

    pub async fn commit(self, statement_timeout: Duration) -> sqlx::Result<()> {
        self.end("COMMIT", statement_timeout).await
    }

    async fn end(mut self, how: &'static str, statement_timeout: Duration) -> sqlx::Result<()> {
        self.run(how, statement_timeout).await?;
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
                let mut pooled = Self::new(connection, State::Unsettled);
                tokio::spawn(async move {
                    // Set only here, or dropping a task that never ran would spawn another.
                    pooled.state = State::InTransaction;
                    pooled.end("ROLLBACK", PING_TIMEOUT).await
                });
            }
        }
    }
}

struct Connector(PgConnectOptions);

impl Connector {
    /// Connects, and retries while the server is starting or has no connection to spare.
    async fn connect(&self) -> sqlx::Result<PgConnection> {
        let delays = ExponentialBuilder::new()
            .with_min_delay(MIN_RETRY_DELAY)
            .with_max_delay(MAX_RETRY_DELAY)
            .without_max_times();
        let is_transient = |error: &Error| match error {
            Error::Io(error) => error.kind() == std::io::ErrorKind::ConnectionRefused,
            Error::Database(error) => error.is_transient_in_connect_phase(),
            _ => false,
        };
        let mut connection = (|| self.0.connect()).retry(delays).when(is_transient).await?;
        connection.execute(SETTINGS).await?;
        Ok(connection)
    }
}

impl Manager for Connector {
    type Type = PgConnection;
    type Error = Error;

    // Boxed, or each of thousands of futures that wait for a connection would be as large as this.
    async fn create(&self) -> sqlx::Result<PgConnection> {
        Box::pin(self.connect()).await
    }

    async fn recycle(
        &self,
        connection: &mut PgConnection,
        metrics: &Metrics,
    ) -> RecycleResult<Error> {
        if metrics.last_used() > PING_AFTER_IDLE {
            Box::pin(with_timeout(PING_TIMEOUT, connection.ping())).await?;
        }
        Ok(())
    }
}

impl Tx<'_> {
    /// Takes an advisory lock on a name, for cases with no row to lock. SQLite needs none, since it
    /// runs one transaction at a time.
    pub async fn lock_name(&mut self, name: &str) -> anyhow::Result<()> {
        let OpenTx::Postgres(_) = self.open else { return Ok(()) };
        let lock = Sql::read("SELECT pg_advisory_xact_lock(hashtextextended($1, 0))");
        lock.text(name).row(self.on()).await.map(drop)
    }
}
