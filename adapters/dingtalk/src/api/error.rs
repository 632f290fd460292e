//! Sorts DingTalk's refusals by what to do about them. Only their codes are kept, since their
//! messages can quote what was sent.

use std::{fmt, time::Duration};

use reqwest::StatusCode;
use serde_json::Value;
use teamhand_protocol::{Cause, Doubt, Failure, PostError, root_cause};

use super::{Allowance, Method};
use crate::config::COPY_CREDENTIALS;

/// DingTalk never says how long to wait. Its limits are by the second, or else by the minute.
const BRIEFLY: Duration = Duration::from_secs(1);
pub const A_WHILE: Duration = Duration::from_secs(10);

#[derive(Debug)]
pub enum Fault {
    Throttled(Duration),
    /// The call may have taken effect all the same.
    Unanswered(String),
    /// A plain message went out, and no readable answer came back. It cannot be looked for.
    Unconfirmed(Doubt, String),
    StaleToken,
    /// The operator has to mend something. It holds the cause and the remedy.
    Denied(String),
    Spent(Allowance),
    /// This request will never be taken. It holds DingTalk's code.
    Refused(String),
    /// Likewise, where DingTalk has no code for it.
    Impossible(Cause, &'static str),
}

impl Fault {
    /// `api.dingtalk.com` refuses with a status and a `code`, and `oapi` with 200 and an `errcode`.
    pub(super) fn in_answer(method: Method, status: StatusCode, body: &Value) -> Option<Self> {
        if let Some(code) = body["errcode"].as_i64().filter(|code| *code != 0) {
            return Some(Self::from_errcode(method, code));
        }
        match body["code"].as_str() {
            _ if status.is_success() && body.is_object() => None,
            Some(code) => Some(Self::from_code(method, status, code)),
            None if status == StatusCode::TOO_MANY_REQUESTS => Some(Self::Throttled(A_WHILE)),
            None if status == StatusCode::UNAUTHORIZED => Some(Self::from_code(method, status, "")),
            None if method.posts_message()
                && (status.is_success() || status == StatusCode::GATEWAY_TIMEOUT) =>
            {
                let doubt = if status.is_success() { Doubt::Unreadable } else { Doubt::NoResponse };
                Some(Self::Unconfirmed(
                    doubt,
                    format!("{} gave an unreadable {status}", method.path()),
                ))
            }
            // A proxy's page, or the one that a blocked address gets.
            None => Some(Self::Unanswered(format!("{} answered {status}", method.path()))),
        }
    }

    /// For a call that got no whole response.
    pub(super) fn in_transport(method: Method, error: reqwest::Error) -> Self {
        let went_out = method.posts_message() && !error.is_connect();
        match Self::from(error) {
            Self::Unanswered(cause) if went_out => Self::unconfirmed(cause),
            fault => fault,
        }
    }

    fn from_errcode(method: Method, code: i64) -> Self {
        match code {
            -1 => Self::Unanswered("DingTalk is busy".into()),
            40014 | 42001 => Self::StaleToken,
            60011 => Self::not_permitted(method),
            60020 => Self::address_not_listed(),
            90002 | 90018 => Self::Throttled(BRIEFLY),
            90020 if method == Method::Webhook => Self::Spent(Allowance::Messages),
            90020 => Self::Spent(Allowance::Calls),
            code => Self::Refused(code.to_string()),
        }
    }

    fn from_code(method: Method, status: StatusCode, code: &str) -> Self {
        let is_sign_in = matches!(method, Method::Token | Method::OpenConnection);
        let is_plain = |c: &char| c.is_ascii_alphanumeric() || "._-".contains(*c);
        let code: String = code.chars().filter(is_plain).take(80).collect();
        match code.strip_prefix("Forbidden.AccessDenied.").unwrap_or(&code) {
            "QpsLimitForAppkeyAndApi" | "QpsLimitForApi" => Self::Throttled(BRIEFLY),
            "send.too.fast" | "send.byToken.tooFast" | "too.many.group" | "too.many.people" => {
                Self::Throttled(A_WHILE)
            }
            "ApiCountLimitForOrg" => Self::Spent(Allowance::Calls),
            "AccessTokenPermissionDenied" => Self::not_permitted(method),
            "IpNotInWhiteList" => Self::address_not_listed(),
            _ if status == StatusCode::TOO_MANY_REQUESTS => Self::Throttled(A_WHILE),
            _ if !status.is_client_error() => {
                Self::Unanswered(format!("{} answered {status} ({code})", method.path()))
            }
            name if is_sign_in
                && (name == "invalidClientIdOrSecret" || status == StatusCode::UNAUTHORIZED) =>
            {
                Self::Denied(format!(
                    "DingTalk does not accept dingtalk.client_id and dingtalk.client_secret; \
                     {COPY_CREDENTIALS}"
                ))
            }
            // No message is at fault, so none may be given up for it.
            _ if is_sign_in => {
                Self::Unanswered(format!("{} answered {status} ({code})", method.path()))
            }
            "InvalidAuthentication" => Self::StaleToken,
            _ if status == StatusCode::UNAUTHORIZED => Self::StaleToken,
            _ => Self::Refused(code),
        }
    }

    fn not_permitted(method: Method) -> Self {
        Self::Denied(format!(
            "the DingTalk app lacks the permission {}; grant it under Permissions (权限管理) at \
             https://open-dev.dingtalk.com",
            method.permission()
        ))
    }

    fn address_not_listed() -> Self {
        Self::Denied(
            "DingTalk refuses calls from this server's address; add it to the app's outbound IP \
             list under Security (安全设置) at https://open-dev.dingtalk.com"
                .into(),
        )
    }

    /// Whether the same call would fail again for a long time, so that another way is worth trying.
    pub fn is_lasting(&self) -> bool {
        matches!(self, Self::Denied(_) | Self::Spent(_) | Self::Refused(_) | Self::Impossible(..))
    }
}

impl From<reqwest::Error> for Fault {
    fn from(error: reqwest::Error) -> Self {
        // An address can hold a token, a ticket or a webhook's session.
        let host = error.url().and_then(|url| url.host_str()).unwrap_or("DingTalk").to_owned();
        let cause = root_cause(&error.without_url());
        Self::Unanswered(format!("no answer from {host}: {cause}"))
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Throttled(_) => f.write_str("DingTalk asked to slow down"),
            Self::Unanswered(cause) | Self::Unconfirmed(_, cause) | Self::Denied(cause) => {
                f.write_str(cause)
            }
            Self::StaleToken => f.write_str("DingTalk does not accept the access token it gave"),
            Self::Spent(allowance) => allowance.fmt(f),
            Self::Refused(code) => write!(f, "DingTalk refused it ({code})"),
            Self::Impossible(_, why) => write!(f, "DingTalk refused it ({why})"),
        }
    }
}

impl PostError for Fault {
    fn doubt(&self) -> Option<Doubt> {
        if let Self::Unconfirmed(doubt, _) = self { Some(*doubt) } else { None }
    }

    fn unconfirmed(cause: String) -> Self {
        Self::Unconfirmed(Doubt::NoResponse, cause)
    }
}

impl From<Fault> for Failure {
    fn from(fault: Fault) -> Self {
        match &fault {
            Fault::Refused(code) => Self::new(cause_of(code), &fault).with_code(code),
            Fault::Impossible(cause, _) => Self::new(*cause, &fault),
            Fault::Denied(_) => Self::new(Cause::NoPermission, fault),
            Fault::Spent(_) => Self::new(Cause::QuotaSpent, fault),
            Fault::Throttled(_)
            | Fault::Unanswered(_)
            | Fault::Unconfirmed(..)
            | Fault::StaleToken => Self::new(Cause::Unreachable, fault),
        }
    }
}

fn cause_of(code: &str) -> Cause {
    match code {
        "invalid.openConversationId" => Cause::NotInRoom,
        "group.disbanded" | "invalidParameter.robotCode.downloadCode" => Cause::Gone,
        "460101"
        | "contain.notAllowed.text"
        | "contain.unsafe.url"
        | "invalidParameter.msgParam.tooLong"
        | "param.contentUnsafe" => Cause::ContentRefused,
        _ => Cause::Other,
    }
}
