//! The local back end.
//!
//! Teamhand starts a launcher, the launcher starts `bwrap`, and `bwrap` starts a supervisor as the
//! sandbox's first process. Both are this program. All files travel over one socket and live only
//! in the sandbox's memory, and when that socket closes, for whatever reason, the sandbox ends.

mod launcher;
mod layout;
mod proxy;
mod reader;
mod servers;
mod supervisor;
mod syscalls;
mod tree;
mod trial;
mod usage;
mod wire;

use std::{
    os::{fd::OwnedFd, unix::net},
    path::PathBuf,
    process::Stdio,
    time::Duration,
};

use anyhow::Context;
use tokio::{
    io::AsyncReadExt,
    net::UnixStream,
    process::{Child, Command},
    time::timeout,
};

pub use self::{
    launcher::launch,
    reader::{ReaderSandbox, launch_reader},
    servers::ServerSandbox,
    supervisor::supervise,
    syscalls::restrict as restrict_system_calls,
};
use self::{
    layout::Layout,
    trial::Trial,
    wire::{Link, Order, Plan, Report},
};
use super::{Job, Ran, config::Limits, ending::Failure, harvest::Finished};
use crate::web::hosts::Hosts;
use crate::{config::Settings, store::File, text::one_line};

/// How long the sandbox may take over anything but the command.
const PATIENCE: Duration = Duration::from_secs(20);
/// Each takes five of the 9,000 arguments that `bwrap` accepts.
const MOST_SKILL_FILES: usize = 1_500;

pub struct Bubblewrap {
    program: PathBuf,
    layout: Layout,
    user_id: u32,
    hosts: Hosts,
}

impl Bubblewrap {
    /// Runs an empty command, since only that shows whether the kernel allows a sandbox.
    pub async fn detect(settings: &Settings) -> Result<Self, String> {
        const OTHERWISE: &str = "or name a server in [sandbox.opensandbox]";
        let config = &settings.config.sandbox;
        let program = find_program().ok_or(format!(
            "bubblewrap is not installed. Run `apt-get install bubblewrap`, {OTHERWISE}."
        ))?;
        let this = Self {
            program,
            layout: Layout::new(settings)?,
            user_id: config.user_id.get(),
            hosts: config.allow_hosts.clone(),
        };
        let trial = Trial::of(&this.program, settings);
        if trial.has_passed() {
            return Ok(this);
        }
        let cause = match this.run(Job::empty(), config.limits()).await {
            Ok(ran) if ran.succeeded => {
                trial.note_pass();
                return Ok(this);
            }
            Ok(ran) => ran.complaint(),
            Err(Failure::Refused(cause) | Failure::Before(cause) | Failure::After(cause)) => cause,
        };
        Err(format!(
            "bubblewrap cannot make a sandbox here: {cause}. It needs version 0.8 or later, and \
             user namespaces, which containers and AppArmor often forbid. Allow them as \
             docs/sandbox.md describes, {OTHERWISE}."
        ))
    }

    pub async fn run(&self, job: Job, limits: Limits) -> Result<Ran, Failure> {
        if job.skills.len() > MOST_SKILL_FILES {
            return Err(Failure::Before(format!("the skills have over {MOST_SKILL_FILES} files")));
        }
        let (mut launcher, mut link) =
            spawn().map_err(|error| Failure::Before(error.to_string()))?;
        let listener = match within(PATIENCE, self.prepare(&mut link, &job, limits)).await {
            Ok(listener) => listener,
            Err(error) => {
                drop(link);
                return Err(Failure::Before(cause(launcher, error).await));
            }
        };
        drop(job.skills);
        let work = async {
            link.send(&wire::Go).await?;
            let Report { ending, listing } = tokio::select! {
                report = link.receive() => report?,
                Err(error) = proxy::serve(listener, &self.hosts) => return Err(error.into()),
            };
            let output = link.receive_bytes(limits.output_bytes as u64).await?;
            Finished { ending, output, listing }.harvest(job.workspace, &limits, &mut link).await
        };
        let outcome = within(Duration::from_secs(limits.seconds) + PATIENCE, work).await;
        drop(link);
        match outcome {
            Ok(ran) => {
                end(&mut launcher).await;
                Ok(ran)
            }
            Err(error) => Err(Failure::After(cause(launcher, error).await)),
        }
    }

    async fn prepare(
        &self,
        link: &mut Link,
        job: &Job,
        limits: Limits,
    ) -> anyhow::Result<Option<OwnedFd>> {
        let paths = |files: &[File]| files.iter().map(|file| file.path.clone()).collect();
        let plan = Plan {
            program: self.program.clone(),
            layout: self.layout.clone(),
            user_id: self.user_id,
            disk_bytes: limits.disk_bytes,
            skills: paths(&job.skills),
        };
        link.send(&plan).await?;
        for file in &job.skills {
            link.send_bytes(&file.content).await?;
        }
        let order = Order {
            command: job.command.clone(),
            limits,
            has_proxy: !self.hosts.is_empty() && !job.is_offline,
            workspace: paths(&job.workspace),
        };
        link.send(&order).await?;
        for file in &job.workspace {
            link.send_bytes(&file.content).await?;
        }
        link.ready().await
    }
}

fn find_program() -> Option<PathBuf> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let mut programs = std::env::split_paths(&path).map(|folder| folder.join("bwrap"));
    programs.find(|file| file.is_absolute() && file.is_file())
}

fn spawn() -> std::io::Result<(Child, Link)> {
    let (ours, theirs) = net::UnixStream::pair()?;
    ours.set_nonblocking(true)?;
    // This name still leads to the running program after an upgrade has replaced its file.
    let launcher = Command::new("/proc/self/exe")
        .args(["sandbox-stage", "launcher"])
        .env_clear()
        .current_dir("/")
        .process_group(0)
        .stdin(OwnedFd::from(theirs))
        .stdout(Stdio::null())
        .stderr(Stdio::piped())
        .spawn()?;
    Ok((launcher, Link(UnixStream::from_std(ours)?)))
}

async fn within<T>(
    time: Duration,
    work: impl Future<Output = anyhow::Result<T>>,
) -> anyhow::Result<T> {
    timeout(time, work).await.context("it does not answer")?
}

/// Killing the launcher takes the whole sandbox with it.
async fn end(launcher: &mut Child) {
    if timeout(supervisor::GRACE * 3, launcher.wait()).await.is_err() {
        let _ = launcher.kill().await;
    }
}

/// The stages' own complaint says more than our broken socket.
async fn cause(mut launcher: Child, error: anyhow::Error) -> String {
    end(&mut launcher).await;
    let mut complaint = Vec::new();
    if let Some(errors) = launcher.stderr.take() {
        let _ = timeout(supervisor::GRACE, errors.take(4096).read_to_end(&mut complaint)).await;
    }
    match one_line(&String::from_utf8_lossy(&complaint), 400) {
        complaint if complaint.is_empty() => format!("{error:#}"),
        complaint => complaint.trim_start_matches("error: ").trim_end_matches('.').to_owned(),
    }
}
