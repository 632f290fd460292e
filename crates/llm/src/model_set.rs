//! Holds the configured models' clients, and what their replies have shown. It sends no request.

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering},
};

use parking_lot::Mutex;
use teamhand_net::CircuitBreaker;

use crate::{Endpoint, Model, connect};

/// The main model, its fallbacks and the small model.
pub struct ModelSet {
    pub main: ConfiguredModel,
    pub fallbacks: Vec<ConfiguredModel>,
    /// A cheaper model for summaries and other background work.
    pub small: Option<ConfiguredModel>,
}

/// A model's client, with its real context window and whether it has failed recently.
pub struct ConfiguredModel {
    pub endpoint: Endpoint,
    model: Mutex<Arc<dyn Model>>,
    window: AtomicU64,
    /// Open after the model has failed, which puts it last in the order.
    pub(crate) breaker: CircuitBreaker,
    untagged_reasoning: Mutex<UntaggedReasoning>,
}

/// Whether a model's text starts with reasoning that has a closing tag but no opening one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UntaggedReasoning {
    No,
    /// Its kind of server can send such text, and no reply has shown yet whether this one does.
    Possible,
    Yes,
}

impl ModelSet {
    /// The main model and its fallbacks in the order to try them: those that failed recently last.
    pub(crate) fn in_order(&self) -> Vec<&ConfiguredModel> {
        let mut models: Vec<_> = [&self.main].into_iter().chain(&self.fallbacks).collect();
        models.sort_by_cached_key(|model| model.breaker.check().is_err());
        models
    }

    pub fn endpoints(&self) -> impl Iterator<Item = &Endpoint> {
        self.all().map(|candidate| &candidate.endpoint)
    }

    fn all(&self) -> impl Iterator<Item = &ConfiguredModel> {
        [&self.main].into_iter().chain(&self.fallbacks).chain(&self.small)
    }

    /// Replaces each model's client with a wrapper around it, such as a recorder.
    pub fn wrap(&self, wrap: impl Fn(Arc<dyn Model>) -> Arc<dyn Model>) {
        for configured in self.all() {
            let mut model = configured.model.lock();
            *model = wrap(model.clone());
        }
    }

    /// The model to try first.
    pub fn first(&self) -> &ConfiguredModel {
        self.in_order()[0]
    }
}

impl ConfiguredModel {
    pub fn new(endpoint: Endpoint) -> anyhow::Result<Self> {
        Ok(Self {
            model: Mutex::new(connect(endpoint.clone())?),
            window: endpoint.context_window.into(),
            breaker: CircuitBreaker::default(),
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

    /// Lowers the window to the size that an overflow error stated.
    pub fn learn_window(&self, stated: u64) {
        if stated < 512 || self.window.fetch_min(stated, Ordering::Relaxed) <= stated {
            return;
        }
        let name = &self.endpoint.name;
        tracing::warn!("{name} has a window of only {stated} tokens. Set context_window to that.");
        // Rebuilds the client with a lower output limit, which some servers count in the window.
        let mut endpoint = self.endpoint.clone();
        endpoint.max_output_tokens = endpoint.max_output_tokens.min(stated / 4);
        if let Ok(model) = connect(endpoint) {
            *self.model.lock() = model;
        }
    }

    pub fn untagged_reasoning(&self) -> UntaggedReasoning {
        *self.untagged_reasoning.lock()
    }

    /// Records what a reply showed. `Yes` is final, since the model may do so again at any time.
    pub fn learn_untagged_reasoning(&self, seen: UntaggedReasoning) {
        let mut known = self.untagged_reasoning.lock();
        if *known != UntaggedReasoning::Yes {
            *known = seen;
        }
    }
}
