//! Writes a request's body, with a module for each wire format. It does no I/O.
//!
//! The history comes last, and an entry depends on nothing after it, so each request less its
//! closing brackets is a prefix of the next. Where user turns are joined, the last entry grows.

mod chat;
mod messages;
mod parts;
mod responses;
mod schema;

use std::{
    collections::HashMap,
    sync::{Arc, Weak},
};

use parking_lot::Mutex;
use serde::Serialize;
use serde_json::{Map, Result, Value, json};

pub(crate) use self::schema::SchemaStyle;
use crate::{Api, AssistantMessage, Endpoint, Request, ToolSpec};

const MAX_CACHED_TOOLS: usize = 2048;

pub struct Encoder {
    endpoint: Endpoint,
    /// The fields that never change, as a JSON object without its closing brace.
    head: String,
    /// Each tool's JSON, by the address of its spec. The weak pointer stops the address's reuse.
    tools: Mutex<HashMap<usize, (Weak<ToolSpec>, String)>>,
}

impl Encoder {
    pub fn new(endpoint: &Endpoint) -> Self {
        let mut head = json!({ "model": endpoint.name, "stream": true });
        match endpoint.api {
            Api::Chat => chat::add_fixed_fields(endpoint, &mut head),
            Api::Responses => responses::add_fixed_fields(endpoint, &mut head),
            Api::Anthropic => messages::add_fixed_fields(endpoint, &mut head),
        }
        merge(&mut head, &endpoint.extra_body);
        let mut head = head.to_string();
        head.pop();
        Self { endpoint: endpoint.clone(), head, tools: Mutex::default() }
    }

    /// Writes a body. If roles must alternate, Chat joins a user turn to the input before it.
    pub fn encode(&self, request: Request, alternates: bool) -> Result<Vec<u8>> {
        let mut body = Body(Vec::with_capacity(16 * 1024));
        body.0.extend(self.head.as_bytes());
        if let Some(field) = &self.endpoint.dialect.cache_key_field
            && self.endpoint.api != Api::Anthropic
            && !self.endpoint.extra_body.contains_key(field)
        {
            body.field(field, request.cache_key)?;
        }
        // Providers refuse an empty list of tools.
        if !request.tools.is_empty() {
            self.write_tools(request.tools, &mut body)?;
        }
        match self.endpoint.api {
            Api::Chat => chat::write(self, request, alternates, &mut body)?,
            Api::Responses => responses::write(self, request, &mut body)?,
            Api::Anthropic => messages::write(self, request, &mut body)?,
        }
        body.0.extend(b"]}");
        // Frees spare capacity, since the buffer may be kept until the model starts to reply.
        body.0.shrink_to_fit();
        Ok(body.0)
    }

    /// The reasoning data to send back with `turn`. Null if another model wrote the turn.
    fn reasoning_of<'a>(&self, turn: &'a AssistantMessage) -> &'a Value {
        match &turn.reasoning {
            Some(reasoning) if reasoning.origin == self.endpoint.origin => &reasoning.data,
            _ => &Value::Null,
        }
    }

    fn write_tools(&self, tools: &[Arc<ToolSpec>], body: &mut Body) -> Result<()> {
        let mut cache = self.tools.lock();
        if cache.len() > MAX_CACHED_TOOLS {
            cache.clear();
        }
        body.open_list("tools")?;
        for tool in tools {
            let entry = cache.entry(Arc::as_ptr(tool).addr());
            let (_, json) = entry.or_insert_with(|| (Arc::downgrade(tool), self.encode_tool(tool)));
            body.separate();
            body.0.extend(json.as_bytes());
        }
        body.0.push(b']');
        Ok(())
    }

    fn encode_tool(&self, ToolSpec { name, description, parameters }: &ToolSpec) -> String {
        let schema = schema::adapt(parameters, self.endpoint.dialect.schemas);
        let tool = match self.endpoint.api {
            Api::Chat => json!({
                "type": "function",
                "function": { "name": name, "description": description, "parameters": schema },
            }),
            Api::Responses => json!({
                "type": "function", "name": name, "description": description,
                "parameters": schema, "strict": false,
            }),
            Api::Anthropic => {
                json!({ "name": name, "description": description, "input_schema": schema })
            }
        };
        tool.to_string()
    }
}

/// Sets `fields` in `target`, and merges objects that both have.
fn merge(target: &mut Value, fields: &Map<String, Value>) {
    for (key, value) in fields {
        match (&mut target[key], value) {
            (inner @ Value::Object(_), Value::Object(fields)) => merge(inner, fields),
            (slot, _) => *slot = value.clone(),
        }
    }
}

/// A JSON object that is being written.
pub struct Body(Vec<u8>);

impl Body {
    fn field(&mut self, name: &str, value: impl Serialize) -> Result<()> {
        self.push(name)?;
        self.0.push(b':');
        serde_json::to_writer(&mut self.0, &value)
    }

    fn open_list(&mut self, name: &str) -> Result<()> {
        self.push(name)?;
        self.0.extend(b":[");
        Ok(())
    }

    fn push(&mut self, entry: impl Serialize) -> Result<()> {
        self.separate();
        serde_json::to_writer(&mut self.0, &entry)
    }

    fn separate(&mut self) {
        if self.0.last() != Some(&b'[') {
            self.0.push(b',');
        }
    }
}
