//! The DingTalk API methods that the adapter calls.

/// A method's path, and the permission that it needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Method(&'static str, &'static str);

const BASE: &str = "qyapi_base";
const ROBOT: &str = "qyapi_robot_sendmsg";
const CARDS: &str = "Card.Instance.Write";
const MEMBERS: &str = "qyapi_get_member";
const DEPARTMENTS: &str = "qyapi_get_department_list";

impl Method {
    pub const TOKEN: Self = Self("/v1.0/oauth2/accessToken", BASE);
    pub const OPEN_CONNECTION: Self = Self("/v1.0/gateway/connections/open", BASE);
    pub const WEBHOOK: Self = Self("/robot/sendBySession", ROBOT);
    pub const SEND_TO_GROUP: Self = Self("/v1.0/robot/groupMessages/send", ROBOT);
    pub const SEND_TO_PERSON: Self = Self("/v1.0/robot/oToMessages/batchSend", ROBOT);
    pub const RECALL_IN_GROUP: Self = Self("/v1.0/robot/groupMessages/recall", ROBOT);
    pub const RECALL_IN_DM: Self = Self("/v1.0/robot/otoMessages/batchRecall", ROBOT);
    pub const CREATE_CARD: Self = Self("/v1.0/card/instances/createAndDeliver", CARDS);
    pub const UPDATE_CARD: Self = Self("/v1.0/card/instances", CARDS);
    pub const STREAM_CARD: Self = Self("/v1.0/card/streaming", "Card.Streaming.Write");
    pub const DOWNLOAD: Self = Self("/v1.0/robot/messageFiles/download", ROBOT);
    pub const UPLOAD: Self = Self("/media/upload", BASE);
    pub const SEARCH_USERS: Self = Self("/v1.0/contact/users/search", "qyapi_addresslist_search");
    pub const GET_USER: Self = Self("/topapi/v2/user/get", MEMBERS);
    pub const DEPARTMENT_MEMBERS: Self = Self("/topapi/user/listid", MEMBERS);
    pub const GET_DEPARTMENT: Self = Self("/topapi/v2/department/get", DEPARTMENTS);
    pub const SUB_DEPARTMENTS: Self = Self("/topapi/v2/department/listsubid", DEPARTMENTS);
    pub const DEPARTMENTS_OF_USER: Self =
        Self("/topapi/v2/department/listparentbyuser", DEPARTMENTS);

    pub fn path(self) -> &'static str {
        self.0
    }

    pub fn permission(self) -> &'static str {
        self.1
    }

    pub fn verb(self) -> reqwest::Method {
        let is_update = matches!(self, Self::UPDATE_CARD | Self::STREAM_CARD);
        if is_update { reqwest::Method::PUT } else { reqwest::Method::POST }
    }

    /// Whether it is on `oapi.dingtalk.com`.
    pub fn is_on_oapi(self) -> bool {
        self == Self::UPLOAD || self.reads_directory()
    }

    /// Such calls are outside the monthly quota.
    pub fn reads_directory(self) -> bool {
        self.0.starts_with("/topapi/")
    }

    /// Whether it posts a plain message, which DingTalk cannot tell from a repeat.
    pub fn posts_message(self) -> bool {
        matches!(self, Self::WEBHOOK | Self::SEND_TO_GROUP | Self::SEND_TO_PERSON)
    }
}
