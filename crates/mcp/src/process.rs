//! Starts an MCP server's process with a clean environment. A sandbox hides our secrets and data
//! from it, unless the sandbox is switched off or does not work here.

use std::{ffi::OsString, io::ErrorKind, path::Path, process::Stdio};

use rmcp::transport::TokioChildProcess;
use secrecy::ExposeSecret;
use tokio::{
    io::AsyncReadExt,
    process::{ChildStderr, Command},
    task::JoinHandle,
};

use crate::{McpError, Program, RemoteServer};

/// The only variables that a server inherits. The others hold the platforms' and models' keys.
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

/// Returns the process, and a task that yields the last line of its log once it has ended.
pub async fn spawn(
    program: &Program,
    server: &RemoteServer,
) -> Result<(TokioChildProcess, JoinHandle<Option<String>>), McpError> {
    let (name, folder) = (&program.name, &server.connector.base_dir);
    let is_path = Path::new(name).components().count() > 1;
    let file = if is_path { folder.join(name) } else { name.into() };
    let sandbox =
        if program.is_sandboxed { server.connector.sandbox.command().await } else { None };
    let mut command = if let Some(mut sandbox) = sandbox {
        if is_missing(&file, program, folder) {
            return Err(McpError::NotInstalled(name.clone()));
        }
        sandbox.arg(file);
        sandbox
    } else {
        let server = &server.name;
        tracing::info!("[mcp.{server}] runs without a sandbox, so it can read .env and data_dir");
        Command::new(file)
    };
    command.args(&program.arguments).current_dir(folder).env_clear().kill_on_drop(true);
    command.envs(INHERITED.iter().filter_map(|name| Some((name, std::env::var_os(name)?))));
    command.envs(program.env.iter().map(|(name, value)| (name, value.expose_secret())));
    match TokioChildProcess::builder(command).stderr(Stdio::piped()).spawn() {
        Ok((process, stderr)) => Ok((process, tokio::spawn(last_line(stderr)))),
        Err(error) if error.kind() == ErrorKind::NotFound => {
            Err(McpError::NotInstalled(name.clone()))
        }
        Err(error) => Err(McpError::Unavailable(format!("`{name}` cannot be run ({error})"))),
    }
}

/// Looks for the program as the system would, since the sandbox reports only that it failed.
fn is_missing(file: &Path, program: &Program, folder: &Path) -> bool {
    let own_path = program.env.get("PATH").map(|path| OsString::from(path.expose_secret()));
    own_path.or_else(|| std::env::var_os("PATH")).is_some_and(|path| {
        !std::env::split_paths(&path).any(|entry| folder.join(entry).join(file).exists())
    })
}

/// Drains a server's log and returns its last line. We log none of it, as it may quote arguments.
async fn last_line(stderr: Option<ChildStderr>) -> Option<String> {
    let (mut stderr, mut tail) = (stderr?, Vec::with_capacity(8192));
    while stderr.read_buf(&mut tail).await.is_ok_and(|read| read > 0) {
        tail.drain(..tail.len().saturating_sub(4096));
    }
    String::from_utf8_lossy(&tail).lines().rfind(|line| !line.trim().is_empty()).map(str::to_owned)
}
