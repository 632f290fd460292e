//! Stands in for the reader and server sandboxes on systems other than Linux, which have none.

use tokio::process::Command;

use crate::Setup;

pub enum ReaderSandbox {}

impl ReaderSandbox {
    pub fn new(_: &Setup) -> Option<Self> {
        None
    }

    pub fn command(&self, _: &[&str], _: &[(&str, &str)]) -> std::io::Result<Command> {
        match *self {}
    }
}

pub fn confine_reader(_: std::time::Duration) -> std::io::Result<()> {
    Ok(())
}

pub struct ServerSandbox;

impl ServerSandbox {
    pub fn new(_: &Setup) -> Self {
        Self
    }

    pub async fn command(&self) -> Option<Command> {
        None
    }
}
