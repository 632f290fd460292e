//! One MCP server's process. It is started again by the next call after it dies.

use std::{
    io::ErrorKind,
    path::{Path, PathBuf},
    process::Stdio,
    time::Duration,
};

use rmcp::{
    Peer, RoleClient,
    model::{ClientCapabilities, ClientConfig, Implementation, ProtocolVersion},
    service::{ClientLifecycleMode, ClientServiceExt, RunningService},
    transport::TokioChildProcess,
};
use secrecy::ExposeSecret;
use tokio::{
    io::AsyncReadExt,
    process::{ChildStderr, Command},
    sync::Mutex,
    time::timeout,
};

use crate::{
    config::McpConfig,
    text::{Secrets, one_line},
};

/// A launcher such as npx may download the server first.
const TIME_TO_START: Duration = Duration::from_secs(60);
/// All that a server inherits. The rest of our environment holds the platforms' and models' keys.
const INHERITED: [&str; 10] = [
    "PATH",
    "HOME",
    "USER",
    "LANG",
    "LC_ALL",
    "TZ",
    "TMPDIR",
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "SYSTEMROOT",
];

type Connection = RunningService<RoleClient, ClientConfig>;

pub struct Server {
    pub name: String,
    pub config: McpConfig,
    pub secrets: Secrets,
    folder: PathBuf,
    connection: Mutex<Option<Connection>>,
}

impl Server {
    pub fn new(name: &str, config: McpConfig, folder: &Path, secrets: Secrets) -> Self {
        Self {
            name: name.to_owned(),
            config,
            secrets,
            folder: folder.to_owned(),
            connection: Mutex::default(),
        }
    }

    pub async fn peer(&self) -> Result<Peer<RoleClient>, String> {
        let mut connection = self.connection.lock().await;
        let live = match connection.take().filter(|live| !live.is_transport_closed()) {
            Some(live) => live,
            None => self.connect().await?,
        };
        Ok(connection.insert(live).peer().clone())
    }

    pub async fn list_tools(&self) -> Result<Vec<rmcp::model::Tool>, String> {
        let peer = self.peer().await?;
        match timeout(TIME_TO_START, peer.list_all_tools()).await {
            Ok(listed) => listed
                .map_err(|error| self.failure(&format!("it did not list its tools ({error})"))),
            Err(_) => Err(self.failure("it did not list its tools in time")),
        }
    }

    pub async fn stop(&self) {
        if let Some(mut connection) = self.connection.lock().await.take() {
            let _ = connection.close_with_timeout(Duration::from_secs(4)).await;
        }
    }

    async fn connect(&self) -> Result<Connection, String> {
        let program = &self.config.command.0;
        let spawned = TokioChildProcess::builder(self.command()).stderr(Stdio::piped()).spawn();
        let (process, stderr) = spawned.map_err(|error| match error.kind() {
            ErrorKind::NotFound => format!(
                "[mcp.{}]: the command `{program}` was not found. Install it, or give its full \
                 path in `command`.",
                self.name
            ),
            _ => self.failure(&format!("`{program}` cannot be run ({error})")),
        })?;
        let last_words = tokio::spawn(last_line(stderr));

        let us = Implementation::new("teamhand", env!("CARGO_PKG_VERSION"));
        let lifecycle = ClientLifecycleMode::Auto {
            preferred_versions: vec![ProtocolVersion::LATEST],
            legacy_version: Some(ProtocolVersion::LATEST_WITH_INITIALIZE),
        };
        let opening = ClientConfig::new(ClientCapabilities::default(), us)
            .serve_with_lifecycle(process, lifecycle);
        let cause = match timeout(TIME_TO_START, opening).await {
            Ok(Ok(connection)) => return Ok(connection),
            Ok(Err(error)) => error.to_string(),
            Err(_) => format!("no answer in {} s", TIME_TO_START.as_secs()),
        };
        let said =
            timeout(Duration::from_secs(1), last_words).await.ok().and_then(Result::ok).flatten();
        Err(self.failure(&format!(
            "`{program}` did not start as an MCP server ({})",
            said.unwrap_or(cause)
        )))
    }

    fn command(&self) -> Command {
        let (program, arguments) = &self.config.command;
        let is_path = Path::new(program).components().count() > 1;
        let mut command =
            Command::new(if is_path { self.folder.join(program) } else { program.into() });
        command.args(arguments).current_dir(&self.folder).env_clear().kill_on_drop(true);
        command.envs(INHERITED.iter().filter_map(|name| Some((name, std::env::var_os(name)?))));
        command.envs(self.config.env.iter().map(|(name, value)| (name, value.expose_secret())));
        command
    }

    fn failure(&self, cause: &str) -> String {
        let cause = one_line(&self.secrets.scrub(cause), 400);
        format!("[mcp.{}]: {cause}. Run its `command` by hand to see what it needs.", self.name)
    }
}

/// Drains a server's log, which may quote arguments and so stays out of ours.
async fn last_line(stderr: Option<ChildStderr>) -> Option<String> {
    let (mut stderr, mut tail) = (stderr?, Vec::with_capacity(8192));
    while stderr.read_buf(&mut tail).await.is_ok_and(|read| read > 0) {
        tail.drain(..tail.len().saturating_sub(4096));
    }
    String::from_utf8_lossy(&tail).lines().rfind(|line| !line.trim().is_empty()).map(str::to_owned)
}
