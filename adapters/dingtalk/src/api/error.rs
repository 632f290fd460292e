//! Classifies DingTalk's error responses, and records a monthly quota that one reports as spent.
//! Only error codes are kept, since error messages can quote what was sent.

use std::time::Duration;

use reqwest::StatusCode;
use serde_json::Value;
use teamhand_kit::ApiError;
use teamhand_net::request_cause;
use teamhand_protocol::{Cause, Doubt, Failure, PostError};

use super::{Method, QuotaKind, Quotas};
use crate::config::COPY_CREDENTIALS;

// DingTalk never says how long to wait. Its limits are by the second, or else by the minute.
const SHORT_PAUSE: Duration = Duration::from_secs(1);
pub const LONG_PAUSE: Duration = Duration::from_secs(10);

/// The code of every refusal that asks for a new access token.
pub const STALE_TOKEN: &str = "InvalidAuthentication";

/// Returns None for a success. `api.dingtalk.com` reports an error with a status and a `code`, and
/// `oapi.dingtalk.com` with 200 and an `errcode`.
pub fn classify(
    quotas: &Quotas,
    method: Method,
    status: StatusCode,
    body: &Value,
) -> Option<ApiError> {
    if let Some(errcode) = body["errcode"].as_i64().filter(|code| *code != 0) {
        return Some(from_errcode(quotas, method, errcode));
    }
    let (path, is_post) = (method.path(), method.posts_message());
    let unconfirmed =
        |doubt| ApiError::Unconfirmed(doubt, format!("{path} gave an unreadable {status}"));
    Some(match (body["code"].as_str(), status) {
        _ if status.is_success() && body.is_object() => return None,
        (Some(code), _) => from_code(quotas, method, status, code),
        (None, StatusCode::UNAUTHORIZED) => from_code(quotas, method, status, ""),
        (None, StatusCode::TOO_MANY_REQUESTS) => ApiError::Throttled(LONG_PAUSE),
        (None, _) if is_post && status.is_success() => unconfirmed(Doubt::Unreadable),
        (None, StatusCode::GATEWAY_TIMEOUT) if is_post => unconfirmed(Doubt::NoResponse),
        // A proxy's page, or the one that a blocked address gets.
        (None, _) => ApiError::Transient(format!("{path} answered {status}")),
    })
}

/// The error for a call with no complete response. A sent message cannot be looked up afterwards,
/// so its post counts as unconfirmed.
pub fn no_response(method: Method, error: reqwest::Error) -> ApiError {
    let went_out = method.posts_message() && !error.is_connect();
    let host = error.url().and_then(|url| url.host_str()).unwrap_or("DingTalk").to_owned();
    let message = format!("no answer from {host}: {}", request_cause(error));
    if went_out { ApiError::unconfirmed(message) } else { ApiError::Transient(message) }
}

/// The error for something that DingTalk will never do, and has no code for.
pub fn impossible(cause: Cause, why: &str) -> ApiError {
    ApiError::invalid(cause, format!("DingTalk refused it ({why})"))
}

fn from_errcode(quotas: &Quotas, method: Method, code: i64) -> ApiError {
    let as_code = |code| from_code(quotas, method, StatusCode::FORBIDDEN, code);
    match code {
        40014 | 42001 => refused(STALE_TOKEN),
        90020 if method == Method::WEBHOOK => quotas.record_spent(QuotaKind::Messages),
        90020 => quotas.record_spent(QuotaKind::Calls),
        -1 => ApiError::Transient("DingTalk is busy".into()),
        60011 => as_code("AccessTokenPermissionDenied"),
        60020 => as_code("IpNotInWhiteList"),
        90002 | 90018 => ApiError::Throttled(SHORT_PAUSE),
        code => refused(&code.to_string()),
    }
}

fn from_code(quotas: &Quotas, method: Method, status: StatusCode, code: &str) -> ApiError {
    let is_sign_in = matches!(method, Method::TOKEN | Method::OPEN_CONNECTION);
    let is_unauthorized = status == StatusCode::UNAUTHORIZED;
    let code = Failure::sanitize_code(code);
    let transient = ApiError::Transient(format!("{} answered {status} ({code})", method.path()));
    match code.strip_prefix("Forbidden.AccessDenied.").unwrap_or(&code) {
        "QpsLimitForAppkeyAndApi" | "QpsLimitForApi" => ApiError::Throttled(SHORT_PAUSE),
        "send.too.fast" | "send.byToken.tooFast" | "too.many.group" | "too.many.people" => {
            ApiError::Throttled(LONG_PAUSE)
        }
        "ApiCountLimitForOrg" => quotas.record_spent(QuotaKind::Calls),
        "AccessTokenPermissionDenied" => ApiError::Denied(format!(
            "the DingTalk app lacks the permission {}; grant it under Permissions (权限管理) at \
             https://open-dev.dingtalk.com",
            method.permission()
        )),
        "IpNotInWhiteList" => ApiError::Denied(
            "DingTalk refuses calls from this server's address; add it to the app's outbound IP \
             list under Security (安全设置) at https://open-dev.dingtalk.com"
                .into(),
        ),
        _ if status == StatusCode::TOO_MANY_REQUESTS => ApiError::Throttled(LONG_PAUSE),
        _ if !status.is_client_error() => transient,
        name if is_sign_in && (name == "invalidClientIdOrSecret" || is_unauthorized) => {
            ApiError::Denied(format!(
                "DingTalk does not accept dingtalk.client_id and dingtalk.client_secret; \
                 {COPY_CREDENTIALS}"
            ))
        }
        // A failed sign-in is no message's fault, so it must not fail a message permanently.
        _ if is_sign_in => transient,
        name if name == STALE_TOKEN || is_unauthorized => refused(STALE_TOKEN),
        _ => refused(&code),
    }
}

fn refused(code: &str) -> ApiError {
    let cause = match code {
        "invalid.openConversationId" => Cause::NotInRoom,
        "group.disbanded" | "invalidParameter.robotCode.downloadCode" => Cause::Gone,
        "460101"
        | "contain.notAllowed.text"
        | "contain.unsafe.url"
        | "invalidParameter.msgParam.tooLong"
        | "param.contentUnsafe" => Cause::ContentRefused,
        _ => Cause::Other,
    };
    ApiError::Refused(Failure::new(cause, format!("DingTalk refused it ({code})")).with_code(code))
}
