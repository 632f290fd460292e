//! Keeps each chat's latest session webhook (a temporary URL for replies) in memory only, since it
//! is a credential. It also rate-limits their use, across replicas through the core (`Gateway`).

use std::{
    sync::{Arc, OnceLock, Weak},
    time::{Duration, SystemTime},
};

use teamhand_kit::{Cache, RateLimiter, per_minute};
use teamhand_protocol::{ChannelId, Gateway};
use url::Url;

/// Twenty messages in a minute can get a webhook blocked for ten. A burst of ten, and ten more a
/// minute, stays within that.
const PER_MINUTE: u32 = 10;
/// A webhook counts as expired this much early, since our clock may be behind DingTalk's.
const EXPIRY_MARGIN: Duration = Duration::from_secs(30);

pub struct Webhooks {
    latest: Cache<ChannelId, Arc<Webhook>, 86_400>,
    rate_limiter: RateLimiter<ChannelId>,
    /// The core, for the limit that replicas share. It is weak, since the core holds the adapter.
    pub gateway: OnceLock<Weak<dyn Gateway>>,
}

pub struct Webhook {
    pub url: Url,
    expires: Option<SystemTime>,
}

impl Webhooks {
    pub fn new() -> Self {
        let rate_limiter = RateLimiter::new(|_| per_minute(PER_MINUTE, PER_MINUTE));
        Self { latest: Cache::default(), rate_limiter, gateway: OnceLock::new() }
    }

    pub fn renew(&self, channel: ChannelId, url: Url, expires: Option<SystemTime>) {
        self.latest.insert(channel, Arc::new(Webhook { url, expires }));
    }

    /// The chat's webhook, unless it has expired.
    pub fn live(&self, channel: &ChannelId) -> Option<Arc<Webhook>> {
        let is_live = |expires| SystemTime::now() + EXPIRY_MARGIN < expires;
        self.latest.get(channel).filter(|webhook| webhook.expires.is_none_or(is_live))
    }

    /// Stops using a webhook, unless a newer one has taken its place.
    pub fn expire(&self, channel: &ChannelId, webhook: &Arc<Webhook>) {
        if self.latest.get(channel).is_some_and(|latest| Arc::ptr_eq(&latest, webhook)) {
            self.renew(channel.clone(), webhook.url.clone(), Some(SystemTime::UNIX_EPOCH));
        }
    }

    /// Takes one message from the chat's rate limit, which all replicas share.
    pub async fn try_acquire(&self, channel: &ChannelId) -> bool {
        if !self.rate_limiter.try_acquire(channel) {
            return false;
        }
        let Some(gateway) = self.gateway.get().and_then(Weak::upgrade) else { return true };
        gateway.take_rate_token(channel.as_str(), PER_MINUTE).await.unwrap_or(false)
    }
}
