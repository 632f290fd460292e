//! The tools that read, write and send the model's files.

mod edit;
mod read;
mod send;

use serde_json::Value;

use crate::{
    engine::{feature::Feature, tools::Tool, workspace::Location},
    features::skills::normalise_skill_path,
    text::Secrets,
};

/// The file tools. Holds the secrets that are masked in a file before it is sent.
pub struct FilesFeature(pub Secrets);

impl Feature for FilesFeature {
    fn tools(&self) -> Vec<Tool> {
        let mut tools = vec![read::tool(), send::tool(&self.0)];
        tools.extend(edit::tools());
        tools
    }
}

/// Normalises the `path` argument, so that another spelling cannot bypass a policy rule on it.
pub fn normalise_path(arguments: &mut Value) {
    let written = arguments["path"].as_str();
    let Some(mut location) = written.and_then(|path| Location::parse(path).ok()) else { return };
    normalise_skill_path(&mut location);
    arguments["path"] = location.path().into();
}
