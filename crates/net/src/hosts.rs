//! A list of hosts that the operator lets tools and sandboxed code reach.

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
    /// Lists the URL's own host, at its port and at the two usual ones.
    pub fn of(url: &url::Url) -> Self {
        let rule = |port| Some(Rule { host: url.host()?.to_owned(), is_wildcard: false, port });
        Self([url.port(), None].into_iter().filter_map(rule).collect())
    }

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

    pub fn lists_url(&self, url: &url::Url) -> bool {
        let authority = url.host().zip(url.port_or_known_default());
        authority.is_some_and(|(host, port)| self.lists(&host.to_owned(), port))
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

    /// The list as it was written, unless it holds an address or a port.
    pub fn names(&self) -> Option<Vec<String>> {
        let name = |rule: &Rule| match (&rule.host, rule.port) {
            (Host::Domain(name), None) if rule.is_wildcard => Some(format!("*.{name}")),
            (Host::Domain(name), None) => Some(name.clone()),
            _ => None,
        };
        self.0.iter().map(name).collect()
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

#[cfg(test)]
mod tests {
    use super::*;

    fn hosts(rules: &[&str]) -> Hosts {
        Hosts(rules.iter().map(|rule| rule.to_string().try_into().unwrap()).collect())
    }

    #[test]
    fn only_the_listed_names_and_ports_match() {
        let hosts = hosts(&["Files.example", "*.corp.example:8443", "[2001:db8::1]:81"]);
        let lists = |target| {
            let (host, port) = authority(target).unwrap();
            hosts.lists(&host, port.unwrap())
        };
        for target in
            ["files.example:80", "FILES.example:443", "a.b.corp.example:8443", "[2001:db8:0::1]:81"]
        {
            assert!(lists(target), "{target}");
        }
        for target in [
            "files.example:22",
            "a.files.example:443",
            "files.example.evil.example:443",
            "corp.example:8443",
            "evilcorp.example:8443",
            "a.corp.example:443",
        ] {
            assert!(!lists(target), "{target}");
        }
    }

    #[test]
    fn a_private_address_needs_its_own_entry_or_an_exact_name() {
        let hosts = hosts(&["wiki.example", "*.corp.example", "10.0.0.5"]);
        let vouches = |name, address: &str, port| {
            hosts.vouches_for(&Host::parse(name).unwrap(), address.parse().unwrap(), port)
        };
        assert!(vouches("wiki.example", "10.0.0.9", 443));
        assert!(vouches("a.corp.example", "10.0.0.5", 443));
        assert!(vouches("a.corp.example", "::ffff:10.0.0.5", 443));
        assert!(!vouches("a.corp.example", "10.0.0.9", 443));
        assert!(!vouches("a.corp.example", "10.0.0.5", 22));
    }

    #[test]
    fn what_is_not_a_host_is_refused() {
        for text in [
            "",
            "*",
            "*.",
            "a.*.example",
            "https://a.example",
            "a.example/x",
            "a.example:0",
            "*.10.0.0.5",
            "::1",
        ] {
            assert!(Rule::try_from(text.to_owned()).is_err(), "{text}");
        }
    }
}
