//! Checks the `[model]` table, and fills it in from provider presets and environment variables.

use std::{num::NonZeroU32, time::Duration};

use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use serde_json::{Map, Value};
use url::Url;

use crate::{Api, Endpoint, Preset, Price, endpoint::api_url, presets};

const DEFAULT_WINDOW: u64 = 128_000;
const MIN_WINDOW: u64 = 2048;
const DEFAULT_OUTPUT_TOKENS: u64 = 8192;
const DEFAULT_TIMEOUT_SECONDS: u64 = 180;
const MAX_TIMEOUT_SECONDS: u64 = 86_400;
/// The fields of a request that `extra_body` cannot have.
const RESERVED_FIELDS: [&str; 7] =
    ["model", "stream", "system", "instructions", "tools", "messages", "input"];

/// Looks up an environment variable.
type Env<'a> = &'a dyn Fn(&str) -> Option<String>;

/// A model as the operator wrote it. `docs/models.md` describes the fields.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ModelConfig {
    pub provider: Option<String>,
    pub api: Option<Api>,
    pub base_url: Option<String>,
    pub api_key: Option<SecretString>,
    pub name: Option<String>,
    pub context_window: Option<u64>,
    pub max_output_tokens: Option<u64>,
    pub vision: Option<bool>,
    pub price: Option<Price>,
    pub timeout_seconds: Option<u64>,
    pub requests_per_minute: Option<NonZeroU32>,
    pub extra_body: Map<String, Value>,
    pub fallbacks: Vec<ModelConfig>,
    pub small: Option<Box<ModelConfig>>,
    pub embedding: Option<Box<ModelConfig>>,
    pub reranker: Option<Box<ModelConfig>>,
    /// Prefixes that tell some embedding models whether a text is a query or a document.
    pub query_prefix: String,
    pub document_prefix: String,
}

impl ModelConfig {
    /// The model to use when the configuration names none.
    pub fn from_environment(env: Env) -> Option<Self> {
        if let Some(url) = variable(env, "TEAMHAND_MODEL_URL") {
            // A window that is no number becomes one that `resolve` refuses by name.
            let window = variable(env, "TEAMHAND_MODEL_WINDOW").map(|it| it.parse().unwrap_or(0));
            return Some(Self {
                provider: Some("llama.cpp".into()),
                base_url: Some(url),
                name: variable(env, "TEAMHAND_MODEL_NAME"),
                context_window: window,
                ..Self::default()
            });
        }
        let has_key = |preset: &&Preset| {
            preset.key_variable.as_deref().is_some_and(|name| variable(env, name).is_some())
        };
        let preset = presets::all().iter().find(has_key)?;
        Some(Self { provider: Some(preset.id.clone()), ..Self::default() })
    }

    /// Selects a model by `main`, `small` or its configured name. Any other name is taken to be a
    /// model at the main one's address.
    pub fn named(&self, name: &str) -> Self {
        let mut configured = [self].into_iter().chain(self.small.as_deref()).chain(&self.fallbacks);
        match (name, configured.find(|model| model.name.as_deref() == Some(name))) {
            (_, Some(model)) => model.clone(),
            ("main", _) => self.clone(),
            ("small", _) => self.small.as_deref().unwrap_or(self).clone(),
            _ => Self { name: Some(name.into()), price: None, ..self.clone() },
        }
    }

    /// Whether the table is there only for `[model.embedding]` or `[model.reranker]`.
    pub fn is_only_for_retrieval(&self) -> bool {
        let names_a_model =
            self.provider.is_some() || self.base_url.is_some() || self.name.is_some();
        !names_a_model && (self.embedding.is_some() || self.reranker.is_some())
    }

    /// Resolves an embedding or reranking model, to which a provider's chat defaults do not apply.
    pub fn resolve_for_retrieval(&self, env: Env) -> Result<Endpoint, String> {
        if self.name.is_none() {
            return Err("the model has no name; set `name` to what the server calls it".into());
        }
        let (context_window, max_output_tokens) = (None, None);
        Self { api: Some(Api::Chat), context_window, max_output_tokens, ..self.clone() }
            .resolve(env)
    }

    /// Checks this model and fills in its defaults. `fallbacks` and `small` inherit nothing, and
    /// are resolved separately.
    pub fn resolve(&self, env: Env) -> Result<Endpoint, String> {
        let named = self.provider.as_deref().map(presets::named).transpose()?;
        let base_url = match (&self.base_url, named) {
            (Some(text), _) => parse_base_url(text)?,
            (None, Some(preset)) => preset.base_url.clone(),
            (None, None) => {
                return Err("the model has no address; set `provider`, such as \"openai\", or \
                            `base_url`, such as \"https://host/v1\""
                    .into());
            }
        };
        let preset = named.or_else(|| presets::hosted_at(&base_url));
        let name = (self.name.as_deref().map(str::trim))
            .or(named.and_then(|preset| preset.model.as_deref()))
            .filter(|name| !name.is_empty())
            .ok_or(
                "the model has no name; set `name` (or TEAMHAND_MODEL_NAME beside \
                 TEAMHAND_MODEL_URL) to what the server calls it",
            )?;
        let (context_window, max_output_tokens) = self.sizes(preset)?;
        if let Some(field) = RESERVED_FIELDS.iter().find(|it| self.extra_body.contains_key(**it)) {
            return Err(format!("`extra_body` cannot set `{field}`; remove it"));
        }
        if self.price.is_some_and(|price| !price.is_valid()) {
            return Err("`price` takes US dollars for a million tokens, zero or more".into());
        }
        let api = self.api.or(preset.map(|preset| preset.api)).unwrap_or_default();
        let url = api_url(&base_url, api.path());
        Ok(Endpoint {
            name: name.to_owned(),
            origin: format!("{name} at {}", &url[..url::Position::AfterPath]),
            api,
            url,
            api_key: self.key(named, &base_url, env)?,
            base_url,
            context_window,
            max_output_tokens,
            vision: self.vision.unwrap_or(preset.is_some_and(|preset| preset.vision)),
            price: self.price,
            timeout: self.timeout(preset)?,
            requests_per_minute: self.requests_per_minute,
            extra_body: self.extra_body.clone(),
            dialect: preset.map(|preset| preset.dialect.clone()).unwrap_or_default(),
        })
    }

    /// The configured key, or else the one in the `named` provider's environment variable.
    fn key(
        &self,
        named: Option<&Preset>,
        base_url: &Url,
        env: Env,
    ) -> Result<Option<SecretString>, String> {
        let preset = named.and_then(|preset| Some((preset, preset.key_variable.as_deref()?)));
        let key = match (&self.api_key, preset) {
            (Some(key), _) => key.expose_secret().trim().to_owned(),
            (None, None) => return Ok(None),
            (None, Some((preset, name))) if preset.base_url.origin() != base_url.origin() => {
                return Err(format!(
                    "`base_url` is not {}'s own address, so {name} is not sent there unasked; \
                     set api_key = \"${{{name}}}\" to send it, or api_key = \"\" to send none",
                    preset.id
                ));
            }
            (None, Some((preset, name))) => variable(env, name).ok_or_else(|| {
                format!("provider `{}` needs a key; set {name}, or `api_key`", preset.id)
            })?,
        };
        if !key.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err("the model's key has a space or a character that no key has; \
                        copy it again, with nothing around it"
                .into());
        }
        Ok((!key.is_empty()).then(|| key.into()))
    }

    /// The context window and the output limit, in tokens.
    fn sizes(&self, preset: Option<&Preset>) -> Result<(u64, u64), String> {
        let window = (self.context_window.or(preset.and_then(|preset| preset.context_window)))
            .unwrap_or(DEFAULT_WINDOW);
        if window < MIN_WINDOW {
            return Err(format!(
                "the model's window is too small to work in; set `context_window` (or \
                 TEAMHAND_MODEL_WINDOW) to a number of tokens, at least {MIN_WINDOW}"
            ));
        }
        let usual =
            preset.and_then(|preset| preset.max_output_tokens).unwrap_or(DEFAULT_OUTPUT_TOKENS);
        let output = self.max_output_tokens.unwrap_or(usual.min(window / 4));
        if !(1..=window / 2).contains(&output) {
            return Err(format!(
                "`max_output_tokens` is {output}, but a reply needs some room and the prompt at \
                 least half of `context_window`; set it between 1 and {}",
                window / 2
            ));
        }
        Ok((window, output))
    }

    fn timeout(&self, preset: Option<&Preset>) -> Result<Duration, String> {
        let seconds = (self.timeout_seconds.or(preset.and_then(|preset| preset.timeout_seconds)))
            .unwrap_or(DEFAULT_TIMEOUT_SECONDS);
        if !(1..=MAX_TIMEOUT_SECONDS).contains(&seconds) {
            return Err(format!(
                "`timeout_seconds` is {seconds}; set it between 1 and {MAX_TIMEOUT_SECONDS}"
            ));
        }
        Ok(Duration::from_secs(seconds))
    }
}

/// Reads a variable. A blank one counts as unset, since container files pass a missing one blank.
fn variable(env: Env, name: &str) -> Option<String> {
    env(name).map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}

/// Parses `base_url`. The errors do not repeat the text, which may hold a password or be a
/// misplaced key.
fn parse_base_url(text: &str) -> Result<Url, String> {
    let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let url = url.ok_or("`base_url` is not a web address; write it like \"https://host/v1\"")?;
    if !url.username().is_empty() || url.password().is_some() {
        return Err("`base_url` holds a user or password; put the key in `api_key`".into());
    }
    let path = url.path().trim_end_matches('/');
    match Api::ALL.map(Api::path).into_iter().find(|tail| path.ends_with(tail)) {
        Some(tail) => Err(format!("`base_url` ends at the version; remove `{tail}` from it")),
        None => Ok(url),
    }
}
