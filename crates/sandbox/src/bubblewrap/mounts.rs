//! Decides which of the host's files a sandbox sees, and writes that as `bwrap` arguments.

use std::{
    ffi::OsString,
    path::{Path, PathBuf},
    process::Command,
};

use serde::{Deserialize, Serialize};

use crate::{SKILLS, Setup, WORKSPACE};

/// The folders of programs, mounted if they exist. On most systems all but `/usr` are links.
const PROGRAMS: [&str; 6] = ["/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64"];
/// What programs need in order to start, to draw text and to check certificates.
const FROM_ETC: [&str; 11] = [
    "/etc/alternatives",
    "/etc/ca-certificates/extracted",
    "/etc/fonts",
    "/etc/ld.so.cache",
    "/etc/matplotlibrc",
    "/etc/mime.types",
    "/etc/pki/ca-trust/extracted",
    "/etc/pki/tls/certs",
    "/etc/protocols",
    "/etc/services",
    "/etc/ssl/certs",
];

#[derive(Clone, Serialize, Deserialize)]
pub struct Mounts {
    /// The folders that the operator has added.
    read_only: Vec<PathBuf>,
    /// Teamhand's secrets and data, which are hidden wherever they would show.
    private: Vec<PathBuf>,
}

impl Mounts {
    pub fn new(setup: &Setup) -> Result<Self, String> {
        let mut read_only = Vec::new();
        for folder in &setup.config.read_only {
            let folder = setup.base_dir.join(folder);
            let refusal =
                |why: &str| format!("`read_only` in [sandbox] names {}, {why}.", folder.display());
            let real =
                folder.canonicalize().map_err(|_| refusal("which does not exist. Correct it"))?;
            let is_reserved =
                [WORKSPACE, SKILLS, "/proc", "/dev", "/sys"].iter().any(|it| real.starts_with(it));
            if is_reserved || Path::new("/tmp").starts_with(&real) {
                return Err(refusal("which a sandbox cannot share. Name another folder"));
            }
            // Keeps links in the path, since programs remember where they were installed.
            read_only.push(if folder.iter().any(|name| name == "..") { real } else { folder });
        }
        let mut private = vec![setup.data_dir.clone(), setup.base_dir.join(".env")];
        if let Some(file) = setup.config_file {
            private.extend([file.to_owned(), setup.base_dir.to_owned()]);
        }
        Ok(Self { read_only, private })
    }

    /// The search path, with the `bin` of each added folder first.
    pub fn search_path(&self) -> anyhow::Result<OsString> {
        let added = self.read_only.iter().map(|folder| folder.join("bin")).filter(|it| it.is_dir());
        let usual = ["/usr/local/bin", "/usr/bin", "/bin"].map(PathBuf::from);
        Ok(std::env::join_paths(added.chain(usual))?)
    }

    /// Resolves the private paths' links, which the sandbox's user may later be unable to read.
    pub fn resolve(&mut self) {
        self.private = self.private.iter().filter_map(|path| path.canonicalize().ok()).collect();
    }

    /// Adds the mounts to a `bwrap` command.
    pub fn mount(&self, bwrap: &mut Command) -> anyhow::Result<()> {
        let mut shown = Vec::new();
        for path in PROGRAMS.iter().chain(&FROM_ETC).map(Path::new) {
            match (path.read_link(), path.canonicalize()) {
                (Ok(target), _) if path.parent() == Some(Path::new("/")) => {
                    bwrap.arg("--symlink").args([&target, path]);
                }
                (_, Ok(real)) => shown.push((path.to_owned(), real)),
                (_, Err(_)) => {}
            }
        }
        for folder in &self.read_only {
            let real = folder.canonicalize().map_err(|error| {
                anyhow::anyhow!("the sandbox's user cannot open {}: {error}", folder.display())
            })?;
            shown.push((folder.clone(), real));
        }

        let mut mounts = Vec::new();
        for (place, real) in &shown {
            mounts.push((place.clone(), Mount::Show(real)));
            for path in self.private.iter().filter(|path| path.exists() && *path != real) {
                if let Ok(rest) = path.strip_prefix(real) {
                    let cover = if path.is_dir() { Mount::EmptyFolder } else { Mount::EmptyFile };
                    mounts.push((place.join(rest), cover));
                }
            }
        }
        // Outer mounts come first, so that an added folder is visible even inside a hidden one.
        mounts.sort();
        mounts.dedup();
        for (place, mount) in &mounts {
            match mount {
                Mount::Show(real) => bwrap.arg("--ro-bind").arg(real),
                Mount::EmptyFolder => bwrap.args(["--size", "4096", "--tmpfs"]),
                Mount::EmptyFile => bwrap.args(["--ro-bind", "/dev/null"]),
            }
            .arg(place);
        }
        for (place, _) in mounts.iter().filter(|(_, mount)| *mount == Mount::EmptyFolder) {
            bwrap.arg("--remount-ro").arg(place);
        }
        Ok(())
    }
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Mount<'a> {
    EmptyFolder,
    EmptyFile,
    Show(&'a Path),
}
