//! Builds and probes the `bwrap` command that hides our secrets and data from an MCP server.
//!
//! A server is the operator's own program, so it keeps its user, the network and the rest of the
//! host's files. It gets a process namespace too, or `/proc` would lead it to ours.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
    process::Stdio,
};

use rustix::process::geteuid;
use tokio::{process::Command, sync::OnceCell};

use super::find_bwrap;
use crate::Setup;

const ISOLATION: [&str; 5] =
    ["--unshare-pid", "--die-with-parent", "--new-session", "--cap-drop", "ALL"];
/// Options for root, which keeps its access to other users' files and loses its other capabilities.
const AS_ROOT: &[&str] = &["--cap-add", "CAP_DAC_OVERRIDE", "--cap-add", "CAP_FOWNER"];
const AS_USER: &[&str] = &["--unshare-user"];
/// How the names of our own files in `data_dir` begin.
const DATA_FILES: [&str; 3] = ["teamhand.db", "secret.key", "chat-"];

pub struct ServerSandbox {
    base_dir: PathBuf,
    data_dir: PathBuf,
    /// `.env` and the configuration, and where they led at the start if they are links.
    secret_files: Vec<PathBuf>,
    /// bubblewrap, and the options with which it works here. A failed probe is not remembered.
    working: OnceCell<(PathBuf, &'static [&'static str])>,
}

impl ServerSandbox {
    pub fn new(setup: &Setup) -> Self {
        let base_dir = setup.base_dir;
        let mut secret_files = vec![base_dir.join(".env")];
        secret_files.extend(setup.config_file.map(Path::to_owned));
        secret_files.extend(real_paths(&secret_files));
        let (base_dir, data_dir) = (base_dir.to_owned(), setup.data_dir.clone());
        Self { base_dir, data_dir, secret_files, working: OnceCell::new() }
    }

    /// A command that runs the program given as its next argument. None if bubblewrap fails here.
    pub async fn command(&self) -> Option<Command> {
        let (program, options) = self.working.get_or_try_init(probe).await.ok()?;
        let mut bwrap = on_host_files(program, options);
        self.hide_private_files(&mut bwrap);
        fresh_proc_and_dev(&mut bwrap).arg("--chdir").arg(&self.base_dir).arg("--");
        Some(bwrap)
    }

    fn hide_private_files(&self, bwrap: &mut Command) {
        let mut files = real_paths(&self.secret_files);
        let data_dir = self.data_dir.canonicalize().ok();
        // These can be links to somewhere else.
        files.extend(real_paths(&DATA_FILES.map(|name| self.data_dir.join(name))));
        // Makes each folder above these files a mount point, which cannot be renamed. Otherwise a
        // server could move one, and find the files uncovered after its next start.
        let above = files.iter().chain(&data_dir).flat_map(|path| path.ancestors().skip(1));
        for folder in above.filter(|folder| folder.parent().is_some()).collect::<BTreeSet<_>>() {
            bwrap.arg("--dev-bind").args([folder, folder]);
        }
        if let Some(data_dir) = &data_dir {
            bwrap.arg("--tmpfs").arg(data_dir);
            let shown = self.shown_in(data_dir);
            for entry in &shown {
                bwrap.arg("--bind-try").args([entry, entry]);
            }
            files.retain(|it| !it.starts_with(data_dir) || shown.iter().any(|s| it.starts_with(s)));
            // Read-only, so that a server that writes there fails rather than loses its data.
            bwrap.arg("--remount-ro").arg(data_dir);
        }
        for file in files.iter().filter(|file| !file.is_dir()) {
            bwrap.args(["--dev-bind", "/dev/null"]).arg(file);
        }
    }

    /// The entries of `data_dir` that stay visible. If it holds the configuration, and so the
    /// servers' scripts, those are the ones that are not ours.
    fn shown_in(&self, data_dir: &Path) -> Vec<PathBuf> {
        if !self.base_dir.canonicalize().is_ok_and(|base_dir| base_dir.starts_with(data_dir)) {
            return Vec::new();
        }
        let entries = data_dir.read_dir().into_iter().flatten().flatten();
        let others = entries.filter(|entry| {
            let name = entry.file_name().to_string_lossy().into_owned();
            !DATA_FILES.iter().any(|ours| name.starts_with(ours))
        });
        // A bound link would show its target under a name that is not covered.
        let private = real_paths(self.secret_files.iter().chain([&self.data_dir]));
        let is_safe = |path: &PathBuf| {
            !path.is_symlink()
                || path.canonicalize().is_ok_and(|real| {
                    !real.starts_with(data_dir) && !private.iter().any(|it| it.starts_with(&real))
                })
        };
        others.map(|entry| entry.path()).filter(is_safe).collect()
    }
}

fn real_paths<'p>(paths: impl IntoIterator<Item = &'p PathBuf>) -> BTreeSet<PathBuf> {
    paths.into_iter().filter_map(|path| path.canonicalize().ok()).collect()
}

fn on_host_files(program: &Path, options: &[&str]) -> Command {
    let mut bwrap = Command::new(program);
    bwrap.args(ISOLATION).args(options).args(["--dev-bind", "/", "/"]);
    bwrap
}

fn fresh_proc_and_dev(bwrap: &mut Command) -> &mut Command {
    // Root gets a new /dev, since it could read our files from the disks' device files.
    if geteuid().is_root() {
        bwrap.args(["--dev", "/dev"]);
    }
    bwrap.args(["--proc", "/proc"])
}

/// Finds `bwrap` and options with which it works here.
async fn probe() -> Result<(PathBuf, &'static [&'static str]), ()> {
    let program = find_bwrap().ok_or(())?;
    // In a container even root needs a user namespace.
    for options in geteuid().is_root().then_some(AS_ROOT).into_iter().chain([AS_USER]) {
        let mut bwrap = on_host_files(&program, options);
        fresh_proc_and_dev(&mut bwrap).arg(&program).arg("--version").env_clear();
        bwrap.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).kill_on_drop(true);
        if bwrap.status().await.is_ok_and(|status| status.success()) {
            return Ok((program, options));
        }
    }
    Err(())
}
