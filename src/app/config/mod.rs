//! Loads the operator's settings from `teamhand.toml`, the environment and `AGENTS.md`. From them
//! it opens the store and builds other parts. A chat service's section is parsed by its adapter.

mod chat_service;
mod document;
mod environment;
mod http;
mod secrets;

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, bail};
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use teamhand_llm::{Endpoint, ModelConfig};
use teamhand_mcp::WebUrl;
use teamhand_protocol::Platform;
use teamhand_sandbox::SandboxConfig;

pub use self::{
    chat_service::{AdapterResult, ServiceEntry, chat_sections, is_chat_section},
    document::SectionError,
    environment::Environment,
};
use self::{document::ConfigFile, http::HttpConfig};
use crate::{
    app::telemetry::TelemetryConfig,
    domain::{Groups, Limits, Member},
    engine::{
        access::AccessConfig,
        budgets::Budgets,
        hooks::PrivacyConfig,
        room_rules::{RoomRules, RoomsConfig},
        tools::{ListedAddresses, McpConfig, McpSettings, Policy, Rule, ServerName},
        workspace::{FileTree, MAX_FILE_BYTES},
    },
    features::{
        knowledge::{CollectionConfig, Collections, Embedder, Knowledge, Reranker},
        memory::MemoryConfig,
        webhooks::{WebhookConfig, Webhooks},
    },
    store::{RetentionConfig, Store, StoreConfig},
    text::{Locale, Secrets, read_text},
};

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    data_dir: Option<PathBuf>,
    pub locale: Locale,
    admins: Vec<Member>,
    skill_dirs: Option<Vec<PathBuf>>,
    agent_dirs: Option<Vec<PathBuf>>,
    pub skill_mcp_urls: Vec<WebUrl>,
    pub secret_key: Option<SecretString>,
    pub store: StoreConfig,
    pub http: HttpConfig,
    model: Option<ModelConfig>,
    pub mcp: BTreeMap<ServerName, McpConfig>,
    pub groups: Groups,
    pub policy: Vec<Rule>,
    pub access: AccessConfig,
    pub rooms: RoomsConfig,
    pub limits: Limits,
    pub privacy: PrivacyConfig,
    pub memory: MemoryConfig,
    pub knowledge: BTreeMap<String, CollectionConfig>,
    pub retention: RetentionConfig,
    pub telemetry: TelemetryConfig,
    pub web: teamhand_web::WebConfig,
    pub sandbox: SandboxConfig,
    pub webhooks: BTreeMap<String, WebhookConfig>,
}

/// A configuration together with where it came from.
pub struct Settings {
    pub config: Config,
    pub document: ConfigFile,
}

impl Settings {
    /// Reads the given file, else the first that exists of the usual ones. There may be none.
    pub fn load(given: Option<&Path>) -> anyhow::Result<Self> {
        let (settings, faults) = Self::load_valid_sections(given)?;
        faults.into_iter().next().map_or(Ok(settings), |fault| Err(fault.cause))
    }

    /// Like [`Self::load`], but leaves out the sections that have errors, and returns the errors.
    pub fn load_valid_sections(given: Option<&Path>) -> anyhow::Result<(Self, Vec<SectionError>)> {
        let here = std::env::current_dir().context("cannot read the current folder")?;
        let user_folder = dirs::config_dir().map(|folder| folder.join("teamhand"));
        let usual = [Some(here.clone()), user_folder].into_iter().flatten();
        let file = match given {
            Some(file) => Some(here.join(file)),
            None => usual.map(|folder| folder.join("teamhand.toml")).find(|file| file.exists()),
        };
        let mut document = ConfigFile::read(file, here)?;
        let (config, faults) = document.parse()?;
        Ok((Self { config, document }, faults))
    }

    /// Returns settings for an evaluation: the same agent, with a store of its own in `folder` and
    /// nothing that reads or writes elsewhere. Unless it is `live`, it can reach no model either.
    pub fn isolated(mut self, folder: &Path, live: bool) -> anyhow::Result<Self> {
        let model = match self.model() {
            _ if !live => {
                Some(toml::from_str("base_url = 'http://recorded.invalid/v1'\nname = 'recorded'")?)
            }
            model => model.map(|model| ModelConfig { embedding: None, reranker: None, ..model }),
        };
        let (skill_dirs, agent_dirs) = (Some(self.skill_dirs()), Some(self.agent_dirs()));
        let mut real = self.config;
        (real.limits.dollars_per_day, real.limits.dollars_per_month) = (None, None);
        real.memory.extract = false;
        self.config = Config {
            data_dir: Some(folder.into()),
            skill_dirs,
            agent_dirs,
            model,
            locale: real.locale,
            admins: real.admins,
            mcp: real.mcp,
            groups: real.groups,
            policy: real.policy,
            limits: real.limits,
            privacy: real.privacy,
            memory: real.memory,
            web: real.web,
            sandbox: real.sandbox,
            ..Config::default()
        };
        Ok(self)
    }

    pub async fn open_store(&self) -> anyhow::Result<Store> {
        Store::open(&self.config.store, &self.config.limits, &self.data_dir()).await
    }

    /// Opens the store only if it exists.
    pub async fn open_existing_store(&self) -> anyhow::Result<Option<Store>> {
        let exists = Store::exists(&self.config.store, &self.data_dir()).await?;
        if exists { self.open_store().await.map(Some) } else { Ok(None) }
    }

    pub fn budgets(&self) -> Budgets {
        Budgets::new(&self.config.limits, &self.config.groups.expand(&self.config.admins).people)
    }

    pub fn room_rules(&self) -> anyhow::Result<RoomRules> {
        let Config { rooms, groups, admins, .. } = &self.config;
        RoomRules::new(rooms, groups, admins)
            .map_err(|cause| anyhow::anyhow!("{}, {cause}", self.document.name()))
    }

    /// The platforms that have a section.
    pub fn platforms(&self) -> Vec<Platform> {
        let services = Platform::chat_services().iter().copied();
        services.filter(|it| self.document.has_section(it.as_str())).collect()
    }

    pub fn policy(&self) -> anyhow::Result<Policy> {
        let Config { policy, groups, access, .. } = &self.config;
        Policy::new(policy.clone(), groups.clone(), (access, &self.platforms()))
    }

    pub fn listed_addresses(&self) -> anyhow::Result<ListedAddresses> {
        let instructions = self.instructions()?.unwrap_or_default();
        Ok(ListedAddresses::new(self.config.web.allow_hosts.clone(), &instructions))
    }

    pub fn webhooks(&self) -> anyhow::Result<Webhooks> {
        Webhooks::new(&self.config.webhooks, (&self.config.access, &self.platforms()))
    }

    pub fn collections(&self) -> anyhow::Result<Collections> {
        let collections =
            Collections::new(&self.config.knowledge, &self.config.groups, &self.document.folder);
        collections.map_err(|error| anyhow::anyhow!("{}, {error:#}", self.document.name()))
    }

    pub fn embedder(&self) -> anyhow::Result<Option<Embedder>> {
        let Some(config) = self.embedding_model() else { return Ok(None) };
        Embedder::new(self.retrieval_endpoint("[model.embedding]", config)?, config).map(Some)
    }

    pub fn reranker(&self) -> anyhow::Result<Option<Reranker>> {
        let Some(config) = self.reranking_model() else { return Ok(None) };
        Reranker::new(self.retrieval_endpoint("[model.reranker]", config)?).map(Some)
    }

    pub fn knowledge(&self, store: Store) -> anyhow::Result<Knowledge> {
        Ok(Knowledge::new(store, self.collections()?, self.embedder()?, self.reranker()?))
    }

    pub fn sandbox_setup(&self) -> teamhand_sandbox::Setup<'_> {
        let seconds = self.config.limits.seconds_per_tool_call.get();
        teamhand_sandbox::Setup {
            config: &self.config.sandbox,
            base_dir: &self.document.folder,
            config_file: self.document.file.as_deref(),
            data_dir: self.data_dir(),
            call_timeout: Duration::from_secs(seconds.into()),
            save_rules: teamhand_sandbox::SaveRules {
                max_file_bytes: MAX_FILE_BYTES as u64,
                is_valid_path: |path| FileTree::writable(path).is_ok_and(|normal| normal == path),
            },
        }
    }

    pub fn mcp(&self) -> McpSettings<'_> {
        let Config { mcp, skill_mcp_urls, http, .. } = &self.config;
        McpSettings {
            servers: mcp,
            skill_urls: skill_mcp_urls,
            sandbox: self.sandbox_setup(),
            credentials: &self.document.secrets.credentials,
            secret_key: self.secret_key(),
            listen: http.listen,
            public_url: http.public_url.clone().map(|url| url.0),
        }
    }

    pub fn data_dir(&self) -> PathBuf {
        match (&self.config.data_dir, dirs::data_dir()) {
            (Some(folder), _) => self.document.folder.join(folder),
            // Without a file there is no project folder, and the current one is not ours to fill.
            (None, Some(user_data)) if self.document.file.is_none() => user_data.join("teamhand"),
            (None, _) => self.document.folder.join("data"),
        }
    }

    /// Where the operator's skills are. Of two skills with one name, the earlier folder's wins.
    pub fn skill_dirs(&self) -> Vec<PathBuf> {
        self.folders(self.config.skill_dirs.as_deref(), "skills")
    }

    /// The folders that hold the definitions of named subagents.
    pub fn agent_dirs(&self) -> Vec<PathBuf> {
        self.folders(self.config.agent_dirs.as_deref(), "agents")
    }

    fn folders(&self, configured: Option<&[PathBuf]>, usual: &str) -> Vec<PathBuf> {
        let base = &self.document.folder;
        match configured {
            Some(folders) => folders.iter().map(|folder| base.join(folder)).collect(),
            None if self.document.file.is_none() => vec![self.data_dir().join(usual)],
            None => vec![base.join(usual)],
        }
    }

    /// The operator's own instructions, from `AGENTS.md` beside the configuration.
    pub fn instructions(&self) -> anyhow::Result<Option<String>> {
        const MAX_INSTRUCTIONS_BYTES: u64 = 32 * 1024;
        // With no configuration, an AGENTS.md in the current folder was written for something else.
        let file = self.document.file.as_deref().map(|file| file.with_file_name("AGENTS.md"));
        let Some(file) = file.filter(|file| file.is_file()) else { return Ok(None) };
        if file.metadata()?.len() > MAX_INSTRUCTIONS_BYTES {
            bail!("{} is over 32 KiB, and goes into every request. Shorten it.", file.display());
        }
        read_text(&file).map(Some)
    }

    /// The files that these settings were read from, or would be if they existed.
    pub fn files(&self) -> Vec<PathBuf> {
        let beside = [".env", "AGENTS.md"].map(|name| self.document.folder.join(name));
        self.document.file.iter().cloned().chain(beside).collect()
    }

    /// The `secret_key` setting. An empty one counts as none.
    pub fn secret_key(&self) -> Option<&SecretString> {
        self.config.secret_key.as_ref().filter(|key| !key.expose_secret().is_empty())
    }

    /// The `[model]` section, or else a model that is inferred from environment variables.
    pub fn model(&self) -> Option<ModelConfig> {
        let from_environment = || ModelConfig::from_environment(&|name| self.document.var(name));
        let configured = self.config.model.clone().filter(|model| !model.is_only_for_retrieval());
        configured.or_else(from_environment)
    }

    fn embedding_model(&self) -> Option<&ModelConfig> {
        self.config.model.as_ref()?.embedding.as_deref()
    }

    fn reranking_model(&self) -> Option<&ModelConfig> {
        self.config.model.as_ref()?.reranker.as_deref()
    }

    fn retrieval_endpoint(&self, section: &str, model: &ModelConfig) -> anyhow::Result<Endpoint> {
        let resolved = model.resolve_for_retrieval(&|name| self.document.var(name));
        resolved.map_err(|cause| anyhow::anyhow!("{}, {section}: {cause}", self.document.name()))
    }

    pub fn required_model(&self) -> anyhow::Result<ModelConfig> {
        self.model().with_context(|| {
            format!(
                "no model is configured. Add a [model] section with base_url and name to {}, or \
                 set a provider's key such as OPENAI_API_KEY.",
                self.document.name()
            )
        })
    }

    /// The main, fallback and small models, each with what it is called in a report.
    pub fn chat_endpoints(&self) -> Vec<(String, anyhow::Result<Endpoint>)> {
        let main = match self.required_model() {
            Ok(main) => main,
            Err(error) => return vec![("model".into(), Err(error))],
        };
        let mut all = vec![("model".into(), self.endpoint("[model]", &main))];
        for (fallback, number) in main.fallbacks.iter().zip(1..) {
            let endpoint = self.endpoint("[[model.fallbacks]]", fallback);
            all.push((format!("fallback model {number}"), endpoint));
        }
        all.extend(
            main.small.map(|it| ("small model".into(), self.endpoint("[model.small]", &it))),
        );
        all
    }

    /// The values to mask: the file's secrets, and the models' API keys. A key may come from the
    /// environment without the file naming it.
    pub fn secrets(&self) -> Secrets {
        let retrieval = self.embedding_model().into_iter().chain(self.reranking_model());
        let retrieval = retrieval.map(|model| self.retrieval_endpoint("", model));
        let all = self.chat_endpoints().into_iter().map(|(_, endpoint)| endpoint).chain(retrieval);
        let keys = all.filter_map(|endpoint| endpoint.ok()?.key_to_scrub());
        Secrets::new(self.document.secrets.found.iter().cloned().chain(keys))
    }

    pub fn endpoint(&self, section: &str, model: &ModelConfig) -> anyhow::Result<Endpoint> {
        model
            .resolve(&|name| self.document.var(name))
            .map_err(|cause| anyhow::anyhow!("{}, {section}: {cause}", self.document.name()))
    }
}
