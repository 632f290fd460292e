//! Unpacks an untrusted zip or tar archive into a new folder on disk, with blocking I/O. Only plain
//! files are made, so there is never a link to write through.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, Read},
    path::Path,
};

use anyhow::{Context, bail, ensure};
use cap_std::{ambient_authority, fs::Dir};
use flate2::bufread::MultiGzDecoder;
use teamhand_text::clip;

pub const MAX_BYTES: u64 = 200 << 20;
const MAX_ENTRIES: usize = 20_000;
const MAX_DEPTH: usize = 32;
const ZIP_MAGIC: &[u8] = b"PK\x03\x04";
const GZIP_MAGIC: &[u8] = b"\x1f\x8b";
const UNKNOWN: &str = "it is damaged, or not a zip, tar or tar.gz archive. Unpack it yourself, and \
                       add the folder that holds SKILL.md";

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    File,
    Folder,
    Other,
}

struct Unpacker {
    target: Dir,
    max_bytes: u64,
    bytes: u64,
    entries: usize,
    left_out: Vec<String>,
}

/// Returns the names of the links and special files that were left out.
pub fn unpack(archive: &Path, target: &Path, max_bytes: u64) -> anyhow::Result<Vec<String>> {
    std::fs::create_dir(target)?;
    let target = Dir::open_ambient_dir(target, ambient_authority())?;
    let mut unpacker = Unpacker { target, max_bytes, bytes: 0, entries: 0, left_out: Vec::new() };
    let mut file = BufReader::new(File::open(archive)?);
    let start = file.fill_buf()?;
    if start.starts_with(ZIP_MAGIC) {
        unpacker.zip(file)?;
    } else if start.starts_with(GZIP_MAGIC) {
        unpacker.tar(MultiGzDecoder::new(file))?;
    } else {
        unpacker.tar(file)?;
    }
    Ok(unpacker.left_out)
}

impl Unpacker {
    fn zip(&mut self, file: BufReader<File>) -> anyhow::Result<()> {
        let mut archive = zip::ZipArchive::new(file).context(UNKNOWN)?;
        for index in 0..archive.len() {
            let entry = archive.by_index(index).context(UNKNOWN)?;
            let kind = match (entry.is_symlink(), entry.is_dir()) {
                (true, _) => Kind::Other,
                (_, true) => Kind::Folder,
                _ => Kind::File,
            };
            // Some Windows programs write backslashes.
            let name = entry.name().context(UNKNOWN)?.replace('\\', "/");
            self.take(&name, kind, entry)?;
        }
        Ok(())
    }

    fn tar(&mut self, stream: impl Read) -> anyhow::Result<()> {
        // Limits the whole stream, since headers, long names and skipped entries cost as well.
        let mut archive = tar::Archive::new(stream.take(self.max_bytes));
        let unpacked = archive.entries()?.try_for_each(|entry| {
            // Drops the reader's own error, which quotes the file's bytes.
            let entry = entry.ok().context(UNKNOWN)?;
            let kind = match entry.header().entry_type() {
                tar::EntryType::Regular | tar::EntryType::Continuous => Kind::File,
                tar::EntryType::Directory => Kind::Folder,
                tar::EntryType::XGlobalHeader => return Ok(()),
                _ => Kind::Other,
            };
            let name = String::from_utf8_lossy(&entry.path_bytes()).into_owned();
            self.take(&name, kind, entry)
        });
        ensure!(archive.into_inner().limit() > 0, self.too_large());
        unpacked
    }

    /// Extracts one entry. It counts the bytes that come out, since declared sizes may be false.
    fn take(&mut self, name: &str, kind: Kind, content: impl Read) -> anyhow::Result<()> {
        self.entries += 1;
        ensure!(self.entries <= MAX_ENTRIES, self.too_large());
        let parts = || name.split('/');
        if name.starts_with('/') || parts().any(|part| part == "..") || parts().count() > MAX_DEPTH
        {
            let name = clip(name, 200);
            bail!("its entry {name:?} leads out of the archive, or too deep. Do not trust it");
        }
        match kind {
            Kind::Folder => {}
            Kind::Other => self.left_out.push(name.to_owned()),
            Kind::File => {
                let mut content = content.take(self.max_bytes - self.bytes + 1);
                let written = self.write(&Path::new(".").join(name), &mut content);
                self.bytes += written.with_context(|| format!("cannot write {name:?}"))?;
                ensure!(self.bytes <= self.max_bytes, self.too_large());
            }
        }
        Ok(())
    }

    fn write(&self, path: &Path, content: &mut impl Read) -> io::Result<u64> {
        if let Some(parent) = path.parent() {
            self.target.create_dir_all(parent)?;
        }
        io::copy(content, &mut self.target.create(path)?)
    }

    fn too_large(&self) -> String {
        let size = self.max_bytes >> 20;
        format!("it holds over {size} MiB or {MAX_ENTRIES} entries. Pack only the skills")
    }
}
