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

/// It has the secrets that are taken out of a file before it is sent.
pub struct FilesFeature(pub Secrets);

impl Feature for FilesFeature {
    fn tools(&self) -> Vec<Tool> {
        let mut tools = vec![read::tool(), send::tool(&self.0)];
        tools.extend(edit::tools());
        tools
    }
}

/// Spells the `path` argument as it will be used, so that a rule on it cannot be passed by another spelling.
pub fn normalise_path(arguments: &mut Value) {
    let written = arguments["path"].as_str();
    let Some(mut location) = written.and_then(|path| Location::parse(path).ok()) else { return };
    normalise_skill_path(&mut location);
    arguments["path"] = location.path().into();
}
