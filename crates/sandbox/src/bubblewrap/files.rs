//! Writes, lists and reads the workspace from inside the sandbox. No other process lives meanwhile,
//! so no file can be swapped for a link between a check and a read.

use std::{
    fs::{self, File, Permissions},
    io,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use anyhow::Context;

use super::protocol::StageSocket;
use crate::{
    WORKSPACE,
    changes::{Entry, Listing, MAX_ENTRIES},
};

const MAX_PATH_BYTES: usize = 1024;
const ETC: [(&str, &str); 3] = [
    ("/etc/passwd", "sandbox:x:1000:1000::/tmp:/bin/sh\n"),
    ("/etc/group", "sandbox:x:1000:\n"),
    ("/etc/hosts", "127.0.0.1 localhost sandbox\n::1 localhost\n"),
];

/// Writes the files at `paths` with contents from the socket, and a minimal `/etc`.
pub fn write_workspace(paths: &[String], socket: &mut StageSocket) -> anyhow::Result<()> {
    for (path, text) in ETC {
        fs::write(path, text).with_context(|| format!("cannot write {path}"))?;
    }
    for path in paths.iter().map(Path::new) {
        let mut place = || {
            path.parent().map_or(Ok(()), fs::create_dir_all)?;
            socket.receive_into(&mut File::create(path)?)
        };
        place().with_context(|| format!("cannot write {}", path.display()))?;
    }
    Ok(())
}

/// Lists the workspace after the command has ended, and sets its files and folders to mode 700.
pub fn list() -> io::Result<Listing> {
    let mut listing = Listing::default();
    let mut pending = vec![PathBuf::from(WORKSPACE)];
    let mut seen = 0;
    // Resets permissions, since the command may have taken away our right to read its files.
    let unlock = |path: &Path| fs::set_permissions(path, Permissions::from_mode(0o700));
    unlock(Path::new("/"))?;
    while let Some(path) = pending.pop() {
        let found = match path.symlink_metadata() {
            Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
            found => found?,
        };
        if found.is_dir() || found.is_file() {
            unlock(&path)?;
        }
        if !found.is_dir() {
            let size = (found.is_file() && path.to_str().is_some()).then_some(found.len());
            listing.entries.push(Entry { path: path.to_string_lossy().into_owned(), size });
            continue;
        }
        for entry in fs::read_dir(&path)? {
            let path = entry?.path();
            seen += 1;
            if seen > MAX_ENTRIES || path.as_os_str().len() > MAX_PATH_BYTES {
                listing.is_partial = true;
                break;
            }
            pending.push(path);
        }
    }
    Ok(listing)
}

/// Sends the files that Teamhand asks for, until it hangs up.
pub fn serve(socket: &mut StageSocket) -> io::Result<()> {
    while let Ok(path) = socket.receive::<PathBuf>() {
        let file = File::open(path)?;
        socket.send_from(&file, file.metadata()?.len())?;
    }
    Ok(())
}
