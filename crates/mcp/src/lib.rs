//! A client for the Model Context Protocol, built on rmcp.
//!
//! A [`RemoteServer`] says where a server is. A [`Client`] connects to it under one identity and
//! lists its tools, and a [`Call`] is sent through that. [`oauth`] has the exchanges of a sign-in.
//!
//! The protocol has two eras. In a *legacy* one, a session starts with `initialize`, and a server
//! asks its questions while the call stays in flight. In the *modern* one there is no session: a
//! server answers with its questions, and the call is sent again with the answers.
//!
//! This crate knows nothing of people, the store or the agent's tools, and never sends a call
//! twice unless the caller says that it is repeatable or the server has refused it.

mod call;
mod client;
mod config;
mod connection;
mod error;
mod handshake;
mod in_flight;
mod legacy_sse;
pub mod oauth;
mod output;
mod process;
mod server;

pub use self::{
    call::{Answers, Call, Elicitation, Request, Response, Resume},
    client::{Auth, Client, RejectedToken},
    config::{HttpServer, Program, ServerConfig, Transport, WebUrl, http_header},
    connection::{START_TIMEOUT, ToolChanges, ToolInfo, ToolList},
    error::McpError,
    output::{Image, Output},
    server::{Connector, RemoteServer},
};
