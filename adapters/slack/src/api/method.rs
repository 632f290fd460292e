//! The Web API methods that the adapter calls, each with its token and its rate limit.

use governor::Quota;
use teamhand_kit::per_minute;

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

// Calls in a minute, and in a burst. Slack documents the rates, and allows "some burst".
const TIER_2: Quota = per_minute(20, 16);
const TIER_3: Quota = per_minute(50, 40);
const TIER_4: Quota = per_minute(100, 80);
/// For calls that a Tier 2 call must later end, such as starting a stream. They must not outpace
/// it.
const BELOW_TIER_2: Quota = per_minute(18, 8);

impl Method {
    fn name_and_quota(self) -> (&'static str, Quota) {
        match self {
            Self::AuthTest => ("auth.test", TIER_4),
            // Documented as one a minute, but reconnecting cannot wait that long. Back-off and
            // Slack's own refusals slow it down.
            Self::OpenConnection => ("apps.connections.open", per_minute(30, 20)),
            Self::PostMessage => ("chat.postMessage", per_minute(60, 5)),
            Self::PostEphemeral => ("chat.postEphemeral", TIER_4),
            Self::Update => ("chat.update", TIER_3),
            Self::Delete => ("chat.delete", TIER_3),
            Self::StartStream => ("chat.startStream", BELOW_TIER_2),
            Self::AppendStream => ("chat.appendStream", TIER_4),
            Self::StopStream => ("chat.stopStream", TIER_2),
            Self::SetStatus => ("assistant.threads.setStatus", per_minute(600, 200)),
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
        self.name_and_quota().0
    }

    pub fn token(self) -> Token {
        if self == Self::OpenConnection { Token::App } else { Token::Bot }
    }

    pub fn quota(self) -> Quota {
        self.name_and_quota().1
    }
}
