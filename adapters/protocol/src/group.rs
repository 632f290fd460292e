//! The groups that a platform's own directory keeps: Slack's user groups, Discord's roles and
//! DingTalk's departments.

use std::{fmt, str::FromStr};

use serde::Deserialize;
use serde_with::SerializeDisplay;

use crate::{PersonId, Platform};

/// Written `<platform>:<kind>/<id>`, as in `slack:group/S0FINANCE`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, SerializeDisplay, Deserialize)]
#[serde(try_from = "String")]
pub struct DirectoryGroup {
    pub platform: Platform,
    /// With its kind in front.
    pub id: String,
}

/// How old an answer of the directory may be.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Freshness {
    /// For a click that uses a right.
    Now,
    WithinAMinute,
}

impl fmt::Display for DirectoryGroup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.platform, self.id)
    }
}

impl FromStr for DirectoryGroup {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let PersonId { platform, user } = text.parse()?;
        match user.as_str().split_once('/') {
            Some(("group" | "role" | "department", _)) => {
                Ok(Self { platform, id: user.to_string() })
            }
            _ => Err(format!("`{text}` is not a group")),
        }
    }
}

impl TryFrom<String> for DirectoryGroup {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}
