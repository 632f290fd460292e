//! Runs a command in a place that holds nothing but the files it is given.
//! It knows nothing of people or rooms, and never runs such a command on the host. It also has the
//! sandboxes for document readers and MCP servers.

#[cfg(target_os = "linux")]
mod bubblewrap;
mod config;
mod ending;
mod harvest;
mod opensandbox;
#[cfg(not(target_os = "linux"))]
mod unsupported;

use std::time::Duration;

use tokio::{sync::Semaphore, time::Instant};

#[cfg(target_os = "linux")]
pub use self::bubblewrap::{ReaderSandbox, ServerSandbox, restrict_system_calls};
#[cfg(not(target_os = "linux"))]
pub use self::unsupported::{ReaderSandbox, ServerSandbox};
use self::{config::Limits, opensandbox::OpenSandbox};
pub use self::{config::SandboxConfig, ending::Failure};
use crate::{config::Settings, store::File};

const WORKSPACE: &str = "/workspace";
const SKILLS: &str = "/skills";
/// Kept back from a tool call's time, for stopping the command and fetching its files.
const TIME_TO_FINISH: Duration = Duration::from_secs(10);

/// Paths are absolute, as the command sees them.
pub struct Job {
    pub command: Vec<String>,
    pub workspace: Vec<File>,
    pub skills: Vec<File>,
    /// It reaches no host, not even the listed ones.
    pub is_offline: bool,
}

pub struct Ran {
    pub succeeded: bool,
    /// Standard output and standard error together.
    pub output: String,
    /// The exit code, the limit that stopped it, and what was not saved.
    pub notes: Vec<String>,
    /// New or changed.
    pub written: Vec<File>,
    pub deleted: Vec<String>,
}

pub struct Sandbox {
    backend: Backend,
    limits: Limits,
    has_network: bool,
    places: Semaphore,
    /// For waiting and running together.
    time: Duration,
}

enum Backend {
    #[cfg(target_os = "linux")]
    Bubblewrap(bubblewrap::Bubblewrap),
    OpenSandbox(OpenSandbox),
}

impl Sandbox {
    /// None if it is switched off. The error says why it is not usable, and the remedy.
    pub async fn detect(settings: &Settings) -> Result<Option<Self>, String> {
        let config = &settings.config.sandbox;
        if !config.enabled {
            return Ok(None);
        }
        let backend = match &config.opensandbox {
            Some(server) => {
                Backend::OpenSandbox(OpenSandbox::detect(server, &config.allow_hosts).await?)
            }
            None => Backend::local(settings).await?,
        };
        let call = Duration::from_secs(settings.config.limits.seconds_per_tool_call.get().into());
        Ok(Some(Self {
            backend,
            limits: config.limits(),
            has_network: !config.allow_hosts.is_empty(),
            places: Semaphore::new(config.at_once.get().into()),
            time: call.saturating_sub(TIME_TO_FINISH).max(call / 2),
        }))
    }

    pub fn has_network(&self) -> bool {
        self.has_network
    }

    /// The job is loaded only once it has a place, so that a queue holds no files. Dropping the
    /// future ends the command and all that it started.
    pub async fn run(
        &self,
        load: impl Future<Output = Result<Job, String>>,
    ) -> Result<Ran, Failure> {
        let deadline = Instant::now() + self.time;
        let Ok(Ok(_place)) = tokio::time::timeout(self.time / 2, self.places.acquire()).await
        else {
            return Err(Failure::Refused("Every sandbox is busy. Try again later.".into()));
        };
        let job = load.await.map_err(Failure::Refused)?;
        job.check(&self.limits).map_err(Failure::Refused)?;
        let limits = self.limits.until(deadline);
        match &self.backend {
            #[cfg(target_os = "linux")]
            Backend::Bubblewrap(backend) => backend.run(job, limits).await,
            Backend::OpenSandbox(backend) => backend.run(job, limits, deadline).await,
        }
    }

    /// Runs a command that does nothing, which a remote back end has not yet done when it is detected.
    pub async fn try_out(&self) -> Result<(), String> {
        match self.run(async { Ok(Job::empty()) }).await {
            Ok(ran) if ran.succeeded => Ok(()),
            Ok(ran) => Err(ran.complaint()),
            Err(failure) => Err(failure.to_string()),
        }
    }
}

impl Ran {
    fn complaint(&self) -> String {
        crate::text::one_line(&format!("{}. {}", self.notes.join(". "), self.output), 300)
    }
}

impl Backend {
    #[cfg(target_os = "linux")]
    async fn local(settings: &Settings) -> Result<Self, String> {
        bubblewrap::Bubblewrap::detect(settings).await.map(Self::Bubblewrap)
    }

    #[cfg(not(target_os = "linux"))]
    async fn local(_: &Settings) -> Result<Self, String> {
        Err("bubblewrap needs Linux. Name a server in [sandbox.opensandbox].".into())
    }
}

impl Job {
    fn empty() -> Self {
        Self {
            command: vec!["true".into()],
            workspace: Vec::new(),
            skills: Vec::new(),
            is_offline: false,
        }
    }

    fn check(&self, limits: &Limits) -> Result<(), String> {
        if self.command.is_empty() || self.command.iter().any(|word| word.contains('\0')) {
            return Err("The command is empty or holds a NUL character.".into());
        }
        for (folder, files) in [(WORKSPACE, &self.workspace), (SKILLS, &self.skills)] {
            if let Some(file) = files.iter().find(|file| !lies_in(folder, &file.path)) {
                return Err(format!("{:?} is not a path in {folder}.", file.path));
            }
        }
        let size: usize = self.workspace.iter().map(|file| file.content.len()).sum();
        if size as u64 >= limits.disk_bytes {
            let most = limits.disk_bytes >> 20;
            return Err(format!("The workspace does not fit on the sandbox's {most} MiB disk."));
        }
        Ok(())
    }
}

fn lies_in(folder: &str, path: &str) -> bool {
    let plain = |name: &str| !matches!(name, "" | "." | "..") && !name.contains('\0');
    let rest = path.strip_prefix(folder).and_then(|rest| rest.strip_prefix('/'));
    rest.is_some_and(|rest| rest.split('/').all(plain))
}

/// The parts of a local sandbox that are processes of their own. They need a single thread.
#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Stage {
    Launcher,
    Supervisor,
    Reader,
}

impl Stage {
    #[cfg(target_os = "linux")]
    pub fn run(self) -> anyhow::Result<()> {
        match self {
            Self::Launcher => bubblewrap::launch(),
            Self::Supervisor => bubblewrap::supervise(),
            Self::Reader => bubblewrap::launch_reader(),
        }
    }

    #[cfg(not(target_os = "linux"))]
    pub fn run(self) -> anyhow::Result<()> {
        anyhow::bail!("bubblewrap needs Linux")
    }
}
