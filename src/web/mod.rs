//! Reads the web on the agent's behalf, without opening the operator's own network to it.

pub mod address;
mod fetch;
pub mod hosts;
pub mod html;
mod search;

use reqwest::{ClientBuilder, Response, redirect};
use serde::Deserialize;
use teamhand_protocol::root_cause;
use url::Url;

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

fn client_for(url: &Url) -> ClientBuilder {
    let builder = reqwest::Client::builder()
        .user_agent(concat!("Teamhand/", env!("CARGO_PKG_VERSION")))
        .redirect(redirect::Policy::none());
    // Loading root certificates costs more than the rest of a request.
    if url.scheme() == "http" { builder.tls_certs_only([]) } else { builder }
}

/// The body, unless it is longer than `most` bytes.
pub async fn body(mut response: Response, most: usize) -> Result<Vec<u8>, String> {
    let too_large = || format!("it is over {} MiB", most >> 20);
    if response.content_length().is_some_and(|length| length > most as u64) {
        return Err(too_large());
    }
    let mut bytes = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(cause)? {
        bytes.extend(chunk);
        if bytes.len() > most {
            return Err(too_large());
        }
    }
    Ok(bytes)
}

fn cause(error: reqwest::Error) -> String {
    root_cause(&error.without_url())
}
