//! Builds the list of features, which supply the agent's tools, commands and background jobs.

use std::sync::Arc;

use parking_lot::Mutex;
use teamhand_sandbox::Sandbox;
use url::Url;

use crate::{
    app::{
        config::{Config, Settings},
        console::ConsoleFeature,
    },
    engine::{
        budgets::Budgets,
        feature::{Feature, Features},
        room_rules::RoomRules,
        subagents::SubagentDefinitions,
        tools::Tool,
    },
    features::{
        self,
        knowledge::Knowledge,
        room_search::{PostBuffer, SearchPolicy},
        skills::{SaveSkill, SkillLibrary, Skills},
        webhooks::Webhooks,
    },
    text::Secrets,
};

/// What features share with each other and with the rest of the program.
pub struct FeatureParts {
    pub skills: SkillLibrary,
    /// None where no agent runs.
    pub knowledge: Option<Arc<Knowledge>>,
    pub subagents: SubagentDefinitions,
    pub sandbox: Option<Arc<Sandbox>>,
    pub secrets: Secrets,
    pub budgets: Arc<Budgets>,
    pub room_rules: Arc<RoomRules>,
    /// The base of links to our pages. It changes if the system chooses the server's port.
    pub public_url: Arc<Mutex<Url>>,
    pub room_posts: Arc<PostBuffer>,
    pub webhooks: Webhooks,
}

/// Builds every feature. Their order is that of `!help`, and of what they add to a prompt.
pub fn all_features(config: &Config, parts: &FeatureParts) -> Features {
    let FeatureParts {
        skills,
        knowledge,
        subagents,
        sandbox,
        secrets,
        budgets,
        room_rules,
        public_url,
        room_posts,
        webhooks,
    } = parts;
    let (hosts, search) = (&config.web.allow_hosts, config.web.search.clone());
    let access = config.access.clone();
    let searchable = search_policy(config);
    let saver = SaveSkill {
        hosts: hosts.clone(),
        sandbox: sandbox.clone(),
        subagents: subagents.clone(),
        secrets: secrets.clone(),
    };
    let list: Vec<Box<dyn Feature>> = vec![
        Box::new(features::conversation::ConversationFeature),
        Box::new(features::planning::PlanningFeature),
        Box::new(features::feedback::FeedbackFeature),
        Box::new(features::memory::MemoryFeature(config.memory.clone())),
        Box::new(features::skills::SkillsFeature { library: skills.clone(), saver }),
        Box::new(features::schedules::SchedulesFeature(config.limits.clone().into())),
        Box::new(features::watches::WatchesFeature::new(room_rules.clone(), &config.limits)),
        Box::new(features::room_settings::RoomSettingsFeature(searchable.clone())),
        Box::new(webhooks.clone()),
        Box::new(features::accounts::AccountsFeature),
        Box::new(features::usage::UsageFeature(budgets.clone())),
        Box::new(ConsoleFeature(public_url.clone())),
        Box::new(features::requests::RequestsFeature),
        Box::new(features::delegation::DelegationFeature(subagents.clone())),
        Box::new(features::knowledge::KnowledgeFeature { knowledge: knowledge.clone(), access }),
        // Ahead of the history, which tells by their times whether it has an edit's new text.
        Box::new(features::rooms::RoomsFeature),
        Box::new(features::history::HistoryFeature),
        Box::new(features::room_search::RoomSearchFeature::new(
            searchable,
            secrets.clone(),
            room_posts.clone(),
        )),
        Box::new(features::thread_work::ThreadWorkFeature),
        Box::new(features::colleagues::ColleaguesFeature(config.limits.clone().into())),
        Box::new(features::situation::SituationFeature),
        Box::new(features::files::FilesFeature(secrets.clone())),
        Box::new(features::code::CodeFeature(sandbox.clone())),
        Box::new(features::web_access::WebFeature { hosts: hosts.clone(), search }),
        Box::new(features::charts::ChartsFeature),
        Box::new(features::clarify::ClarifyFeature),
        Box::new(features::tool_search::ToolSearchFeature),
    ];
    list.into()
}

pub fn search_policy(config: &Config) -> Arc<SearchPolicy> {
    Arc::new(SearchPolicy {
        rooms: config.rooms.clone(),
        access: config.access.clone(),
        kept_ms: config.retention.room_messages_ms(),
    })
}

impl FeatureParts {
    /// Parts that start nothing and reach nothing outside, for a command that runs no agent.
    pub fn offline(settings: &Settings) -> anyhow::Result<Self> {
        let config = &settings.config;
        Ok(Self {
            skills: SkillLibrary { skills: Skills::open(settings.skill_dirs()) },
            knowledge: None,
            subagents: SubagentDefinitions::default(),
            sandbox: None,
            secrets: settings.secrets(),
            budgets: settings.budgets().into(),
            room_rules: settings.room_rules()?.into(),
            public_url: Mutex::new(config.http.public_url(config.http.listen)?).into(),
            room_posts: Arc::default(),
            webhooks: Webhooks::default(),
        })
    }
}

/// All features' tools, and the names of those that some machines lack.
pub fn built_in_tools(features: &Features) -> (Vec<Tool>, Vec<&'static str>) {
    let optional = features.iter().flat_map(|feature| feature.optional_tools()).copied();
    (features.iter().flat_map(|feature| feature.tools()).collect(), optional.collect())
}
