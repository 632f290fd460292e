//! Replays recorded tool results in an evaluation. Nothing outside the run's own store is touched.

use std::sync::Arc;

use async_trait::async_trait;
use parking_lot::Mutex;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error};
use serde_json::{Value, json};
use teamhand_llm::ToolSpec;

use super::{
    Effect, HandlerResult, JsonObject, Tool, ToolContext, ToolError, ToolHandler, ToolOutput,
    properties::{InEvaluation, Offer, ResultSource, SideEffects, ToolProperties},
    registry::ToolSet,
};
use crate::domain::{Citation, Conversation, Event, fence};

/// A JSON value, written as a table or as JSON in a string, since TOML has no null.
#[derive(Clone, Debug, PartialEq)]
pub struct Json(pub Value);

impl Serialize for Json {
    fn serialize<S: Serializer>(&self, output: S) -> Result<S::Ok, S::Error> {
        output.collect_str(&self.0)
    }
}

impl<'de> Deserialize<'de> for Json {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        match Value::deserialize(input)? {
            Value::String(text) => serde_json::from_str(&text).map(Self).map_err(D::Error::custom),
            table => Ok(Self(table)),
        }
    }
}

/// A tool of an MCP server's.
#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RecordedTool {
    pub name: String,
    #[serde(default)]
    pub description: String,
    #[serde(default)]
    pub read_only: bool,
    pub parameters: Option<Json>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RecordedResult {
    pub tool: String,
    pub arguments: Option<Json>,
    pub text: String,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_error: bool,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub sources: Vec<Citation>,
}

impl RecordedResult {
    /// Whether a replay needs the call's result, because it could not come by the same one itself.
    /// `tool` is None for an MCP server's.
    pub fn is_needed(tool: Option<&Tool>, arguments: &Value) -> bool {
        let Some(Tool { properties, handler, .. }) = tool else { return true };
        match properties.in_evaluation {
            InEvaluation::Runs => false,
            InEvaluation::ReadsStore => {
                !arguments.as_object().is_some_and(|it| handler.is_reproducible(it))
            }
            InEvaluation::SearchesStore | InEvaluation::Recorded => true,
        }
    }
}

pub struct Recording {
    tools: Vec<RecordedTool>,
    /// Each result, with whether it has been used.
    results: Mutex<Vec<(RecordedResult, bool)>>,
}

impl Recording {
    pub fn new(tools: Vec<RecordedTool>, results: Vec<RecordedResult>) -> Arc<Self> {
        Arc::new(Self {
            tools,
            results: Mutex::new(results.into_iter().map(|it| (it, false)).collect()),
        })
    }

    pub(super) fn has(&self, tool: &str) -> bool {
        self.results.lock().iter().any(|(result, _)| result.tool == tool)
    }

    pub(super) fn with_replay(self: &Arc<Self>, tool: Tool) -> Tool {
        let handler = Replay {
            recording: self.clone(),
            name: tool.name().into(),
            properties: tool.properties,
            real: Some(tool.handler),
        };
        Tool { handler: Box::new(handler), ..tool }
    }

    pub(super) fn of_servers(self: &Arc<Self>, offer: impl Fn(&str) -> Offer) -> ToolSet {
        let tools = self.tools.iter().cloned().map(
            |RecordedTool { name, description, read_only, parameters }| {
                let side_effects =
                    if read_only { SideEffects::ReadOnly } else { SideEffects::NonIdempotent };
                let properties = ToolProperties::of_server(side_effects, offer(&name));
                let handler =
                    Replay { recording: self.clone(), name: name.clone(), properties, real: None };
                let parameters = parameters.map_or(json!({"type": "object"}), |it| it.0);
                Tool::new(ToolSpec { name, description, parameters }, properties, handler)
            },
        );
        tools.collect()
    }

    /// Takes a result of the tool. It prefers one with the same arguments, and then an unused one.
    fn take(&self, tool: &str, arguments: &Value, only_exactly: bool) -> Option<RecordedResult> {
        let differs =
            |result: &RecordedResult| result.arguments.as_ref().is_none_or(|it| it.0 != *arguments);
        let mut results = self.results.lock();
        let is_for_another = |it: &RecordedResult| it.arguments.is_some() && differs(it);
        let fitting = results
            .iter_mut()
            .filter(|(it, _)| it.tool == tool && !(only_exactly && is_for_another(it)));
        let (result, is_used) = fitting.min_by_key(|(it, is_used)| (differs(it), *is_used))?;
        *is_used = true;
        Some(result.clone())
    }
}

struct Replay {
    recording: Arc<Recording>,
    name: String,
    properties: ToolProperties,
    /// A built-in tool's own handler, which still normalises and judges its calls.
    real: Option<Box<dyn ToolHandler>>,
}

#[async_trait]
impl ToolHandler for Replay {
    fn normalise(&self, arguments: &mut Value) {
        self.real.iter().for_each(|real| real.normalise(arguments));
    }

    fn is_harmless(&self, arguments: &JsonObject, conversation: &Conversation) -> bool {
        self.real.as_ref().is_some_and(|real| real.is_harmless(arguments, conversation))
    }

    fn forbidden_reason(&self, arguments: &JsonObject) -> Option<String> {
        self.real.as_ref()?.forbidden_reason(arguments)
    }

    fn prepares(&self) -> bool {
        self.real.as_ref().is_some_and(|real| real.prepares())
    }

    /// A call goes unchecked if checking it would take something that an evaluation lacks.
    async fn prepare(
        &self,
        arguments: JsonObject,
        earlier: Option<JsonObject>,
        context: &ToolContext<'_>,
    ) -> Result<Value, String> {
        match &self.real {
            Some(real) if real.is_reproducible(&arguments) => {
                real.prepare(arguments, earlier, context).await
            }
            _ => Ok(arguments.into()),
        }
    }

    async fn run(&self, arguments: JsonObject, context: &ToolContext<'_>) -> HandlerResult {
        let ToolProperties { in_evaluation, source, .. } = self.properties;
        let real = self.real.as_ref().filter(|_| in_evaluation != InEvaluation::Recorded);
        let only_exactly = matches!(in_evaluation, InEvaluation::Runs | InEvaluation::ReadsStore);
        let Some(recorded) =
            self.recording.take(&self.name, &arguments.clone().into(), only_exactly)
        else {
            let real = real.ok_or_else(|| {
                ToolError::ForModel(format!("{} is not available now.", self.name))
            })?;
            return real.run(arguments, context).await;
        };
        let RecordedResult { text, is_error, sources, .. } = recorded;
        let text = if source == ResultSource::Outside { fence::without_tags(&text) } else { text };
        let mut output = ToolOutput { is_error, ..ToolOutput::text(text) };
        if let Some(event) = self.real.as_ref().and_then(|real| real.replayed_event(&output.text)) {
            output = output.with(Effect::Record(event.into()));
        }
        Ok(if sources.is_empty() {
            output
        } else {
            output.with(Effect::Record(Event::Retrieved { sources }.into()))
        })
    }
}
