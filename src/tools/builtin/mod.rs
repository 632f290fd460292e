//! The tools that come with Teamhand.

mod compact;
mod find_tools;
mod read_file;
mod todo;

use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

pub use self::{read_file::Pages, todo::plan_text};
use super::{Nature, Runner, Source, Tool, ToolError};
use crate::{config::Offer, model::ToolSpec};

pub fn all() -> Vec<Tool> {
    vec![compact::tool(), find_tools::tool(), read_file::tool(), todo::tool()]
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
