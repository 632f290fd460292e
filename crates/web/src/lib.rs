//! Reads web pages and searches the web on the agent's behalf.
//!
//! This crate knows nothing of sessions or people, nor of who may fetch what.

mod fetch;
mod page;
mod search;

use serde::Deserialize;
use teamhand_net::{ClientOptions, Hosts, Tls};

pub use self::{
    fetch::{Fetched, check_url, fetch},
    page::Page,
    search::{Hit, Search},
};

/// The `[web]` section of the configuration.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct WebConfig {
    /// Hosts that are fetched without asking, even at a private address.
    pub allow_hosts: Hosts,
    pub search: Option<Search>,
}

/// The options of a client that makes one request to `url`.
fn client_options(url: &url::Url) -> ClientOptions {
    let user_agent = Some(concat!("Teamhand/", env!("CARGO_PKG_VERSION")));
    ClientOptions { tls: Tls::for_url(url), allow_http2: true, user_agent, ..Default::default() }
}
