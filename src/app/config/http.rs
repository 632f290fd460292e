//! The `[http]` section of the configuration.

use std::net::SocketAddr;

use serde::{Deserialize, Deserializer, de::Error};
use teamhand_mcp::WebUrl;

#[derive(Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct HttpConfig {
    #[serde(deserialize_with = "address")]
    pub listen: SocketAddr,
    /// The base of links to our pages.
    pub public_url: Option<WebUrl>,
}

impl HttpConfig {
    /// The base of links to a server that listens at `address`.
    pub fn public_url(&self, mut address: SocketAddr) -> Result<url::Url, url::ParseError> {
        if address.ip().is_unspecified() {
            address.set_ip([127, 0, 0, 1].into());
        }
        self.public_url.clone().map_or_else(|| format!("http://{address}").parse(), |url| Ok(url.0))
    }
}

impl Default for HttpConfig {
    fn default() -> Self {
        Self { listen: SocketAddr::from(([127, 0, 0, 1], 8787)), public_url: None }
    }
}

fn address<'de, D: Deserializer<'de>>(input: D) -> Result<SocketAddr, D::Error> {
    let text = String::deserialize(input)?.replacen("localhost:", "127.0.0.1:", 1);
    text.parse().map_err(|_| D::Error::custom("write an address and a port, as in 127.0.0.1:8787"))
}
