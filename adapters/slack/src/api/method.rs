//! The Web API methods that the adapter calls, each with its token and its budget.

use std::num::NonZeroU32;

use governor::Quota;

use crate::config::Token;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Method {
    AuthTest,
    OpenConnection,
    PostMessage,
    PostEphemeral,
    Update,
    Delete,
    History,
    Replies,
    OpenConversation,
    UserInfo,
}

impl Method {
    pub fn name(self) -> &'static str {
        match self {
            Self::AuthTest => "auth.test",
            Self::OpenConnection => "apps.connections.open",
            Self::PostMessage => "chat.postMessage",
            Self::PostEphemeral => "chat.postEphemeral",
            Self::Update => "chat.update",
            Self::Delete => "chat.delete",
            Self::History => "conversations.history",
            Self::Replies => "conversations.replies",
            Self::OpenConversation => "conversations.open",
            Self::UserInfo => "users.info",
        }
    }

    pub fn token(self) -> Token {
        if self == Self::OpenConnection { Token::App } else { Token::Bot }
    }

    /// Slack documents the rates. It allows "some burst" without saying how much.
    pub fn quota(self) -> Quota {
        let (per_minute, burst) = match self {
            Self::PostMessage => (60, 5),
            // Documented as one a minute, but reconnecting cannot wait that long. Back-off and
            // Slack's own refusals slow it down.
            Self::OpenConnection => (30, 20),
            Self::Update
            | Self::Delete
            | Self::History
            | Self::Replies
            | Self::OpenConversation => (50, 40),
            Self::AuthTest | Self::PostEphemeral | Self::UserInfo => (100, 80),
        };
        let count = |count| NonZeroU32::new(count).unwrap_or(NonZeroU32::MIN);
        Quota::per_minute(count(per_minute)).allow_burst(count(burst))
    }
}
