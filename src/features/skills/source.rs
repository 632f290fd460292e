//! Provides the source of `skills add` as a folder. A local folder is used in place. An archive is
//! unpacked, or a URL cloned by running `git`, into a temporary folder.

use std::{
    io::ErrorKind,
    path::{Path, PathBuf},
    process::Stdio,
    time::Duration,
};

use anyhow::{Context, bail, ensure};
use tempfile::TempDir;
use tokio::process::Command;

use super::{
    fields::safe_name,
    unpack::{MAX_BYTES, unpack},
};

const CLONE_TIMEOUT: Duration = Duration::from_secs(600);

pub struct InstallSource {
    pub root: PathBuf,
    /// The links and special files of an archive.
    pub left_out: Vec<String>,
    /// Holds the root, unless the source is a folder of the operator's own.
    scratch: Option<TempDir>,
}

impl InstallSource {
    /// Fetches a folder, an archive or a git URL. Errors omit the URL, which may hold a password.
    pub async fn fetch(given: &str) -> anyhow::Result<Self> {
        let path = PathBuf::from(given);
        let state = tokio::fs::metadata(&path).await;
        if state.as_ref().is_ok_and(|state| state.is_dir()) {
            return Ok(Self { root: path, left_out: Vec::new(), scratch: None });
        }
        let scratch = tempfile::tempdir().context("cannot make a temporary folder")?;
        // A lone skill with no `name` is called after its folder.
        let last = given.trim_end_matches('/').rsplit(['/', ':']).next().unwrap_or_default();
        let name = safe_name(last.split('.').next().unwrap_or_default());
        let root = scratch.path().join(if name.is_empty() { "skill" } else { &name });
        let left_out = match state {
            Ok(_) => {
                let root = root.clone();
                let unpacking =
                    tokio::task::spawn_blocking(move || unpack(&path, &root, MAX_BYTES));
                unpacking.await?.with_context(|| format!("cannot unpack {given}"))?
            }
            Err(_) if is_url(given) => clone(given, &root).await.map(|()| Vec::new())?,
            Err(error) => {
                bail!("cannot read {given}: {error}. Give a folder, an archive or a git URL.")
            }
        };
        Ok(Self { root, left_out, scratch: Some(scratch) })
    }

    /// Whether the folder really lies in the source, since a link in somebody else's repository
    /// must not bring in a folder of this machine. It does blocking I/O.
    pub fn holds(&self, folder: &Path) -> bool {
        let Some(scratch) = &self.scratch else { return true };
        let real = (folder.canonicalize(), scratch.path().canonicalize());
        matches!(real, (Ok(folder), Ok(scratch)) if folder.starts_with(&scratch))
    }

    /// The text without the temporary folder, which is gone by the time that anybody reads it.
    pub fn shorten(&self, text: &str) -> String {
        match &self.scratch {
            Some(scratch) => text.replace(&format!("{}/", scratch.path().display()), ""),
            None => text.to_owned(),
        }
    }
}

/// `scheme://…`, or `user@host:path`.
fn is_url(text: &str) -> bool {
    text.split_once(':').is_some_and(|(head, rest)| rest.starts_with("//") || head.contains('@'))
}

async fn clone(url: &str, target: &Path) -> anyhow::Result<()> {
    let mut git = Command::new("git");
    git.args(["clone", "--quiet", "--depth=1", "--no-tags", "--", url]).arg(target);
    // Allows only these transports, since others can run a program that the URL names.
    git.env("GIT_ALLOW_PROTOCOL", "https:http:ssh:git:file");
    let cloning = git.stdout(Stdio::null()).kill_on_drop(true).status();
    let status = match tokio::time::timeout(CLONE_TIMEOUT, cloning).await {
        Ok(Err(error)) if error.kind() == ErrorKind::NotFound => {
            bail!("`git` is not installed. Install it, or download an archive and add that.")
        }
        Ok(status) => status.context("cannot run `git`")?,
        Err(_) => bail!("`git clone` took too long. Clone it yourself, and add the folder."),
    };
    ensure!(
        status.success(),
        "`git clone` failed. Give the repository's own URL, and choose among its skills with \
         --only. Download an archive before you add it."
    );
    Ok(())
}
