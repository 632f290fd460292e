//! Keeps requests to each model provider within its `requests_per_minute`, which replicas share
//! through Redis if there is one. Excess requests wait in a queue.

use std::{
    collections::HashMap,
    num::NonZeroU32,
    sync::{Arc, Weak},
    time::Duration,
};

use governor::Quota;
use teamhand_llm::Endpoint;
use teamhand_protocol::PersonId;
use tokio::sync::Mutex;

use crate::{engine::rate_limit::RateLimit, store::Store};

const MAX_UNATTENDED_WAITING: usize = 16;

/// A queue for each provider. Models at one address share a rate, which is the lowest that any of
/// them sets.
pub struct Providers(HashMap<String, WaitQueue>);

struct WaitQueue {
    rate: Mutex<RateLimit>,
    /// A person's requests queue here first, so that each person has one place in the provider's
    /// queue. All unattended work shares the place under None.
    people: parking_lot::Mutex<HashMap<Option<PersonId>, Weak<Mutex<()>>>>,
}

impl WaitQueue {
    fn lock_for(&self, person: Option<&PersonId>) -> Arc<Mutex<()>> {
        let (mut people, person) = (self.people.lock(), person.cloned());
        people.retain(|_, place| place.strong_count() > 0);
        let place = people.get(&person).and_then(Weak::upgrade).unwrap_or_default();
        people.insert(person, Arc::downgrade(&place));
        place
    }
}

fn provider(endpoint: &Endpoint) -> String {
    endpoint.base_url.origin().ascii_serialization()
}

impl Providers {
    pub fn new<'e>(endpoints: impl Iterator<Item = &'e Endpoint>) -> Self {
        let mut lowest = HashMap::<_, NonZeroU32>::new();
        for (endpoint, rate) in endpoints.filter_map(|it| Some((it, it.requests_per_minute?))) {
            lowest.entry(provider(endpoint)).and_modify(|it| *it = rate.min(*it)).or_insert(rate);
        }
        let new_queue = |(provider, rate): (String, NonZeroU32)| {
            // The burst is a second's worth. A minute's worth would let twice the limit through.
            let burst = NonZeroU32::new(rate.get() / 60).unwrap_or(NonZeroU32::MIN);
            let quota = Quota::per_minute(rate).allow_burst(burst);
            let rate = RateLimit::with_max_delay("provider", quota, Duration::ZERO).into();
            (provider, WaitQueue { rate, people: Default::default() })
        };
        Self(lowest.into_iter().map(new_queue).collect())
    }

    /// Whether so many unattended requests wait for the provider that another run should not start.
    pub fn is_backed_up(&self, endpoint: &Endpoint) -> bool {
        let Some(queue) = self.0.get(&provider(endpoint)) else { return false };
        queue.people.lock().get(&None).map_or(0, Weak::strong_count) >= MAX_UNATTENDED_WAITING
    }

    /// Waits for the provider's rate limit. The people who wait in this process take turns, and
    /// None is for schedules, webhooks and their subagents, which together count as one person.
    pub async fn turn(&self, store: &Store, endpoint: &Endpoint, person: Option<&PersonId>) {
        let found = (!self.0.is_empty()).then(|| self.0.get_key_value(&provider(endpoint)));
        let Some((provider, queue)) = found.flatten() else { return };
        let _person_lock = queue.lock_for(person).lock_owned().await;
        let rate = queue.rate.lock().await;
        loop {
            let shared = store.cache.reserve(&[rate.shared(provider)], None).await;
            match shared.map_err(|(_, wait)| wait).and_then(|_| rate.reserve_here(provider)) {
                Ok(_) => return,
                Err(wait) => tokio::time::sleep(wait).await,
            }
        }
    }
}
