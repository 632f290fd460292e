//! The `[discord]` table of the configuration.

use reqwest::header::HeaderValue;
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use serenity::all::GuildId;
use teamhand_protocol::{Misconfigured, base_url};
use url::Url;

pub const DISCORD: &str = "https://discord.com";
pub const PORTAL: &str = "https://discord.com/developers/applications";
/// Where Discord serves its sockets and files.
const OWN_DOMAINS: [&str; 3] = [".discord.gg", ".discordapp.com", ".discordapp.net"];

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct DiscordConfig {
    pub token: SecretString,
    /// The ids of the servers that it serves. Only their members may write to it directly.
    pub guilds: Vec<String>,
    /// Stands in for Discord's own hosts: a proxy or a test server, over HTTP or HTTPS.
    #[serde(default = "discord")]
    pub api_url: String,
}

fn discord() -> String {
    DISCORD.to_owned()
}

pub fn bad_token(cause: &str) -> Misconfigured {
    Misconfigured(format!(
        "discord.token {cause}; choose Reset Token under Bot at {PORTAL}, and copy the new one"
    ))
}

impl DiscordConfig {
    pub(crate) fn authorization(&self) -> Result<HeaderValue, Misconfigured> {
        let token = self.token.expose_secret().trim();
        let token = token.strip_prefix("Bot ").unwrap_or(token);
        if token.is_empty() {
            return Err(bad_token("is empty"));
        }
        let mut header = HeaderValue::try_from(format!("Bot {token}"))
            .ok()
            .filter(|_| token.bytes().all(|byte| byte.is_ascii_graphic()))
            .ok_or_else(|| bad_token("holds a space or another character that no token has"))?;
        header.set_sensitive(true);
        Ok(header)
    }

    pub(crate) fn guild_ids(&self) -> Result<Vec<GuildId>, Misconfigured> {
        let wrong = |cause: String| {
            Misconfigured(format!(
                "discord.guilds {cause}; switch on Developer Mode in Discord's advanced settings, \
                 right-click the server and choose Copy Server ID"
            ))
        };
        if self.guilds.is_empty() {
            return Err(wrong("lists no server".into()));
        }
        let id = |text: &String| {
            text.trim().parse().map_err(|_| wrong(format!("holds `{text}`, which is not an id")))
        };
        self.guilds.iter().map(id).collect()
    }

    pub(crate) fn endpoint(&self) -> Result<Endpoint, Misconfigured> {
        let url: Url = base_url("discord.api_url", &self.api_url, DISCORD)?;
        if url.path().trim_end_matches('/').ends_with("/api/v10") {
            return Err(Misconfigured(format!(
                "discord.api_url holds the API's path; write it like {DISCORD}, without /api/v10, \
                 or leave it out"
            )));
        }
        Ok(Endpoint(url))
    }
}

/// Where the REST API is, and with it the only hosts that the adapter talks to.
#[derive(Clone, Debug)]
pub(crate) struct Endpoint(Url);

impl Endpoint {
    pub fn base(&self) -> &str {
        self.0.as_str().trim_end_matches('/')
    }

    pub fn is_encrypted(&self) -> bool {
        self.0.scheme() == "https"
    }

    /// The address of a socket or a file that Discord handed out, if it may be followed.
    pub fn admit(&self, address: &str) -> Option<Url> {
        let url = Url::parse(address).ok()?;
        let scheme = match url.scheme() {
            "https" | "wss" => true,
            "http" | "ws" => !self.is_encrypted(),
            _ => false,
        };
        let is_discords = |host: &str| OWN_DOMAINS.iter().any(|domain| host.ends_with(domain));
        let host = url.host() == self.0.host()
            || (self.base() == DISCORD && url.domain().is_some_and(is_discords));
        (scheme && host).then_some(url)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn admits(api: &str, address: &str) -> bool {
        Endpoint(api.parse().unwrap()).admit(address).is_some()
    }

    #[test]
    fn an_address_is_followed_only_on_the_configured_host() {
        assert!(admits(DISCORD, "wss://gateway-us-east1-b.discord.gg"));
        assert!(admits(DISCORD, "https://cdn.discordapp.com/attachments/1/2/a.txt"));
        assert!(!admits(DISCORD, "ws://gateway.discord.gg"));
        assert!(!admits(DISCORD, "wss://notdiscord.gg"));
        assert!(!admits(DISCORD, "https://cdn.discordapp.com.example/a.txt"));
        assert!(admits("http://127.0.0.1:1", "ws://127.0.0.1:2"));
        assert!(!admits("http://127.0.0.1:1", "wss://gateway.discord.gg"));
        assert!(!admits("https://proxy.example", "http://proxy.example/a.txt"));
    }
}
