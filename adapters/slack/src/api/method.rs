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
    StartStream,
    AppendStream,
    StopStream,
    SetStatus,
    AddReaction,
    RemoveReaction,
    OpenView,
    History,
    Replies,
    OpenConversation,
    ConversationInfo,
    Members,
    OwnConversations,
    UserInfo,
    BotInfo,
    FileInfo,
    UploadUrl,
    CompleteUpload,
}

/// Calls in a minute, and in a burst. Slack documents the rates, and allows "some burst".
type Rate = (u32, u32);

const TIER_2: Rate = (20, 16);
const TIER_3: Rate = (50, 40);
const TIER_4: Rate = (100, 80);
/// For what has to be ended by a Tier 2 call, which must not be outrun.
const BELOW_TIER_2: Rate = (18, 8);

impl Method {
    fn facts(self) -> (&'static str, Rate) {
        match self {
            Self::AuthTest => ("auth.test", TIER_4),
            // Documented as one a minute, but reconnecting cannot wait that long. Back-off and
            // Slack's own refusals slow it down.
            Self::OpenConnection => ("apps.connections.open", (30, 20)),
            Self::PostMessage => ("chat.postMessage", (60, 5)),
            Self::PostEphemeral => ("chat.postEphemeral", TIER_4),
            Self::Update => ("chat.update", TIER_3),
            Self::Delete => ("chat.delete", TIER_3),
            Self::StartStream => ("chat.startStream", BELOW_TIER_2),
            Self::AppendStream => ("chat.appendStream", TIER_4),
            Self::StopStream => ("chat.stopStream", TIER_2),
            Self::SetStatus => ("assistant.threads.setStatus", (600, 200)),
            Self::AddReaction => ("reactions.add", BELOW_TIER_2),
            Self::RemoveReaction => ("reactions.remove", TIER_2),
            Self::OpenView => ("views.open", TIER_4),
            Self::History => ("conversations.history", TIER_3),
            Self::Replies => ("conversations.replies", TIER_3),
            Self::OpenConversation => ("conversations.open", TIER_3),
            Self::ConversationInfo => ("conversations.info", TIER_3),
            Self::Members => ("conversations.members", TIER_4),
            Self::OwnConversations => ("users.conversations", TIER_2),
            Self::UserInfo => ("users.info", TIER_4),
            Self::BotInfo => ("bots.info", TIER_3),
            Self::FileInfo => ("files.info", TIER_4),
            Self::UploadUrl => ("files.getUploadURLExternal", TIER_4),
            Self::CompleteUpload => ("files.completeUploadExternal", TIER_4),
        }
    }

    pub fn name(self) -> &'static str {
        self.facts().0
    }

    pub fn token(self) -> Token {
        if self == Self::OpenConnection { Token::App } else { Token::Bot }
    }

    pub fn quota(self) -> Quota {
        let (_, (per_minute, burst)) = self.facts();
        let count = |count| NonZeroU32::new(count).unwrap_or(NonZeroU32::MIN);
        Quota::per_minute(count(per_minute)).allow_burst(count(burst))
    }
}
