//! What the model is shown of a server: its tools, two for its resources, and one to sign in.

use std::{collections::HashSet, sync::Arc};

use async_trait::async_trait;
use serde_json::{Map, Value, json};

use super::{
    call::{self, Request},
    connection::Listed,
    dialogue::Dialogue,
    server::Server,
};
use crate::{
    config::Offer,
    model::ToolSpec,
    session::Conversation,
    text::{digest, one_line},
    tools::{
        Context, Nature, Output, Runner, Source, Tool, ToolError, ToolSet, repair::legal_name,
    },
};

pub fn of(server: &Arc<Server>, listed: Listed, personal: bool) -> Vec<Tool> {
    let mut offers: Vec<_> =
        listed.tools.into_iter().map(|tool| Offered::tool(tool, server.trusted)).collect();
    if listed.has_resources {
        let ours = Offered::for_resources(&server.name).into_iter();
        let ours: Vec<_> =
            ours.filter(|ours| offers.iter().all(|its| its.name != ours.name)).collect();
        offers.extend(ours);
    }
    let full_name = |offered: &Offered| format!("{}__{}", server.name, offered.name);
    let mut taken: HashSet<_> = offers.iter().map(full_name).collect();
    let tools = offers.into_iter().map(|offered| {
        let full = full_name(&offered);
        let mut name = legal_name(&full);
        // MCP allows names that providers do not, and making them legal must not merge two tools.
        if name != full && !taken.insert(name.clone()) {
            name.truncate(55);
            name = format!("{name}_{:.8}", digest([&full]));
        }
        let Offered { name: remote_name, description, parameters, nature, action } = offered;
        let description = server.common.secrets.scrub(&description).into_owned();
        let runner = Remote { server: server.clone(), name: remote_name, action, nature, personal };
        let tool = Tool::new(
            ToolSpec { name, description, parameters },
            nature,
            Source::Outside,
            server.config.offer,
            runner,
        );
        Tool { given_name: full, personal, server: Some(server.identity.clone()), ..tool }
    });
    tools.collect()
}

struct Offered {
    name: String,
    description: String,
    parameters: Value,
    nature: Nature,
    action: Action,
}

#[derive(Clone, Copy)]
enum Action {
    Call,
    ListResources,
    ReadResource,
}

impl Offered {
    fn tool(tool: rmcp::model::Tool, trusted: bool) -> Self {
        let hints = tool.annotations.filter(|_| trusted);
        let nature = match hints.map(|hints| (hints.read_only_hint, hints.idempotent_hint)) {
            Some((Some(true), _)) => Nature::ReadOnly,
            Some((_, Some(true))) => Nature::Idempotent,
            _ => Nature::SideEffect,
        };
        Self {
            name: tool.name.into_owned(),
            description: tool.description.unwrap_or_default().into_owned(),
            parameters: Value::Object((*tool.input_schema).clone()),
            nature,
            action: Action::Call,
        }
    }

    fn for_resources(server: &str) -> [Self; 2] {
        let reading = |name: &str, description, parameters, action| Self {
            name: name.into(),
            description,
            parameters,
            nature: Nature::ReadOnly,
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

struct Remote {
    server: Arc<Server>,
    name: String,
    action: Action,
    nature: Nature,
    personal: bool,
}

#[async_trait]
impl Runner for Remote {
    fn asks_by_default(&self, _: &Map<String, Value>, _: &Conversation) -> bool {
        self.nature != Nature::ReadOnly || !self.server.trusted
    }

    async fn run(
        &self,
        arguments: Map<String, Value>,
        context: &Context<'_>,
    ) -> Result<Output, ToolError> {
        let text = |key| arguments.get(key).and_then(Value::as_str).map(str::to_owned);
        let request = match self.action {
            Action::ReadResource => Request::Read { uri: text("uri").unwrap_or_default() },
            Action::ListResources if arguments.get("templates") == Some(&Value::Bool(true)) => {
                Request::Templates { cursor: text("cursor") }
            }
            Action::ListResources => Request::Resources { cursor: text("cursor") },
            Action::Call => Request::Call { name: self.name.clone(), arguments },
        };
        let repeatable = self.nature != Nature::SideEffect;
        let fresh = Dialogue::new(
            &self.server.name,
            &context.conversation.id,
            request,
            self.personal,
            repeatable,
        );
        call::run(&self.server, fresh, context).await
    }
}

/// The server's tools are unknown without a token. Any of them that is `wanted` asks for a sign-in,
/// after which the gate judges the call again, against the real tool.
pub fn before_sign_in(server: &Arc<Server>, wanted: &[String]) -> ToolSet {
    let bare = server.among(wanted).filter_map(|name| Some(name.split_once("__")?.1));
    let stand_ins = bare.map(|bare| signing_in(server, bare, Offer::OnDemand));
    stand_ins.chain([signing_in(server, SIGN_IN, server.config.offer)]).collect()
}

/// The call that asked for the sign-in still has to end.
pub fn after_sign_in(server: &Arc<Server>, listed: &ToolSet, wanted: &[String]) -> ToolSet {
    let name = format!("{}__{SIGN_IN}", server.name);
    let is_needed = wanted.contains(&name) && listed.tools().all(|tool| tool.name() != name);
    is_needed.then(|| signing_in(server, SIGN_IN, Offer::OnDemand)).into_iter().collect()
}

const SIGN_IN: &str = "sign_in";

fn signing_in(server: &Arc<Server>, bare: &str, offer: Offer) -> Tool {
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
    let runner = SignIn { server: server.clone(), stands_in: bare != SIGN_IN };
    let tool = Tool::new(spec, Nature::ReadOnly, Source::BuiltIn, offer, runner);
    Tool { server: Some(server.identity.clone()), ..tool }
}

struct SignIn {
    server: Arc<Server>,
    stands_in: bool,
}

#[async_trait]
impl Runner for SignIn {
    fn asks_by_default(&self, _: &Map<String, Value>, _: &Conversation) -> bool {
        false
    }

    async fn run(&self, _: Map<String, Value>, context: &Context<'_>) -> Result<Output, ToolError> {
        let (server, person) = (&self.server, &context.gate.asker.person);
        match server.line_of(person, None).list(server).await {
            Ok(_) if self.stands_in => Err(ToolError::ForModel(
                "The call did not run, because the person has only now signed in. Make it again."
                    .into(),
            )),
            Ok(_) if server.config.offer == Offer::Always => {
                Ok(Output::text("The person is signed in, and you have the tools."))
            }
            Ok(_) => Ok(Output::text(format!(
                "The person is signed in. find_tools now finds the tools of {}.",
                server.name
            ))),
            Err(trouble) => Err(call::failure(server, person, true, trouble).await),
        }
    }
}
