//! Writes a request's body. The list that grows comes last, and an entry depends on nothing
//! after it, so each request less its closing brackets is a prefix of the next. Where user turns
//! are joined, the last entry itself grows at its end.

use std::{
    collections::HashMap,
    sync::{
        Arc, Weak,
        atomic::{AtomicBool, Ordering},
    },
};

use parking_lot::Mutex;
use serde::Serialize;
use serde_json::{Map, Result, Value, json};

use super::{chat, messages, responses};
use crate::{Api, AssistantMessage, Endpoint, Origin, Request, ToolSpec, schema};

const MAX_CACHED_TOOLS: usize = 2048;

/// Encodes requests for one endpoint.
pub struct Encoder {
    pub(super) endpoint: Endpoint,
    origin: Origin,
    /// Whether roles must alternate: the preset says so, or the server has refused other histories.
    alternates: AtomicBool,
    /// The fields that never change, as a JSON object without its closing brace.
    head: String,
    /// Each tool's encoded JSON, by the address of its spec. The weak pointer keeps the address
    /// from reuse.
    tools: Mutex<HashMap<usize, (Weak<ToolSpec>, String)>>,
}

impl Encoder {
    pub fn new(endpoint: &Endpoint) -> Self {
        let own = match endpoint.api {
            Api::Chat => chat::fixed_fields(endpoint),
            Api::Responses => responses::fixed_fields(endpoint),
            Api::Anthropic => messages::fixed_fields(endpoint),
        };
        let mut head = json!({ "model": endpoint.name, "stream": true });
        for fields in own.as_object().into_iter().chain([&endpoint.extra_body]) {
            merge(&mut head, fields);
        }
        let mut head = head.to_string();
        head.pop();
        Self {
            endpoint: endpoint.clone(),
            origin: endpoint.origin(),
            alternates: endpoint.dialect.alternates.into(),
            head,
            tools: Mutex::default(),
        }
    }

    /// Whether user turns are joined to what they follow, unless that is an assistant turn.
    pub fn alternates(&self) -> bool {
        self.alternates.load(Ordering::Relaxed)
    }

    pub fn start_alternating(&self) {
        self.alternates.store(true, Ordering::Relaxed);
    }

    pub fn encode(&self, request: Request) -> Result<Vec<u8>> {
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
            Api::Chat => chat::write(self, request, &mut body)?,
            Api::Responses => responses::write(self, request, &mut body)?,
            Api::Anthropic => messages::write(self, request, &mut body)?,
        }
        body.0.extend(b"]}");
        // The buffer may be kept until the model starts to reply.
        body.0.shrink_to_fit();
        Ok(body.0)
    }

    /// The reasoning data to send back with `turn`. Null if another model wrote the turn.
    pub(super) fn replay<'a>(&self, turn: &'a AssistantMessage) -> &'a Value {
        match &turn.reasoning {
            Some(reasoning) if reasoning.origin == self.origin => &reasoning.data,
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

    fn encode_tool(&self, tool: &ToolSpec) -> String {
        let schema = schema::adapt(&tool.parameters, self.endpoint.dialect.schemas);
        let encoded = match self.endpoint.api {
            Api::Chat => chat::tool(tool, schema),
            Api::Responses => responses::tool(tool, schema),
            Api::Anthropic => messages::tool(tool, schema),
        };
        encoded.to_string()
    }
}

fn merge(target: &mut Value, fields: &Map<String, Value>) {
    for (key, value) in fields {
        match (&mut target[key], value) {
            (inner @ Value::Object(_), Value::Object(fields)) => merge(inner, fields),
            (slot, _) => *slot = value.clone(),
        }
    }
}

/// A JSON object that is being written.
pub(super) struct Body(Vec<u8>);

impl Body {
    pub fn field(&mut self, name: &str, value: impl Serialize) -> Result<()> {
        self.push(name)?;
        self.0.push(b':');
        serde_json::to_writer(&mut self.0, &value)
    }

    pub fn open_list(&mut self, name: &str) -> Result<()> {
        self.push(name)?;
        self.0.extend(b":[");
        Ok(())
    }

    pub fn push(&mut self, entry: impl Serialize) -> Result<()> {
        self.separate();
        serde_json::to_writer(&mut self.0, &entry)
    }

    fn separate(&mut self) {
        if self.0.last() != Some(&b'[') {
            self.0.push(b',');
        }
    }
}
