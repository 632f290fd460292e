//! Keeps requests to each provider within its `requests_per_minute`. They wait, and are not refused.

use std::{collections::HashMap, num::NonZeroU32};

use governor::Quota;
use tokio::sync::Mutex;

use super::Rate;
use crate::{model::Endpoint, store::Store};

/// Models at one address share a rate, which is the lowest that any of them sets.
pub struct Providers(HashMap<String, Mutex<Rate>>);

fn provider(endpoint: &Endpoint) -> String {
    endpoint.base_url.origin().ascii_serialization()
}

impl Providers {
    pub fn new<'e>(endpoints: impl Iterator<Item = &'e Endpoint>) -> Self {
        let mut lowest = HashMap::<_, NonZeroU32>::new();
        for (endpoint, rate) in endpoints.filter_map(|it| Some((it, it.requests_per_minute?))) {
            lowest.entry(provider(endpoint)).and_modify(|it| *it = rate.min(*it)).or_insert(rate);
        }
        let paced = |(provider, rate): (String, NonZeroU32)| {
            // A minute's worth at once, and then the same again, would be twice what the provider takes.
            let burst = NonZeroU32::new(rate.get() / 60).unwrap_or(NonZeroU32::MIN);
            (
                provider,
                Mutex::new(Rate::new("provider", Quota::per_minute(rate).allow_burst(burst))),
            )
        };
        Self(lowest.into_iter().map(paced).collect())
    }

    /// Those who wait in this process get their turns in order.
    pub async fn turn(&self, store: &Store, endpoint: &Endpoint) {
        let Some(rate) =
            (!self.0.is_empty()).then(|| self.0.get_key_value(&provider(endpoint))).flatten()
        else {
            return;
        };
        let (provider, rate) = (rate.0, rate.1.lock().await);
        loop {
            let shared = store.cache.take(&[rate.shared(provider)], None).await;
            match shared.map_err(|(_, wait)| wait).and_then(|()| rate.take_here(provider)) {
                Ok(()) => return,
                Err(wait) => tokio::time::sleep(wait).await,
            }
        }
    }
}
