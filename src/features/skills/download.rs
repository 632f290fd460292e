//! Turns a downloaded SKILL.md or archive into a [`SkillPackage`]. An archive is unpacked into a
//! temporary folder, with blocking I/O.

use std::path::Path;

use anyhow::{Context, bail, ensure};
use itertools::Itertools;

use super::{
    catalogue::skill_key,
    check::check,
    folder,
    package::{MAX_BYTES, MAX_FILES, SkillPackage, too_large},
    skill::MANIFEST,
    unpack::unpack,
};

/// Limits an unpacked archive. It is generous, since a repository holds more than the skill.
const MAX_UNPACKED_BYTES: u64 = 30 << 20;
const MAX_NAMED: usize = 50;

impl SkillPackage {
    /// Reads the downloaded bytes. `wanted` names one of an archive's several skills.
    pub fn from_download(bytes: Vec<u8>, wanted: Option<&str>) -> anyhow::Result<Self> {
        // Without NUL bytes it is a lone SKILL.md, since every archive has some in its header.
        if !bytes.contains(&0) {
            let content = String::from_utf8(bytes).ok().context("it is not UTF-8 text")?;
            return Ok(Self { content, ..Self::default() });
        }
        let scratch = tempfile::tempdir().context("cannot make a temporary folder")?;
        let (archive, root) = (scratch.path().join("archive"), scratch.path().join("skill"));
        std::fs::write(&archive, bytes).context("cannot write a temporary file")?;
        unpack(&archive, &root, MAX_UNPACKED_BYTES)?;

        let found = check(&root).skills;
        ensure!(!found.is_empty(), "the archive holds no {MANIFEST}");
        let chosen = found.iter().filter(|skill| wanted.is_none_or(|name| skill.is_named(name)));
        let Ok(chosen) = chosen.exactly_one() else {
            let names = found.iter().take(MAX_NAMED).map(|it| skill_key(&it.name())).join(", ");
            bail!("choose one of its skills by ending the URL with #NAME: {names}");
        };
        read(&chosen.folder)
    }
}

fn read(folder: &Path) -> anyhow::Result<SkillPackage> {
    let files = folder::list(folder).files;
    let size: u64 = files.iter().map(|(_, size)| size).sum();
    ensure!(size <= MAX_BYTES as u64 && files.len() <= MAX_FILES + 1, too_large());
    let mut package = SkillPackage::default();
    for (path, size) in files {
        let Ok(text) = String::from_utf8(folder::read(folder, &path, size)?) else {
            bail!("{path:?} is not text, so a card cannot show it. The operator can add the skill");
        };
        match path.as_str() {
            MANIFEST => package.content = text,
            _ => _ = package.files.insert(path, text),
        }
    }
    Ok(package)
}
