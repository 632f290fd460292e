//! A model's resolved settings: its address, wire format, limits and prices.

use std::{num::NonZeroU32, time::Duration};

use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use serde_json::{Map, Value};
use url::Url;

use crate::{Usage, presets::Dialect};

/// One model, with the defaults of its provider filled in.
#[derive(Clone, Debug)]
pub struct Endpoint {
    pub name: String,
    /// The model's name and address together, which tell it from every other model.
    pub origin: String,
    pub api: Api,
    pub base_url: Url,
    /// Where requests for a reply go.
    pub(crate) url: Url,
    pub api_key: Option<SecretString>,
    pub context_window: u64,
    /// The longest reply asked for, and so what a prompt must leave free in the window.
    pub max_output_tokens: u64,
    pub vision: bool,
    pub price: Option<Price>,
    /// How long the server may be idle, before and during a reply.
    pub timeout: Duration,
    pub requests_per_minute: Option<NonZeroU32>,
    pub(crate) extra_body: Map<String, Value>,
    pub(crate) dialect: Dialect,
}

impl Endpoint {
    /// The key, to be masked in output. None for a short placeholder, which would match any text.
    pub fn key_to_scrub(&self) -> Option<String> {
        let key = self.api_key.as_ref()?.expose_secret();
        (key.len() >= 8).then(|| key.to_owned())
    }

    /// Where requests go, without the query, which may hold a secret.
    pub fn address(&self) -> &str {
        &self.url[..url::Position::AfterPath]
    }
}

/// The URL of `path`, which starts with a slash, under `base_url`.
pub(crate) fn api_url(base_url: &Url, path: &str) -> Url {
    let mut url = base_url.clone();
    url.set_path(&format!("{}{path}", base_url.path().trim_end_matches('/')));
    url
}

/// A wire format.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Api {
    #[default]
    Chat,
    Responses,
    Anthropic,
}

impl Api {
    pub const ALL: [Self; 3] = [Self::Chat, Self::Responses, Self::Anthropic];

    pub(crate) fn path(self) -> &'static str {
        match self {
            Self::Chat => "/chat/completions",
            Self::Responses => "/responses",
            Self::Anthropic => "/messages",
        }
    }
}

/// US dollars for a million tokens. Cached tokens without a price cost as much as other input.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Price {
    pub input: f64,
    pub output: f64,
    pub cache_read: Option<f64>,
    pub cache_write: Option<f64>,
}

impl Price {
    pub(crate) fn is_valid(self) -> bool {
        let prices = [Some(self.input), Some(self.output), self.cache_read, self.cache_write];
        prices.into_iter().flatten().all(|price| price.is_finite() && price >= 0.0)
    }

    /// The cost of a call in US dollars.
    pub fn cost(self, usage: &Usage) -> f64 {
        let fresh = usage.input.saturating_sub(usage.cache_read).saturating_sub(usage.cache_write);
        let parts = [
            (fresh, self.input),
            (usage.cache_read, self.cache_read.unwrap_or(self.input)),
            (usage.cache_write, self.cache_write.unwrap_or(self.input)),
            (usage.output, self.output),
        ];
        parts.into_iter().map(|(tokens, price)| tokens as f64 * price).sum::<f64>() / 1e6
    }
}
