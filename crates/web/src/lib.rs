//! Reads the web on the agent's behalf, without opening the operator's own network to it.

mod fetch;
pub mod html;
mod search;

use serde::Deserialize;

use self::hosts::Hosts;
pub use self::{
    fetch::{Fetched, Page, fetch, refusal},
    search::{Hit, Search},
};

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct WebConfig {
    /// Fetched without asking, and on a private address too.
    pub allow_hosts: Hosts,
    pub search: Option<Search>,
}

pub mod address {
    pub use teamhand_net::is_public;
}

pub mod hosts {
    pub use teamhand_net::{Hosts, parse_authority as authority};
}

pub async fn body(response: reqwest::Response, most: usize) -> Result<Vec<u8>, String> {
    teamhand_net::read_body(response, most).await.map_err(|error| error.to_string())
}
