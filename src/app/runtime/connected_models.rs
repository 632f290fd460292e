//! Builds clients for the configured models and for those that subagents and rooms ask for, without
//! contacting any. It fails if a budget is in dollars and a model has no price.

use std::{collections::HashMap, sync::Arc};

use teamhand_llm::{ConfiguredModel, Endpoint, ModelSet};

use crate::{
    app::config::Settings,
    engine::{providers::Providers, subagents::SubagentDefinitions},
};

pub struct ConnectedModels {
    /// The models of the main agent, and of each subagent that names no model of its own.
    pub shared: Arc<ModelSet>,
    pub by_subagent: Arc<HashMap<String, ModelSet>>,
    /// By the names that `[rooms]` gives them.
    pub for_rooms: Arc<HashMap<String, ModelSet>>,
    /// The queues that keep requests within each provider's rate limit.
    pub providers: Arc<Providers>,
}

impl ConnectedModels {
    pub fn model_sets(&self) -> impl Iterator<Item = &ModelSet> {
        self.by_subagent.values().chain(self.for_rooms.values()).chain([&*self.shared])
    }

    pub fn new(settings: &Settings, subagents: &SubagentDefinitions) -> anyhow::Result<Self> {
        let config = settings.required_model()?;
        let connect =
            |section, config: &_| ConfiguredModel::new(settings.endpoint(section, config)?);
        let small = config.small.as_deref();
        let model_set = |main| {
            let fallbacks = config.fallbacks.iter().map(|it| connect("[[model.fallbacks]]", it));
            anyhow::Ok(ModelSet {
                main: connect("[model]", &main)?,
                fallbacks: fallbacks.collect::<anyhow::Result<_>>()?,
                small: small.map(|it| connect("[model.small]", it)).transpose()?,
            })
        };
        let shared = model_set(config.clone())?;
        let own =
            subagents.all().filter_map(|it| Some((&it.name, config.named(it.model.as_ref()?))));
        let own = own.map(|(name, model)| Ok((name.clone(), model_set(model)?)));
        let by_subagent: HashMap<_, _> = own.collect::<anyhow::Result<_>>()?;
        let named = settings
            .config
            .rooms
            .other_models()
            .map(|name| Ok((name.clone(), model_set(config.named(name))?)));
        let for_rooms: HashMap<_, _> = named.collect::<anyhow::Result<_>>()?;
        let all = || {
            by_subagent
                .values()
                .chain(for_rooms.values())
                .chain([&shared])
                .flat_map(ModelSet::endpoints)
        };
        all().try_for_each(|endpoint| check_price(settings, endpoint))?;
        Ok(Self {
            providers: Providers::new(all()).into(),
            shared: shared.into(),
            by_subagent: by_subagent.into(),
            for_rooms: for_rooms.into(),
        })
    }
}

pub fn check_price(settings: &Settings, endpoint: &Endpoint) -> anyhow::Result<()> {
    anyhow::ensure!(
        endpoint.price.is_some() || !settings.budgets().counts_money(),
        "a budget in dollars would not count the model {}, which has no `price`. Give it one, \
         such as price = {{ input = 3, output = 15 }}, or zeros if it is free.",
        endpoint.name
    );
    Ok(())
}
