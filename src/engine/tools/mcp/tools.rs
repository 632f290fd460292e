//! Wraps an MCP server's tools as [`Tool`]s that call it, and adds two tools for its resources and
//! one to sign in.

use std::{collections::HashSet, sync::Arc};

use async_trait::async_trait;
use serde_json::{Value, json};
use teamhand_llm::ToolSpec;
use teamhand_mcp::{Request, ToolInfo, ToolList};
use teamhand_text::{digest, one_line};

use super::{call, call_state::CallState, server::Server};
use crate::engine::tools::{
    HandlerResult, JsonObject, Tool, ToolContext, ToolError, ToolHandler, ToolOutput,
    properties::{Offer, ResultSource, SideEffects, ToolProperties},
    registry::ToolSet,
    repair::legal_name,
};

/// Our tools for a server's list, named `server__tool`. `personal` ones use the person's account.
pub fn from_list(server: &Arc<Server>, listed: ToolList, personal: bool) -> Vec<Tool> {
    let mut drafts: Vec<_> =
        listed.tools.into_iter().map(|tool| ToolDraft::tool(tool, server.trusted)).collect();
    if listed.has_resources {
        let ours = ToolDraft::for_resources(&server.name).into_iter();
        let ours: Vec<_> =
            ours.filter(|ours| drafts.iter().all(|its| its.name != ours.name)).collect();
        drafts.extend(ours);
    }
    let full_name = |draft: &ToolDraft| format!("{}__{}", server.name, draft.name);
    let mut taken: HashSet<_> = drafts.iter().map(full_name).collect();
    let tools = drafts.into_iter().map(|draft| {
        let full = full_name(&draft);
        let mut name = legal_name(&full);
        // MCP allows names that providers do not, and making them legal must not merge two tools.
        if name != full && !taken.insert(name.clone()) {
            name.truncate(55);
            name = format!("{name}_{:.8}", digest([&full]));
        }
        let ToolDraft { name: remote_name, description, parameters, side_effects, action } = draft;
        let description = server.context.secrets.scrub(&description).into_owned();
        let handler = RemoteRunner {
            server: server.clone(),
            name: remote_name,
            action,
            side_effects,
            personal,
        };
        let asks = side_effects != SideEffects::ReadOnly || !server.trusted;
        let properties =
            ToolProperties { asks, ..ToolProperties::of_server(side_effects, server.config.offer) };
        let tool = Tool::new(ToolSpec { name, description, parameters }, properties, handler);
        Tool { given_name: full, personal, server: Some(server.identity.clone()), ..tool }
    });
    tools.collect()
}

/// A tool before it has its full name.
struct ToolDraft {
    name: String,
    description: String,
    parameters: Value,
    side_effects: SideEffects,
    action: Action,
}

#[derive(Clone, Copy)]
enum Action {
    Call,
    ListResources,
    ReadResource,
}

impl ToolDraft {
    /// One of the server's own tools. Its hints count only if the server is `trusted`.
    fn tool(tool: ToolInfo, trusted: bool) -> Self {
        let side_effects = match (trusted, tool.read_only_hint, tool.idempotent_hint) {
            (true, true, _) => SideEffects::ReadOnly,
            (true, _, true) => SideEffects::Idempotent,
            _ => SideEffects::NonIdempotent,
        };
        let ToolInfo { name, description, input_schema: parameters, .. } = tool;
        Self { name, description, parameters, side_effects, action: Action::Call }
    }

    /// The two tools that we add for a server with resources.
    fn for_resources(server: &str) -> [Self; 2] {
        let reading = |name: &str, description, parameters, action| Self {
            name: name.into(),
            description,
            parameters,
            side_effects: SideEffects::ReadOnly,
            action,
        };
        [
            reading(
                "list_resources",
                format!(
                    "List the resources (documents and data) of {server}, or with `templates` the patterns of further URIs."
                ),
                json!({"type": "object", "properties": {"templates": {"type": "boolean"}, "cursor": {"type": "string"}}}),
                Action::ListResources,
            ),
            reading(
                "read_resource",
                format!("Read a resource of {server} by its URI."),
                json!({"type": "object", "properties": {"uri": {"type": "string"}}, "required": ["uri"]}),
                Action::ReadResource,
            ),
        ]
    }
}

/// Runs a tool on its server.
struct RemoteRunner {
    server: Arc<Server>,
    name: String,
    action: Action,
    side_effects: SideEffects,
    personal: bool,
}

#[async_trait]
impl ToolHandler for RemoteRunner {
    async fn run(&self, arguments: JsonObject, context: &ToolContext<'_>) -> HandlerResult {
        let text = |key| arguments.get(key).and_then(Value::as_str).map(str::to_owned);
        let request = match self.action {
            Action::ReadResource => Request::ReadResource { uri: text("uri").unwrap_or_default() },
            Action::ListResources if arguments.get("templates") == Some(&Value::Bool(true)) => {
                Request::ListTemplates { cursor: text("cursor") }
            }
            Action::ListResources => Request::ListResources { cursor: text("cursor") },
            Action::Call => Request::CallTool { name: self.name.clone(), arguments },
        };
        let repeatable = self.side_effects != SideEffects::NonIdempotent;
        let fresh = CallState::new(
            &self.server.name,
            &context.conversation.id,
            request,
            self.personal,
            repeatable,
        );
        call::run(&self.server, fresh, context).await
    }
}

/// The tools of a person who has not signed in: the sign-in tool, and a placeholder for each
/// `wanted` one. A placeholder asks for a sign-in, after which the gate judges the call against the
/// real tool.
pub fn before_sign_in(server: &Arc<Server>, wanted: &[String]) -> ToolSet {
    let bare = server.own_names(wanted).filter_map(|name| Some(name.split_once("__")?.1));
    let placeholders = bare.map(|bare| sign_in_tool(server, bare, Offer::OnDemand));
    placeholders.chain([sign_in_tool(server, SIGN_IN, server.config.offer)]).collect()
}

/// The sign-in tool, if it is `wanted`: the call that asked for the sign-in still has to end.
pub fn after_sign_in(server: &Arc<Server>, listed: &ToolSet, wanted: &[String]) -> ToolSet {
    let name = format!("{}__{SIGN_IN}", server.name);
    let is_needed = wanted.contains(&name) && listed.tools().all(|tool| tool.name() != name);
    is_needed.then(|| sign_in_tool(server, SIGN_IN, Offer::OnDemand)).into_iter().collect()
}

const SIGN_IN: &str = "sign_in";

fn sign_in_tool(server: &Arc<Server>, bare: &str, offer: Offer) -> Tool {
    let about =
        server.config.description.as_ref().map(|about| format!(" ({})", one_line(about, 200)));
    let spec = ToolSpec {
        name: legal_name(&format!("{}__{bare}", server.name)),
        description: format!(
            "The tools of {}{} work with the person's own account. Call this to have them sign in; the tools appear after that.",
            server.name,
            about.unwrap_or_default()
        ),
        parameters: json!({"type": "object", "properties": {}}),
    };
    let handler = SignInRunner { server: server.clone(), is_placeholder: bare != SIGN_IN };
    let of_server = ToolProperties::of_server(SideEffects::ReadOnly, offer);
    let tool =
        Tool::new(spec, ToolProperties { source: ResultSource::BuiltIn, ..of_server }, handler);
    Tool { server: Some(server.identity.clone()), ..tool }
}

/// Asks the person to sign in, unless they already have.
struct SignInRunner {
    server: Arc<Server>,
    is_placeholder: bool,
}

#[async_trait]
impl ToolHandler for SignInRunner {
    async fn run(&self, _: JsonObject, context: &ToolContext<'_>) -> HandlerResult {
        let (server, person) = (&self.server, &context.gate.caller.person);
        match server.personal_client(person, None).list_tools(server).await {
            Ok(_) if self.is_placeholder => Err(ToolError::ForModel(
                "The call did not run, because the person has only now signed in. Make it again."
                    .into(),
            )),
            Ok(_) if server.config.offer == Offer::Always => {
                Ok(ToolOutput::text("The person is signed in, and you have the tools."))
            }
            Ok(_) => Ok(ToolOutput::text(format!(
                "The person is signed in. find_tools now finds the tools of {}.",
                server.name
            ))),
            Err(error) => Err(call::tool_error(server, person, true, error).await),
        }
    }
}
