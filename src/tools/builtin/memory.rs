//! `memory`: keeps the person's settings.

use async_trait::async_trait;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::{built_in, typed};
use crate::{
    config::Offer,
    memory::Preference,
    tools::{Context, Effect, Nature, Output, Runner, Tool, ToolError},
};

pub fn tool() -> Tool {
    let description = "Keep a lasting wish of the person's for all their conversations. `content` is `name: value`: \
        language, output_format (prose, bullets, table, markdown, file), chart_type (bar, line, pie), currency, \
        time_zone. To remove one, give its name as `old_text`.";
    let parameters = json!({
        "type": "object",
        "properties": {
            "action": {"type": "string", "enum": ["add", "replace", "remove"]},
            "target": {"type": "string", "enum": ["settings"]},
            "content": {"type": "string"},
            "old_text": {"type": "string"},
        },
        "required": ["action", "target"],
    });
    built_in(("memory", description), parameters, Nature::Idempotent, Offer::Always, Memory)
}

#[derive(Deserialize)]
struct Arguments {
    action: Action,
    content: Option<String>,
    old_text: Option<String>,
}

#[derive(Deserialize, PartialEq)]
#[serde(rename_all = "snake_case")]
enum Action {
    Add,
    Replace,
    Remove,
}

struct Memory;

#[async_trait]
impl Runner for Memory {
    async fn run(
        &self,
        arguments: Map<String, Value>,
        context: &Context<'_>,
    ) -> Result<Output, ToolError> {
        let Arguments { action, content, old_text } = typed(arguments)?;
        let removes = action == Action::Remove;
        let text =
            old_text.filter(|text| removes && !text.is_empty()).or(content).unwrap_or_default();
        let changes = changes(&text, removes).map_err(ToolError::ForModel)?;
        let mut now = context.conversation.preferences.clone();
        changes.iter().for_each(|(name, value)| now.set(*name, value.clone()));
        let effects =
            changes.into_iter().map(|(name, value)| Effect::Prefer(name, value)).collect();
        Ok(Output { effects, ..Output::text(now.sentence()) })
    }
}

/// One or more of `name: value`, as lines, a list or a JSON object.
fn changes(text: &str, removes: bool) -> Result<Vec<(Preference, Option<String>)>, String> {
    fn bare(text: &str) -> &str {
        text.trim_matches(|c: char| c.is_whitespace() || "{}\"'.".contains(c))
    }
    let change = |pair: &str| {
        let (name, value) = pair.split_once([':', '=', '：']).unwrap_or((pair, ""));
        let name = Preference::named(name).ok_or_else(|| {
            let names = Preference::ALL.map(Preference::as_str).join(", ");
            format!("Nothing was kept. Write `name: value`, where the name is one of {names}.")
        })?;
        Ok((name, (!removes).then(|| name.value(bare(value))).transpose()?))
    };
    bare(text)
        .split(['\n', ',', ';'])
        .filter(|pair| text.trim().is_empty() || !bare(pair).is_empty())
        .map(change)
        .collect()
}
