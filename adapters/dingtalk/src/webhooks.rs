//! The latest session webhook of each chat. Its address is a credential, so it stays in memory.

use std::{
    num::NonZeroU32,
    sync::Arc,
    time::{Duration, SystemTime},
};

use governor::{DefaultDirectRateLimiter, Quota, RateLimiter};
use teamhand_protocol::{ChannelId, Gateway};
use url::Url;

use crate::recent::Recent;

/// Twenty messages in a minute can get a webhook blocked for ten. A burst of ten, and ten more a
/// minute, stays within that.
const PER_MINUTE: NonZeroU32 = NonZeroU32::new(10).unwrap();
/// Our clock may be behind DingTalk's.
const MARGIN: Duration = Duration::from_secs(30);

#[derive(Default)]
pub struct Webhooks(Recent<ChannelId, Arc<Webhook>>);

pub struct Webhook {
    pub url: Url,
    expires: Option<SystemTime>,
    budget: Arc<DefaultDirectRateLimiter>,
}

impl Webhooks {
    pub fn renew(&self, channel: ChannelId, url: Url, expires: Option<SystemTime>) {
        let budget = match self.0.get(&channel) {
            Some(earlier) => earlier.budget.clone(),
            None => Arc::new(RateLimiter::direct(Quota::per_minute(PER_MINUTE))),
        };
        self.0.set(channel, Arc::new(Webhook { url, expires, budget }));
    }

    pub fn live(&self, channel: &ChannelId) -> Option<Arc<Webhook>> {
        let is_live = |expires| SystemTime::now() + MARGIN < expires;
        self.0.get(channel).filter(|webhook| webhook.expires.is_none_or(is_live))
    }

    /// Unless a newer one has taken its place.
    pub fn retire(&self, channel: &ChannelId, webhook: &Arc<Webhook>) {
        if self.0.get(channel).is_some_and(|latest| Arc::ptr_eq(&latest, webhook)) {
            self.renew(channel.clone(), webhook.url.clone(), Some(SystemTime::UNIX_EPOCH));
        }
    }
}

impl Webhook {
    /// The chat's budget is one for all replicas.
    pub async fn take_turn(&self, channel: &ChannelId, gateway: Option<Arc<dyn Gateway>>) -> bool {
        if self.budget.check().is_err() {
            return false;
        }
        let Some(gateway) = gateway else { return true };
        gateway.ration(channel.as_str(), PER_MINUTE.get()).await.unwrap_or(false)
    }
}
