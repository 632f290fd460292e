//! Why a call failed, whether trying again can help, and what the operator can do about it.
//!
//! slack-morphism's errors print whole response bodies, which hold messages, so none is shown.

use std::{error::Error, time::Duration};

use hyper_util::client::legacy;
use reqwest::StatusCode;
use serde::Deserialize;
use slack_morphism::errors::SlackClientError;
use teamhand_protocol::{Cause, Doubt, Failure, Misconfigured, PostError, SendError, root_cause};

use super::Method;
use crate::config::Token;

#[derive(Debug)]
pub enum Fault {
    Throttled(Duration),
    /// No connection, or an error status. The call may have taken effect all the same.
    Unanswered(String),
    /// The request went out, and no readable answer came back.
    Unconfirmed(Doubt, String),
    Refused(Refusal),
    Misconfigured(String),
}

/// An answer with `ok: false`.
#[derive(Debug)]
pub struct Refusal {
    method: Method,
    code: String,
    needed_scope: Option<String>,
}

impl Fault {
    pub(super) fn of(error: SlackClientError, method: Method, host: &str) -> Self {
        let throttled = |wait: Option<Duration>| {
            let wait = wait.unwrap_or(Duration::from_secs(5));
            Self::Throttled(wait.clamp(Duration::from_secs(1), Duration::from_secs(3_600)))
        };
        let doubt = doubt_of(&error);
        let cause = match error {
            SlackClientError::RateLimitError(error) => return throttled(error.retry_after),
            SlackClientError::ApiError(error) => {
                if matches!(error.code.as_str(), "ratelimited" | "rate_limited") {
                    return throttled(None);
                }
                #[derive(Deserialize)]
                struct Details {
                    needed: String,
                }
                let body = error.http_response_body.unwrap_or_default();
                let needed_scope = serde_json::from_str::<Details>(&body).ok().map(|it| it.needed);
                return Self::Refused(Refusal { method, code: error.code, needed_scope });
            }
            SlackClientError::HttpError(error) => format!("HTTP {}", error.status_code),
            SlackClientError::HttpProtocolError(error) => why_it_broke(error.cause.as_deref()),
            SlackClientError::SystemError(error) => why_it_broke(error.cause.as_deref()),
            SlackClientError::ProtocolError(_)
            | SlackClientError::EndOfStream(_)
            | SlackClientError::SocketModeProtocolError(_) => "the answer is not Slack's".into(),
        };
        let explanation = cannot_reach(method.name(), host, &cause);
        match doubt {
            Some(doubt) => Self::Unconfirmed(doubt, explanation),
            None => Self::Unanswered(explanation),
        }
    }

    pub(super) fn timed_out(method: Method, host: &str) -> Self {
        Self::unconfirmed(cannot_reach(method.name(), host, "timed out"))
    }

    pub fn unanswered(what: &str, host: &str, cause: &str) -> Self {
        Self::Unanswered(cannot_reach(what, host, cause))
    }

    pub fn code(&self) -> Option<&str> {
        match self {
            Self::Refused(refusal) => Some(&refusal.code),
            Self::Throttled(_)
            | Self::Unanswered(_)
            | Self::Unconfirmed(..)
            | Self::Misconfigured(_) => None,
        }
    }

    pub fn is(&self, codes: &[&str]) -> bool {
        self.code().is_some_and(|code| codes.contains(&code))
    }

    /// Whether the call may have taken effect all the same.
    pub fn is_doubtful(&self) -> bool {
        !self.is_permanent() && !matches!(self, Self::Throttled(_))
    }

    /// Whether Slack will never take this call, even once the token is mended.
    pub fn is_final(&self) -> bool {
        self.is_permanent() && !matches!(self, Self::Refused(refusal) if refusal.rejects_token())
    }

    pub fn is_permanent(&self) -> bool {
        match self {
            Self::Throttled(_) | Self::Unanswered(_) | Self::Unconfirmed(..) => false,
            Self::Refused(refusal) => !refusal.may_pass(),
            Self::Misconfigured(_) => true,
        }
    }
}

fn cannot_reach(what: &str, host: &str, cause: &str) -> String {
    format!("cannot reach Slack at {host} ({what}: {cause}); check the network and slack.api_url")
}

fn doubt_of(error: &SlackClientError) -> Option<Doubt> {
    let cause = match error {
        SlackClientError::HttpError(error) if error.status_code.is_success() => {
            return Some(Doubt::Unreadable);
        }
        SlackClientError::HttpError(error) => {
            let body = error.http_response_body.as_deref().unwrap_or_default();
            let is_from_slack =
                serde_json::from_str::<serde_json::Value>(body).is_ok_and(|it| it["ok"] == false);
            let timed_out = error.status_code == StatusCode::GATEWAY_TIMEOUT && !is_from_slack;
            return timed_out.then_some(Doubt::NoResponse);
        }
        // Only the body of a success is parsed.
        SlackClientError::ProtocolError(_) => return Some(Doubt::Unreadable),
        SlackClientError::HttpProtocolError(error) => error.cause.as_deref(),
        SlackClientError::SystemError(error) => error.cause.as_deref(),
        _ => None,
    };
    let never_connected =
        cause.and_then(|cause| cause.downcast_ref()).is_some_and(legacy::Error::is_connect);
    (!never_connected).then_some(Doubt::NoResponse)
}

/// Without the address, which can grant access to a file.
pub(super) fn cause_of(error: reqwest::Error) -> String {
    root_cause(&error.without_url())
}

fn why_it_broke(error: Option<&(dyn Error + Send + Sync + 'static)>) -> String {
    match error {
        Some(error) => root_cause(error),
        None => "the connection broke".into(),
    }
}

impl Refusal {
    fn may_pass(&self) -> bool {
        matches!(
            self.code.as_str(),
            "external_channel_migrating"
                | "fatal_error"
                | "internal_error"
                | "org_login_required"
                | "request_timeout"
                | "service_unavailable"
                | "team_added_to_org"
                | "update_failed"
        )
    }

    /// Whether every other call with this token will fail too.
    pub(super) fn rejects_token(&self) -> bool {
        matches!(
            self.code.as_str(),
            "account_inactive"
                | "invalid_auth"
                | "not_allowed_token_type"
                | "not_authed"
                | "token_expired"
                | "token_revoked"
        )
    }

    fn cause(&self) -> Cause {
        match self.code.as_str() {
            "channel_not_found" | "not_in_channel" => Cause::NotInRoom,
            "access_denied"
            | "accesslimited"
            | "cannot_reply_to_message"
            | "missing_scope"
            | "not_visible" => Cause::NoPermission,
            code if code.starts_with("restricted_action") || code.starts_with("file_upload") => {
                Cause::NoPermission
            }
            "messages_tab_disabled" => Cause::DmsClosed,
            "user_disabled" | "user_not_found" | "user_not_visible" => Cause::NoAccount,
            "storage_limit_reached" => Cause::QuotaSpent,
            "file_deleted" | "file_not_found" | "is_archived" => Cause::Gone,
            "invalid_blocks" | "msg_blocks_too_long" | "msg_too_long" => Cause::ContentRefused,
            _ => Cause::Other,
        }
    }

    pub(super) fn explain(&self) -> String {
        let Self { method, code, needed_scope } = self;
        let (token, method) = (method.token(), method.name());
        if self.rejects_token() || token == Token::App && code == "missing_scope" {
            return format!("Slack rejects {} ({code}); {}", token.key(), token.remedy());
        }
        let remedy = match code.as_str() {
            _ if self.may_pass() => "the fault is on Slack's side and should pass",
            "missing_scope" => {
                return lacking(needed_scope.as_deref().unwrap_or(&format!("for {method}")));
            }
            "channel_not_found" | "not_in_channel" => "invite the bot to the channel with /invite",
            "storage_limit_reached" => "free some of the workspace's file storage",
            code if code.starts_with("file_upload") => "ask a Slack admin to allow such uploads",
            "is_archived" => "unarchive the channel",
            "messages_tab_disabled" => {
                "turn on the Messages tab under App Home in the app's settings"
            }
            "user_disabled" | "user_not_found" | "user_not_visible" => {
                "check that the person has an active account in this workspace"
            }
            "accesslimited" => "ask a Slack admin to allow this server's network address",
            code if code.starts_with("restricted_action") => {
                "ask a Slack admin to let the app post there"
            }
            _ => &format!(
                "the code is explained at https://docs.slack.dev/reference/methods/{method}"
            ),
        };
        format!("Slack refused {method} with {} ({code}); {remedy}", token.key())
    }
}

/// The message for bot scopes that were not granted.
pub fn lacking(scopes: &str) -> String {
    format!(
        "{} lacks the scope {scopes} (missing_scope); give the app the scopes in \
         config/slack-manifest.yaml at https://api.slack.com/apps and reinstall it",
        Token::Bot.key()
    )
}

impl From<Misconfigured> for Fault {
    fn from(Misconfigured(message): Misconfigured) -> Self {
        Self::Misconfigured(message)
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

impl From<Fault> for SendError {
    fn from(fault: Fault) -> Self {
        match fault {
            Fault::Throttled(wait) => Self::Throttled(wait),
            Fault::Unanswered(message) | Fault::Unconfirmed(_, message) => Self::Passing(message),
            // A message that only the token keeps from being sent goes out once that is mended.
            Fault::Refused(refusal) if refusal.may_pass() || refusal.rejects_token() => {
                Self::Passing(refusal.explain())
            }
            Fault::Refused(refusal) => Self::Permanent(
                Failure::new(refusal.cause(), refusal.explain()).with_code(refusal.code),
            ),
            Fault::Misconfigured(message) => Self::Permanent(Failure::new(Cause::Other, message)),
        }
    }
}
