//! Wraps an MCP server's tools as [`Tool`]s that call it, and adds resource and sign-in tools.

use std::{
    collections::{HashSet, VecDeque},
    sync::Arc,
};

use async_trait::async_trait;
use rust_i18n::t;
use serde_json::{Value, json};
use teamhand_llm::ToolSpec;
use teamhand_mcp::{Answers, Request, Resume, ToolInfo, ToolList};
use teamhand_text::{digest, one_line};

use super::{call, call_state::CallState, server::Server};
use crate::engine::tools::{
    Agents, HandlerResult, JsonObject, Offer, ResultSource, SideEffects, Tool, ToolContext,
    ToolHandler, ToolOutput, ToolProperties, ToolSet, registry::bare_name, repair::legal_name,
};

const SIGN_IN: &str = "sign_in";

/// Our tools for a server's list, named `server__tool`. `personal` ones use the person's account.
pub fn from_list(server: &Arc<Server>, listed: ToolList, personal: bool) -> Vec<Tool> {
    let mut tools =
        Vec::from_iter(listed.tools.into_iter().map(|it| (Action::Call(it.name.clone()), it)));
    if listed.has_resources {
        let mut ours = resource_tools(&server.name);
        ours.retain(|(_, ours)| tools.iter().all(|(_, its)| its.name != ours.name));
        tools.extend(ours);
    }
    let full_name = |tool: &ToolInfo| format!("{}__{}", server.name, tool.name);
    let mut taken: HashSet<_> = tools.iter().map(|(_, tool)| full_name(tool)).collect();
    let tools = tools.into_iter().map(|(action, tool)| {
        let full = full_name(&tool);
        let mut name = legal_name(&full);
        // MCP allows names that providers do not, and making them legal must not merge two tools.
        if name != full && !taken.insert(name.clone()) {
            name.truncate(55);
            name = format!("{name}_{:.8}", digest([&full]));
        }
        // A server's hints about its own tools count only if it is trusted.
        let side_effects = match action {
            Action::ListResources | Action::ReadResource => SideEffects::ReadOnly,
            Action::Call(_) if server.trusted && tool.read_only_hint => SideEffects::ReadOnly,
            Action::Call(_) if server.trusted && tool.idempotent_hint => SideEffects::Idempotent,
            Action::Call(_) => SideEffects::NonIdempotent,
        };
        let mut properties =
            ToolProperties::external(side_effects, server.config.offer, Agents::IfListed);
        properties.asks |= !server.trusted;
        // A warning takes no trust.
        properties.is_destructive = tool.destructive_hint && !tool.read_only_hint;
        let title = match action {
            Action::Call(_) => tool.title.map(|it| server.context.secrets.scrub(&it).into_owned()),
            Action::ListResources => Some(t!("mcp.list_resources").into()),
            Action::ReadResource => Some(t!("mcp.read_resource").into()),
        };
        let description = server.context.secrets.scrub(&tool.description).into_owned();
        let spec = ToolSpec { name, description, parameters: tool.input_schema };
        let handler = RemoteRunner { server: server.clone(), action, side_effects, personal };
        let tool = Tool::new(spec, properties, handler);
        Tool { title, given_name: full, personal, server: Some(server.identity.clone()), ..tool }
    });
    tools.collect()
}

/// The kind of request that a tool sends.
enum Action {
    Call(String),
    ListResources,
    ReadResource,
}

/// The two tools that we add for a server with resources.
fn resource_tools(server: &str) -> Vec<(Action, ToolInfo)> {
    let tool = |name: &str, description, input_schema| ToolInfo {
        name: name.into(),
        title: None,
        description,
        input_schema,
        read_only_hint: true,
        idempotent_hint: true,
        destructive_hint: false,
    };
    let about = format!(
        "List the resources (documents and data) of {server}, or with `templates` the patterns of further URIs."
    );
    let properties = json!({"templates": {"type": "boolean"}, "cursor": {"type": "string"}});
    let list = tool("list_resources", about, json!({"type": "object", "properties": properties}));
    let schema =
        json!({"type": "object", "properties": {"uri": {"type": "string"}}, "required": ["uri"]});
    let read = tool("read_resource", format!("Read a resource of {server} by its URI."), schema);
    vec![(Action::ListResources, list), (Action::ReadResource, read)]
}

/// Runs a tool on its server.
struct RemoteRunner {
    server: Arc<Server>,
    action: Action,
    side_effects: SideEffects,
    personal: bool,
}

#[async_trait]
impl ToolHandler for RemoteRunner {
    async fn run(&self, arguments: JsonObject, context: &ToolContext<'_>) -> HandlerResult {
        let text = |key| arguments.get(key).and_then(Value::as_str).map(str::to_owned);
        let request = match &self.action {
            Action::ReadResource => Request::ReadResource { uri: text("uri").unwrap_or_default() },
            Action::ListResources if arguments.get("templates") == Some(&Value::Bool(true)) => {
                Request::ListTemplates { cursor: text("cursor") }
            }
            Action::ListResources => Request::ListResources { cursor: text("cursor") },
            Action::Call(name) => Request::CallTool { name: name.clone(), arguments },
        };
        let fresh = CallState {
            server: self.server.name.clone(),
            conversation: context.conversation.id.clone(),
            request,
            personal: self.personal,
            repeatable: self.side_effects != SideEffects::NonIdempotent,
            rounds: 0,
            resume: Resume::FromStart,
            responses: Answers::default(),
            cancelled: false,
            open: VecDeque::new(),
            links: Vec::new(),
        };
        call::run(&self.server, fresh, context).await
    }
}

/// The tools of a person who has not signed in: the sign-in tool, and for each `wanted` one a
/// placeholder that asks for a sign-in. The gate then judges the call against the real tool.
pub fn before_sign_in(server: &Arc<Server>, wanted: &[String]) -> ToolSet {
    let bare = server.own_names(wanted).filter_map(|name| bare_name(name));
    let placeholders = bare.map(|bare| sign_in_tool(server, bare, Offer::OnDemand));
    placeholders.chain([sign_in_tool(server, SIGN_IN, server.config.offer)]).collect()
}

/// The sign-in tool, if it is `wanted`: the call that asked for the sign-in still has to end.
pub fn after_sign_in(server: &Arc<Server>, listed: &ToolSet, wanted: &[String]) -> ToolSet {
    let name = format!("{}__{SIGN_IN}", server.name);
    let is_needed = wanted.contains(&name) && listed.tools().all(|tool| tool.name() != name);
    is_needed.then(|| sign_in_tool(server, SIGN_IN, Offer::OnDemand)).into_iter().collect()
}

fn sign_in_tool(server: &Arc<Server>, bare: &str, offer: Offer) -> Tool {
    let about = server.config.description.as_ref().map(|it| format!(" ({})", one_line(it, 200)));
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
    let mut properties = ToolProperties::external(SideEffects::ReadOnly, offer, Agents::IfListed);
    properties.source = ResultSource::BuiltIn;
    let title = Some(t!("mcp.sign_in_tool").into());
    Tool { title, server: Some(server.identity.clone()), ..Tool::new(spec, properties, handler) }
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
        if let Err(error) = server.personal_client(person, None).list_tools(server).await {
            return Err(call::tool_error(server, person, true, error).await);
        }
        if self.is_placeholder {
            let why =
                "The call did not run, because the person has only now signed in. Make it again.";
            return Err(why.into());
        }
        let name = &server.name;
        Ok(ToolOutput::text(match server.config.offer {
            Offer::Always => "The person is signed in, and you have the tools.".into(),
            Offer::OnDemand => {
                format!("The person is signed in, so the tools of {name} can be found now.")
            }
        }))
    }
}
