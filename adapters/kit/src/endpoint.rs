//! A platform's API address, and the check on the other addresses that the platform hands out.

use teamhand_protocol::Misconfigured;
use url::Url;

/// The base URL of a platform's API: the platform's own, or an operator's proxy or test server.
#[derive(Clone, Debug)]
pub struct Endpoint {
    pub url: Url,
    /// Whether this is the platform itself, and not a stand-in.
    pub is_default: bool,
}

impl Endpoint {
    /// Parses the value of the setting `key`. `default` is the platform's own base URL.
    pub fn parse(key: &str, value: &str, default: &str) -> Result<Self, Misconfigured> {
        let is_base = |url: &Url| {
            matches!(url.scheme(), "http" | "https") && url.query().or(url.fragment()).is_none()
        };
        let url = Url::parse(value).ok().filter(is_base).ok_or_else(|| {
            Misconfigured(format!(
                "{key} is not the base of a web address; write it like {default}, or leave it out"
            ))
        })?;
        Ok(Self { is_default: url.as_str().trim_end_matches('/') == default, url })
    }

    /// The URL without a trailing slash, ready for a path to be appended.
    pub fn base(&self) -> &str {
        self.url.as_str().trim_end_matches('/')
    }

    pub fn host(&self) -> &str {
        self.url.host_str().unwrap_or_default()
    }

    pub fn uses_tls(&self) -> bool {
        self.url.scheme() == "https"
    }

    /// Parses the address of a socket, webhook or file, if the adapter may connect to it.
    ///
    /// It must be on the endpoint's host, and use TLS if the endpoint does. The default endpoint
    /// may also point to hosts that end in one of `platform_domains`, such as `".slack.com"`.
    pub fn allow(&self, address: &str, platform_domains: &[&str]) -> Option<Url> {
        let url = Url::parse(address).ok()?;
        let is_secure_enough = match url.scheme() {
            "https" | "wss" => true,
            "http" | "ws" => !self.uses_tls(),
            _ => false,
        };
        let is_platforms = |host: &str| platform_domains.iter().any(|it| host.ends_with(it));
        let is_trusted = url.host() == self.url.host()
            || (self.is_default && url.domain().is_some_and(is_platforms));
        (is_secure_enough && is_trusted).then_some(url)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const DEFAULT: &str = "https://chat.example/api";

    #[test]
    fn an_address_is_allowed_only_on_a_trusted_host_and_with_tls_where_the_api_has_it() {
        for (api, address, is_allowed) in [
            ("https://chat.example/api/", "wss://socket.chat.example/link", true),
            (DEFAULT, "https://chat.example/file", true),
            (DEFAULT, "ws://socket.chat.example/link", false),
            (DEFAULT, "ftp://socket.chat.example/link", false),
            (DEFAULT, "wss://notchat.example/link", false),
            (DEFAULT, "https://files.chat.example.other.example/a", false),
            (DEFAULT, "https://files.chat.example@other.example/a", false),
            ("http://127.0.0.1:1/api", "ws://127.0.0.1:2/link", true),
            ("http://127.0.0.1:1/api", "wss://socket.chat.example/link", false),
            ("https://proxy.example/api", "ws://proxy.example/link", false),
        ] {
            let endpoint = Endpoint::parse("chat.api_url", api, DEFAULT).unwrap();
            let allowed = endpoint.allow(address, &[".chat.example"]);
            assert_eq!(allowed.is_some(), is_allowed, "{api} {address}");
        }
    }

    #[test]
    fn the_setting_has_to_be_a_web_address_that_paths_can_be_added_to() {
        for url in ["proxy.example", "ftp://a.example", "http://a.example?b", "http://a.example#"] {
            let Misconfigured(why) = Endpoint::parse("chat.api_url", url, DEFAULT).unwrap_err();
            assert!(why.starts_with("chat.api_url is not the base"), "{why}");
        }
        assert!(Endpoint::parse("chat.api_url", "HTTP://proxy.example/a%3Fb", DEFAULT).is_ok());
    }
}
