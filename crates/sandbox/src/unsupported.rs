//! Stands in for the bubblewrap back end on systems other than Linux, which have none.

use tokio::process::Command;

use crate::{Job, JobError, JobOutput, SaveRules, Setup, Stage, config::Limits};

pub enum Bubblewrap {}

impl Bubblewrap {
    pub async fn detect(_: &Setup<'_>) -> Result<Self, String> {
        Err("bubblewrap needs Linux. Name a server in [sandbox.opensandbox].".into())
    }

    pub async fn run(&self, _: Job, _: Limits, _: SaveRules) -> Result<JobOutput, JobError> {
        match *self {}
    }
}

impl Stage {
    pub fn run(self) -> anyhow::Result<()> {
        anyhow::bail!("bubblewrap needs Linux")
    }
}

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
