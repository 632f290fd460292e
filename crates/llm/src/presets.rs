//! What is known about each provider, read from `config/providers.toml`.

use std::{collections::HashMap, sync::LazyLock};

use serde::Deserialize;
use url::Url;

use crate::{Api, encode::SchemaStyle};

/// A provider's address and defaults.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Preset {
    pub id: String,
    #[serde(default)]
    pub api: Api,
    pub base_url: Url,
    /// The environment variable with its key. None for a server that the operator runs.
    pub key_variable: Option<String>,
    pub model: Option<String>,
    pub context_window: Option<u64>,
    pub max_output_tokens: Option<u64>,
    pub timeout_seconds: Option<u64>,
    #[serde(default)]
    pub vision: bool,
    #[serde(default)]
    pub(crate) dialect: Dialect,
}

/// Where a provider wants requests to differ from the plain form of its wire format.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Dialect {
    /// The name of Chat's output limit field, where it is not `max_tokens`.
    pub output_field: Option<String>,
    /// The field that takes a request's cache key, if there is one.
    pub cache_key_field: Option<String>,
    /// Models whose name starts like this cache only what a Chat request marks.
    pub cache_control_for: Option<String>,
    /// Every assistant turn must have `reasoning_content`.
    pub needs_reasoning: bool,
    /// The first call of every turn must have a thought signature.
    pub needs_signatures: bool,
    /// Roles must alternate: many chat templates accept a user turn only after an assistant turn.
    pub alternates: bool,
    /// The server may send reasoning as text, without the tag that opens it.
    pub untagged_reasoning: bool,
    pub schemas: SchemaStyle,
}

/// The built-in presets, in the order of the file.
pub fn all() -> &'static [Preset] {
    static TABLES: LazyLock<HashMap<String, Vec<Preset>>> = LazyLock::new(|| {
        toml::from_str(include_str!("../../../config/providers.toml"))
            .expect("the built-in presets are valid")
    });
    &TABLES["provider"]
}

/// The preset with this id. The error suggests the nearest one.
pub(crate) fn named(id: &str) -> Result<&'static Preset, String> {
    all().iter().find(|preset| preset.id == id).ok_or_else(|| {
        let ids: Vec<&str> = all().iter().map(|preset| preset.id.as_str()).collect();
        let likeness = |known: &str| strsim::jaro_winkler(known, &id.to_lowercase());
        let nearest = ids.iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b)));
        format!(
            "unknown provider `{id}`; the nearest is `{}`. Choose one of {}, or leave `provider` \
             out and set `base_url`",
            nearest.unwrap_or(&""),
            ids.join(", ")
        )
    })
}

/// The hosted provider that answers at `url`. A local port says nothing of who listens on it.
pub(crate) fn hosted_at(url: &Url) -> Option<&'static Preset> {
    all().iter().find(|it| it.key_variable.is_some() && it.base_url.origin() == url.origin())
}
