//! The test rig: fake chat platforms, a scripted model, fake MCP servers, and real databases and
//! bot processes. Most tests start from a `World`, which puts these together.

pub mod bot;
pub mod breakpoint;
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
pub mod rooms;
pub mod shop;
pub mod slack;
pub mod unreliable;
mod watched;
mod world;

use std::time::Duration;

pub(crate) use self::world::on_both_stores;
pub use self::{database::Engine, programs::installed, world::World};

/// How long a test waits for an event before it fails. It is generous, and no test measures time by
/// it.
pub const WAIT_TIMEOUT: Duration = Duration::from_secs(90);

/// Awaits the event, and panics with `what` after `WAIT_TIMEOUT`.
pub async fn wait_or_panic<T>(what: &str, event: impl Future<Output = T>) -> T {
    tokio::time::timeout(WAIT_TIMEOUT, event)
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
