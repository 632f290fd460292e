//! Runs untrusted code away from the host.
//!
//! - [`Sandbox`] runs a command with nothing but the files it is given, locally with bubblewrap or
//!   on an OpenSandbox server. It never runs such a command on the host.
//! - [`ReaderSandbox`] confines a document reader, and [`ServerSandbox`] an MCP server.
//!
//! A local sandbox starts this program again as `sandbox-stage STAGE`, which must call
//! [`Stage::run`]. This crate knows nothing of sessions, people or the store.

#[cfg_attr(not(target_os = "linux"), path = "unsupported.rs")]
mod bubblewrap;
mod changes;
mod config;
mod exit;
mod opensandbox;

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use teamhand_text::one_line;
use tokio::{sync::Semaphore, time::Instant};

use self::{bubblewrap::Bubblewrap, config::Limits, opensandbox::OpenSandbox};
pub use self::{
    bubblewrap::{ReaderSandbox, ServerSandbox, confine_reader},
    changes::SaveRules,
    config::SandboxConfig,
    exit::JobError,
};

const WORKSPACE: &str = "/workspace";
const SKILLS: &str = "/skills";
/// The part of a tool call's time that is kept for stopping the command and fetching its files.
const CLEANUP_TIME: Duration = Duration::from_secs(10);

/// What the sandboxes need to know of the program's settings.
pub struct Setup<'a> {
    pub config: &'a SandboxConfig,
    /// Where relative paths start, and where `.env` is.
    pub base_dir: &'a Path,
    /// The configuration file, which every sandbox hides, as it does `.env` and `data_dir`.
    pub config_file: Option<&'a Path>,
    pub data_dir: PathBuf,
    /// How long a caller waits for [`Sandbox::run`].
    pub call_timeout: Duration,
    pub save_rules: SaveRules,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct File {
    pub path: String,
    pub content: Vec<u8>,
}

/// A command and its files. Paths are absolute, as the command sees them.
#[derive(Default)]
pub struct Job {
    pub command: Vec<String>,
    pub workspace: Vec<File>,
    pub skills: Vec<File>,
    /// Cuts the command off from every host, even those in `allow_hosts`.
    pub is_offline: bool,
}

/// What a command printed, and how it changed its workspace.
pub struct JobOutput {
    pub succeeded: bool,
    /// Standard output and standard error together.
    pub output: String,
    /// Sentences on the exit code, the limit that stopped it, and what was not saved.
    pub notes: Vec<String>,
    /// The files that are new or changed.
    pub written: Vec<File>,
    pub deleted: Vec<String>,
}

/// Runs commands, a limited number at a time.
pub struct Sandbox {
    backend: Backend,
    limits: Limits,
    save_rules: SaveRules,
    has_network: bool,
    slots: Semaphore,
    /// The limit for waiting for a slot and running, together.
    timeout: Duration,
}

enum Backend {
    Bubblewrap(Bubblewrap),
    OpenSandbox(OpenSandbox),
}

impl Sandbox {
    /// Sets up the configured back end. None if the sandbox is switched off. The error says why it
    /// is not usable, and the remedy.
    pub async fn detect(setup: Setup<'_>) -> Result<Option<Self>, String> {
        let config = setup.config;
        if !config.enabled {
            return Ok(None);
        }
        let backend = match &config.opensandbox {
            Some(server) => {
                Backend::OpenSandbox(OpenSandbox::detect(server, &config.allow_hosts).await?)
            }
            None => Backend::Bubblewrap(Bubblewrap::detect(&setup).await?),
        };
        Ok(Some(Self {
            backend,
            limits: config.limits(),
            has_network: !config.allow_hosts.is_empty(),
            slots: Semaphore::new(config.at_once.get().into()),
            save_rules: setup.save_rules,
            timeout: setup.call_timeout.saturating_sub(CLEANUP_TIME).max(setup.call_timeout / 2),
        }))
    }

    pub fn has_network(&self) -> bool {
        self.has_network
    }

    /// Runs a job. It is loaded only once it has a slot, so that the queue holds no files. Dropping
    /// the future ends the command and all that it started.
    pub async fn run(
        &self,
        load: impl Future<Output = Result<Job, String>>,
    ) -> Result<JobOutput, JobError> {
        let deadline = Instant::now() + self.timeout;
        let slot = tokio::time::timeout(self.timeout / 2, self.slots.acquire()).await;
        let Ok(Ok(_slot)) = slot else {
            return Err(JobError::Refused("Every sandbox is busy. Try again later.".into()));
        };
        let job = load.await.map_err(JobError::Refused)?;
        job.check(&self.limits).map_err(JobError::Refused)?;
        let (limits, rules) = (self.limits.until(deadline), self.save_rules);
        match &self.backend {
            Backend::Bubblewrap(backend) => backend.run(job, limits, rules).await,
            Backend::OpenSandbox(backend) => backend.run(job, limits, rules, deadline).await,
        }
    }

    /// Checks the sandbox with an empty command, which `detect` does only for a local back end.
    pub async fn probe(&self) -> Result<(), String> {
        match self.run(async { Ok(Job::empty()) }).await {
            Ok(ran) if ran.succeeded => Ok(()),
            Ok(ran) => Err(ran.diagnostics()),
            Err(failure) => Err(failure.to_string()),
        }
    }
}

impl JobOutput {
    /// The notes and the output on one line, for an error message.
    fn diagnostics(&self) -> String {
        one_line(&format!("{}. {}", self.notes.join(". "), self.output), 300)
    }
}

impl Job {
    fn empty() -> Self {
        Self { command: vec!["true".into()], ..Self::default() }
    }

    fn check(&self, limits: &Limits) -> Result<(), String> {
        if self.command.is_empty() || self.command.iter().any(|word| word.contains('\0')) {
            return Err("The command is empty or holds a NUL character.".into());
        }
        for (folder, files) in [(WORKSPACE, &self.workspace), (SKILLS, &self.skills)] {
            if let Some(file) = files.iter().find(|file| !is_inside(folder, &file.path)) {
                return Err(format!("{:?} is not a path in {folder}.", file.path));
            }
        }
        let size: usize = self.workspace.iter().map(|file| file.content.len()).sum();
        if size as u64 >= limits.disk_bytes {
            let max = limits.disk_bytes >> 20;
            return Err(format!("The workspace does not fit on the sandbox's {max} MiB disk."));
        }
        Ok(())
    }
}

/// Whether `path` is below `folder`, without `.`, `..` or empty names.
fn is_inside(folder: &str, path: &str) -> bool {
    let plain = |name: &str| !matches!(name, "" | "." | "..") && !name.contains('\0');
    let rest = path.strip_prefix(folder).and_then(|rest| rest.strip_prefix('/'));
    rest.is_some_and(|rest| rest.split('/').all(plain))
}

/// The path with which this program starts itself again.
pub fn own_program() -> std::io::Result<PathBuf> {
    // This name still leads to the running program after an upgrade has replaced its file.
    if cfg!(target_os = "linux") { Ok("/proc/self/exe".into()) } else { std::env::current_exe() }
}

/// The parts of a local sandbox that are processes of their own. They need a single thread.
#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Stage {
    Launcher,
    Supervisor,
    Reader,
}
