//! Replays recorded tool results in an evaluation. Nothing outside the run's own store is touched.

use std::sync::Arc;

use async_trait::async_trait;
use parking_lot::Mutex;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error};
use serde_json::{Value, json};
use teamhand_llm::ToolSpec;

use super::{
    Agents, CallPermit, Effect, HandlerResult, InEvaluation, JsonObject, Offer, ResultSource,
    SideEffects, Tool, ToolContext, ToolHandler, ToolOutput, ToolProperties, ToolSet,
};
use crate::domain::{Citation, Event, fence};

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
        let unused = results.into_iter().map(|result| (result, false));
        Arc::new(Self { tools, results: Mutex::new(unused.collect()) })
    }

    pub(super) fn has(&self, tool: &str) -> bool {
        self.results.lock().iter().any(|(result, _)| result.tool == tool)
    }

    /// The MCP servers' recorded tools. `offer` says when the model is shown a tool of that name.
    pub(super) fn server_tools(&self, offer: impl Fn(&str) -> Offer) -> ToolSet {
        let tools = self.tools.iter().map(|tool| {
            let RecordedTool { name, description, read_only, parameters } = tool.clone();
            let side_effects =
                if read_only { SideEffects::ReadOnly } else { SideEffects::NonIdempotent };
            let properties = ToolProperties::external(side_effects, offer(&name), Agents::IfListed);
            let parameters = parameters.map_or(json!({"type": "object"}), |it| it.0);
            Tool::new(ToolSpec { name, description, parameters }, properties, tool.clone())
        });
        tools.collect()
    }

    /// Answers a call with a recorded result. Without one it runs the tool, if that is allowed.
    pub async fn replay(&self, call: &CallPermit, context: &ToolContext<'_>) -> HandlerResult {
        let CallPermit { tool, arguments } = call;
        let ToolProperties { in_evaluation, source, .. } = tool.properties;
        let only_exactly = matches!(in_evaluation, InEvaluation::Runs | InEvaluation::ReadsStore);
        let recorded = match self.take(tool.name(), &arguments.clone().into(), only_exactly) {
            Some(recorded) => recorded,
            None if in_evaluation == InEvaluation::Recorded => return unavailable(tool.name()),
            None => return tool.handler.run(arguments.clone(), context).await,
        };
        let RecordedResult { text, is_error, sources, .. } = recorded;
        let text = if source == ResultSource::Outside { fence::without_tags(&text) } else { text };
        let retrieved = (!sources.is_empty()).then_some(Event::Retrieved { sources });
        let events = tool.handler.replayed_event(&text).into_iter().chain(retrieved);
        let effects = events.map(|event| Effect::Record(event.into())).collect();
        Ok(ToolOutput { is_error, effects, ..ToolOutput::text(text) })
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

/// A recorded tool has no server to run on.
#[async_trait]
impl ToolHandler for RecordedTool {
    async fn run(&self, _: JsonObject, _: &ToolContext<'_>) -> HandlerResult {
        unavailable(&self.name)
    }
}

fn unavailable(tool: &str) -> HandlerResult {
    Err(format!("{tool} is not available now.").into())
}
