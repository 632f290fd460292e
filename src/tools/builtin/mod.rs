//! The tools that come with Teamhand.

mod chart;
mod clarify;
mod compact;
mod delegate;
mod execute;
mod files;
mod find_tools;
mod history_search;
mod knowledge_edit;
mod knowledge_search;
mod load_skill;
mod memory;
mod read_file;
mod save_skill;
mod schedule;
mod send_file;
mod todo;
mod web;

use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

pub use self::{load_skill::load as load_skill, todo::plan_text};
use super::{Nature, Runner, Source, Tool, ToolError};
use crate::{
    config::{Config, Offer},
    model::ToolSpec,
    sandbox::Sandbox,
    skills::safe_name,
    subagents::Definitions,
    text::Secrets,
    workspace::Location,
};

pub fn all(
    config: &Config,
    sandbox: Option<Arc<Sandbox>>,
    subagents: &Definitions,
    secrets: &Secrets,
) -> Vec<Tool> {
    let mut tools = vec![
        chart::tool(),
        clarify::tool(),
        compact::tool(),
        delegate::tool(subagents),
        find_tools::tool(),
        history_search::tool(),
        knowledge_search::tool(),
        load_skill::tool(),
        memory::tool(&config.memory),
        read_file::tool(),
        save_skill::tool(save_skill::SaveSkill {
            hosts: config.web.allow_hosts.clone(),
            sandbox: sandbox.clone(),
            subagents: subagents.clone(),
            secrets: secrets.clone(),
        }),
        schedule::tool(&config.limits),
        send_file::tool(secrets),
        todo::tool(),
    ];
    tools.extend(files::tools());
    tools.extend(knowledge_edit::tools());
    tools.extend(web::tools(&config.web));
    tools.extend(sandbox.iter().flat_map(execute::tools));
    tools
}

/// An on-demand tool whose results come from outside.
fn outside(
    about: (&str, &str),
    parameters: Value,
    nature: Nature,
    runner: impl Runner + 'static,
) -> Tool {
    Tool { source: Source::Outside, ..built_in(about, parameters, nature, Offer::OnDemand, runner) }
}

fn built_in(
    (name, description): (&str, &str),
    parameters: Value,
    nature: Nature,
    offer: Offer,
    runner: impl Runner + 'static,
) -> Tool {
    let spec = ToolSpec { name: name.to_owned(), description: description.to_owned(), parameters };
    Tool::new(spec, nature, Source::BuiltIn, offer, runner)
}

fn typed<T: DeserializeOwned>(arguments: Map<String, Value>) -> Result<T, ToolError> {
    T::deserialize(arguments).map_err(|error| ToolError::ForModel(error.to_string()))
}

fn normalise_path(arguments: &mut Value) {
    let written = arguments["path"].as_str();
    let Some(mut location) = written.and_then(|path| Location::parse(path).ok()) else { return };
    if let Location::Skill { name, .. } = &mut location
        && !safe_name(name).is_empty()
    {
        *name = safe_name(name);
    }
    arguments["path"] = location.path().into();
}
