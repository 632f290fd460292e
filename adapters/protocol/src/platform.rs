//! The names of platforms, and what a chat service's crate provides besides its [`Adapter`].

use std::{cmp::Ordering, fmt, sync::OnceLock};

use serde::{Deserialize, de::DeserializeOwned};
use serde_with::SerializeDisplay;
use tinystr::TinyAsciiStr;

use crate::{Adapter, Misconfigured, Route};

static CHAT_SERVICES: OnceLock<Vec<Platform>> = OnceLock::new();

/// Where people write from. It is stored and configured by its name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, SerializeDisplay, Deserialize)]
#[serde(try_from = "String")]
pub enum Platform {
    /// A chat service, which has an adapter crate and a section in the configuration.
    Chat(TinyAsciiStr<15>),
    Terminal,
    /// The web console. Conversations happen in it, but its users belong to other platforms.
    Web,
}

impl Platform {
    /// Names a chat service, in a constant.
    pub const fn chat(name: &str) -> Self {
        match TinyAsciiStr::try_from_str(name) {
            Ok(name) => Self::Chat(name),
            Err(_) => panic!("a platform's name has at most 15 ASCII characters"),
        }
    }

    /// Sets the chat services that the program has, once. Until then every name counts as one.
    pub fn set_chat_services(services: Vec<Self>) {
        CHAT_SERVICES.set(services).ok();
    }

    pub fn chat_services() -> &'static [Self] {
        CHAT_SERVICES.get().map_or(&[], Vec::as_slice)
    }

    /// The platform of this name, if people can have accounts on it.
    pub fn with_accounts(name: &str) -> Option<Self> {
        let platform = Self::try_from(name.to_owned()).ok().filter(|it| *it != Self::Web)?;
        let is_known = CHAT_SERVICES.get().is_none_or(|services| services.contains(&platform));
        (is_known || platform == Self::Terminal).then_some(platform)
    }

    pub fn as_str(&self) -> &str {
        match self {
            Self::Chat(name) => name,
            Self::Terminal => "terminal",
            Self::Web => "web",
        }
    }

    pub fn route(self) -> Route {
        Route::new(self.as_str())
    }

    /// Sorts the chat services first, as they are listed. Stored lists of people have this order.
    fn sort_key(&self) -> (usize, &str) {
        let position = Self::chat_services().iter().position(|service| service == self);
        (position.unwrap_or(usize::MAX), self.as_str())
    }
}

impl Ord for Platform {
    fn cmp(&self, other: &Self) -> Ordering {
        self.sort_key().cmp(&other.sort_key())
    }
}

impl PartialOrd for Platform {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl fmt::Display for Platform {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

impl TryFrom<String> for Platform {
    type Error = tinystr::ParseError;

    fn try_from(name: String) -> Result<Self, Self::Error> {
        match name.as_str() {
            "terminal" => Ok(Self::Terminal),
            "web" => Ok(Self::Web),
            name => name.parse().map(Self::Chat),
        }
    }
}

/// The adapter of a chat service, with what it takes to configure it.
pub trait ChatService: Adapter + Sized {
    const PLATFORM: Platform;
    /// What `teamhand init` asks for, to fill in the service's section.
    const QUESTIONS: &[SetupQuestion];
    /// The service's section of the configuration.
    type Config: DeserializeOwned;

    /// Validates the configuration. It makes no call to the service.
    fn new(config: Self::Config) -> Result<Self, Misconfigured>;

    /// The instructions for creating the app, given a secret once one has been typed.
    fn setup_steps(secret: Option<&str>) -> String;
}

pub enum SetupQuestion {
    /// A secret for `key`, which is kept in the environment variable `variable`.
    Secret { label: &'static str, key: &'static str, variable: &'static str },
    /// A list for `key`. `parse` reads the answer, or says what is wrong with it.
    List { label: &'static str, key: &'static str, parse: fn(&str) -> Result<Vec<String>, String> },
}
