//! Looks up the tools that one run can reach, by name. An MCP tool's is `<server>__<tool>`.

use std::{collections::BTreeMap, sync::Arc};

use itertools::Itertools;

use super::Tool;

/// The built-in tools, or one server's. In order of name, so that requests are the same from one
/// start to the next.
#[derive(Clone, Default)]
pub struct ToolSet(Arc<BTreeMap<String, Arc<Tool>>>);

impl FromIterator<Tool> for ToolSet {
    fn from_iter<T: IntoIterator<Item = Tool>>(tools: T) -> Self {
        let by_name = tools.into_iter().map(|tool| (tool.name().to_owned(), Arc::new(tool)));
        Self(Arc::new(by_name.collect()))
    }
}

impl ToolSet {
    pub fn get(&self, name: &str) -> Option<&Arc<Tool>> {
        self.0.get(name)
    }

    pub fn tools(&self) -> impl Iterator<Item = &Arc<Tool>> {
        self.0.values()
    }
}

#[derive(Clone)]
pub struct ToolRegistry(pub Vec<ToolSet>);

impl ToolRegistry {
    pub fn get(&self, name: &str) -> Option<&Arc<Tool>> {
        self.0.iter().find_map(|set| set.0.get(name))
    }

    pub fn all(&self) -> impl Iterator<Item = &Arc<Tool>> {
        self.0.iter().flat_map(ToolSet::tools)
    }

    /// The tools that a skill's entry names: one in full, an MCP tool by its bare name if only one
    /// has that, or with `<server>__*` all of a server's.
    pub fn tools_named_by(&self, entry: &str) -> Result<Vec<&Arc<Tool>>, String> {
        if let Some(tool) = self.get(entry) {
            return Ok(vec![tool]);
        }
        if let Some(prefix) = entry.strip_suffix('*').filter(|prefix| prefix.ends_with("__")) {
            return Ok(self.all().filter(|tool| tool.name().starts_with(prefix)).collect());
        }
        let is_meant = |name: &str| name == entry || bare_name(name) == Some(entry);
        let found: Vec<_> =
            self.all().filter(|tool| is_meant(tool.name()) || is_meant(&tool.given_name)).collect();
        match found.len() {
            0 => Err(format!("Its tool {entry} is not available.")),
            1 => Ok(found),
            _ => Err(format!(
                "Its tool {entry} could be any of {}; find_tools offers the one you mean.",
                found.iter().map(|tool| tool.name()).join(", ")
            )),
        }
    }
}

/// An MCP tool's name without its server. None for a built-in tool.
pub fn bare_name(tool: &str) -> Option<&str> {
    tool.split_once("__").map(|(_, bare)| bare)
}

pub fn is_of_server(tool: &str, server: &str) -> bool {
    tool.split_once("__").is_some_and(|(prefix, _)| prefix.eq_ignore_ascii_case(server))
}
