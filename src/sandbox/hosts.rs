//! The hosts that sandboxed code may reach.

use std::net::IpAddr;

use serde::Deserialize;
use url::Host;

#[derive(Clone, Debug, Default, Deserialize)]
pub struct Hosts(Vec<Rule>);

#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
struct Rule {
    host: Host,
    /// It stands for the names below `host`, and not for `host`.
    is_wildcard: bool,
    /// None stands for 80 and 443.
    port: Option<u16>,
}

impl Hosts {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn lists(&self, host: &Host, port: u16) -> bool {
        self.on(port).any(|rule| match (&rule.host, host) {
            (Host::Domain(parent), Host::Domain(name)) if rule.is_wildcard => {
                name.strip_suffix(parent).is_some_and(|rest| rest.len() > 1 && rest.ends_with('.'))
            }
            (listed, _) => listed == host,
        })
    }

    /// Whether a listed host may be reached at an address that is not public. Anybody may own a
    /// name under a wildcard, and point it at the operator's network.
    pub fn vouches_for(&self, host: &Host, address: IpAddr, port: u16) -> bool {
        let address: Host = match address.to_canonical() {
            IpAddr::V4(address) => Host::Ipv4(address),
            IpAddr::V6(address) => Host::Ipv6(address),
        };
        self.on(port).any(|rule| !rule.is_wildcard && [host, &address].contains(&&rule.host))
    }

    fn on(&self, port: u16) -> impl Iterator<Item = &Rule> {
        self.0
            .iter()
            .filter(move |rule| rule.port.map_or(matches!(port, 80 | 443), |it| it == port))
    }
}

/// Reads `host` or `host:port`.
pub fn authority(text: &str) -> Option<(Host, Option<u16>)> {
    let (host, port) = match text.rsplit_once(':').filter(|_| !text.ends_with(']')) {
        Some((host, port)) => (host, Some(port.parse().ok().filter(|port| *port > 0)?)),
        None => (text, None),
    };
    Some((Host::parse(host).ok()?, port))
}

impl TryFrom<String> for Rule {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let below = text.strip_prefix("*.");
        let rest = below.unwrap_or(&text);
        match authority(rest).filter(|_| !rest.contains('*')) {
            Some((host, port)) if below.is_none() || matches!(host, Host::Domain(_)) => {
                Ok(Self { host, is_wildcard: below.is_some(), port })
            }
            _ => Err(format!(
                "`{text}` is not a host; write it like pypi.org, *.example.com or 10.0.0.5:8080"
            )),
        }
    }
}
