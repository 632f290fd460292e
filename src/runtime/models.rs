//! Connects the configured models, and those that named subagents ask for.

use std::collections::HashMap;

use crate::{
    config::Settings,
    limits::{Budgets, Providers},
    model::{Candidate, Endpoint, Roster},
    subagents::Definitions,
};

pub struct Models {
    pub shared: Roster,
    pub of_subagents: HashMap<String, Roster>,
    pub providers: Providers,
}

impl Models {
    pub fn rosters(&self) -> impl Iterator<Item = &Roster> {
        self.of_subagents.values().chain([&self.shared])
    }

    pub fn new(settings: &Settings, subagents: &Definitions) -> anyhow::Result<Self> {
        let config = settings.required_model()?;
        let candidate = |section, config: &_| Candidate::new(settings.endpoint(section, config)?);
        let roster = |main| {
            let fallbacks = config.fallbacks.iter().map(|it| candidate("[[model.fallbacks]]", it));
            anyhow::Ok(Roster {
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
        let all = || of_subagents.values().chain([&shared]).flat_map(Roster::endpoints);
        all().try_for_each(|endpoint| check_price(settings, endpoint))?;
        Ok(Self { providers: Providers::new(all()), shared, of_subagents })
    }
}

pub fn check_price(settings: &Settings, endpoint: &Endpoint) -> anyhow::Result<()> {
    anyhow::ensure!(
        endpoint.price.is_some() || !Budgets::new(&settings.config).counts_money(),
        "a budget in dollars would not count the model {}, which has no `price`. Give it one, \
         such as price = {{ input = 3, output = 15 }}, or zeros if it is free.",
        endpoint.name
    );
    Ok(())
}
