//! The configured models, and what this process has learned about them.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::{Duration, Instant},
};

use parking_lot::Mutex;

use super::{Endpoint, Model, connect};

pub struct Roster {
    pub main: Candidate,
    pub fallbacks: Vec<Candidate>,
    /// For summaries and other background work.
    pub small: Option<Candidate>,
}

pub struct Candidate {
    pub endpoint: Endpoint,
    model: Mutex<Arc<dyn Model>>,
    window: AtomicU64,
    cooling_until: Mutex<Option<Instant>>,
    untagged_reasoning: Mutex<UntaggedReasoning>,
}

/// Whether a model's text starts with reasoning that only its closing tag gives away.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UntaggedReasoning {
    No,
    /// Its kind of server can do that, and no reply has shown yet whether this one does.
    Possible,
    Yes,
}

impl Roster {
    /// In the order to try them: as configured, with those that failed of late last.
    pub fn in_order(&self) -> Vec<&Candidate> {
        let mut models: Vec<_> = [&self.main].into_iter().chain(&self.fallbacks).collect();
        models.sort_by_cached_key(|model| model.is_cooling());
        models
    }

    /// The models' keys, for scrubbing.
    pub fn keys(&self) -> impl Iterator<Item = String> {
        self.endpoints().filter_map(Endpoint::key_to_scrub)
    }

    pub fn endpoints(&self) -> impl Iterator<Item = &Endpoint> {
        self.all().map(|candidate| &candidate.endpoint)
    }

    fn all(&self) -> impl Iterator<Item = &Candidate> {
        [&self.main].into_iter().chain(&self.fallbacks).chain(&self.small)
    }

    /// Puts another model in front of each.
    pub fn wrap(&self, wrap: impl Fn(Arc<dyn Model>) -> Arc<dyn Model>) {
        for candidate in self.all() {
            let wrapped = wrap(candidate.model());
            *candidate.model.lock() = wrapped;
        }
    }

    pub fn first(&self) -> &Candidate {
        self.in_order().first().unwrap_or(&&self.main)
    }
}

impl Candidate {
    pub fn new(endpoint: Endpoint) -> anyhow::Result<Self> {
        Ok(Self {
            model: Mutex::new(connect(endpoint.clone())?),
            window: endpoint.context_window.into(),
            cooling_until: Mutex::default(),
            untagged_reasoning: Mutex::new(match endpoint.dialect.untagged_reasoning {
                true => UntaggedReasoning::Possible,
                false => UntaggedReasoning::No,
            }),
            endpoint,
        })
    }

    pub fn model(&self) -> Arc<dyn Model> {
        self.model.lock().clone()
    }

    /// The configured window, or a smaller one that the server has stated.
    pub fn window(&self) -> u64 {
        self.window.load(Ordering::Relaxed)
    }

    /// The size of prompt at which to compact: three quarters of the window, or less if the reply
    /// needs more than the rest.
    pub fn prompt_limit(&self) -> u64 {
        let window = self.window();
        let as_configured = window == self.endpoint.context_window;
        let reply = if as_configured { self.endpoint.max_output_tokens } else { 0 };
        window.saturating_sub(reply.max(window / 4))
    }

    pub fn learn_window(&self, stated: u64) {
        if stated < 512 || self.window.fetch_min(stated, Ordering::Relaxed) <= stated {
            return;
        }
        let name = &self.endpoint.name;
        tracing::warn!("{name} has a window of only {stated} tokens. Set context_window to that.");
        // Some servers count the room asked for the reply, which alone can fill the real window.
        let mut endpoint = self.endpoint.clone();
        endpoint.max_output_tokens = endpoint.max_output_tokens.min(stated / 4);
        if let Ok(model) = connect(endpoint) {
            *self.model.lock() = model;
        }
    }

    pub fn untagged_reasoning(&self) -> UntaggedReasoning {
        *self.untagged_reasoning.lock()
    }

    /// A model that has once reasoned without a tag may do so again, whatever it did in between.
    pub fn learn_untagged_reasoning(&self, seen: UntaggedReasoning) {
        let mut known = self.untagged_reasoning.lock();
        if *known != UntaggedReasoning::Yes {
            *known = seen;
        }
    }

    pub(super) fn cool_down(&self, period: Duration) {
        *self.cooling_until.lock() = Instant::now().checked_add(period);
    }

    fn is_cooling(&self) -> bool {
        self.cooling_until.lock().is_some_and(|until| Instant::now() < until)
    }
}
