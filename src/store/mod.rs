//! All SQL. The database is the truth: whatever matters is here before anybody is told of it.

mod accounts;
mod approvals;
mod audit;
mod backlog;
pub mod backup;
mod bells;
mod cache;
mod counts;
mod erasure;
mod files;
mod format_1;
mod gaps;
mod history;
mod ignored;
mod inbox;
mod index;
mod journal;
mod knowledge;
mod leases;
mod ledger;
mod links;
mod memories;
mod open;
mod outages;
mod outbox;
mod parcels;
mod passes;
mod postgres;
mod queue;
mod quiet;
mod rates;
mod refusals;
mod retention;
mod revisions;
mod runs;
mod schedules;
mod skills;
mod spending;
mod sql;
mod sqlite;
mod subagents;
#[cfg(test)]
mod tests;
mod threads;
mod timer;
mod turns;
mod web_posts;

use std::{sync::Arc, time::Duration};

use anyhow::Context;
use secrecy::ExposeSecret;
use teamhand_protocol::Route;
use tokio::sync::Semaphore;

pub use self::{
    accounts::SealedAccount,
    audit::{Act, Audit, AuditFilter, AuditLine, Deed},
    bells::{Bell, Bells},
    counts::Count,
    files::{Entry, File, NewFile, StoredFile, WorkspaceUsage},
    history::Remark,
    inbox::InboxId,
    journal::{Afterwards, Change},
    knowledge::{SpaceId, Unembedded},
    leases::{Lease, LeaseLost},
    ledger::Spend,
    outages::{Stamp, is_outage, sit_out},
    outbox::Outgoing,
    parcels::{Parcel, Undelivered},
    passes::LIFE_OF_A_SESSION,
    queue::{Inputs, QueueSize},
    quiet::{MOST_MESSAGES, Quiet, Reading},
    refusals::Refused,
    retention::RetentionConfig,
    revisions::{Noted, second_key},
    skills::{NewSkill, OfferId, SkillVersion},
    spending::{Grouping, Holder, UsageLine},
    subagents::{Spawn, Stopping},
    web_posts::WebPost,
};
use self::{
    cache::Cache,
    outages::Outages,
    sql::{On, sql},
    timer::Timer,
    turns::Process,
};
use crate::{
    approvals::Patience,
    config::Settings,
    limits::Budgets,
    telemetry::{Metrics, Observation},
};

/// Room for building an index, or for deleting much.
const LONGEST_STATEMENT: Duration = Duration::from_secs(3_600);
const DAY_MS: i64 = 86_400_000;
/// Thousands of runs can get their replies together. They wait here, where it takes little memory.
const COMMITS_AT_ONCE: usize = 256;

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
    /// For renewing leases. On SQLite it is the same.
    lifeline: Pool,
    pub cache: Arc<Cache>,
    pub budgets: Arc<Budgets>,
    pub metrics: Arc<Metrics>,
    /// A trace is owed for each run that ends.
    traces: bool,
    lease: Duration,
    patience: Patience,
    subagents_at_once: i64,
    bells: Arc<Bells>,
    commits: Arc<Semaphore>,
    signs: Arc<tokio::sync::Mutex<knowledge::Signs>>,
    process: Arc<Process>,
    timer: Arc<Timer>,
    outages: Arc<Outages>,
    /// When a backup was imported into it.
    restored_at: Option<jiff::Timestamp>,
    /// How long Postgres may take over one statement. Where that is long, SQLite takes each as lengthy.
    time_limit: Duration,
}

impl Store {
    pub async fn open(settings: &Settings) -> anyhow::Result<Self> {
        let (config, limits) = (&settings.config.store, &settings.config.limits);
        let data_dir = &settings.data_dir();
        let cache = Arc::new(Cache::new(config.redis_url.as_ref().map(|url| url.expose_secret()))?);
        open::make_data_dir(data_dir)?;
        let (pool, lifeline) = match &config.database_url {
            Some(url) => {
                let (pool, lifeline) = open::postgres(url.expose_secret()).await?;
                (Pool::Postgres(pool), Pool::Postgres(lifeline))
            }
            None => {
                let pool = Pool::Sqlite(open::sqlite(data_dir).await?.into());
                (pool.clone(), pool)
            }
        };
        let mut store = Self {
            pool,
            lifeline,
            cache,
            budgets: Arc::new(Budgets::new(&settings.config)),
            metrics: Arc::new(Metrics::new()?),
            traces: settings.config.telemetry.otlp_url.is_some(),
            lease: config.lease(),
            patience: Patience::new(limits),
            subagents_at_once: limits.subagents_at_once.get().into(),
            bells: Arc::default(),
            commits: Arc::new(Semaphore::new(COMMITS_AT_ONCE)),
            signs: Arc::default(),
            process: Arc::new(Process::new(data_dir)),
            timer: Arc::new(Timer::new()),
            outages: Arc::default(),
            restored_at: None,
            time_limit: LONGEST_STATEMENT,
        };
        store.start_timer().await?;
        store
            .migrate_journal()
            .await
            .context("cannot migrate the journal. Start again to go on")?;
        store.restored_at = store.read_restore().await?;
        Ok(store)
    }

    /// For a command that has no reason to make one.
    pub async fn open_if_there(settings: &Settings) -> anyhow::Result<Option<Self>> {
        let is_there = settings.config.store.database_url.is_some()
            || tokio::fs::try_exists(settings.data_dir().join(open::SQLITE_FILE)).await?;
        if is_there { Self::open(settings).await.map(Some) } else { Ok(None) }
    }

    /// The same store, for work that people wait on: it soon takes a silent connection for dead.
    pub fn hurried(&self) -> Self {
        Self { time_limit: open::PATIENCE, ..self.clone() }
    }

    pub async fn close(&self) {
        for pool in [&self.pool, &self.lifeline] {
            if let Pool::Postgres(pool) = pool {
                pool.close().await;
            }
        }
    }

    pub fn bells(&self) -> &Bells {
        &self.bells
    }

    pub fn lease(&self) -> Duration {
        self.lease
    }

    /// Whether any session of the route needs or has a worker, or any message is still to be sent.
    pub async fn is_busy(&self, route: &Route) -> anyhow::Result<bool> {
        let busy = sql("SELECT 1 WHERE
            EXISTS (SELECT 1 FROM sessions WHERE route = $1 AND due_at IS NOT NULL)
            OR EXISTS (SELECT 1 FROM outbox WHERE route = $1 AND due_at IS NOT NULL)");
        Ok(busy.text(route).row(self.on()).await?.is_some())
    }

    /// Nothing else may use the store from the same task until the transaction ends, and it must
    /// not stay open across a network call.
    pub async fn begin(&self) -> anyhow::Result<Tx<'_>> {
        let open = match &self.pool {
            Pool::Sqlite(pool) => Open::Sqlite(self.note_outcome(pool.begin().await)?),
            Pool::Postgres(pool) => Open::Postgres(Box::pin(pool.begin(self.time_limit)).await?),
        };
        Ok(Tx {
            open,
            store: self,
            bells: Vec::new(),
            keeps_mail: false,
            observed: Vec::new(),
            outdated: Vec::new(),
        })
    }

    fn on(&self) -> On<'_> {
        self.pool.on(self)
    }

    fn on_lifeline(&self) -> On<'_> {
        self.lifeline.on(self)
    }

    fn lease_ms(&self) -> i64 {
        millis(self.lease)
    }
}

enum Open {
    Sqlite(sqlite::Transaction),
    Postgres(postgres::Link),
}

/// A transaction. Dropping it undoes it. Every one that touches a session locks that session's
/// row first, after those of the sessions above it, so they cannot deadlock over its inbox or approvals.
pub struct Tx<'s> {
    open: Open,
    store: &'s Store,
    /// They are rung with the commit.
    bells: Vec<Bell>,
    keeps_mail: bool,
    /// It is counted once it is committed.
    observed: Vec<Observation>,
    /// The scopes whose memory it changed.
    outdated: Vec<String>,
}

impl Tx<'_> {
    /// Undoes it. What it has read is by then on the disk, so a twin of that may be acknowledged.
    pub async fn undo(self) -> anyhow::Result<()> {
        match self.open {
            Open::Sqlite(tx) => tx.undo().await,
            Open::Postgres(_) => Ok(()),
        }
    }

    pub async fn commit(self) -> anyhow::Result<()> {
        let ring = || self.bells.iter().for_each(|bell| self.store.bells.ring(bell));
        let committed = match self.open {
            // The claim that answers a bell then shares this one's sync, and stands or falls with it.
            Open::Sqlite(tx) => tx.commit(ring).await,
            Open::Postgres(tx) => Box::pin(tx.commit(self.store.time_limit))
                .await
                .map(|()| ring())
                .map_err(Into::into),
        };
        self.store.note_outcome(committed)?;
        self.observed.into_iter().for_each(|it| self.store.metrics.count(it));
        let _ = self.store.cache.drop_memory(&self.outdated).await;
        Ok(())
    }

    /// For what can be made again from the journal. Postgres then keeps no turn waiting for its sync.
    async fn forgo_sync(&mut self) -> anyhow::Result<()> {
        let Open::Postgres(_) = self.open else { return Ok(()) };
        sql("SET LOCAL synchronous_commit = off").run(self.on()).await.map(drop)
    }

    fn on(&mut self) -> On<'_> {
        match &mut self.open {
            Open::Sqlite(tx) => On::InSqlite(tx, self.store),
            Open::Postgres(tx) => On::InPostgres(tx, self.store),
        }
    }
}

fn millis(duration: Duration) -> i64 {
    duration.as_millis().try_into().unwrap_or(i64::MAX / 2)
}
