//! A Postgres server of one test's own, which it may stop and start again.

use std::{
    os::unix::fs::{MetadataExt, chown},
    path::{Path, PathBuf},
    process::Stdio,
};

use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use tempfile::TempDir;
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    process::{Child, Command},
};

use super::{required_variable, wait_or_panic};

/// The user and group `nobody`, since Postgres refuses to run as root.
const NOBODY: u32 = 65_534;
/// The server's settings. Commits are written but not synced, so they outlive the server, though
/// not the machine.
const SETTINGS: [&str; 6] = [
    "listen_addresses=127.0.0.1",
    "unix_socket_directories=",
    "max_connections=200",
    "fsync=off",
    "full_page_writes=off",
    "lc_messages=C",
];

pub struct Postgres {
    server: Option<Child>,
    port: u16,
    password: String,
    folder: TempDir,
    variables: Vec<(&'static str, PathBuf)>,
}

impl Postgres {
    pub async fn start() -> Self {
        Self::start_with(Vec::new()).await
    }

    /// Starts a server with these variables in its environment.
    pub async fn start_with(variables: Vec<(&'static str, PathBuf)>) -> Self {
        // Not TMPDIR, which may be closed to the user that Postgres runs as.
        let folder = tempfile::Builder::new().prefix("teamhand-test.").tempdir_in("/tmp").unwrap();
        let password = format!("{:x}", rand::random::<u128>());
        std::fs::write(folder.path().join("password"), &password).unwrap();
        if folder.path().metadata().unwrap().uid() == 0 {
            for path in [folder.path(), &folder.path().join("password")] {
                chown(path, Some(NOBODY), Some(NOBODY)).unwrap();
            }
        }
        let mut postgres = Self { server: None, port: 0, password, folder, variables };
        let mut initdb = postgres.program("initdb");
        initdb.args(["--username", "postgres", "--auth", "password", "--pwfile", "password"]);
        initdb.args(["--encoding", "UTF8", "--no-locale", "--no-sync"]);
        let made = initdb.output().await.unwrap();
        assert!(made.status.success(), "{}", String::from_utf8_lossy(&made.stderr));
        for _ in 0..5 {
            // Below the ports that the system hands out, so that none takes it during an outage.
            postgres.port = rand::random_range(20_000..30_000);
            if postgres.launch().await {
                return postgres;
            }
        }
        panic!("Postgres did not start");
    }

    pub fn url(&self) -> String {
        format!("postgres://postgres:{}@127.0.0.1:{}/postgres", self.password, self.port)
    }

    /// Shuts down cleanly and ends every connection, as `pg_ctl stop` does.
    pub async fn stop(&mut self) {
        self.end(Signal::SIGINT).await;
    }

    /// Ends at once, so that the next start has to replay the log.
    pub async fn crash(&mut self) {
        self.end(Signal::SIGQUIT).await;
    }

    /// Restarts with the same data and address, and returns once it takes connections.
    pub async fn start_again(&mut self) {
        assert!(self.launch().await, "Postgres did not start again");
    }

    fn program(&self, name: &str) -> Command {
        let programs = required_variable("TEAMHAND_TEST_POSTGRES_BIN");
        let mut command = Command::new(Path::new(&programs).join(name));
        command.args(["-D", "data"]).current_dir(self.folder.path()).stdin(Stdio::null());
        if self.folder.path().metadata().unwrap().uid() == NOBODY {
            command.uid(NOBODY).gid(NOBODY);
        }
        command
    }

    async fn launch(&mut self) -> bool {
        let mut command = self.program("postgres");
        command.args(["-p", &self.port.to_string()]).envs(self.variables.clone());
        command.args(SETTINGS.iter().flat_map(|setting| ["-c", setting]));
        let server = self.server.insert(command.stderr(Stdio::piped()).spawn().unwrap());
        let mut lines = BufReader::new(server.stderr.take().unwrap()).lines();
        while let Some(line) = wait_or_panic("Postgres", lines.next_line()).await.unwrap() {
            if line.contains("ready to accept connections") {
                tokio::spawn(async move { while let Ok(Some(_)) = lines.next_line().await {} });
                return true;
            }
            eprintln!("postgres: {line}");
        }
        false
    }

    fn signal(&self, signal: Signal) {
        if let Some(pid) = self.server.as_ref().and_then(Child::id) {
            kill(Pid::from_raw(pid.cast_signed()), signal).ok();
        }
    }

    async fn end(&mut self, signal: Signal) {
        self.signal(signal);
        let mut server = self.server.take().expect("Postgres is not running");
        wait_or_panic("Postgres to stop", server.wait()).await.unwrap();
    }
}

impl Drop for Postgres {
    /// Stops the server with SIGQUIT, since SIGKILL would leave its shared memory behind.
    fn drop(&mut self) {
        self.signal(Signal::SIGQUIT);
        while self.server.as_mut().is_some_and(|server| matches!(server.try_wait(), Ok(None))) {
            std::thread::sleep(std::time::Duration::from_millis(5));
        }
    }
}
