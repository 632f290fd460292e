//! The `[sandbox]` section of the configuration, which `docs/sandbox.md` describes.

use std::{
    num::{NonZeroU16, NonZeroU32},
    path::PathBuf,
};

use secrecy::SecretString;
use serde::{Deserialize, Serialize};
use teamhand_net::Hosts;
use tokio::time::Instant;
use url::Url;

#[derive(Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct SandboxConfig {
    pub(crate) enabled: bool,
    seconds: NonZeroU32,
    memory_mb: NonZeroU32,
    disk_mb: NonZeroU32,
    saved_mb: NonZeroU16,
    output_kb: NonZeroU16,
    processes: NonZeroU16,
    pub(crate) at_once: NonZeroU16,
    pub(crate) allow_hosts: Hosts,
    pub(crate) read_only: Vec<PathBuf>,
    /// The user that commands run as when Teamhand is root.
    pub(crate) user_id: NonZeroU32,
    pub(crate) opensandbox: Option<OpenSandboxConfig>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct OpenSandboxConfig {
    pub url: Url,
    pub api_key: Option<SecretString>,
    #[serde(default = "default_image")]
    pub image: String,
}

fn default_image() -> String {
    "python:3.13-slim".into()
}

impl Default for SandboxConfig {
    fn default() -> Self {
        Self {
            enabled: true,
            seconds: const { NonZeroU32::new(90).unwrap() },
            memory_mb: const { NonZeroU32::new(1024).unwrap() },
            disk_mb: const { NonZeroU32::new(512).unwrap() },
            saved_mb: const { NonZeroU16::new(100).unwrap() },
            output_kb: const { NonZeroU16::new(1024).unwrap() },
            processes: const { NonZeroU16::new(128).unwrap() },
            at_once: const { NonZeroU16::new(4).unwrap() },
            allow_hosts: Hosts::default(),
            read_only: Vec::new(),
            // Not `nobody`: services run as that user, and could look into the sandbox.
            user_id: const { NonZeroU32::new(65533).unwrap() },
            opensandbox: None,
        }
    }
}

/// What one command may use.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Limits {
    pub seconds: u64,
    pub memory_bytes: u64,
    pub disk_bytes: u64,
    pub saved_bytes: u64,
    pub output_bytes: usize,
    pub processes: u64,
}

impl Limits {
    /// Shortens the time limit so that it ends by `deadline`.
    pub fn until(self, deadline: Instant) -> Self {
        let left = deadline.saturating_duration_since(Instant::now()).as_secs_f64().round() as u64;
        Self { seconds: self.seconds.min(left.max(1)), ..self }
    }
}

impl SandboxConfig {
    /// Whether commands run on an OpenSandbox server.
    pub fn is_remote(&self) -> bool {
        self.opensandbox.is_some()
    }

    pub(crate) fn limits(&self) -> Limits {
        Limits {
            seconds: self.seconds.get().into(),
            memory_bytes: u64::from(self.memory_mb.get()) << 20,
            disk_bytes: u64::from(self.disk_mb.get()) << 20,
            saved_bytes: u64::from(self.saved_mb.get()) << 20,
            output_bytes: usize::from(self.output_kb.get()) << 10,
            processes: self.processes.get().into(),
        }
    }
}
