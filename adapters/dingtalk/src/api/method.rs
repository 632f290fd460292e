//! The DingTalk API methods that the adapter calls, each with its path and the permission that it
//! needs.

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Method {
    Token,
    OpenConnection,
    Webhook,
    SendToGroup,
    SendToPerson,
    RecallInGroup,
    RecallInDm,
    CreateCard,
    UpdateCard,
    StreamCard,
    Download,
    Upload,
}

impl Method {
    pub fn path(self) -> &'static str {
        match self {
            Self::Token => "/v1.0/oauth2/accessToken",
            Self::OpenConnection => "/v1.0/gateway/connections/open",
            Self::Webhook => "/robot/sendBySession",
            Self::SendToGroup => "/v1.0/robot/groupMessages/send",
            Self::SendToPerson => "/v1.0/robot/oToMessages/batchSend",
            Self::RecallInGroup => "/v1.0/robot/groupMessages/recall",
            Self::RecallInDm => "/v1.0/robot/otoMessages/batchRecall",
            Self::CreateCard => "/v1.0/card/instances/createAndDeliver",
            Self::UpdateCard => "/v1.0/card/instances",
            Self::StreamCard => "/v1.0/card/streaming",
            Self::Download => "/v1.0/robot/messageFiles/download",
            Self::Upload => "/media/upload",
        }
    }

    pub fn verb(self) -> reqwest::Method {
        match self {
            Self::UpdateCard | Self::StreamCard => reqwest::Method::PUT,
            _ => reqwest::Method::POST,
        }
    }

    /// Whether it posts a plain message, which DingTalk cannot tell from a repeat.
    pub fn posts_message(self) -> bool {
        matches!(self, Self::Webhook | Self::SendToGroup | Self::SendToPerson)
    }

    pub fn permission(self) -> &'static str {
        match self {
            Self::CreateCard | Self::UpdateCard => "Card.Instance.Write",
            Self::StreamCard => "Card.Streaming.Write",
            Self::Token | Self::OpenConnection | Self::Upload => "qyapi_base",
            Self::Webhook
            | Self::SendToGroup
            | Self::SendToPerson
            | Self::RecallInGroup
            | Self::RecallInDm
            | Self::Download => "qyapi_robot_sendmsg",
        }
    }
}
