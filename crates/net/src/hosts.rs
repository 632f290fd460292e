//! Matches hosts against patterns such as `pypi.org`, `*.example.com` or `10.0.0.5:8080`.

use std::net::IpAddr;

use serde::Deserialize;
use url::Host;

/// A list of host patterns that the operator lets tools or sandboxed code reach.
#[derive(Clone, Debug, Default, Deserialize)]
pub struct Hosts(Vec<Pattern>);

#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
struct Pattern {
    host: Host,
    /// Whether the pattern matches the names below `host` instead of `host` itself.
    is_wildcard: bool,
    /// The port to match. None matches 80 and 443.
    port: Option<u16>,
}

impl Hosts {
    /// A list of the URL's own host, at its port and at 80 and 443.
    pub fn of(url: &url::Url) -> Self {
        let pattern =
            |port| Some(Pattern { host: url.host()?.to_owned(), is_wildcard: false, port });
        Self([url.port(), None].into_iter().filter_map(pattern).collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether a pattern matches the host and port.
    pub fn contains(&self, host: &Host, port: u16) -> bool {
        self.for_port(port).any(|pattern| match (&pattern.host, host) {
            (Host::Domain(parent), Host::Domain(name)) if pattern.is_wildcard => {
                name.strip_suffix(parent).is_some_and(|rest| rest.len() > 1 && rest.ends_with('.'))
            }
            (listed, _) => listed == host,
        })
    }

    /// Whether a pattern matches the URL's host and port.
    pub fn contains_url(&self, url: &url::Url) -> bool {
        let authority = url.host().zip(url.port_or_known_default());
        authority.is_some_and(|(host, port)| self.contains(&host.to_owned(), port))
    }

    /// Whether a listed host may be reached at an address that is not public. That takes an exact
    /// entry, since anybody may own a name under a wildcard and point it at the operator's network.
    pub fn allows_private(&self, host: &Host, address: IpAddr, port: u16) -> bool {
        let address: Host = match address.to_canonical() {
            IpAddr::V4(address) => Host::Ipv4(address),
            IpAddr::V6(address) => Host::Ipv6(address),
        };
        self.for_port(port)
            .any(|pattern| !pattern.is_wildcard && [host, &address].contains(&&pattern.host))
    }

    /// The list as it was written, unless it holds an address or a port.
    pub fn names(&self) -> Option<Vec<String>> {
        let name = |pattern: &Pattern| match (&pattern.host, pattern.port) {
            (Host::Domain(name), None) if pattern.is_wildcard => Some(format!("*.{name}")),
            (Host::Domain(name), None) => Some(name.clone()),
            _ => None,
        };
        self.0.iter().map(name).collect()
    }

    fn for_port(&self, port: u16) -> impl Iterator<Item = &Pattern> {
        let is_default = matches!(port, 80 | 443);
        self.0.iter().filter(move |pattern| pattern.port.map_or(is_default, |own| own == port))
    }
}

/// Parses `host` or `host:port`.
pub fn parse_authority(text: &str) -> Option<(Host, Option<u16>)> {
    let (host, port) = match text.rsplit_once(':').filter(|_| !text.ends_with(']')) {
        Some((host, port)) => (host, Some(port.parse().ok().filter(|port| *port > 0)?)),
        None => (text, None),
    };
    Some((Host::parse(host).ok()?, port))
}

impl TryFrom<String> for Pattern {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let below = text.strip_prefix("*.");
        let rest = below.unwrap_or(&text);
        match parse_authority(rest).filter(|_| !rest.contains('*')) {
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

    fn hosts(patterns: &[&str]) -> Hosts {
        Hosts(patterns.iter().map(|pattern| pattern.to_string().try_into().unwrap()).collect())
    }

    #[test]
    fn only_the_listed_names_and_ports_match() {
        let hosts = hosts(&["Files.example", "*.corp.example:8443", "[2001:db8::1]:81"]);
        let contains = |target| {
            let (host, port) = parse_authority(target).unwrap();
            hosts.contains(&host, port.unwrap())
        };
        for target in
            ["files.example:80", "FILES.example:443", "a.b.corp.example:8443", "[2001:db8:0::1]:81"]
        {
            assert!(contains(target), "{target}");
        }
        for target in [
            "files.example:22",
            "a.files.example:443",
            "files.example.evil.example:443",
            "corp.example:8443",
            "evilcorp.example:8443",
            "a.corp.example:443",
        ] {
            assert!(!contains(target), "{target}");
        }
    }

    #[test]
    fn a_private_address_needs_its_own_entry_or_an_exact_name() {
        let hosts = hosts(&["wiki.example", "*.corp.example", "10.0.0.5"]);
        let allows = |name, address: &str, port| {
            hosts.allows_private(&Host::parse(name).unwrap(), address.parse().unwrap(), port)
        };
        assert!(allows("wiki.example", "10.0.0.9", 443));
        assert!(allows("a.corp.example", "10.0.0.5", 443));
        assert!(allows("a.corp.example", "::ffff:10.0.0.5", 443));
        assert!(!allows("a.corp.example", "10.0.0.9", 443));
        assert!(!allows("a.corp.example", "10.0.0.5", 22));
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
            assert!(Pattern::try_from(text.to_owned()).is_err(), "{text}");
        }
    }
}
