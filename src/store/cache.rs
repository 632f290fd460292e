//! The Redis connection, and a cache in it of people's memory and of conversation summaries. Each
//! entry is kept under a version that the database names, so a stale one is never served, and a
//! read treats any Redis failure as a miss.

use std::{
    sync::atomic::{AtomicU64, Ordering},
    time::Duration,
};

use anyhow::Context;
use parking_lot::Mutex;
use redis::{
    AsyncConnectionConfig, Client, FromRedisValue, Pipeline, aio::MultiplexedConnection, pipe,
};
use serde::{Serialize, de::DeserializeOwned};
use teamhand_net::CircuitBreaker;
use teamhand_protocol::PersonId;
use teamhand_text::digest;

use crate::domain::SessionId;

const TTL_SECONDS: i64 = 3_600;
const TIMEOUT: Duration = Duration::from_secs(1);
/// How long Redis is skipped after a failure, so that each request does not wait for a timeout.
const RETRY_AFTER: Duration = Duration::from_secs(5);

#[derive(Clone, Copy)]
pub enum CacheKey<'k> {
    /// One separately cached set of memories, by its name (its *scope*).
    Memory(&'k str),
    Summary(&'k PersonId, SessionId),
}

impl CacheKey<'_> {
    fn name(self) -> String {
        match self {
            Self::Memory(scope) => format!("teamhand:memory:{}", digest([scope])),
            Self::Summary(owner, session) => format!("{}{}", summaries_of(owner), session.0),
        }
    }
}

fn summaries_of(owner: &PersonId) -> String {
    format!("teamhand:summary:{}:", digest([owner.to_string()]))
}

#[derive(Default)]
pub struct RedisCache {
    /// None if Redis is not configured.
    pub(super) client: Option<Client>,
    connection: Mutex<Option<MultiplexedConnection>>,
    breaker: CircuitBreaker,
    /// Cache hits for memory, and for summaries.
    hits: [AtomicU64; 2],
}

impl RedisCache {
    pub fn new(url: Option<&str>) -> anyhow::Result<Self> {
        let client = url.map(Client::open).transpose().ok();
        let client = client
            .context("store.redis_url is not a valid URL; write redis://:password@host:6379")?;
        Ok(Self { client, ..Self::default() })
    }

    /// The cache hits of each kind. Empty without Redis.
    pub fn hits(&self) -> Vec<(&'static str, u64)> {
        let hits =
            ["memory", "summary"].into_iter().zip(&self.hits).filter(|_| self.client.is_some());
        hits.map(|(kind, count)| (kind, count.load(Ordering::Relaxed))).collect()
    }

    /// Checks that Redis answers. None if it is not configured.
    pub async fn ping(&self) -> Option<anyhow::Result<()>> {
        self.client.as_ref()?;
        Some(self.query(pipe().cmd("PING").ignore()).await)
    }

    pub async fn read<T: Serialize + DeserializeOwned>(
        &self,
        key: CacheKey<'_>,
        version: &str,
        from_database: impl Future<Output = anyhow::Result<T>>,
    ) -> anyhow::Result<T> {
        if self.client.is_none() {
            return from_database.await;
        }
        let name = key.name();
        let copy = self.query::<(Option<Vec<u8>>,)>(pipe().hget(&name, version)).await;
        if let Some(value) = copy.ok().and_then(|(copy,)| serde_json::from_slice(&copy?).ok()) {
            self.hits[usize::from(matches!(key, CacheKey::Summary(..)))]
                .fetch_add(1, Ordering::Relaxed);
            return Ok(value);
        }
        let value = from_database.await?;
        let (mut write, json) = (pipe(), serde_json::to_vec(&value)?);
        write.atomic().del(&name).hset(&name, version, json).expire(&name, TTL_SECONDS);
        let _ = self.query::<redis::Value>(&write).await;
        Ok(value)
    }

    /// Deletes the cached memory under these keys, since forgotten data must not stay in Redis.
    pub async fn drop_memory(&self, scopes: &[String]) -> anyhow::Result<()> {
        if self.client.is_none() || scopes.is_empty() {
            return Ok(());
        }
        let names: Vec<_> = scopes.iter().map(|scope| CacheKey::Memory(scope).name()).collect();
        self.query(pipe().del(names).ignore()).await
    }

    pub async fn drop_summaries(&self, owner: &PersonId) -> anyhow::Result<()> {
        let (pattern, mut cursor) = (summaries_of(owner) + "*", self.client.as_ref().map(|_| 0));
        while let Some(from) = cursor {
            let mut scan = pipe();
            scan.cmd("SCAN").arg(from).arg("MATCH").arg(&pattern).arg("COUNT").arg(1_000);
            let ((next, names),): ((u64, Vec<String>),) = self.query(&scan).await?;
            if !names.is_empty() {
                self.query::<()>(pipe().del(names).ignore()).await?;
            }
            cursor = Some(next).filter(|next| *next != 0);
        }
        Ok(())
    }

    pub async fn query<T: FromRedisValue>(&self, commands: &Pipeline) -> anyhow::Result<T> {
        let client = self.client.as_ref().context("there is no Redis")?;
        anyhow::ensure!(self.breaker.check_or_probe().is_ok(), "Redis failed a moment ago");
        let open = self.connection.lock().clone();
        let attempt = async {
            let limits = AsyncConnectionConfig::new()
                .set_connection_timeout(Some(TIMEOUT))
                .set_response_timeout(Some(TIMEOUT));
            let mut connection = match open {
                Some(connection) => connection,
                None => client.get_multiplexed_async_connection_with_config(&limits).await?,
            };
            commands.query_async(&mut connection).await.map(|value| (value, connection))
        };
        let outcome = attempt.await.inspect_err(|error| {
            *self.connection.lock() = None;
            if self.breaker.open(RETRY_AFTER, ()) {
                tracing::warn!(
                    "Redis does not answer, so the database is read instead and each replica counts rates by itself: {error}"
                );
            }
        });
        let (value, connection) = outcome?;
        *self.connection.lock() = Some(connection);
        self.breaker.close();
        Ok(value)
    }
}
