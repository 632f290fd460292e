//! The `[slack]` table of the configuration.

use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use teamhand_kit::Endpoint;
use teamhand_protocol::Misconfigured;

pub const SLACK_API: &str = "https://slack.com/api";

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SlackConfig {
    pub bot_token: SecretString,
    pub app_token: SecretString,
    /// A proxy or test server to use instead of Slack's hosts, over HTTP or HTTPS.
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
pub enum Token {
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

    /// How the operator gets a valid token of this kind.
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
    /// Returns the token, unless it is obviously wrong.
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
        Endpoint::parse("slack.api_url", &self.api_url, SLACK_API)
    }
}
