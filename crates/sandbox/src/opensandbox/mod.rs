//! The remote back end: a container for each command, on an OpenSandbox server.
//!
//! File names and the command travel inside files, since the daemon that serves us in the container
//! expands `$NAME` in the paths that it is given, and logs the commands.

mod api;
mod container;

use std::time::{Duration, UNIX_EPOCH};

use anyhow::{Context, ensure};
use rand::distr::{Alphanumeric, SampleString};
use serde_json::{Value, json};
use teamhand_net::Hosts;
use tokio::time::{Instant, timeout, timeout_at};

use self::{
    api::{Daemon, SHORT_TIMEOUT, Server, TOKEN_VARIABLE},
    container::Container,
};
use crate::{
    File, Job, JobOutput, SaveRules,
    changes::{Entry, FileSource, Finished, Listing, MAX_ENTRIES},
    config::{Limits, OpenSandboxConfig},
    exit::{Exit, JobError, Limit},
};

/// The limit for each of our own commands in a container.
const STEP_TIMEOUT: Duration = Duration::from_secs(30);
/// A container outlives its command by this much if we die before we delete it.
const SPARE_SECONDS: u64 = 120;
/// The exit code after SIGXFSZ: 128 plus the signal's number.
const FILE_TOO_LARGE: i32 = 153;

pub struct OpenSandbox {
    server: Server,
    image: String,
    hosts: Vec<String>,
}

impl OpenSandbox {
    pub async fn detect(config: &OpenSandboxConfig, hosts: &Hosts) -> Result<Self, String> {
        let hosts = hosts.names().ok_or(
            "OpenSandbox cannot enforce addresses or ports. Leave only names in `allow_hosts`.",
        )?;
        let connect = async {
            let server = Server::new(config).await?;
            timeout(SHORT_TIMEOUT, server.check()).await.context("it does not answer")??;
            anyhow::Ok(server)
        };
        let server = connect.await.map_err(|error| {
            format!(
                "cannot use the OpenSandbox server: {error:#}. Check that it is running, and `url` \
                 and `api_key` in [sandbox.opensandbox]."
            )
        })?;
        Ok(Self { server, image: config.image.clone(), hosts })
    }

    pub async fn run(
        &self,
        job: Job,
        limits: Limits,
        rules: SaveRules,
        deadline: Instant,
    ) -> Result<JobOutput, JobError> {
        let token = Alphanumeric.sample_string(&mut rand::rng(), 32);
        let creation = Container::create(&self.server, self.create_request(&job, &limits, &token));
        let container = with_deadline(deadline, creation).await.map_err(JobError::NotStarted)?;
        let output = async {
            let daemon = with_deadline(deadline, container.daemon(&self.server, &token)).await;
            let preparing = Guest::prepare(daemon.map_err(JobError::NotStarted)?, &job);
            let mut guest =
                with_deadline(deadline, preparing).await.map_err(JobError::NotStarted)?;
            let limits = limits.until(deadline);
            let work = async {
                let finished = guest.run(&limits).await?;
                finished.collect_changes(job.workspace, &limits, rules, &mut guest).await
            };
            let deadline = Instant::now() + Duration::from_secs(limits.seconds) + STEP_TIMEOUT;
            with_deadline(deadline, work).await.map_err(JobError::Lost)
        };
        let output = output.await;
        container.delete().await;
        output
    }

    fn create_request(&self, job: &Job, limits: &Limits, token: &str) -> Value {
        let hosts = self.hosts.iter().filter(|_| !job.is_offline);
        let allowed = hosts.map(|host| json!({"action": "allow", "target": host}));
        json!({
            "image": {"uri": self.image},
            "entrypoint": ["tail", "-f", "/dev/null"],
            "timeout": limits.seconds + SPARE_SECONDS,
            "resourceLimits": {"cpu": "1000m", "memory": format!("{}Mi", limits.memory_bytes >> 20)},
            "env": {TOKEN_VARIABLE: token},
            "metadata": {"name": "teamhand"},
            "networkPolicy": {"defaultAction": "deny", "egress": allowed.collect::<Vec<_>>()},
        })
    }
}

async fn with_deadline<T>(
    deadline: Instant,
    work: impl Future<Output = anyhow::Result<T>>,
) -> Result<T, String> {
    let outcome = timeout_at(deadline, work).await.map_err(|_| "its time ran out")?;
    outcome.map_err(|error| format!("{error:#}"))
}

/// The inside of a container. The daemon, which is root, opens only files in `/teamhand`, where
/// the command can put no link. The workspace is read with the command's own rights.
struct Guest {
    daemon: Daemon,
    user: u32,
}

impl Guest {
    /// Puts the job's files in place.
    async fn prepare(daemon: Daemon, job: &Job) -> anyhow::Result<Self> {
        // The user is random, since the kernel counts a user's processes across containers.
        let user = rand::random_range(20_000..60_000);
        let files = vec![
            ("/teamhand/run.sh", 644, include_bytes!("run.sh").to_vec()),
            ("/teamhand/command", 644, nul_terminated(job.command.iter().map(String::as_str))),
            ("/teamhand/skills.tar", 644, archive(&job.skills, 0o555)?),
            ("/teamhand/workspace.tar", 644, archive(&job.workspace, 0o644)?),
            ("/teamhand/output", 666, Vec::new()),
            ("/teamhand/report", 666, Vec::new()),
            ("/teamhand/bundle", 666, Vec::new()),
        ];
        daemon.upload(files).await?;
        let as_root = "mkdir -p /workspace /skills && chmod 777 /workspace \
            && tar --no-same-owner -xf /teamhand/skills.tar";
        daemon.run(as_root, None, STEP_TIMEOUT).await?;
        daemon.run("tar -xf /teamhand/workspace.tar", Some(user), STEP_TIMEOUT).await?;
        Ok(Self { daemon, user })
    }

    async fn run(&self, limits: &Limits) -> anyhow::Result<Finished> {
        let Limits { seconds, processes, disk_bytes, output_bytes, .. } = *limits;
        // One byte and one entry over the limits are asked for, to detect that there were too many.
        let (bytes, entries, file_kib) = (output_bytes + 1, MAX_ENTRIES + 1, disk_bytes >> 10);
        let line = format!(
            "exec bash /teamhand/run.sh {seconds} {processes} {file_kib} {bytes} {entries}"
        );
        let time = Duration::from_secs(seconds) + STEP_TIMEOUT;
        self.daemon.run(&line, Some(self.user), time).await?;

        let mut output = self.daemon.download("/teamhand/output", bytes as u64).await?;
        let report = self.daemon.download("/teamhand/report", 64 << 20).await?;
        let (exit, listing) = parse_report(&report).context("its report cannot be read")?;
        let overflowed = output.len() > output_bytes;
        output.truncate(output_bytes);
        let exit = if overflowed { Exit::Stopped(Limit::Output) } else { exit };
        Ok(Finished { exit, output, listing })
    }
}

impl FileSource for Guest {
    async fn fetch(&mut self, files: &[(String, u64)]) -> anyhow::Result<Vec<Vec<u8>>> {
        let wanted = nul_terminated(files.iter().map(|(path, _)| path.as_str()));
        self.daemon.upload(vec![("/teamhand/wanted", 644, wanted)]).await?;
        let join = "xargs -0 cat </teamhand/wanted >/teamhand/bundle";
        self.daemon.run(join, Some(self.user), STEP_TIMEOUT).await?;
        let total = files.iter().map(|(_, size)| size).sum();
        let bundle = self.daemon.download("/teamhand/bundle", total).await?;
        ensure!(bundle.len() as u64 == total, "its files changed after the command had ended");
        let mut rest = bundle.as_slice();
        let next = |(_, size): &(String, u64)| rest.split_off(..*size as usize).map(<[u8]>::to_vec);
        Ok(files.iter().filter_map(next).collect())
    }
}

/// Joins words, each ended by NUL.
fn nul_terminated<'a>(words: impl Iterator<Item = &'a str>) -> Vec<u8> {
    words.flat_map(|word| word.bytes().chain([0])).collect()
}

fn archive(files: &[File], mode: u32) -> anyhow::Result<Vec<u8>> {
    let mut archive = tar::Builder::new(Vec::new());
    let now = UNIX_EPOCH.elapsed()?.as_secs();
    for File { path, content } in files {
        let mut header = tar::Header::new_gnu();
        header.set_size(content.len() as u64);
        header.set_mode(mode);
        header.set_uid(0);
        header.set_gid(0);
        header.set_mtime(now);
        archive.append_data(&mut header, path.trim_start_matches('/'), content.as_slice())?;
    }
    Ok(archive.into_inner()?)
}

/// Reads what `run.sh` reports.
fn parse_report(report: &[u8]) -> Option<(Exit, Listing)> {
    let mut records = report.strip_suffix(&[0])?.split(|byte| *byte == 0);
    let exit = match str::from_utf8(records.next()?).ok()? {
        "time" => Exit::Stopped(Limit::Time),
        code => match code.parse().ok()? {
            FILE_TOO_LARGE => Exit::Stopped(Limit::Disk),
            code => Exit::Code(code),
        },
    };
    let entry = |record: &[u8]| {
        let text = String::from_utf8_lossy(record);
        let (kind, rest) = text.split_once(' ')?;
        let (size, path) = rest.split_once(' ')?;
        let is_regular = kind == "f" && str::from_utf8(record).is_ok();
        Some(Entry { path: path.to_owned(), size: is_regular.then_some(size.parse().ok()?) })
    };
    let entries = records.by_ref().take(MAX_ENTRIES).map(entry).collect::<Option<_>>()?;
    Some((exit, Listing { entries, is_partial: records.next().is_some() }))
}
