//! Tools for an evaluation: they give recorded results, and nothing outside the run's own store is touched.

use std::sync::Arc;

use async_trait::async_trait;
use parking_lot::Mutex;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error};
use serde_json::{Map, Value, json};

use super::{Context, Effect, Nature, Output, Runner, Source, Tool, ToolError, ToolSet};
use crate::{
    config::Offer,
    knowledge::citations,
    model::ToolSpec,
    session::{Conversation, Event, fence},
};

/// They touch only the store, which in an evaluation is a throw-away one. So they really run,
/// unless this very call is recorded, or a result without arguments.
const HARMLESS: [&str; 17] = [
    "chart",
    "clarify",
    "compact_conversation",
    "delegate_task",
    "delete_file",
    "edit_file",
    "find_tools",
    "history_search",
    "list_files",
    "load_skill",
    "memory",
    "read_file",
    "schedule",
    "search_files",
    "send_file",
    "todo",
    "write_file",
];

/// Written as a table or as JSON in a string, since TOML has no null.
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
    pub sources: Vec<citations::Source>,
}

impl RecordedResult {
    /// Whether a replay needs the call's result, because it could not come by the same one itself.
    pub fn is_needed(tool: &str, arguments: &Value) -> bool {
        match (tool, arguments["path"].as_str()) {
            ("read_file", Some(path)) => !path.starts_with("/skills/") && path != "/AGENTS.md",
            ("delete_file" | "history_search" | "list_files" | "search_files", _) => true,
            _ => !HARMLESS.contains(&tool),
        }
    }
}

pub struct Recording {
    tools: Vec<RecordedTool>,
    /// Each with whether it was given already.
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

    pub(super) fn in_place_of(self: &Arc<Self>, tool: Tool) -> Tool {
        let runner = Replay {
            recording: self.clone(),
            name: tool.name().into(),
            source: tool.source,
            real: Some(tool.runner),
            asks: false,
        };
        Tool { runner: Box::new(runner), ..tool }
    }

    pub(super) fn of_servers(self: &Arc<Self>, offer: impl Fn(&str) -> Offer) -> ToolSet {
        let tools = self.tools.iter().cloned().map(
            |RecordedTool { name, description, read_only, parameters }| {
                let runner = Replay {
                    recording: self.clone(),
                    name: name.clone(),
                    source: Source::Outside,
                    real: None,
                    asks: !read_only,
                };
                let (nature, offer) =
                    (if read_only { Nature::ReadOnly } else { Nature::SideEffect }, offer(&name));
                let parameters = parameters.map_or(json!({"type": "object"}), |it| it.0);
                Tool::new(
                    ToolSpec { name, description, parameters },
                    nature,
                    Source::Outside,
                    offer,
                    runner,
                )
            },
        );
        tools.collect()
    }

    /// One with these very arguments before any other, and one that is unused before a used one.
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
    source: Source,
    /// A built-in tool still says how its calls are spelled and judged.
    real: Option<Box<dyn Runner>>,
    asks: bool,
}

#[async_trait]
impl Runner for Replay {
    fn normalise(&self, arguments: &mut Value) {
        self.real.iter().for_each(|real| real.normalise(arguments));
    }

    fn asks_by_default(&self, arguments: &Map<String, Value>, conversation: &Conversation) -> bool {
        self.real.as_ref().map_or(self.asks, |real| real.asks_by_default(arguments, conversation))
    }

    fn never(&self, arguments: &Map<String, Value>) -> Option<String> {
        self.real.as_ref()?.never(arguments)
    }

    fn prepares(&self) -> bool {
        self.real.as_ref().is_some_and(|real| real.prepares())
    }

    /// A skill's text is checked as ever. It goes unchecked if that would take a download or the sandbox.
    async fn prepare(
        &self,
        arguments: Map<String, Value>,
        earlier: Option<Map<String, Value>>,
        context: &Context<'_>,
    ) -> Result<Value, String> {
        let is_only_text = arguments.keys().all(|key| key == "content" || key == "agent");
        match &self.real {
            Some(real) if self.name == "save_skill" && is_only_text => {
                real.prepare(arguments, earlier, context).await
            }
            _ => Ok(arguments.into()),
        }
    }

    async fn run(
        &self,
        arguments: Map<String, Value>,
        context: &Context<'_>,
    ) -> Result<Output, ToolError> {
        let real = self.real.as_ref().filter(|_| HARMLESS.contains(&self.name.as_str()));
        // Another wording of a search would find nothing in the empty store.
        let only_exactly = real.is_some() && self.name != "history_search";
        let Some(recorded) =
            self.recording.take(&self.name, &arguments.clone().into(), only_exactly)
        else {
            let real = real.ok_or_else(|| {
                ToolError::ForModel(format!("{} is not available now.", self.name))
            })?;
            return real.run(arguments, context).await;
        };
        let RecordedResult { text, is_error, sources, .. } = recorded;
        let text = if self.source == Source::Outside { fence::without_tags(&text) } else { text };
        let mut output = Output { is_error, ..Output::text(text) };
        if self.name == "web_search" {
            let urls = crate::text::urls(&output.text).collect();
            output = output.with(Effect::Record(Event::UrlsFound { urls }.into()));
        }
        Ok(if sources.is_empty() {
            output
        } else {
            output.with(Effect::Record(Event::Retrieved { sources }.into()))
        })
    }
}
