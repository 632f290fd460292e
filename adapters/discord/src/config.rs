//! Reads and checks the `[discord]` table of the configuration.

use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use serenity::all::GuildId;
use teamhand_kit::Endpoint;
use teamhand_protocol::Misconfigured;

const DEFAULT_API_URL: &str = "https://discord.com";
/// Where an operator manages the bot.
pub const PORTAL: &str = "https://discord.com/developers/applications";
/// Where Discord serves its sockets and files.
pub const DISCORD_DOMAINS: [&str; 3] = [".discord.gg", ".discordapp.com", ".discordapp.net"];

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct DiscordConfig {
    pub token: SecretString,
    /// The ids of the servers that the bot serves. Only their members may send it DMs.
    pub guilds: Vec<String>,
    /// Replaces Discord's own hosts with a proxy or a test server, over HTTP or HTTPS.
    pub api_url: Option<String>,
}

fn bad_token(cause: &str) -> Misconfigured {
    Misconfigured(format!(
        "discord.token {cause}; choose Reset Token under Bot at {PORTAL}, and copy the new one"
    ))
}

pub fn rejected_token() -> Misconfigured {
    bad_token("was rejected by Discord")
}

impl DiscordConfig {
    /// The token without any `Bot ` prefix.
    pub(crate) fn bare_token(&self) -> Result<SecretString, Misconfigured> {
        let token = self.token.expose_secret().trim();
        match token.strip_prefix("Bot ").unwrap_or(token) {
            "" => Err(bad_token("is empty")),
            token if token.bytes().all(|byte| byte.is_ascii_graphic()) => Ok(token.into()),
            _ => Err(bad_token("holds a space or another character that no token has")),
        }
    }

    pub(crate) fn guild_ids(&self) -> Result<Vec<GuildId>, Misconfigured> {
        let invalid = |cause: String| {
            Misconfigured(format!(
                "discord.guilds {cause}; switch on Developer Mode in Discord's advanced settings, \
                 right-click the server and choose Copy Server ID"
            ))
        };
        if self.guilds.is_empty() {
            return Err(invalid("lists no server".into()));
        }
        let id = |text: &String| {
            text.trim().parse().map_err(|_| invalid(format!("holds `{text}`, which is not an id")))
        };
        self.guilds.iter().map(id).collect()
    }

    pub(crate) fn endpoint(&self) -> Result<Endpoint, Misconfigured> {
        let api_url = self.api_url.as_deref().unwrap_or(DEFAULT_API_URL);
        let endpoint = Endpoint::parse("discord.api_url", api_url, DEFAULT_API_URL)?;
        if endpoint.base().ends_with("/api/v10") {
            return Err(Misconfigured(format!(
                "discord.api_url holds the API's path; write it like {DEFAULT_API_URL}, without \
                 /api/v10, or leave it out"
            )));
        }
        Ok(endpoint)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn allows(api: &str, address: &str) -> bool {
        let config =
            DiscordConfig { token: "".into(), guilds: Vec::new(), api_url: Some(api.into()) };
        config.endpoint().unwrap().allow(address, &DISCORD_DOMAINS).is_some()
    }

    #[test]
    fn an_address_is_followed_only_on_the_configured_host() {
        assert!(allows(DEFAULT_API_URL, "wss://gateway-us-east1-b.discord.gg"));
        assert!(allows(DEFAULT_API_URL, "https://cdn.discordapp.com/attachments/1/2/a.txt"));
        assert!(!allows(DEFAULT_API_URL, "ws://gateway.discord.gg"));
        assert!(!allows(DEFAULT_API_URL, "wss://notdiscord.gg"));
        assert!(!allows(DEFAULT_API_URL, "https://cdn.discordapp.com.example/a.txt"));
        assert!(allows("http://127.0.0.1:1", "ws://127.0.0.1:2"));
        assert!(!allows("http://127.0.0.1:1", "wss://gateway.discord.gg"));
        assert!(!allows("https://proxy.example", "http://proxy.example/a.txt"));
    }
}
