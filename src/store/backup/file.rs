//! Reads and writes a backup file: gzipped JSON lines, with a header, each table followed by its
//! rows, and a final row count.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, BufWriter, ErrorKind, Read, Seek, Write},
    path::{Path, PathBuf},
};

use anyhow::{anyhow, bail, ensure};
use flate2::{Compression, read::GzDecoder, write::GzEncoder};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tempfile::NamedTempFile;
use tokio::task::block_in_place;

use crate::store::open::SCHEMA_VERSION;

const FORMAT: u32 = 1;
const MAX_HEADER_BYTES: u64 = 64 << 10;
/// Neither database holds a longer value.
const MAX_LINE_BYTES: u64 = 1 << 30;

#[derive(Serialize, Deserialize)]
struct Header {
    teamhand_backup: u32,
    /// How many migrations the store had had.
    #[serde(default)]
    schema: i64,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum BackupLine {
    Table {
        name: String,
        columns: Vec<String>,
        /// The highest id that was ever given out, whose row may be gone. 0 for none.
        last_id: i64,
    },
    /// Bytes are in base64.
    Row(Vec<Value>),
    End {
        rows: u64,
    },
}

/// Writes to a temporary file, which `finish` renames. Dropping the writer deletes the file.
pub struct Writer {
    path: PathBuf,
    lines: BufWriter<GzEncoder<NamedTempFile>>,
}

impl Writer {
    pub fn create(path: &Path, schema: i64) -> anyhow::Result<Self> {
        if path.symlink_metadata().is_ok() {
            bail!(unwritable(path, ErrorKind::AlreadyExists.into()));
        }
        // Only its owner can read a temporary file.
        let file = tempfile::Builder::new().prefix(".teamhand-export-").tempfile_in(folder(path));
        let file = file.map_err(|error| unwritable(path, error.kind().into()))?;
        let lines = BufWriter::with_capacity(1 << 16, GzEncoder::new(file, Compression::new(3)));
        let mut writer = Self { path: path.to_owned(), lines };
        writer.write(&Header { teamhand_backup: FORMAT, schema })?;
        Ok(writer)
    }

    pub fn write(&mut self, line: &impl Serialize) -> anyhow::Result<()> {
        block_in_place(|| {
            serde_json::to_writer(&mut self.lines, line)?;
            self.lines.write_all(b"\n")
        })
        .map_err(|error| unwritable(&self.path, error))
    }

    pub fn finish(self) -> anyhow::Result<()> {
        block_in_place(|| {
            let file = self.lines.into_inner()?.finish()?;
            file.as_file().sync_all()?;
            file.persist_noclobber(&self.path)?;
            File::open(folder(&self.path))?.sync_all()
        })
        .map_err(|error| unwritable(&self.path, error))
    }
}

fn folder(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

fn unwritable(path: &Path, error: io::Error) -> anyhow::Error {
    let path = path.display();
    match error.kind() {
        ErrorKind::AlreadyExists => anyhow!("{path} exists already. Choose another name."),
        _ => anyhow!("cannot write {path}: {error}. Choose a writable folder with room."),
    }
}

pub struct Reader {
    path: PathBuf,
    lines: BufReader<GzDecoder<File>>,
    pub schema: i64,
}

impl Reader {
    /// Opens a backup. It verifies the checksum first, so damage is not mistaken for another error.
    pub fn open(path: &Path) -> anyhow::Result<Self> {
        let name = path.display();
        let not_a_backup = || anyhow!("{name} is not a backup. `teamhand export` makes one.");
        let (header, lines) = block_in_place(|| {
            let mut file = File::open(path)?;
            let mut whole = GzDecoder::new(&file);
            if whole.header().is_none() {
                return Ok(None);
            }
            io::copy(&mut whole, &mut io::sink())?;
            file.rewind()?;
            let (mut lines, mut header) = (BufReader::new(GzDecoder::new(file)), Vec::new());
            lines.by_ref().take(MAX_HEADER_BYTES).read_until(b'\n', &mut header)?;
            Ok(serde_json::from_slice::<Header>(&header).ok().map(|header| (header, lines)))
        })
        .map_err(|error| unreadable(path, error))?
        .ok_or_else(not_a_backup)?;
        ensure!(
            header.teamhand_backup <= FORMAT && header.schema <= SCHEMA_VERSION,
            "{name} was made by a newer Teamhand. Upgrade this one."
        );
        ensure!(header.schema > 0, not_a_backup());
        Ok(Self { path: path.to_owned(), lines, schema: header.schema })
    }

    /// The next line, and its length.
    pub fn read(&mut self) -> anyhow::Result<(BackupLine, usize)> {
        let mut line = Vec::new();
        block_in_place(|| self.lines.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut line))
            .map_err(|error| unreadable(&self.path, error))?;
        ensure!(!line.is_empty(), unreadable(&self.path, ErrorKind::UnexpectedEof.into()));
        Ok((serde_json::from_slice(&line).map_err(|_| self.damaged())?, line.len()))
    }

    pub fn damaged(&self) -> anyhow::Error {
        unreadable(&self.path, ErrorKind::InvalidData.into())
    }
}

fn unreadable(path: &Path, error: io::Error) -> anyhow::Error {
    let (path, remedy) = (path.display(), "Copy it again, or use another backup.");
    match error.kind() {
        ErrorKind::UnexpectedEof => anyhow!("{path} is cut short. {remedy}"),
        ErrorKind::InvalidInput | ErrorKind::InvalidData => anyhow!("{path} is damaged. {remedy}"),
        _ => anyhow!("cannot read {path}: {error}."),
    }
}
