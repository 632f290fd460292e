//! The tools that come with Teamhand.

mod clarify;
mod compact;
mod find_tools;
mod read_file;
mod send_file;
mod todo;

use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

pub use self::{read_file::Pages, todo::plan_text};
use super::{Context, Nature, Runner, Source, Tool, ToolError};
use crate::{config::Offer, model::ToolSpec};

pub fn all() -> Vec<Tool> {
    vec![
        clarify::tool(),
        send_file::tool(),
        compact::tool(),
        find_tools::tool(),
        read_file::tool(),
        todo::tool(),
    ]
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

async fn stored(context: &Context<'_>, path: &str) -> Result<Vec<u8>, ToolError> {
    let stored = context.store.read_file(context.audience, path.trim()).await.map_err(|error| {
        tracing::warn!("cannot read a stored file: {error:#}");
        ToolError::ForModel("The file store did not answer. Try again.".into())
    })?;
    stored.ok_or_else(|| ToolError::ForModel("There is no file at that path.".into()))
}
