//! An MCP server over HTTP, of either era, that can want a sign-in. It is the witness of what was
//! asked of it, and by whom.

mod accounts;
mod protocol;

use std::{collections::HashSet, sync::Arc};

use axum::{Router, routing::post};
use serde_json::Value;
use tokio::{net::TcpListener, sync::watch};

pub use self::accounts::{Browser, link_in};
use super::within_patience;

#[derive(Clone, Copy, PartialEq)]
pub enum Era {
    Legacy,
    Modern,
}

/// What happens to the next call, once the office has noted it.
#[derive(Clone, Copy)]
pub enum Mishap {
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
    era: Era,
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
    pub life_of_tokens: Option<u64>,
    pub wants_sign_in: bool,
    /// It fails every request that it admits, and quotes the token.
    pub is_broken: bool,
    pub is_down: bool,
    pub is_slow: bool,
    pub has_grown: bool,
    pub mishap: Option<Mishap>,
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
    /// One that has no authorization server.
    pub async fn open(era: Era) -> Self {
        Self::beside(Router::new(), era, TcpListener::bind("127.0.0.1:0").await.unwrap())
    }

    fn beside(others: Router<Self>, era: Era, listener: TcpListener) -> Self {
        let office = Self {
            base: format!("http://{}", listener.local_addr().unwrap()),
            era,
            state: Arc::default(),
        };
        let routes = Router::new().route("/mcp", post(protocol::post).get(protocol::get));
        let routes = routes.merge(others).with_state(office.clone());
        tokio::spawn(axum::serve(listener, routes).into_future());
        office
    }

    pub async fn with_sign_in(era: Era) -> Self {
        Self::with_sign_in_on(TcpListener::bind("127.0.0.1:0").await.unwrap(), era)
    }

    pub fn with_sign_in_on(listener: TcpListener, era: Era) -> Self {
        let office = Self::beside(accounts::routes(), era, listener);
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
        within_patience(what, self.state.subscribe().wait_for(holds)).await.unwrap();
    }

    fn unique(&self, kind: &str) -> String {
        self.change(|state| {
            state.serial += 1;
            format!("{kind}-of-the-office-{}", state.serial)
        })
    }
}
