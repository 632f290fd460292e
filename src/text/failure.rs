//! Explains why a platform refused a request, in the language of the chat.

use rust_i18n::t;
use teamhand_protocol::{Cause, Failure};

/// The cause and its remedy. It includes the platform's error code, but none of its text.
pub fn explain(failure: &Failure) -> String {
    let words = match failure.cause {
        Cause::NotInRoom => t!("cause.not_in_room"),
        Cause::NoPermission => t!("cause.no_permission"),
        Cause::DmsClosed => t!("cause.dms_closed"),
        Cause::NoAccount => t!("cause.no_account"),
        Cause::Outsider => t!("cause.outsider"),
        Cause::QuotaSpent => t!("cause.quota_spent"),
        Cause::Gone => t!("cause.gone"),
        Cause::ContentRefused => t!("cause.content_refused"),
        Cause::ForeignHost => t!("cause.kept_elsewhere"),
        Cause::Unreachable => t!("cause.unreachable"),
        Cause::Other => t!("cause.other"),
    };
    match failure.code() {
        Some(code) => t!("cause.with_code", words = words, code = code).into(),
        None => words.into(),
    }
}
