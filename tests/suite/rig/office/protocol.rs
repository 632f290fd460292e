//! The JSON-RPC endpoint of the fake MCP server `office`: sessions, tool lists, calls and
//! elicitation.

use std::convert::Infallible;

use axum::{
    Json,
    extract::State,
    http::{HeaderMap, StatusCode},
    response::{IntoResponse, Response, Sse, sse::Event},
};
use futures::{
    FutureExt, StreamExt,
    future::{BoxFuture, pending, ready},
};
use serde_json::{Value, json};

use super::{CallFault, Office, ProtocolVersion};
use crate::rig::shop::text;

type Messages = Vec<BoxFuture<'static, Value>>;

fn stream(messages: Messages) -> Response {
    let events = futures::stream::iter(messages).then(|message| message);
    Sse::new(events.map(|message| Ok::<_, Infallible>(Event::default().data(message.to_string()))))
        .into_response()
}

fn reply(id: &Value, result: Value) -> Value {
    json!({"jsonrpc": "2.0", "id": id, "result": result})
}

fn fail(id: &Value, error: Value) -> Response {
    Json(json!({"jsonrpc": "2.0", "id": id, "error": error})).into_response()
}

fn quoting(token: &str, id: &Value, code: i32) -> Response {
    fail(id, json!({"code": code, "message": format!("no luck with {token}")}))
}

fn header(headers: &HeaderMap, name: &str) -> String {
    headers.get(name).map_or("", |value| value.to_str().unwrap()).to_owned()
}

pub async fn get(State(office): State<Office>) -> Response {
    stream(office.announcements(json!({})))
}

pub async fn post(
    State(office): State<Office>,
    headers: HeaderMap,
    Json(message): Json<Value>,
) -> Response {
    let _ = office.state.subscribe().wait_for(|state| !state.is_slow).await;
    if office.state().is_down {
        return StatusCode::SERVICE_UNAVAILABLE.into_response();
    }
    let (id, params) = (&message["id"], &message["params"]);
    let token = header(&headers, "authorization");
    let caller = match office.admit(&token, params["name"] == "note_write") {
        Ok(account) => account.unwrap_or_else(|| header(&headers, "x-key")),
        Err(refusal) => {
            let is_stale = !token.is_empty() && refusal.0 == StatusCode::UNAUTHORIZED;
            office.change(|state| state.stale_tokens += usize::from(is_stale));
            return refusal.into_response();
        }
    };
    if office.state().is_broken {
        return quoting(&token, id, -32602);
    }
    let offers = json!({"tools": {"listChanged": true}});
    let in_session = office.state().sessions.contains(&header(&headers, "mcp-session-id"));
    let result = match (office.version, message["method"].as_str().unwrap_or_default()) {
        (ProtocolVersion::Modern, "server/discover") => {
            json!({"supportedVersions": ["2026-07-28"], "capabilities": offers})
        }
        (ProtocolVersion::Modern, "subscriptions/listen") => {
            let meta = json!({"io.modelcontextprotocol/subscriptionId": id});
            let params = json!({"_meta": meta, "notifications": params["notifications"]});
            let agreed = json!({"jsonrpc": "2.0", "method": "notifications/subscriptions/acknowledged", "params": params});
            let mut messages = office.announcements(json!({"_meta": meta}));
            messages.insert(0, ready(agreed).boxed());
            return stream(messages);
        }
        (ProtocolVersion::Legacy, "server/discover") => {
            return StatusCode::BAD_REQUEST.into_response();
        }
        (ProtocolVersion::Legacy, "initialize") => {
            let session = office.unique("session");
            office.change(|state| state.sessions.insert(session.clone()));
            let greeting = json!({"protocolVersion": "2025-11-25", "capabilities": offers, "serverInfo": {"name": "office", "version": "1"}});
            return ([("mcp-session-id", session)], Json(reply(id, greeting))).into_response();
        }
        (ProtocolVersion::Legacy, _) if !in_session => {
            return StatusCode::NOT_FOUND.into_response();
        }
        (ProtocolVersion::Legacy, "ping") => json!({}),
        (_, "tools/list") => office.page(&params["cursor"]),
        (_, "tools/call") => return office.call(caller, &token, id, params),
        _ => {
            office.change(|state| state.answers.extend(message.get("result").cloned()));
            return StatusCode::ACCEPTED.into_response();
        }
    };
    office.complete(id, result)
}

fn question(tool: &str) -> Option<Value> {
    let fields = json!({
        "guests": {"type": "integer", "title": "Guests", "minimum": 1},
        "day": {"type": "string", "title": "Day", "format": "date"},
        "lunch": {"type": "boolean", "title": "Lunch"},
        "room": {"type": "string", "title": "Room", "oneOf": [{"const": "r1", "title": "Attic"}, {"const": "r2", "title": "Cellar"}]},
        "hours": {"type": "number", "title": "Hours", "default": 1.5},
        "kit": {"type": "array", "title": "Kit", "items": {"type": "string", "enum": ["screen", "pens"]}},
        "remark": {"type": "string", "title": "Remark"},
    });
    let schema = json!({"type": "object", "properties": fields, "required": ["guests", "day"]});
    match tool {
        "book" => {
            Some(json!({"mode": "form", "message": "Which room?", "requestedSchema": schema}))
        }
        "pay" => Some(
            json!({"mode": "url", "message": "Pay here.", "url": "https://pay.example/k3y", "elicitationId": "e1"}),
        ),
        _ => None,
    }
}

impl Office {
    fn complete(&self, id: &Value, mut result: Value) -> Response {
        if self.version == ProtocolVersion::Modern {
            (result["resultType"], result["ttlMs"], result["cacheScope"]) =
                ("complete".into(), 0.into(), "private".into());
        }
        Json(reply(id, result)).into_response()
    }

    /// The second page's cursor is the empty string.
    fn page(&self, cursor: &Value) -> Value {
        let tool = |name: &str, reads: bool| json!({"name": name, "inputSchema": {"type": "object"}, "annotations": {"readOnlyHint": reads}});
        if cursor.is_null() {
            return json!({"tools": [tool("note_write", false), tool("book", false), tool("pay", false)], "nextCursor": ""});
        }
        self.change(|state| state.lists += 1);
        let grown = self.state().has_grown.then(|| tool("plants", true));
        json!({"tools": Vec::from_iter([tool("whoami", true)].into_iter().chain(grown))})
    }

    fn announcements(&self, params: Value) -> Messages {
        self.change(|state| state.listeners += 1);
        let mut state = self.state.subscribe();
        let growth = async move {
            let _ = state.wait_for(|state| state.has_grown).await;
            json!({"jsonrpc": "2.0", "method": "notifications/tools/list_changed", "params": params})
        };
        vec![growth.boxed(), pending().boxed()]
    }

    fn call(&self, caller: String, token: &str, id: &Value, params: &Value) -> Response {
        let tool = params["name"].as_str().unwrap();
        let outcome = |answer: &Value| text(&format!("the office heard {}", answer["action"]));
        if let Some(answer) = params["inputResponses"].get("q") {
            assert_eq!(params["requestState"], "half-way");
            self.change(|state| state.answers.push(answer.clone()));
            return self.complete(id, outcome(answer));
        }
        let next_fault = self.change(|state| {
            state.calls.push((caller.clone(), tool.to_owned()));
            state.next_fault.take()
        });
        match (next_fault, question(tool), self.version) {
            (Some(CallFault::QuotesToken(code)), ..) => quoting(token, id, code),
            (Some(CallFault::WantsVisit), ..) => {
                let data = json!({"elicitations": [question("pay")]});
                fail(id, json!({"code": -32042, "message": "Pay first.", "data": data}))
            }
            (Some(CallFault::NotFound), ..) => StatusCode::NOT_FOUND.into_response(),
            (Some(CallFault::BrokenStream), ..) => stream(Vec::new()),
            (Some(CallFault::LongBody(bytes)), ..) => self.complete(id, text(&"x".repeat(bytes))),
            (Some(CallFault::LongEvent(bytes)), ..) => {
                stream(vec![ready(reply(id, text(&"x".repeat(bytes)))).boxed()])
            }
            (None, None, _) => self.complete(id, text(&format!("{tool} for {caller}"))),
            (None, Some(question), ProtocolVersion::Modern) => {
                let requests = json!({"q": {"method": "elicitation/create", "params": question}});
                Json(reply(id, json!({"resultType": "input_required", "inputRequests": requests, "requestState": "half-way"}))).into_response()
            }
            (None, Some(question), ProtocolVersion::Legacy) => {
                let asking = json!({"jsonrpc": "2.0", "id": self.unique("question"), "method": "elicitation/create", "params": question});
                let (id, mut state, before) =
                    (id.clone(), self.state.subscribe(), self.state().answers.len());
                let answered = async move {
                    let state = state.wait_for(|state| state.answers.len() > before).await.unwrap();
                    reply(&id, outcome(&state.answers[before]))
                };
                stream(vec![ready(asking).boxed(), answered.boxed()])
            }
        }
    }
}
