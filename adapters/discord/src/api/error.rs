//! Why a call failed, sorted by what can be done about it.

use std::{fmt, time::Duration};

use teamhand_protocol::{Cause, Doubt, Failure, PostError, SendError, root_cause};

use crate::config::bad_token;

/// Discord's error codes.
pub mod code {
    pub const UNKNOWN_CHANNEL: u32 = 10003;
    pub const UNKNOWN_MESSAGE: u32 = 10008;
    pub const UNKNOWN_USER: u32 = 10013;
    pub const TOO_LARGE: u32 = 40005;
    pub const ALREADY_ANSWERED: u32 = 40060;
    pub const NO_ACCESS: u32 = 50001;
    pub const EMPTY_MESSAGE: u32 = 50006;
    pub const CANNOT_DM: u32 = 50007;
    pub const NO_PERMISSION: u32 = 50013;
    pub const INVALID_BODY: u32 = 50035;
    pub const THREAD_ARCHIVED: u32 = 50083;
    pub const NO_MUTUAL_SERVER: u32 = 50278;
    pub const CANNOT_REPLY: u32 = 160002;
    pub const THREAD_EXISTS: u32 = 160004;
    pub const THREAD_LOCKED: u32 = 160005;
    pub const BLOCKED_BY_AUTOMOD: u32 = 200000;
}

/// No variant holds message content, an address or a token.
#[derive(Debug)]
pub enum Fault {
    Throttled(Duration),
    /// The call may have taken effect all the same.
    Passing(String),
    /// The request went out, and no readable answer came back.
    Unconfirmed(Doubt, String),
    BadToken,
    Refused {
        code: u32,
        message: String,
    },
    /// The call was not made, and never could be.
    Invalid(Cause, String),
}

impl Fault {
    pub fn is(&self, wanted: u32) -> bool {
        matches!(self, Self::Refused { code, .. } if *code == wanted)
    }

    /// For a look-up that an event waits for. A reply that cannot be parsed would come again, and
    /// hold up the event's channel for ever.
    pub fn final_if_unreadable(self) -> Self {
        match self {
            Self::Unconfirmed(Doubt::Unreadable, cause) => Self::Invalid(Cause::Other, cause),
            other => other,
        }
    }

    pub fn may_pass(&self) -> bool {
        matches!(self, Self::Throttled(_) | Self::Passing(_) | Self::Unconfirmed(..))
    }
}

/// For a look-up where a refusal means that there is nothing for us to see.
pub fn found<T>(outcome: Result<T, Fault>) -> Result<Option<T>, Fault> {
    match outcome {
        Err(Fault::Refused { .. }) => Ok(None),
        outcome => outcome.map(Some),
    }
}

impl From<reqwest::Error> for Fault {
    fn from(error: reqwest::Error) -> Self {
        let kind = if error.is_connect() { Self::Passing } else { Self::unconfirmed };
        // An address can hold an interaction's token or a file's signature.
        let cause = root_cause(&error.without_url());
        kind(format!("cannot reach Discord: {cause}"))
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Throttled(wait) => write!(f, "Discord asked to wait {} s", wait.as_secs() + 1),
            Self::Passing(cause) | Self::Unconfirmed(_, cause) | Self::Invalid(_, cause) => {
                f.write_str(cause)
            }
            Self::BadToken => bad_token("was rejected by Discord").fmt(f),
            Self::Refused { code, message } => {
                let remedy = match *code {
                    code::NO_ACCESS | code::NO_PERMISSION | code::CANNOT_REPLY => {
                        "; check the bot's permissions in that server and channel"
                    }
                    code::CANNOT_DM | code::NO_MUTUAL_SERVER => {
                        "; the person must allow direct messages from the server's members"
                    }
                    _ => "",
                };
                write!(f, "Discord refused: {message} ({code}){remedy}")
            }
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

impl From<Fault> for SendError {
    fn from(fault: Fault) -> Self {
        match fault {
            Fault::Throttled(wait) => Self::Throttled(wait),
            // The message goes out once the token is mended.
            Fault::Passing(_) | Fault::Unconfirmed(..) | Fault::BadToken => {
                Self::Passing(fault.to_string())
            }
            Fault::Refused { code, .. } => {
                Self::Permanent(Failure::new(cause_of(code), fault).with_code(code))
            }
            Fault::Invalid(cause, detail) => Self::Permanent(Failure::new(cause, detail)),
        }
    }
}

fn cause_of(code: u32) -> Cause {
    match code {
        code::NO_ACCESS => Cause::NotInRoom,
        code::NO_PERMISSION | code::CANNOT_REPLY | code::THREAD_LOCKED => Cause::NoPermission,
        code::CANNOT_DM | code::NO_MUTUAL_SERVER => Cause::DmsClosed,
        code::UNKNOWN_USER => Cause::NoAccount,
        code::UNKNOWN_CHANNEL | code::UNKNOWN_MESSAGE | code::THREAD_ARCHIVED => Cause::Gone,
        code::TOO_LARGE | code::EMPTY_MESSAGE | code::INVALID_BODY | code::BLOCKED_BY_AUTOMOD => {
            Cause::ContentRefused
        }
        _ => Cause::Other,
    }
}
