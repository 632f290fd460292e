//! The `chart` tool: draws a PNG, posts it in the chat, and saves it in the workspace if it fits.

mod drawing;

use async_trait::async_trait;
use teamhand_protocol::File;

use self::drawing::Chart;
use crate::{
    domain::random_code,
    engine::{
        feature::Feature,
        tools::{
            Agents, Effect, HandlerResult, JsonObject, Offer, Tool, ToolContext, ToolHandler,
            ToolOutput, ToolProperties, typed,
        },
        workspace::{CHARTS, WorkspaceFile},
    },
};

pub struct ChartsFeature;

impl Feature for ChartsFeature {
    fn tools(&self) -> Vec<Tool> {
        let description = "Draw a bar, line or pie chart and send it to the person as a picture. Each series has one value \
            for each label; a pie has one series.";
        let properties = ToolProperties::internal(Offer::OnDemand, Agents::IfListed);
        vec![Tool::built_in::<Chart>(("chart", description), properties, Draw)]
    }
}

struct Draw;

#[async_trait]
impl ToolHandler for Draw {
    async fn run(&self, arguments: JsonObject, context: &ToolContext<'_>) -> HandlerResult {
        let chart: Chart = typed(arguments)?;
        let drawn = tokio::task::spawn_blocking(move || chart.draw()).await;
        let content = drawn.map_err(|error| error.to_string())??;
        let sent = Effect::Send(File { name: "chart.png".into(), bytes: content.clone().into() });
        let path = format!("{CHARTS}/{}/chart.png", random_code(6));
        let file = WorkspaceFile { path: path.clone(), content };
        let Ok(changes) = context.tree.admit_posted(file).await else {
            return Ok(ToolOutput::text("The chart is sent to the person.").with(sent));
        };
        let text = format!("The chart is sent to the person, and kept at {path}.");
        Ok(ToolOutput::text(text).with(Effect::Change(changes)).with(sent))
    }
}
