//! Connects the configured models, and those that named subagents ask for.

use std::collections::HashMap;

use teamhand_llm::{ConfiguredModel, Endpoint, ModelSet};

use crate::{
    app::config::Settings,
    engine::{providers::Providers, subagents::SubagentDefinitions},
};

pub struct ConnectedModels {
    pub shared: ModelSet,
    pub of_subagents: HashMap<String, ModelSet>,
    pub providers: Providers,
}

impl ConnectedModels {
    pub fn rosters(&self) -> impl Iterator<Item = &ModelSet> {
        self.of_subagents.values().chain([&self.shared])
    }

    pub fn new(settings: &Settings, subagents: &SubagentDefinitions) -> anyhow::Result<Self> {
        let config = settings.required_model()?;
        let candidate =
            |section, config: &_| ConfiguredModel::new(settings.endpoint(section, config)?);
        let roster = |main| {
            let fallbacks = config.fallbacks.iter().map(|it| candidate("[[model.fallbacks]]", it));
            anyhow::Ok(ModelSet {
                main: candidate("[model]", &main)?,
                fallbacks: fallbacks.collect::<anyhow::Result<_>>()?,
                small: config
                    .small
                    .as_deref()
                    .map(|it| candidate("[model.small]", it))
                    .transpose()?,
            })
        };
        let shared = roster(config.clone())?;
        let own =
            subagents.all().filter_map(|it| Some((&it.name, config.named(it.model.as_ref()?))));
        let own = own.map(|(name, model)| Ok((name.clone(), roster(model)?)));
        let of_subagents: HashMap<_, _> = own.collect::<anyhow::Result<_>>()?;
        let all = || of_subagents.values().chain([&shared]).flat_map(ModelSet::endpoints);
        all().try_for_each(|endpoint| check_price(settings, endpoint))?;
        Ok(Self { providers: Providers::new(all()), shared, of_subagents })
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
