//! What the conversations are played on.

pub mod bot;
pub mod busy;
pub mod chat;
#[cfg(target_os = "linux")]
pub mod clock;
mod database;
pub mod dingtalk;
pub mod discord;
#[cfg(target_os = "linux")]
mod disk;
pub mod embedder;
pub mod model;
pub mod office;
#[cfg(target_os = "linux")]
pub mod opensandbox;
pub mod platforms;
pub mod postgres;
mod programs;
pub mod redis;
pub mod shop;
pub mod slack;
mod watched;
mod world;

use std::time::Duration;

pub(crate) use self::world::on_both_stores;
pub use self::{database::Engine, programs::installed, world::World};

/// How long a test waits for an event before it calls it missing. It never times anything.
pub const PATIENCE: Duration = Duration::from_secs(90);

pub async fn within_patience<T>(what: &str, event: impl Future<Output = T>) -> T {
    tokio::time::timeout(PATIENCE, event)
        .await
        .unwrap_or_else(|_| panic!("gave up waiting for {what}"))
}

/// The program under test: the one that cargo built, unless `TEAMHAND_BIN` names another.
pub fn binary() -> String {
    std::env::var("TEAMHAND_BIN").unwrap_or_else(|_| env!("CARGO_BIN_EXE_teamhand").into())
}

pub fn required_variable(name: &str) -> String {
    std::env::var(name)
        .unwrap_or_else(|_| panic!("{name} is not set; run the tests with scripts/test"))
}

/// Asserts that a text holds each of the parts.
macro_rules! assert_has {
    ($text:expr, $($part:expr),+ $(,)?) => {{
        let text = $text.to_string();
        $(assert!(text.contains($part), "{:?} is missing from:\n{text}", $part);)+
    }};
}
pub(crate) use assert_has;
