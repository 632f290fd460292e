//! Helpers with which features define their built-in tools.

use async_trait::async_trait;
use schemars::{JsonSchema, Schema, generate::SchemaSettings, transform::RecursiveTransform};
use serde::de::DeserializeOwned;
use serde_json::Value;
use teamhand_llm::ToolSpec;

use super::{HandlerResult, JsonObject, Tool, ToolContext, ToolError, ToolHandler, ToolProperties};

impl Tool {
    /// A tool whose schema is that of its `Arguments`. The model reads their fields' comments.
    pub fn built_in<Arguments: JsonSchema>(
        (name, description): (&str, &str),
        properties: ToolProperties,
        handler: impl ToolHandler + 'static,
    ) -> Self {
        let settings = SchemaSettings::default()
            .with(|it| (it.meta_schema, it.inline_subschemas) = (None, true));
        let generator = settings.with_transform(RecursiveTransform(trim_schema)).into_generator();
        let mut schema = generator.into_root_schema_for::<Arguments>();
        schema.remove("description");
        let (name, description) = (name.to_owned(), description.to_owned());
        Self::new(ToolSpec { name, description, parameters: schema.into() }, properties, handler)
    }

    /// A built-in tool that is one function of its arguments, and waits for nothing.
    pub fn from_fn<Arguments: JsonSchema + DeserializeOwned + 'static>(
        name_and_description: (&str, &str),
        properties: ToolProperties,
        run: impl Fn(Arguments, &ToolContext<'_>) -> HandlerResult + Send + Sync + 'static,
    ) -> Self {
        Self::built_in::<Arguments>(name_and_description, properties, Function(Box::new(run)))
    }
}

type ToolFn<Arguments> = dyn Fn(Arguments, &ToolContext<'_>) -> HandlerResult + Send + Sync;

struct Function<Arguments>(Box<ToolFn<Arguments>>);

#[async_trait]
impl<Arguments: DeserializeOwned + 'static> ToolHandler for Function<Arguments> {
    async fn run(&self, arguments: JsonObject, context: &ToolContext<'_>) -> HandlerResult {
        (self.0)(typed(arguments)?, context)
    }
}

/// Removes the keywords that tell a model nothing, since a schema costs tokens in every request.
fn trim_schema(schema: &mut Schema) {
    let Some(keys) = schema.as_object_mut() else { return };
    keys.retain(|key, value| match key.as_str() {
        "title" | "format" => false,
        "default" => value.as_str().is_some_and(|text| !text.is_empty()),
        _ => true,
    });
    // An optional argument is left out, and not given as null.
    if let Some(Value::Array(values)) = keys.get_mut("enum") {
        values.retain(|value| !value.is_null());
    }
    if let Some(kind) = keys.get_mut("type").filter(|kind| kind[1] == "null") {
        *kind = kind[0].take();
    }
}

/// Deserialises a call's arguments, which have already been validated against the schema.
pub fn typed<T: DeserializeOwned>(arguments: JsonObject) -> Result<T, ToolError> {
    T::deserialize(arguments).map_err(|error| ToolError::ForModel(error.to_string()))
}

/// Lists as many of the lines as fit in so many bytes, for the prompt.
pub fn bounded_list(bytes: usize, lines: impl Iterator<Item = String>) -> String {
    let (mut list, mut left_out) = (String::new(), 0);
    for line in lines {
        if list.len() + line.len() < bytes { list.extend(["\n- ", &line]) } else { left_out += 1 }
    }
    if left_out > 0 {
        list += &format!("\n- and {left_out} more, which find_tools finds");
    }
    list
}

/// Drops the arguments that are null, empty or zero, since some models fill in every one. Those that
/// the tool has prepared start with an underscore, and stay.
pub fn drop_empty(arguments: &mut JsonObject) {
    let empty = [Value::Null, "".into(), Value::Array(Vec::new()), 0.into()];
    arguments.retain(|name, value| name.starts_with('_') || !empty.contains(value));
}
