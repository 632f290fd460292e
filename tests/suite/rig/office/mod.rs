//! `Office`: a fake MCP server over HTTP, in the legacy or the modern protocol version, with an
//! optional OAuth sign-in. It records who called which tool.

mod accounts;
mod protocol;

use std::{collections::HashSet, sync::Arc};

use axum::{Router, routing::post};
use serde_json::Value;
use tokio::{net::TcpListener, sync::watch};

pub use self::accounts::{Browser, link_in};
use super::wait_or_panic;

/// The MCP version that the server speaks: 2025-11-25 with sessions, or 2026-07-28 without.
#[derive(Clone, Copy, PartialEq)]
pub enum ProtocolVersion {
    Legacy,
    Modern,
}

/// A fault for the next tool call, which happens after the call is recorded.
#[derive(Clone, Copy)]
pub enum CallFault {
    NotFound,
    BrokenStream,
    /// A result with this many bytes of text, as JSON or in a stream.
    LongBody(usize),
    LongEvent(usize),
    /// A JSON-RPC error with this code, which quotes the request's token.
    QuotesToken(i32),
    /// Error -32042: a link has to be opened first.
    WantsVisit,
}

#[derive(Clone)]
pub struct Office {
    base: String,
    version: ProtocolVersion,
    state: Arc<watch::Sender<State>>,
}

#[derive(Default)]
pub struct State {
    /// Who called which tool. Without a sign-in, the caller is the `x-key` header.
    pub calls: Vec<(String, String)>,
    /// What came back for its questions.
    pub answers: Vec<Value>,
    pub refreshes: usize,
    pub registrations: usize,
    /// Requests whose token it did not know.
    pub stale_tokens: usize,
    /// In seconds. The default is an hour.
    pub token_lifetime: Option<u64>,
    pub wants_sign_in: bool,
    /// It fails every request that it admits, and quotes the token.
    pub is_broken: bool,
    pub is_down: bool,
    pub is_slow: bool,
    pub has_grown: bool,
    pub next_fault: Option<CallFault>,
    pub sessions: HashSet<String>,
    pub listeners: usize,
    pub lists: usize,
    /// Where it says that its authorization server is, if not beside it.
    pub issuer: Option<String>,
    pub forges_issuer: bool,
    pub access_tokens: Vec<accounts::Grant>,
    pub refresh_tokens: Vec<accounts::Grant>,
    codes: Vec<(accounts::Grant, String)>,
    serial: usize,
}

impl Office {
    /// Starts a server that has no authorization server.
    pub async fn open(version: ProtocolVersion) -> Self {
        Self::beside(Router::new(), version, TcpListener::bind("127.0.0.1:0").await.unwrap())
    }

    fn beside(others: Router<Self>, version: ProtocolVersion, listener: TcpListener) -> Self {
        let office = Self {
            base: format!("http://{}", listener.local_addr().unwrap()),
            version,
            state: Arc::default(),
        };
        let routes = Router::new().route("/mcp", post(protocol::post).get(protocol::get));
        let routes = routes.merge(others).with_state(office.clone());
        tokio::spawn(axum::serve(listener, routes).into_future());
        office
    }

    pub async fn with_sign_in(version: ProtocolVersion) -> Self {
        Self::with_sign_in_on(TcpListener::bind("127.0.0.1:0").await.unwrap(), version)
    }

    pub fn with_sign_in_on(listener: TcpListener, version: ProtocolVersion) -> Self {
        let office = Self::beside(accounts::routes(), version, listener);
        office.change(|state| state.wants_sign_in = true);
        office
    }

    pub fn url(&self) -> String {
        format!("{}/mcp", self.base)
    }

    pub fn settings(&self) -> String {
        format!("mcp.office = {{ url = {:?}, description = \"Rooms and notes\" }}", self.url())
    }

    pub fn change<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let mut outcome = None;
        self.state.send_modify(|state| outcome = Some(change(state)));
        outcome.unwrap()
    }

    pub fn state(&self) -> watch::Ref<'_, State> {
        self.state.borrow()
    }

    /// Each as "caller tool".
    pub fn calls(&self) -> Vec<String> {
        self.state().calls.iter().map(|(who, tool)| format!("{who} {tool}").trim().into()).collect()
    }

    pub async fn until(&self, what: &str, holds: impl FnMut(&State) -> bool) {
        wait_or_panic(what, self.state.subscribe().wait_for(holds)).await.unwrap();
    }

    fn unique(&self, kind: &str) -> String {
        self.change(|state| {
            state.serial += 1;
            format!("{kind}-of-the-office-{}", state.serial)
        })
    }
}
