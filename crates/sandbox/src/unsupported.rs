//! The sandboxes for readers and servers on systems without bubblewrap, where there are none.

use tokio::process::Command;

use crate::config::Settings;

pub enum ReaderSandbox {}

impl ReaderSandbox {
    pub fn new(_: &Settings) -> Option<Self> {
        None
    }

    pub fn command(&self, _: &[&str], _: &[(&str, &str)]) -> std::io::Result<Command> {
        match *self {}
    }
}

pub struct ServerSandbox;

impl ServerSandbox {
    pub fn new(_: &Settings) -> Self {
        Self
    }

    pub async fn command(&self) -> Option<Command> {
        None
    }
}
