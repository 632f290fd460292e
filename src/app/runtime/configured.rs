//! Builds and checks all that follows from one version of the settings: models, features, tools and
//! policy. It contacts no platform. A later version reuses what cannot change without a restart.

use std::{fs::File, os::unix::fs::MetadataExt, sync::Arc};

use teamhand_mcp::Transport;
use teamhand_sandbox::Sandbox;

use super::{check_subagents, connected_models::ConnectedModels};
use crate::{
    app::{
        config::Settings,
        feature_list::{FeatureParts, all_features, built_in_tools},
    },
    engine::{
        feature::Features,
        subagents::SubagentDefinitions,
        tools::{McpConfig, Recording, Servers, Toolbox},
    },
    features::webhooks::Webhooks,
    store::Store,
};

pub struct Configured {
    pub settings: Arc<Settings>,
    pub store: Store,
    pub models: ConnectedModels,
    pub parts: FeatureParts,
    pub features: Features,
    pub toolbox: Arc<Toolbox>,

    pub instructions: Option<String>,
    /// The files with secrets. They stay open, or a file that replaces one could get its inode.
    secret_files: Vec<Option<File>>,
}

/// What the settings give before the store is opened, so that a mistake in them creates none.
struct Checked {
    subagents: SubagentDefinitions,
    webhooks: Webhooks,
    models: ConnectedModels,
}

impl Checked {
    fn of(settings: &Settings) -> anyhow::Result<Self> {
        let subagents = SubagentDefinitions::load(&settings.agent_dirs())?;
        let webhooks = settings.webhooks()?;
        settings.room_rules()?;
        Ok(Self { models: ConnectedModels::new(settings, &subagents)?, subagents, webhooks })
    }
}

impl Configured {
    /// Opens the store. With a `recording`, as in an evaluation, tools give its results.
    pub async fn first(
        settings: Settings,
        recording: Option<&Arc<Recording>>,
    ) -> anyhow::Result<Self> {
        let checked = Checked::of(&settings)?;
        let store = settings.open_store().await?;
        let sandbox = Sandbox::detect(settings.sandbox_setup()).await.unwrap_or_else(|why| {
            tracing::warn!("execute and skills' scripts are not offered: {why}");
            None
        });
        teamhand_documents::use_sandbox(settings.sandbox_setup());
        let parts =
            FeatureParts { sandbox: sandbox.map(Arc::new), ..FeatureParts::offline(&settings)? };
        let servers =
            Servers::new(&settings.mcp(), &parts.secrets, Some(&store.with_short_timeout()));
        Self::assemble(settings, checked, (store, parts, servers), recording).await
    }

    /// The same for changed settings. It starts nothing, and changes nothing of this version.
    pub async fn next(&self, mut settings: Settings) -> anyhow::Result<Self> {
        // The sandbox's own timeout follows from it, and has to stay the shorter one.
        settings.config.limits.seconds_per_tool_call = self.store.limits.seconds_per_tool_call;
        let is_same =
            |path: &str| settings.document.value(path) == self.settings.document.value(path);
        let (checked, offline) = (Checked::of(&settings)?, FeatureParts::offline(&settings)?);
        let parts =
            FeatureParts {
                sandbox: self.parts.sandbox.clone(),
                public_url: self.parts.public_url.clone(),
                // It knows which files it has read, and has the index of vectors in memory.
                knowledge: self.parts.knowledge.clone().filter(|_| {
                    ["knowledge", "groups", "model", "limits"].into_iter().all(is_same)
                }),
                room_posts: self.parts.room_posts.clone(),
                // An earlier secret may still be in use, as a platform's token is until a restart.
                secrets: offline.secrets.and(&self.parts.secrets),
                ..offline
            };
        // A sandbox hides the files that were there when it began, and not those that replace them.
        let are_files_hidden = inodes(&secret_files(&settings)) == inodes(&self.secret_files);
        let keeps = |name: &str, config: &McpConfig| {
            let is_sandboxed =
                matches!(&config.transport, Transport::Process(it) if it.is_sandboxed);
            is_same(&format!("mcp.{name}")) && (are_files_hidden || !is_sandboxed)
        };
        let servers = self.toolbox.servers.reconfigured(&settings.mcp(), &parts.secrets, keeps);
        let store = self.store.with_limits(&settings.config.limits);
        Self::assemble(settings, checked, (store, parts, servers), None).await
    }

    async fn assemble(
        settings: Settings,
        Checked { subagents, webhooks, models }: Checked,
        (store, parts, servers): (Store, FeatureParts, Servers),
        recording: Option<&Arc<Recording>>,
    ) -> anyhow::Result<Self> {
        let knowledge = match &parts.knowledge {
            Some(kept) => Some(kept.clone()),
            None => Some(settings.knowledge(store.clone())?.into()),
        };
        let (config, parts) =
            (&settings.config, FeatureParts { knowledge, subagents, webhooks, ..parts });
        let features = all_features(config, &parts);
        let (tools, policy) = (built_in_tools(&features), settings.policy()?);
        let toolbox = Toolbox::new(tools, servers.into(), policy, &config.limits, recording);
        let toolbox = Arc::new(toolbox.with_addresses(settings.listed_addresses()?));
        toolbox.check_restrictions()?;
        check_subagents(&parts, &toolbox, None).await?;
        let (instructions, secret_files) = (settings.instructions()?, secret_files(&settings));
        let settings = settings.into();
        Ok(Self { settings, store, models, parts, features, toolbox, instructions, secret_files })
    }

    /// Logs the tool names in policy rules and subagents that match no tool. MCP tools can be checked
    /// only once their servers have listed them.
    pub async fn report_unmatched_tool_names(&self) {
        let listed = self.toolbox.servers.shared_tools();
        for pattern in self.toolbox.unmatched_rules(&listed) {
            tracing::error!(
                "the [[policy]] rule for `{pattern}` matches no tool. An MCP tool is named <server>__<tool>."
            );
        }
        if let Err(error) = check_subagents(&self.parts, &self.toolbox, Some(&listed)).await {
            tracing::error!("{error:#}");
        }
    }
}

/// The configuration file and `.env`.
fn secret_files(settings: &Settings) -> Vec<Option<File>> {
    let files = settings.files().into_iter().filter(|file| !file.ends_with("AGENTS.md"));
    files.map(|file| File::open(file).ok()).collect()
}

fn inodes(files: &[Option<File>]) -> Vec<Option<u64>> {
    files.iter().map(|file| Some(file.as_ref()?.metadata().ok()?.ino())).collect()
}
