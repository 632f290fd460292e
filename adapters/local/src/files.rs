//! Saves a file that the agent sends, under the current folder.

use std::{io, path::PathBuf};

use teamhand_protocol::File;
use tokio::{fs, io::AsyncWriteExt};

/// Saves it in `teamhand-files/`, so that no program mistakes it for its settings. If the name is
/// taken it gets a number in front, so nothing is overwritten.
pub async fn save(file: &File) -> io::Result<PathBuf> {
    let folder = PathBuf::from("teamhand-files");
    fs::create_dir_all(&folder).await?;
    for copy in 1..1_000 {
        let prefix = if copy == 1 { String::new() } else { format!("{copy}-") };
        let path = folder.join(prefix + &file.name);
        match fs::File::create_new(&path).await {
            Ok(mut saved) => {
                saved.write_all(&file.bytes).await?;
                return saved.flush().await.map(|()| path);
            }
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
            Err(error) => return Err(error),
        }
    }
    Err(io::ErrorKind::AlreadyExists.into())
}
