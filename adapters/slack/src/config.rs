//! The `[slack]` table of the configuration, and a check on the form of its two tokens.

use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use slack_morphism::SlackApiToken;
use teamhand_protocol::Misconfigured;

pub const SLACK_API: &str = "https://slack.com/api";

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SlackConfig {
    pub bot_token: SecretString,
    pub app_token: SecretString,
    /// A proxy or test server to use instead of Slack's hosts, over HTTP or HTTPS.
    pub api_url: Option<String>,
    /// False leaves the rate limits to whatever is at `api_url`. A 429 is still heeded.
    pub paced: Option<bool>,
}

/// One of the app's two tokens.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Token {
    pub key: &'static str,
    /// How the operator gets a valid token of this kind.
    pub remedy: &'static str,
}

impl Token {
    pub const BOT: Self = Self {
        key: "slack.bot_token",
        remedy: "copy the Bot User OAuth Token (xoxb-…) from OAuth & Permissions at \
                 https://api.slack.com/apps, after installing the app to the workspace",
    };
    pub const APP: Self = Self {
        key: "slack.app_token",
        remedy: "generate an App-Level Token (xapp-…) with the scope connections:write under \
                 Basic Information at https://api.slack.com/apps",
    };

    /// Reads the configured value, unless it is obviously wrong.
    pub fn parse(self, value: &SecretString) -> Result<SlackApiToken, Misconfigured> {
        let text = value.expose_secret().trim();
        let cause = if text.is_empty() {
            "is empty"
        } else if !text.bytes().all(|byte| byte.is_ascii_graphic()) {
            "holds a space or another character that no token has"
        } else if self == Self::BOT && text.starts_with("xapp-") {
            "holds an app-level token, so the two tokens may be swapped"
        } else if self == Self::APP && text.starts_with("xox") {
            "holds an OAuth token, so the two tokens may be swapped"
        } else {
            return Ok(SlackApiToken::new(text.into()));
        };
        Err(Misconfigured(format!("{} {cause}; {}", self.key, self.remedy)))
    }
}
