//! The tools of the MCP servers that the operator has configured.

mod result;
mod server;

use std::{collections::HashSet, sync::Arc};

use async_trait::async_trait;
use futures::future::join_all;
use rmcp::{
    ServiceError,
    model::{CallToolRequestParams, CallToolResponse},
};
use serde_json::{Map, Value};

use self::server::Server;
use super::{Context, Nature, Output, Runner, Source, Tool, ToolError, repair::legal_name};
use crate::{
    config::{Offer, Settings},
    model::ToolSpec,
    text::{Secrets, digest, one_line},
};

pub struct Servers(Vec<Arc<Server>>);

impl Servers {
    pub fn new(settings: &Settings, secrets: &Secrets) -> Self {
        let servers = settings.config.mcp.iter().map(|(name, config)| {
            Arc::new(Server::new(name.as_str(), config.clone(), settings.folder(), secrets.clone()))
        });
        Self(servers.collect())
    }

    /// Gives each server its first try, side by side. One that fails is reported and left out.
    pub async fn start(&self) -> Vec<Tool> {
        let started = self.0.iter().map(|server| async move {
            let listed = server.list_tools().await.inspect_err(|cause| tracing::error!("{cause}"));
            tools_of(server, listed.unwrap_or_default())
        });
        join_all(started).await.into_iter().flatten().collect()
    }

    /// A line for each server whose tools the model has to look for.
    pub fn on_demand(&self) -> Vec<String> {
        let servers = self.0.iter().filter(|server| server.config.offer == Offer::OnDemand);
        let line = |server: &Arc<Server>| match &server.config.description {
            Some(description) => format!("{}: {}", server.name, one_line(description, 200)),
            None => server.name.clone(),
        };
        servers.map(line).collect()
    }

    pub async fn stop(&self) {
        join_all(self.0.iter().map(|server| server.stop())).await;
    }
}

fn tools_of(server: &Arc<Server>, listed: Vec<rmcp::model::Tool>) -> Vec<Tool> {
    let full_name = |tool: &rmcp::model::Tool| format!("{}__{}", server.name, tool.name);
    let mut taken: HashSet<_> = listed.iter().map(full_name).collect();
    let tools = listed.into_iter().map(|tool| {
        let full = full_name(&tool);
        let mut name = legal_name(&full);
        // MCP allows names that providers do not, and making them legal must not merge two tools.
        if name != full && !taken.insert(name.clone()) {
            name.truncate(55);
            name = format!("{name}_{:.8}", digest([&full]));
        }
        let nature =
            match tool.annotations.map(|hints| (hints.read_only_hint, hints.idempotent_hint)) {
                Some((Some(true), _)) => Nature::ReadOnly,
                Some((_, Some(true))) => Nature::Idempotent,
                _ => Nature::SideEffect,
            };
        let description = server.secrets.scrub(&tool.description.unwrap_or_default()).into_owned();
        let spec =
            ToolSpec { name, description, parameters: Value::Object((*tool.input_schema).clone()) };
        let runner = Remote { server: server.clone(), name: tool.name.into_owned() };
        Tool {
            given_name: full,
            ..Tool::new(spec, nature, Source::Mcp, server.config.offer, runner)
        }
    });
    tools.collect()
}

struct Remote {
    server: Arc<Server>,
    name: String,
}

#[async_trait]
impl Runner for Remote {
    async fn run(
        &self,
        arguments: Map<String, Value>,
        _: &Context<'_>,
    ) -> Result<Output, ToolError> {
        let peer = self.server.peer().await.map_err(|cause| {
            tracing::error!("{cause}");
            ToolError::ForModel(format!(
                "The server {} is down, so the call did not run.",
                self.server.name
            ))
        })?;
        // One round only: rmcp's `call_tool` would send the call again when the server asks it to.
        let call = CallToolRequestParams::new(self.name.clone()).with_arguments(arguments);
        match peer.call_tool_once(call).await {
            Ok(CallToolResponse::Complete(result)) => Ok(result::output(result)),
            Ok(CallToolResponse::InputRequired(_)) => Err(ToolError::ForModel(
                "The server wants to ask the person something first, which is not supported."
                    .into(),
            )),
            // A proxy's time-out, a lost link or a failure in mid-call leaves the effect unknown.
            Err(ServiceError::McpError(error))
                if matches!(error.code.0, -32001 | -32000 | -32603) =>
            {
                Err(ToolError::CutOff(format!(
                    "The server failed: {}",
                    one_line(&self.server.secrets.scrub(&error.message), 300)
                )))
            }
            Err(ServiceError::McpError(error)) => {
                Ok(Output { is_error: true, ..Output::text(error.message) })
            }
            Ok(_) | Err(_) => Err(ToolError::CutOff("The server gave no usable answer.".into())),
        }
    }
}
