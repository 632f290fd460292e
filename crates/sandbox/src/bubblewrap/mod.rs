//! The local back end, which uses bubblewrap (`bwrap`).
//!
//! Teamhand starts a launcher, the launcher starts `bwrap`, and `bwrap` starts a supervisor as the
//! sandbox's first process. Both are this program. All files travel over one socket and live only
//! in the sandbox's memory, and when that socket closes, for whatever reason, the sandbox ends.

mod document_reader;
mod files;
mod launcher;
mod mcp_server;
mod mounts;
mod probe_cache;
mod protocol;
mod proxy;
mod supervisor;
mod syscalls;
mod usage;

use std::{
    os::{fd::OwnedFd, unix::net},
    path::PathBuf,
    process::Stdio,
    time::Duration,
};

use anyhow::Context;
use teamhand_net::Hosts;
use teamhand_text::one_line;
use tokio::{
    io::AsyncReadExt,
    net::UnixStream,
    process::{Child, Command},
    time::timeout,
};

pub use self::{
    document_reader::{ReaderSandbox, confine_reader},
    mcp_server::ServerSandbox,
};
use self::{
    launcher::Isolation,
    probe_cache::ProbeCache,
    protocol::{HostSocket, LaunchPlan, RunRequest},
};
use crate::{
    File, Job, JobError, JobOutput, SaveRules, Setup, Stage, changes::Finished, config::Limits,
};

/// How long the sandbox may take over anything but the command.
const STAGE_TIMEOUT: Duration = Duration::from_secs(20);
/// The time between SIGTERM and SIGKILL.
const KILL_GRACE: Duration = Duration::from_secs(1);
/// The limit on skills' files. Each takes five of the 9,000 arguments that `bwrap` accepts.
const MAX_SKILL_FILES: usize = 1_500;

impl Stage {
    pub fn run(self) -> anyhow::Result<()> {
        match self {
            Self::Launcher => launcher::launch(),
            Self::Supervisor => supervisor::supervise(),
            Self::Reader => document_reader::launch(),
        }
    }
}

/// Runs each job in a new local sandbox.
pub struct Bubblewrap {
    isolation: Isolation,
    hosts: Hosts,
}

impl Bubblewrap {
    /// Sets up the back end and probes it with an empty command, since only that shows
    /// whether the kernel allows a sandbox.
    pub async fn detect(setup: &Setup<'_>) -> Result<Self, String> {
        const OTHERWISE: &str = "or name a server in [sandbox.opensandbox]";
        let config = setup.config;
        let program = find_bwrap().ok_or(format!(
            "bubblewrap is not installed. Run `apt-get install bubblewrap`, {OTHERWISE}."
        ))?;
        let probe = ProbeCache::new(&program, setup);
        let isolation = Isolation::new(program, setup)?;
        let this = Self { isolation, hosts: config.allow_hosts.clone() };
        if probe.has_passed() {
            return Ok(this);
        }
        let cause = match this.run(Job::empty(), config.limits(), setup.save_rules).await {
            Ok(output) if output.succeeded => {
                probe.record_pass();
                return Ok(this);
            }
            Ok(output) => output.diagnostics(),
            Err(JobError::Refused(cause) | JobError::NotStarted(cause) | JobError::Lost(cause)) => {
                cause
            }
        };
        Err(format!(
            "bubblewrap cannot make a sandbox here: {cause}. It needs version 0.8 or later, and \
             user namespaces, which containers and AppArmor often forbid. Allow them as \
             docs/sandbox.md describes, {OTHERWISE}."
        ))
    }

    pub async fn run(
        &self,
        job: Job,
        limits: Limits,
        rules: SaveRules,
    ) -> Result<JobOutput, JobError> {
        if job.skills.len() > MAX_SKILL_FILES {
            let cause = format!("the skills have over {MAX_SKILL_FILES} files");
            return Err(JobError::NotStarted(cause));
        }
        let (mut launcher, mut socket) =
            spawn().map_err(|error| JobError::NotStarted(error.to_string()))?;
        let prepared = with_timeout(STAGE_TIMEOUT, self.prepare(&mut socket, &job, limits)).await;
        let listener = match prepared {
            Ok(listener) => listener,
            Err(error) => {
                drop(socket);
                return Err(JobError::NotStarted(explain_failure(launcher, error).await));
            }
        };
        drop(job.skills);
        let work = async {
            socket.send(&protocol::Start).await?;
            let mut finished: Finished = tokio::select! {
                finished = socket.receive() => finished?,
                Err(error) = proxy::serve(listener, &self.hosts) => return Err(error.into()),
            };
            finished.output = socket.receive_bytes(limits.output_bytes as u64).await?;
            finished.collect_changes(job.workspace, &limits, rules, &mut socket).await
        };
        let outcome = with_timeout(Duration::from_secs(limits.seconds) + STAGE_TIMEOUT, work).await;
        drop(socket);
        match outcome {
            Ok(output) => {
                wait_or_kill(&mut launcher).await;
                Ok(output)
            }
            Err(error) => Err(JobError::Lost(explain_failure(launcher, error).await)),
        }
    }

    /// Sends the job to the stages. Returns the socket for the proxy, if the job has a network.
    async fn prepare(
        &self,
        socket: &mut HostSocket,
        job: &Job,
        limits: Limits,
    ) -> anyhow::Result<Option<OwnedFd>> {
        let paths = |files: &[File]| files.iter().map(|file| file.path.clone()).collect();
        let (isolation, disk_bytes) = (self.isolation.clone(), limits.disk_bytes);
        socket.send(&LaunchPlan { isolation, disk_bytes, skills: paths(&job.skills) }).await?;
        for file in &job.skills {
            socket.send_bytes(&file.content).await?;
        }
        let request = RunRequest {
            command: job.command.clone(),
            limits,
            has_proxy: !self.hosts.is_empty() && !job.is_offline,
            workspace: paths(&job.workspace),
        };
        socket.send(&request).await?;
        for file in &job.workspace {
            socket.send_bytes(&file.content).await?;
        }
        socket.ready().await
    }
}

fn find_bwrap() -> Option<PathBuf> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let mut programs = std::env::split_paths(&path).map(|folder| folder.join("bwrap"));
    programs.find(|file| file.is_absolute() && file.is_file())
}

/// Starts the launcher, with our socket as its standard input.
fn spawn() -> std::io::Result<(Child, HostSocket)> {
    let (ours, theirs) = net::UnixStream::pair()?;
    ours.set_nonblocking(true)?;
    let launcher = Command::new(crate::own_program()?)
        .args(["sandbox-stage", "launcher"])
        .env_clear()
        .current_dir("/")
        .process_group(0)
        .stdin(OwnedFd::from(theirs))
        .stdout(Stdio::null())
        .stderr(Stdio::piped())
        .spawn()?;
    Ok((launcher, HostSocket(UnixStream::from_std(ours)?)))
}

async fn with_timeout<T>(
    time: Duration,
    work: impl Future<Output = anyhow::Result<T>>,
) -> anyhow::Result<T> {
    timeout(time, work).await.context("it does not answer")?
}

/// Waits briefly for the launcher to exit, and then kills it, which ends the whole sandbox.
async fn wait_or_kill(launcher: &mut Child) {
    if timeout(KILL_GRACE * 3, launcher.wait()).await.is_err() {
        let _ = launcher.kill().await;
    }
}

/// Explains a failure. The stages' standard error says more than our broken socket does.
async fn explain_failure(mut launcher: Child, error: anyhow::Error) -> String {
    wait_or_kill(&mut launcher).await;
    let mut diagnostics = Vec::new();
    if let Some(errors) = launcher.stderr.take() {
        let _ = timeout(KILL_GRACE, errors.take(4096).read_to_end(&mut diagnostics)).await;
    }
    match one_line(&String::from_utf8_lossy(&diagnostics), 400) {
        diagnostics if diagnostics.is_empty() => format!("{error:#}"),
        diagnostics => diagnostics.trim_start_matches("error: ").trim_end_matches('.').to_owned(),
    }
}
