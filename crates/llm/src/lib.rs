//! A client for language, embedding and reranking models.
//!
//! A [`ModelConfig`] resolves to an [`Endpoint`], and [`connect`] makes a [`Model`] of that. A
//! [`ModelSet`] holds the configured models, and [`Recovery`] decides what follows a failed call.
//!
//! It knows nothing of sessions, people, tools' behaviour or the store.

mod classify;
mod client;
mod config;
mod decode;
mod encode;
mod endpoint;
mod error;
mod layout;
mod message;
mod model_set;
mod presets;
mod recovery;
mod retrieval;
mod retry_after;

use std::{borrow::Cow, sync::Arc};

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

pub use self::{
    client::{connect, http_client},
    config::ModelConfig,
    decode::Decoder,
    endpoint::{Api, Endpoint, Price},
    error::{ErrorClass, ModelError},
    message::{
        AssistantMessage, CallId, Image, Message, Reasoning, ToolCall, ToolResult, ToolSpec,
    },
    model_set::{ConfiguredModel, ModelSet, UntaggedReasoning},
    presets::{Preset, all as presets},
    recovery::{Recovery, RecoveryAction},
    retrieval::{RetrievalModel, Vector},
};

/// Receives a reply's text as it arrives.
pub type OnText<'a> = &'a mut (dyn for<'t> FnMut(&'t str) + Send);

/// A client for one language model. A call is a single attempt, and the caller does the retrying.
#[async_trait]
pub trait Model: Send + Sync {
    /// Streams one reply. `on_text` gets the visible text as it arrives, never reasoning fields.
    /// Dropping the future cancels the request.
    async fn complete(
        &self,
        request: Request<'_>,
        on_text: OnText<'_>,
    ) -> Result<Reply, ModelError>;
}

/// The prompt of one model call.
#[derive(Clone, Debug)]
pub struct Request<'a> {
    pub system: &'a str,
    pub tools: &'a [Arc<ToolSpec>],
    /// The history. An owned copy is freed as soon as the request is written.
    pub messages: Cow<'a, [Message]>,
    /// A key shared by requests that extend one another, so that providers route them to one cache.
    /// It is opaque ASCII of at most 64 bytes.
    pub cache_key: &'a str,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Reply {
    pub message: AssistantMessage,
    pub ending: FinishReason,
    /// None when the provider reported nothing.
    pub usage: Option<Usage>,
}

/// Why the model stopped writing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum FinishReason {
    #[default]
    Finished,
    /// The output limit cut the reply short.
    Length,
    /// The model declined, and the text says so in its own words.
    Refused,
}

/// The tokens and cost of a call.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Usage {
    /// The whole prompt, with what was read from or written to the cache.
    pub input: u64,
    pub cache_read: u64,
    pub cache_write: u64,
    /// The whole reply, including reasoning.
    pub output: u64,
    /// The cost in US dollars, as the provider reported it or else from the configured prices.
    pub cost: Option<f64>,
}

impl Usage {
    /// The tokens that count against a budget. Cached input counts a tenth.
    pub fn budget_tokens(&self) -> u64 {
        let fresh = self.input.saturating_sub(self.cache_read);
        fresh.saturating_add(self.cache_read / 10).saturating_add(self.output)
    }
}
