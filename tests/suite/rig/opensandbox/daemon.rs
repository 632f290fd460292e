//! The daemon in one of the fake OpenSandbox's containers. Its commands really run, under
//! bubblewrap, in a temporary folder.

use std::{fs, os::unix::fs::PermissionsExt, path::PathBuf, process::Stdio};

use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::process::Command;
use tokio_util::sync::CancellationToken;

use super::{Answer, SeenRequest};

pub struct Container {
    pub request: Value,
    pub deleted: CancellationToken,
    root: TempDir,
}

impl Container {
    pub fn new(request: Value) -> Self {
        let root = TempDir::new().unwrap();
        for folder in ["tmp", "skills", "teamhand"] {
            fs::create_dir(root.path().join(folder)).unwrap();
        }
        Self { request, deleted: CancellationToken::new(), root }
    }

    pub async fn answer(&self, seen: &SeenRequest) -> Answer {
        let token = seen.headers.get("x-execd-access-token").map(|it| it.to_str().unwrap());
        if token.is_none() || token != self.request["env"]["EXECD_ACCESS_TOKEN"].as_str() {
            return Answer::error(401, "bad token");
        }
        match (seen.method.as_str(), seen.path.as_str()) {
            ("GET", "/ping") => Answer::Empty(200),
            ("GET", "/files/download") => {
                Answer::Bytes(fs::read(self.file(&seen.query["path"])).unwrap())
            }
            ("POST", "/files/upload") => {
                for pair in seen.parts.chunks(2) {
                    let metadata: Value = serde_json::from_slice(&pair[0].content).unwrap();
                    let file = self.file(metadata["path"].as_str().unwrap());
                    fs::write(&file, &pair[1].content).unwrap();
                    let mode = u32::from_str_radix(&metadata["mode"].to_string(), 8).unwrap();
                    fs::set_permissions(file, fs::Permissions::from_mode(mode)).unwrap();
                }
                Answer::Empty(200)
            }
            ("POST", "/command") => self.run(seen.json.as_ref().unwrap()).await,
            _ => Answer::error(404, "no such route"),
        }
    }

    fn file(&self, path: &str) -> PathBuf {
        self.root.path().join(path.trim_start_matches('/'))
    }

    async fn run(&self, request: &Value) -> Answer {
        let mut command = Command::new("bwrap");
        command.args(["--unshare-all", "--unshare-user", "--die-with-parent", "--cap-drop", "ALL"]);
        command.args(["--uid", &request["uid"].as_u64().unwrap_or_default().to_string()]);
        command.arg("--bind").arg(self.root.path()).args(["/", "--proc", "/proc", "--dev", "/dev"]);
        for folder in ["/usr", "/bin", "/lib", "/lib64"] {
            command.args(["--ro-bind-try", folder, folder]);
        }
        command.env_clear().env("PATH", "/usr/bin:/bin");
        let variables = [&self.request["env"], &request["envs"]].map(|it| it.as_object().unwrap());
        command
            .envs(variables.into_iter().flatten().map(|(name, it)| (name, it.as_str().unwrap())));
        command.args(["--chdir", request["cwd"].as_str().unwrap()]);
        command.args(["bash", "-c", request["command"].as_str().unwrap()]);
        command.stdin(Stdio::null()).kill_on_drop(true);
        let Some(ran) = self.deleted.run_until_cancelled(command.output()).await else {
            return Answer::Bytes(Vec::new());
        };
        let ran = ran.unwrap();
        let last = match ran.status.code() {
            Some(0) => json!({"type": "execution_complete"}),
            code => json!({"type": "error", "error": {"evalue": code.unwrap_or(-1).to_string()}}),
        };
        let errors = json!({"type": "stderr", "text": String::from_utf8_lossy(&ran.stderr)});
        // The real one leaves the prefix out, and its specification has it.
        let prefix = if request["uid"].is_null() { "data: " } else { "" };
        let events = [json!({"type": "ping"}), errors, last].map(|it| format!("{prefix}{it}\n\n"));
        Answer::Bytes(events.concat().into())
    }
}
