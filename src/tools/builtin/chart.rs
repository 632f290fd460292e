//! `chart`: draws a picture, keeps it in the workspace and sends it.

use async_trait::async_trait;
use serde_json::{Map, Value, json};

use super::{built_in, typed};
use crate::{
    chart::Chart,
    config::Offer,
    session::{Conversation, random_code},
    store::File,
    tools::{Context, Effect, Nature, Output, Runner, Tool, ToolError},
};

pub fn tool() -> Tool {
    let description = "Draw a bar, line or pie chart and send it to the person as a picture. Each series has one value \
        for each label; a pie has one series.";
    let series = json!({
        "type": "object",
        "properties": {"name": {"type": "string"}, "values": {"type": "array", "items": {"anyOf": [{"type": "number"}, {"type": "null"}]}}},
        "required": ["values"],
    });
    let parameters = json!({
        "type": "object",
        "properties": {
            "type": {"type": "string", "enum": ["bar", "line", "pie"]},
            "title": {"type": "string"},
            "labels": {"type": "array", "items": {"anyOf": [{"type": "string"}, {"type": "number"}]}},
            "series": {"type": "array", "items": series},
            "unit": {"type": "string", "description": "What the values count"},
        },
        "required": ["type", "labels", "series"],
    });
    built_in(("chart", description), parameters, Nature::Idempotent, Offer::OnDemand, Draw)
}

struct Draw;

#[async_trait]
impl Runner for Draw {
    fn asks_by_default(&self, _: &Map<String, Value>, _: &Conversation) -> bool {
        false
    }

    async fn run(
        &self,
        arguments: Map<String, Value>,
        context: &Context<'_>,
    ) -> Result<Output, ToolError> {
        let chart: Chart = typed(arguments)?;
        let drawn = tokio::task::spawn_blocking(move || chart.draw())
            .await
            .map_err(|error| error.to_string());
        let content = drawn.flatten().map_err(ToolError::ForModel)?;
        let sent = Effect::Send(teamhand_protocol::File {
            name: "chart.png".into(),
            bytes: content.clone().into(),
        });
        let path = format!("/workspace/charts/{}.png", random_code(6));
        let written = vec![File { path: path.clone(), content }];
        Ok(match context.tree.admit(written, Vec::new()).await {
            Ok(changes) => {
                Output::text(format!("The chart is sent to the person, and kept at {path}."))
                    .with(Effect::Change(changes))
            }
            Err(_) => Output::text("The chart is sent to the person."),
        }
        .with(sent))
    }
}
