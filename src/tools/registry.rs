//! Every tool that exists, and which of them a request shows.

use std::{collections::BTreeMap, sync::Arc};

use super::{Source, Tool, builtin, policy::Policy};
use crate::{config::Offer, model::ToolSpec, text::digest};

pub struct Registry {
    /// In order of name, so that requests are the same from one start to the next.
    tools: BTreeMap<String, Tool>,
}

/// The tools that one request shows the model.
pub struct Offered {
    pub specs: Vec<Arc<ToolSpec>>,
    pub digest: String,
    pub tokens: u64,
}

impl Registry {
    pub fn new(mcp_tools: Vec<Tool>) -> Self {
        let tools = builtin::all().into_iter().chain(mcp_tools);
        Self { tools: tools.map(|tool| (tool.name().to_owned(), tool)).collect() }
    }

    pub fn get(&self, name: &str) -> Option<&Tool> {
        self.tools.get(name)
    }

    pub fn all(&self) -> impl Iterator<Item = &Tool> {
        self.tools.values()
    }

    pub(super) fn offered(&self, policy: &Policy, asked_for: &[String]) -> Offered {
        let shown = |tool: &&Tool| {
            (tool.offer == Offer::Always || asked_for.contains(&tool.spec.name))
                && !policy.denies(tool)
        };
        let mut tools: Vec<_> = self.all().filter(shown).collect();
        tools.sort_by_key(|tool| tool.source == Source::Mcp);
        Offered {
            specs: tools.iter().map(|tool| tool.spec.clone()).collect(),
            digest: digest(tools.iter().map(|tool| &tool.digest)),
            tokens: tools.iter().map(|tool| tool.tokens).sum(),
        }
    }
}
