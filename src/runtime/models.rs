//! Connects the configured models, and those that named subagents ask for.

use std::collections::HashMap;

use crate::{
    config::Settings,
    model::{Candidate, Roster},
    subagents::Definitions,
};

pub struct Models {
    pub shared: Roster,
    pub of_subagents: HashMap<String, Roster>,
}

impl Models {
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
        Ok(Self { shared, of_subagents: own.collect::<anyhow::Result<_>>()? })
    }
}
