//! The operator's settings. Platform sections are read by whoever names the platform crates.

mod document;
mod environment;
mod mcp;
mod secrets;
mod sections;

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use anyhow::{Context, bail};
use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, de::IgnoredAny};
use teamhand_protocol::PersonId;

pub use self::{
    document::{Document, Fault},
    environment::{Environment, read_text},
    mcp::{McpConfig, Reach, WebUrl, http_header, server_identity},
    sections::{
        AccessConfig, HttpConfig, Limits, Offer, PrivacyConfig, ServerName, StoreConfig, room,
        rooms,
    },
};
use crate::{
    model::{Endpoint, ModelConfig},
    sandbox::SandboxConfig,
    text::Locale,
    tools::policy::Rule,
};

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    data_dir: Option<PathBuf>,
    pub locale: Locale,
    pub admins: Vec<PersonId>,
    skill_dirs: Option<Vec<PathBuf>>,
    agent_dirs: Option<Vec<PathBuf>>,
    pub skill_mcp_urls: Vec<WebUrl>,
    pub secret_key: Option<SecretString>,
    pub store: StoreConfig,
    pub http: HttpConfig,
    model: Option<ModelConfig>,
    pub mcp: BTreeMap<ServerName, McpConfig>,
    pub groups: BTreeMap<String, Vec<PersonId>>,
    pub policy: Vec<Rule>,
    pub access: AccessConfig,
    pub limits: Limits,
    pub privacy: PrivacyConfig,
    pub memory: crate::memory::MemoryConfig,
    pub knowledge: BTreeMap<String, crate::knowledge::CollectionConfig>,
    pub retention: crate::store::RetentionConfig,
    pub telemetry: crate::telemetry::TelemetryConfig,
    pub web: crate::web::WebConfig,
    pub sandbox: SandboxConfig,
    pub webhooks: BTreeMap<String, crate::schedules::WebhookConfig>,
    slack: Option<IgnoredAny>,
    discord: Option<IgnoredAny>,
    dingtalk: Option<IgnoredAny>,
}

/// A configuration together with where it came from.
pub struct Settings {
    pub config: Config,
    pub document: Document,
}

impl Settings {
    /// Reads the given file, else the first that exists of the usual ones. There may be none.
    pub fn load(given: Option<&Path>) -> anyhow::Result<Self> {
        let (settings, faults) = Self::salvage(given)?;
        faults.into_iter().next().map_or(Ok(settings), |fault| Err(fault.cause))
    }

    /// Like [`Self::load`], but leaves out the sections that have faults. Only fit for diagnosis.
    pub fn salvage(given: Option<&Path>) -> anyhow::Result<(Self, Vec<Fault>)> {
        let here = std::env::current_dir().context("cannot read the current folder")?;
        let user_folder = dirs::config_dir().map(|folder| folder.join("teamhand"));
        let usual = [Some(here.clone()), user_folder].into_iter().flatten();
        let file = match given {
            Some(file) => Some(here.join(file)),
            None => usual.map(|folder| folder.join("teamhand.toml")).find(|file| file.exists()),
        };
        let mut document = match file {
            Some(file) => Document::read(file)?,
            None => Document::absent(here)?,
        };
        let (config, faults) = document.parse()?;
        Ok((Self { config, document }, faults))
    }

    /// For an evaluation: the same agent, with a store of its own in `folder` and nothing that reads or
    /// writes elsewhere. Unless it is `live`, it has no model that could be reached either.
    pub fn isolated(mut self, folder: &Path, live: bool) -> anyhow::Result<Self> {
        let model = match self.model() {
            _ if !live => {
                Some(toml::from_str("base_url = 'http://recorded.invalid/v1'\nname = 'recorded'")?)
            }
            model => model.map(|model| ModelConfig { embedding: None, reranker: None, ..model }),
        };
        let (skill_dirs, agent_dirs) = (Some(self.skill_dirs()), Some(self.agent_dirs()));
        let Config {
            locale,
            admins,
            mcp,
            groups,
            policy,
            mut limits,
            privacy,
            mut memory,
            web,
            sandbox,
            ..
        } = self.config;
        (limits.dollars_per_day, limits.dollars_per_month, memory.extract) = (None, None, false);
        let data_dir = Some(folder.into());
        self.config = Config {
            data_dir,
            locale,
            admins,
            skill_dirs,
            agent_dirs,
            model,
            mcp,
            groups,
            policy,
            limits,
            privacy,
            memory,
            web,
            sandbox,
            ..Config::default()
        };
        Ok(self)
    }

    /// Where relative paths start.
    pub fn folder(&self) -> &Path {
        self.document.folder()
    }

    pub fn data_dir(&self) -> PathBuf {
        match (&self.config.data_dir, dirs::data_dir()) {
            (Some(folder), _) => self.folder().join(folder),
            // Without a file there is no project folder, and the current one is not ours to fill.
            (None, Some(user_data)) if self.document.file().is_none() => user_data.join("teamhand"),
            (None, _) => self.folder().join("data"),
        }
    }

    /// Where the operator's skills are. Of two skills with one name, the earlier folder's wins.
    pub fn skill_dirs(&self) -> Vec<PathBuf> {
        self.folders(self.config.skill_dirs.as_deref(), "skills")
    }

    /// Where the named subagents are.
    pub fn agent_dirs(&self) -> Vec<PathBuf> {
        self.folders(self.config.agent_dirs.as_deref(), "agents")
    }

    fn folders(&self, configured: Option<&[PathBuf]>, usual: &str) -> Vec<PathBuf> {
        match configured {
            Some(folders) => folders.iter().map(|folder| self.folder().join(folder)).collect(),
            None if self.document.file().is_none() => vec![self.data_dir().join(usual)],
            None => vec![self.folder().join(usual)],
        }
    }

    /// The operator's own instructions, from `AGENTS.md` beside the configuration.
    pub fn instructions(&self) -> anyhow::Result<Option<String>> {
        const LIMIT: u64 = 32 * 1024;
        // With no configuration, an AGENTS.md in the current folder was written for something else.
        let file = self.document.file().map(|file| file.with_file_name("AGENTS.md"));
        let Some(file) = file.filter(|file| file.is_file()) else { return Ok(None) };
        if file.metadata()?.len() > LIMIT {
            bail!("{} is over 32 KiB, and goes into every request. Shorten it.", file.display());
        }
        read_text(&file).map(Some)
    }

    /// An empty one counts as none.
    pub fn secret_key(&self) -> Option<&SecretString> {
        self.config.secret_key.as_ref().filter(|key| !key.expose_secret().is_empty())
    }

    pub fn has_platform(&self) -> bool {
        [self.config.slack, self.config.discord, self.config.dingtalk].iter().any(Option::is_some)
    }

    /// `[model]`, or what the environment suggests in its place.
    pub fn model(&self) -> Option<ModelConfig> {
        let from_environment = || ModelConfig::from_environment(&|name| self.document.var(name));
        let configured = self.config.model.clone().filter(|model| !model.is_only_for_retrieval());
        configured.or_else(from_environment)
    }

    pub fn embedding_model(&self) -> Option<&ModelConfig> {
        self.config.model.as_ref()?.embedding.as_deref()
    }

    pub fn reranking_model(&self) -> Option<&ModelConfig> {
        self.config.model.as_ref()?.reranker.as_deref()
    }

    pub fn retrieval_endpoint(
        &self,
        section: &str,
        model: &ModelConfig,
    ) -> anyhow::Result<Endpoint> {
        model
            .resolve_for_retrieval(&|name| self.document.var(name))
            .map_err(|cause| anyhow::anyhow!("{}, {section}: {cause}", self.document.name()))
    }

    pub fn required_model(&self) -> anyhow::Result<ModelConfig> {
        let Some(model) = self.model() else {
            bail!(
                "no model is configured. Add a [model] section with base_url and name to {}, or \
                 set a provider's key such as OPENAI_API_KEY.",
                self.document.name()
            );
        };
        Ok(model)
    }

    pub fn endpoint(&self, section: &str, model: &ModelConfig) -> anyhow::Result<Endpoint> {
        model
            .resolve(&|name| self.document.var(name))
            .map_err(|cause| anyhow::anyhow!("{}, {section}: {cause}", self.document.name()))
    }
}
