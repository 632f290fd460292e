//! The backend of the fake MCP server `shop`, an ordering system. `tests/python/shop_server.py`
//! forwards each request here. The backend runs in the test's process and outlives the bot, so its
//! record of calls shows which side effects really happened.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    net::{TcpListener, TcpStream},
    sync::watch,
};

use super::wait_or_panic;

#[derive(Clone)]
pub struct Shop {
    pub port: u16,
    state: Arc<watch::Sender<State>>,
}

#[derive(Default)]
struct State {
    calls: Vec<(String, Value)>,
    cancellations: usize,
    held: HashSet<String>,
    /// Null makes the server die instead of answering.
    results: HashMap<String, Value>,
    environment: Value,
    tools: Option<Vec<Value>>,
}

fn tools() -> Value {
    let object = |properties: Value, required: &[&str]| json!({"type": "object", "properties": properties, "required": required});
    let by_id = object(json!({"id": {"type": "integer"}}), &["id"]);
    let order = object(
        json!({"item": {"type": "string"}, "quantity": {"type": "integer", "minimum": 1}}),
        &["item"],
    );
    let filter = object(
        json!({"city": {"type": "string"}, "most": {"anyOf": [{"type": "integer"}, {"type": "null"}]}}),
        &[],
    );
    json!({"tools": [
        {"name": "order_get", "description": "Look up an order", "inputSchema": by_id, "annotations": {"readOnlyHint": true}},
        {"name": "order_create", "description": "Place a purchase order", "inputSchema": order},
        {"name": "order_delete", "description": "Delete an order", "inputSchema": by_id},
        {"name": "order_flag", "description": "Flag an order", "inputSchema": by_id, "annotations": {"idempotentHint": true}},
        {"name": "supplier.search", "description": "Find suppliers 查找供应商", "inputSchema": object(json!({"filter": filter}), &[]), "annotations": {"readOnlyHint": true}},
    ]})
}

impl Shop {
    pub async fn open() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let shop = Self { port: listener.local_addr().unwrap().port(), state: Arc::default() };
        let serving = shop.clone();
        tokio::spawn(async move {
            while let Ok((link, _)) = listener.accept().await {
                tokio::spawn(serving.clone().serve(link));
            }
        });
        shop
    }

    async fn serve(self, link: TcpStream) -> Option<()> {
        let (mut link, mut line) = (BufReader::new(link), String::new());
        link.read_line(&mut line).await.ok()?;
        let request: Value = serde_json::from_str(&line).ok()?;
        self.state.send_modify(|state| state.environment = request["env"].clone());
        let result = match request["method"].as_str()? {
            "tools/list" => self
                .state
                .borrow()
                .tools
                .as_ref()
                .map_or_else(tools, |tools| json!({"tools": tools})),
            "tools/call" => {
                self.call(request["params"]["name"].as_str()?, &request["params"]["arguments"])
                    .await
            }
            _ => {
                self.state.send_modify(|state| state.cancellations += 1);
                json!({})
            }
        };
        if result.is_null() {
            None
        } else {
            link.write_all(format!("{result}\n").as_bytes()).await.ok()
        }
    }

    async fn call(&self, tool: &str, arguments: &Value) -> Value {
        let mut number = 0;
        self.state.send_modify(|state| {
            state.calls.push((tool.to_owned(), arguments.clone()));
            number = state.calls.len();
        });
        let mut state = self.state.subscribe();
        let state = state.wait_for(|state| !state.held.contains(tool)).await.unwrap();
        let usual = || text(&format!("{tool} {arguments} is receipt {number}"));
        state.results.get(tool).cloned().unwrap_or_else(usual)
    }

    /// Every call that took effect, in order.
    pub fn calls(&self) -> Vec<(String, Value)> {
        self.state.borrow().calls.clone()
    }

    pub fn call_count(&self) -> usize {
        self.state.borrow().calls.len()
    }

    pub fn tools_called(&self) -> Vec<String> {
        self.calls().into_iter().map(|(tool, _)| tool).collect()
    }

    /// Calls to the tool take effect, but get no answer until it is released.
    pub fn hold(&self, tool: &str) {
        self.state.send_modify(|state| _ = state.held.insert(tool.to_owned()));
    }

    pub fn release(&self, tool: &str) {
        self.state.send_modify(|state| _ = state.held.remove(tool));
    }

    /// Makes the server list these tools in place of the usual ones.
    pub fn lists(&self, tools: Vec<Value>) {
        self.state.send_modify(|state| state.tools = Some(tools));
    }

    pub fn answers(&self, tool: &str, result: Value) {
        self.state.send_modify(|state| _ = state.results.insert(tool.to_owned(), result));
    }

    /// Calls to the tool take effect, and then the MCP server dies.
    pub fn dies_in(&self, tool: &str) {
        self.answers(tool, Value::Null);
    }

    /// Calls to the tool take effect, and then get this JSON-RPC error.
    pub fn fails_in(&self, tool: &str, code: i32) {
        self.answers(tool, json!({"error": {"code": code, "message": "upstream trouble"}}));
    }

    pub fn server_environment(&self) -> Value {
        self.state.borrow().environment.clone()
    }

    pub async fn called(&self, times: usize) {
        self.until("calls to the shop", |state| state.calls.len() >= times).await;
    }

    pub async fn was_told_to_cancel(&self) {
        self.until("a cancellation", |state| state.cancellations > 0).await;
    }

    async fn until(&self, what: &str, holds: impl FnMut(&State) -> bool) {
        wait_or_panic(what, self.state.subscribe().wait_for(holds)).await.unwrap();
    }
}

/// A tool result of this text.
pub fn text(text: &str) -> Value {
    json!({"content": [{"type": "text", "text": text}]})
}
