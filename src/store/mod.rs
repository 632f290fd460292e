//! The database: transactions, inbox, journal, leases, outbox, keyword index and backups.
//!
//! State changes are committed here before they are acknowledged or announced. Each module holds
//! the SQL of its own tables. Higher layers hold the SQL of theirs, and run it through [`Store`]
//! and [`Tx`]. Nothing here calls a model or a platform, or uses a higher layer.

pub mod audience;
pub mod audit;
pub mod backlog;
pub mod backup;
mod cache;
mod dialect;
pub mod erasure;
mod format_1;
pub mod gaps;
pub mod ignored;
pub mod inbox;
pub mod index;
pub mod journal;
pub mod leases;
mod metrics;
mod open;
pub mod outages;
pub mod outbox;
mod postgres;
pub mod queue;
pub mod rate_buckets;
pub mod refusals;
pub mod retention;
pub mod revisions;
mod shared_rates;
pub mod socket_leases;
mod sql;
mod sqlite;
#[cfg(test)]
pub mod tests;
pub mod threads;
mod timer;
mod wakeups;

use std::{path::Path, sync::Arc, time::Duration};

use anyhow::Context;
use secrecy::ExposeSecret;

pub use self::audience::Audience;
pub use self::audit::AuditAction;
pub use self::audit::AuditFilter;
pub use self::audit::AuditKind;
pub use self::audit::AuditLine;
pub use self::audit::CallAudit;
pub use self::cache::CacheKey;
pub use self::dialect::Dialect;
pub use self::inbox::InboxId;
pub use self::index::Corpus;
pub use self::index::IndexedText;
pub use self::index::MAX_INDEXED_CHARS;
pub use self::index::SEGMENT_SLOTS;
pub use self::index::SearchQuery;
pub use self::index::StatementDigest;
pub use self::index::TermDigests;
pub use self::journal::CommitId;
pub use self::journal::LeaseAction;
pub use self::leases::Lease;
pub use self::leases::LeaseLost;
pub use self::metrics::Observation;
pub use self::open::StoreConfig;
pub use self::outages::is_outage;
pub use self::outages::retry_outages;
pub use self::outbox::OutboxMessage;
pub use self::outbox::Outgoing;
pub use self::outbox::Undelivered;
pub use self::queue::Inputs;
pub use self::queue::QueueSize;
pub use self::refusals::Refused;
pub use self::retention::Cutoffs;
pub use self::retention::RetentionConfig;
pub use self::revisions::StoredMessage;
pub use self::shared_rates::SharedRate;
pub use self::sql::On;
pub use self::sql::Sql;
pub use self::sql::SqlRow;
pub use self::wakeups::Wakeup;
use self::{
    cache::RedisCache, metrics::Metrics, outages::Outages, socket_leases::Process, timer::Timer,
    wakeups::Wakeups,
};
use crate::domain::Limits;

/// Long enough for building an index, or for a large deletion.
const LONG_STATEMENT_TIMEOUT: Duration = Duration::from_secs(3_600);
pub const DAY_MS: i64 = 86_400_000;
#[derive(Clone)]
enum Pool {
    Sqlite(Arc<sqlite::Sqlite>),
    Postgres(postgres::Postgres),
}

impl Pool {
    fn on<'a>(&'a self, store: &'a Store) -> On<'a> {
        match self {
            Self::Sqlite(pool) => On::Sqlite(pool, store),
            Self::Postgres(pool) => On::Postgres(pool, store),
        }
    }
}

#[derive(Clone)]
pub struct Store {
    pool: Pool,
    /// A separate pool for renewing leases. On SQLite it is the same as `pool`.
    renewal_pool: Pool,
    pub cache: Arc<RedisCache>,

    pub metrics: Arc<Metrics>,

    /// How long a lease lasts without renewal.
    lease: Duration,

    pub limits: Arc<Limits>,
    wakeups: Arc<Wakeups>,

    process: Arc<Process>,
    timer: Arc<Timer>,
    outages: Arc<Outages>,
    /// When a backup was imported into it.
    pub restored_at: Option<jiff::Timestamp>,
    /// How long Postgres may take over one statement. With the long timeout, SQLite treats every
    /// statement as [lengthy](Sql::lengthy).
    statement_timeout: Duration,
}

impl Store {
    pub async fn open(
        config: &StoreConfig,
        limits: &Limits,
        data_dir: &Path,
    ) -> anyhow::Result<Self> {
        let cache =
            Arc::new(RedisCache::new(config.redis_url.as_ref().map(|url| url.expose_secret()))?);
        open::make_data_dir(data_dir)?;
        let (pool, renewal_pool) = match &config.database_url {
            Some(url) => {
                let (pool, renewal_pool) = open::postgres(url.expose_secret()).await?;
                (Pool::Postgres(pool), Pool::Postgres(renewal_pool))
            }
            None => {
                let pool = Pool::Sqlite(open::sqlite(data_dir).await?.into());
                (pool.clone(), pool)
            }
        };
        let mut store = Self {
            pool,
            renewal_pool,
            cache,

            metrics: Arc::new(Metrics::new()?),

            lease: config.lease(),

            limits: Arc::new(limits.clone()),
            wakeups: Arc::default(),

            process: Arc::new(Process::new(data_dir)),
            timer: Arc::new(Timer::new()),
            outages: Arc::default(),
            restored_at: None,
            statement_timeout: LONG_STATEMENT_TIMEOUT,
        };
        store.start_timer().await?;
        format_1::migrate_journal(&store)
            .await
            .context("cannot migrate the journal. Start again to go on")?;
        store.restored_at = backup::read_restore(&store).await?;
        Ok(store)
    }

    /// Whether the store exists. [`Self::open`] creates it otherwise.
    pub async fn exists(config: &StoreConfig, data_dir: &Path) -> anyhow::Result<bool> {
        Ok(config.database_url.is_some()
            || tokio::fs::try_exists(data_dir.join(open::SQLITE_FILE)).await?)
    }

    /// The same store with a short statement timeout, for work that people wait on.
    pub fn with_short_timeout(&self) -> Self {
        Self { statement_timeout: open::STATEMENT_TIMEOUT, ..self.clone() }
    }

    pub async fn close(&self) {
        for pool in [&self.pool, &self.renewal_pool] {
            if let Pool::Postgres(pool) = pool {
                pool.close().await;
            }
        }
    }

    pub fn wakeups(&self) -> &Wakeups {
        &self.wakeups
    }

    pub fn dialect(&self) -> Dialect {
        match self.pool {
            Pool::Sqlite(_) => Dialect::Sqlite,
            Pool::Postgres(_) => Dialect::Postgres,
        }
    }

    pub fn lease(&self) -> Duration {
        self.lease
    }

    /// Starts a transaction. Nothing else may use the store from the same task until it ends, and
    /// it must not stay open across a network call.
    pub async fn begin(&self) -> anyhow::Result<Tx<'_>> {
        let open = match &self.pool {
            Pool::Sqlite(pool) => OpenTx::Sqlite(self.track_write_refusal(pool.begin().await)?),
            Pool::Postgres(pool) => {
                OpenTx::Postgres(Box::pin(pool.begin(self.statement_timeout)).await?)
            }
        };
        Ok(Tx {
            open,
            store: self,
            wakeups: Vec::new(),
            is_for_this_process: false,
            observed: Vec::new(),
            outdated: Vec::new(),
        })
    }

    /// The target for a statement that runs outside a transaction.
    pub fn on(&self) -> On<'_> {
        self.pool.on(self)
    }

    fn on_renewal_pool(&self) -> On<'_> {
        self.renewal_pool.on(self)
    }

    pub fn lease_ms(&self) -> i64 {
        millis(self.lease)
    }
}

enum OpenTx {
    Sqlite(sqlite::Transaction),
    Postgres(postgres::PooledConnection),
}

/// A transaction. Dropping it rolls it back. One that touches a session locks that session's row
/// first, after its ancestors' rows, so that two cannot deadlock over its inbox or approvals.
pub struct Tx<'s> {
    open: OpenTx,
    pub store: &'s Store,
    /// The wakeups to send on commit.
    pub wakeups: Vec<Wakeup>,
    /// This process gets the first attempt at the outbox messages that are queued.
    is_for_this_process: bool,
    /// The metrics to count on commit.
    pub observed: Vec<Observation>,
    /// The memory scopes to drop from the cache on commit.
    pub outdated: Vec<String>,
}

impl Tx<'_> {
    /// Rolls back, and waits until the rows that it read are on disk. On SQLite they may belong to
    /// an uncommitted batch, and a duplicate event must not be acknowledged before the original is
    /// durable.
    pub async fn roll_back(self) -> anyhow::Result<()> {
        match self.open {
            OpenTx::Sqlite(tx) => tx.roll_back().await,
            OpenTx::Postgres(_) => Ok(()),
        }
    }

    pub async fn commit(self) -> anyhow::Result<()> {
        let notify = || self.wakeups.iter().for_each(|wakeup| self.store.wakeups.notify(wakeup));
        let committed = match self.open {
            // Notifying early lets the woken worker's transaction join this batch, and commit or
            // fail with it.
            OpenTx::Sqlite(tx) => tx.commit(notify).await,
            OpenTx::Postgres(tx) => Box::pin(tx.commit(self.store.statement_timeout))
                .await
                .map(|()| notify())
                .map_err(Into::into),
        };
        self.store.track_write_refusal(committed)?;
        self.observed.into_iter().for_each(|it| self.store.metrics.count(it));
        let _ = self.store.cache.drop_memory(&self.outdated).await;
        Ok(())
    }

    /// Lets Postgres commit without waiting for the disk. Only for data that can be rebuilt from
    /// the journal.
    pub async fn skip_disk_sync(&mut self) -> anyhow::Result<()> {
        let OpenTx::Postgres(_) = self.open else { return Ok(()) };
        Sql::write("SET LOCAL synchronous_commit = off").run(self.on()).await.map(drop)
    }

    pub fn on(&mut self) -> On<'_> {
        match &mut self.open {
            OpenTx::Sqlite(tx) => On::InSqlite(tx, self.store),
            OpenTx::Postgres(tx) => On::InPostgres(tx, self.store),
        }
    }
}

pub fn millis(duration: Duration) -> i64 {
    duration.as_millis().try_into().unwrap_or(i64::MAX / 2)
}
