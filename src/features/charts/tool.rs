//! `chart`: draws a picture, keeps it in the workspace and sends it.

use async_trait::async_trait;
use teamhand_protocol::File;

use super::drawing::Chart;
use crate::{
    domain::random_code,
    engine::{
        tools::{
            Agents, Effect, HandlerResult, InEvaluation, JsonObject, Offer, ResultSource,
            SideEffects, Tool, ToolContext, ToolError, ToolHandler, ToolOutput, ToolProperties,
            typed,
        },
        workspace::WorkspaceFile,
    },
};

pub fn tool() -> Tool {
    let description = "Draw a bar, line or pie chart and send it to the person as a picture. Each series has one value \
        for each label; a pie has one series.";
    let properties = ToolProperties {
        side_effects: SideEffects::Idempotent,
        source: ResultSource::BuiltIn,
        offer: Offer::OnDemand,
        asks: false,
        agents: Agents::IfListed,
        in_evaluation: InEvaluation::Runs,
    };
    Tool::built_in::<Chart>(("chart", description), properties, Draw)
}

struct Draw;

#[async_trait]
impl ToolHandler for Draw {
    async fn run(&self, arguments: JsonObject, context: &ToolContext<'_>) -> HandlerResult {
        let chart: Chart = typed(arguments)?;
        let drawn = tokio::task::spawn_blocking(move || chart.draw())
            .await
            .map_err(|error| error.to_string());
        let content = drawn.flatten().map_err(ToolError::ForModel)?;
        let sent = Effect::Send(File { name: "chart.png".into(), bytes: content.clone().into() });
        let path = format!("/workspace/charts/{}.png", random_code(6));
        let written = vec![WorkspaceFile { path: path.clone(), content }];
        Ok(match context.tree.admit(written, Vec::new()).await {
            Ok(changes) => {
                ToolOutput::text(format!("The chart is sent to the person, and kept at {path}."))
                    .with(Effect::Change(changes))
            }
            Err(_) => ToolOutput::text("The chart is sent to the person."),
        }
        .with(sent))
    }
}
