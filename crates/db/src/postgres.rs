//! Keeps a pool of connections to Postgres, and runs statements and transactions on them.
//!
//! sqlx's own pool pings a connection after each use, with no timeout, which doubles the round
//! trips. This one reuses a connection only after a success, and pings only one that sat idle.

use std::{io::ErrorKind, time::Duration};

use backon::{ExponentialBuilder, Retryable};
use deadpool::managed::{Manager, Metrics, Object, Pool, PoolError, QueueMode, RecycleResult};
use futures::TryStreamExt;
use sqlx::{
    ConnectOptions, Connection, Either, Error, Execute, Executor, PgConnection, Row as _,
    postgres::PgConnectOptions,
};
use tokio::time::timeout;

use crate::{Outcome, Row, SHORT_TIMEOUT, Statement, Value};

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
    pub fn open(options: PgConnectOptions, connections: usize) -> anyhow::Result<crate::Pool> {
        let pool = Pool::builder(Connector(options)).max_size(connections);
        Ok(crate::Pool::Postgres(Self(pool.queue_mode(QueueMode::Lifo).build()?)))
    }

    pub(crate) async fn acquire(&self, limit: Duration) -> sqlx::Result<PooledConnection> {
        match timeout(limit.min(SHORT_TIMEOUT), self.0.get()).await {
            Ok(Ok(connection)) => Ok(PooledConnection::new(connection, State::Clean)),
            Ok(Err(PoolError::Backend(error))) => Err(error),
            Ok(Err(_)) => Err(Error::PoolClosed),
            Err(_) => Err(Error::PoolTimedOut),
        }
    }

    pub(crate) async fn begin(&self, limit: Duration) -> sqlx::Result<PooledConnection> {
        let mut pooled = self.acquire(limit).await?;
        pooled.execute("BEGIN", limit).await?;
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

    pub(crate) async fn run(&mut self, statement: Statement) -> anyhow::Result<Outcome> {
        let (query, limit) = (sqlx::query(statement.translated.text), statement.timeout);
        let query = statement.into_arguments().fold(query, |query, argument| match argument {
            Value::Integer(integer) => query.bind(integer),
            Value::Text(text) => query.bind(text),
            Value::Bytes(bytes) => query.bind(bytes),
        });
        Ok(self.execute(query, limit).await?)
    }

    async fn execute(
        &mut self,
        statement: impl Execute<'static, sqlx::Postgres> + 'static,
        limit: Duration,
    ) -> sqlx::Result<Outcome> {
        let before = std::mem::replace(&mut self.state, State::Unsettled);
        let connection = self.connection.as_deref_mut().filter(|_| before != State::Unsettled);
        let given_up = || Error::Protocol("the transaction was given up".into());
        let mut results = connection.ok_or_else(given_up)?.fetch_many(statement);
        let reading = async {
            let mut outcome = Outcome::default();
            while let Some(result) = results.try_next().await? {
                match result {
                    Either::Left(done) => outcome.changed += done.rows_affected(),
                    Either::Right(row) => outcome.rows.push(Row::Postgres(row)),
                }
            }
            Ok(outcome)
        };
        let outcome = with_timeout(limit, reading).await?;
        self.state = before;
        self.has_large_buffer |= outcome.rows.iter().any(has_large_value);
        Ok(outcome)
    }

    /// Ends the transaction with `COMMIT` or `ROLLBACK`.
    pub(crate) async fn end(mut self, how: &'static str, limit: Duration) -> sqlx::Result<()> {
        self.execute(how, limit).await?;
        self.state = State::Clean;
        Ok(())
    }
}

fn has_large_value(row: &Row) -> bool {
    let Row::Postgres(row) = row else { return false };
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
            Error::Io(error) => error.kind() == ErrorKind::ConnectionRefused,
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

/// Runs a statement with a timeout, since a dead connection reports nothing for many minutes.
async fn with_timeout<T>(
    limit: Duration,
    statement: impl Future<Output = sqlx::Result<T>>,
) -> sqlx::Result<T> {
    let timed_out = || std::io::Error::new(ErrorKind::TimedOut, "Postgres did not answer in time");
    timeout(limit, statement).await.map_err(|_| timed_out())?
}
