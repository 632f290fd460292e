//! The `[slack]` table of the configuration.

use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use teamhand_protocol::{Misconfigured, base_url};
use url::Url;

const SLACK_API: &str = "https://slack.com/api";
const SLACK_FILES: [&str; 2] = ["https://files.slack.com", "https://files-origin.slack.com"];

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SlackConfig {
    pub bot_token: SecretString,
    pub app_token: SecretString,
    /// Stands in for Slack's own hosts: a proxy or a test server, over HTTP or HTTPS.
    #[serde(default = "slack_api")]
    pub api_url: String,
    /// False leaves the rate limits to whatever is at `api_url`. A 429 is still heeded.
    #[serde(default = "paced")]
    pub paced: bool,
}

fn paced() -> bool {
    true
}

fn slack_api() -> String {
    SLACK_API.to_owned()
}

/// One of the app's two tokens.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Token {
    Bot,
    App,
}

impl Token {
    pub fn key(self) -> &'static str {
        match self {
            Self::Bot => "slack.bot_token",
            Self::App => "slack.app_token",
        }
    }

    /// How the operator gets a good one.
    pub fn remedy(self) -> &'static str {
        match self {
            Self::Bot => {
                "copy the Bot User OAuth Token (xoxb-…) from OAuth & Permissions at \
                 https://api.slack.com/apps, after installing the app to the workspace"
            }
            Self::App => {
                "generate an App-Level Token (xapp-…) with the scope connections:write under \
                 Basic Information at https://api.slack.com/apps"
            }
        }
    }
}

impl SlackConfig {
    /// The token's text, unless it is plainly wrong.
    pub(crate) fn token(&self, token: Token) -> Result<&str, Misconfigured> {
        let text = match token {
            Token::Bot => self.bot_token.expose_secret().trim(),
            Token::App => self.app_token.expose_secret().trim(),
        };
        let cause = if text.is_empty() {
            "is empty"
        } else if !text.bytes().all(|byte| byte.is_ascii_graphic()) {
            "holds a space or another character that no token has"
        } else if token == Token::Bot && text.starts_with("xapp-") {
            "holds an app-level token, so the two tokens may be swapped"
        } else if token == Token::App && text.starts_with("xox") {
            "holds an OAuth token, so the two tokens may be swapped"
        } else {
            return Ok(text);
        };
        Err(Misconfigured(format!("{} {cause}; {}", token.key(), token.remedy())))
    }

    pub(crate) fn endpoint(&self) -> Result<Endpoint, Misconfigured> {
        base_url("slack.api_url", &self.api_url, SLACK_API).map(Endpoint)
    }
}

/// Where the Web API is, and with it the only host that the adapter talks to.
#[derive(Clone, Debug)]
pub(crate) struct Endpoint(Url);

impl Endpoint {
    pub fn base(&self) -> &str {
        self.0.as_str().trim_end_matches('/')
    }

    pub fn host(&self) -> &str {
        self.0.host_str().unwrap_or_default()
    }

    pub fn is_encrypted(&self) -> bool {
        self.0.scheme() == "https"
    }

    /// Whether a socket address that the API handed out may be followed.
    pub fn admits(&self, socket: &Url) -> bool {
        let scheme = socket.scheme() == "wss" || (socket.scheme() == "ws" && !self.is_encrypted());
        // Slack itself serves its sockets from other hosts than its API.
        let is_slacks = socket.domain().is_some_and(|host| host.ends_with(".slack.com"));
        scheme && if self.is_slack() { is_slacks } else { socket.host() == self.0.host() }
    }

    /// Whether files may be sent to this address, and fetched from it with the bot's token.
    pub fn holds_files_at(&self, url: &Url) -> bool {
        if self.is_slack() {
            SLACK_FILES.contains(&url.origin().ascii_serialization().as_str())
        } else {
            url.origin() == self.0.origin()
        }
    }

    fn is_slack(&self) -> bool {
        self.base() == SLACK_API
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn admits(api: &str, socket: &str) -> bool {
        Endpoint(api.parse().unwrap()).admits(&socket.parse().unwrap())
    }

    #[test]
    fn a_socket_is_followed_only_on_the_configured_host() {
        assert!(admits("https://slack.com/api/", "wss://wss-primary.slack.com/link"));
        assert!(!admits("https://slack.com/api", "ws://wss-primary.slack.com/link"));
        assert!(admits("http://127.0.0.1:1/api", "ws://127.0.0.1:2/link"));
        assert!(!admits("http://127.0.0.1:1/api", "wss://wss-primary.slack.com/link"));
        assert!(!admits("https://proxy.example/api", "ws://proxy.example/link"));
        assert!(!admits("https://slack.com/api", "wss://notslack.com/link"));
    }

    #[test]
    fn files_travel_only_to_and_from_the_file_host() {
        let holds = |api: &str, url: &str| {
            Endpoint(api.parse().unwrap()).holds_files_at(&url.parse().unwrap())
        };
        assert!(holds(SLACK_API, "https://files.slack.com/files-pri/T1-F1/a.txt"));
        assert!(!holds(SLACK_API, "http://files.slack.com/a"));
        assert!(!holds(SLACK_API, "https://files.slack.com.a.example/a"));
        assert!(!holds(SLACK_API, "https://team.slack.com/a"));
        assert!(holds("https://proxy.example/api", "https://proxy.example/a"));
        assert!(!holds("https://proxy.example/api", "https://files.slack.com/a"));
    }
}
