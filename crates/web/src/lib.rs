//! Reads web pages and searches the web on the agent's behalf.
//!
//! Pages are fetched through `teamhand-net`, which keeps requests out of the operator's own
//! network. This crate knows nothing of sessions or people, nor of who may fetch what.

mod page;
mod search;

use serde::Deserialize;
use teamhand_net::Hosts;

pub use self::{
    page::{Fetched, Page, fetch},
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
