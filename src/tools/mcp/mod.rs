//! The tools of the MCP servers that the operator has configured.

mod result;
mod server;

use std::{
    collections::{BTreeMap, HashSet},
    sync::Arc,
};

use async_trait::async_trait;
use futures::future::join_all;
use rmcp::{
    ServiceError,
    model::{CallToolRequestParams, CallToolResponse},
};
use serde_json::{Map, Value};
use teamhand_protocol::PersonId;
use tokio::sync::watch;

use self::server::Server;
use super::{
    Context, Nature, Output, Runner, Source, Tool, ToolError, ToolSet, repair::legal_name,
};
use crate::{
    config::{Offer, Settings},
    model::ToolSpec,
    session::Conversation,
    skills::SkillServer,
    text::{Secrets, digest, one_line},
};

pub struct Servers {
    all: Vec<Arc<Server>>,
    /// Each server's tools, once it has had its first try.
    listed: watch::Sender<BTreeMap<String, ToolSet>>,
}

impl Servers {
    pub fn new(settings: &Settings, secrets: &Secrets) -> Self {
        let servers = settings.config.mcp.iter().map(|(name, config)| {
            Arc::new(Server::new(name.as_str(), config.clone(), settings.folder(), secrets.clone()))
        });
        Self { all: servers.collect(), listed: watch::Sender::default() }
    }

    /// Gives each server its first try, in the background. One that fails is reported and left out.
    pub fn start(self: &Arc<Self>) {
        for server in &self.all {
            let (servers, server) = (self.clone(), server.clone());
            tokio::spawn(async move {
                let listed =
                    server.list_tools().await.inspect_err(|cause| tracing::error!("{cause}"));
                let tools = tools_of(&server, listed.unwrap_or_default()).into_iter().collect();
                servers.listed.send_modify(|listed| _ = listed.insert(server.name.clone(), tools));
            });
        }
    }

    /// Waits until the wanted servers have had their first try.
    pub async fn started(&self, wanted: &(dyn Fn(&str, Offer) -> bool + Sync)) {
        let all_tried = |listed: &BTreeMap<String, ToolSet>| {
            self.all.iter().all(|server| {
                listed.contains_key(&server.name) || !wanted(&server.name, server.config.offer)
            })
        };
        let _ = self.listed.subscribe().wait_for(all_tried).await;
    }

    pub fn shared_tools(&self) -> Vec<ToolSet> {
        self.listed.borrow().values().cloned().collect()
    }

    /// Whether a policy pattern may match tools that only some people or skills get.
    pub fn may_have_more(&self, _pattern: &str) -> bool {
        false
    }

    pub fn admit(&self, server: &SkillServer) -> Result<SkillServer, String> {
        Err(format!(
            "Its server {} is not connected: the operator has not listed its URL.",
            server.name
        ))
    }

    pub async fn tools_for(
        &self,
        _person: &PersonId,
        _of_skills: &[SkillServer],
        _wanted: &[String],
    ) -> Vec<ToolSet> {
        self.shared_tools()
    }

    /// Each server's name, with the work of starting it and listing its tools.
    pub fn tries(
        &self,
    ) -> impl Iterator<Item = (&str, impl Future<Output = Result<Vec<Tool>, String>>)> {
        self.all.iter().map(|server| {
            (server.name.as_str(), async { Ok(tools_of(server, server.list_tools().await?)) })
        })
    }

    /// A line for each server whose tools the model has to look for.
    pub fn on_demand(&self) -> Vec<String> {
        let servers = self.all.iter().filter(|server| server.config.offer == Offer::OnDemand);
        let line = |server: &Arc<Server>| match &server.config.description {
            Some(description) => format!("{}: {}", server.name, one_line(description, 200)),
            None => server.name.clone(),
        };
        servers.map(line).collect()
    }

    pub async fn stop(&self) {
        join_all(self.all.iter().map(|server| server.stop())).await;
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
        let runner = Remote {
            server: server.clone(),
            name: tool.name.into_owned(),
            read_only: nature == Nature::ReadOnly,
        };
        Tool {
            given_name: full,
            ..Tool::new(spec, nature, Source::Outside, server.config.offer, runner)
        }
    });
    tools.collect()
}

struct Remote {
    server: Arc<Server>,
    name: String,
    read_only: bool,
}

#[async_trait]
impl Runner for Remote {
    fn asks_by_default(&self, _: &Map<String, Value>, _: &Conversation) -> bool {
        !self.read_only
    }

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
