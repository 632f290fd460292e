//! Copies skills into the operator's first skill folder, with blocking I/O. It may replace some.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, bail, ensure};
use itertools::Itertools;

use super::{
    catalogue::skill_key,
    check::{Checked, check},
    folder::{self, MAX_SKILL_FILE_BYTES},
    index::Index,
    problem::Severity,
    skill::MANIFEST,
    source::InstallSource,
    unpack::MAX_BYTES,
};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum IfPresent {
    Refuse,
    Replace,
}

pub struct Installed {
    pub name: String,
    /// Its folder in the source.
    from: PathBuf,
    pub folder: PathBuf,
    pub warnings: Vec<String>,
}

/// Installs the skills named in `only`, or all. Everything is checked and copied before the first
/// appears, and each appears whole.
pub fn install(
    source: &InstallSource,
    only: &[String],
    roots: &[PathBuf],
    if_present: IfPresent,
) -> anyhow::Result<Vec<Installed>> {
    let root = roots.first().context("`skill_dirs` is empty. Name a folder there.")?;
    ensure!(
        !root.join(MANIFEST).exists(),
        "{} is a skill itself. Put a folder for skills first in `skill_dirs`.",
        root.display()
    );
    let mut installed = plan(choose(source, only)?, root, roots, if_present)?;

    let unwritable = || format!("cannot write in {}. Check `skill_dirs`", root.display());
    fs::create_dir_all(root).with_context(unwritable)?;
    // Hidden from the loader, and on the same file system, so that a rename finishes the job.
    let staging = tempfile::Builder::new().prefix(".adding-").tempdir_in(root);
    let staging = staging.with_context(unwritable)?;
    let (new, old) = (staging.path().join("new"), staging.path().join("old"));
    fs::create_dir(&old)?;
    let mut bytes_left = MAX_BYTES;
    for Installed { name, from, warnings, .. } in &mut installed {
        *warnings = copy(from, &new.join(&*name), &mut bytes_left)
            .with_context(|| format!("cannot copy `{name}`, so nothing was added"))?;
    }
    for Installed { name, folder, warnings, .. } in &mut installed {
        put(&new.join(&*name), folder, &old.join(&*name), if_present)
            .with_context(|| format!("cannot put `{name}` at {}", folder.display()))?;
        for checked in check(folder).skills {
            warnings.extend(checked.problems.iter().map(|problem| checked.locate(problem)));
        }
    }
    Ok(installed)
}

/// The wanted skills, if all of them load.
fn choose(source: &InstallSource, only: &[String]) -> anyhow::Result<Vec<Checked>> {
    let report = check(&source.root);
    let mut found = report.skills;
    found.retain(|checked| source.holds(&checked.folder));
    if found.is_empty() {
        let advice = report.obstacles.first().map(|text| source.shorten(text));
        let advice = advice.unwrap_or(format!("A skill is a folder that holds a {MANIFEST}."));
        bail!("there is no skill in it. {advice}");
    }
    if let Some(absent) = only.iter().find(|name| !found.iter().any(|it| it.is_named(name))) {
        let names = found.iter().map(Checked::name).join(", ");
        bail!("it has no skill named `{absent}`. Its skills are: {names}");
    }
    found.retain(|checked| only.is_empty() || only.iter().any(|name| checked.is_named(name)));

    let errors = found.iter().flat_map(|checked| {
        let errors = checked.problems.iter().filter(|problem| problem.severity == Severity::Error);
        errors.map(|problem| source.shorten(&checked.locate(problem)))
    });
    let errors = errors.collect::<Vec<_>>().join("\n");
    ensure!(errors.is_empty(), "nothing was added. Mend these, or choose with --only:\n{errors}");
    Ok(found)
}

/// Decides where each skill goes, and refuses if that would overwrite what it should not.
fn plan(
    chosen: Vec<Checked>,
    root: &Path,
    roots: &[PathBuf],
    if_present: IfPresent,
) -> anyhow::Result<Vec<Installed>> {
    let (present, _) = Index::new(roots.to_vec()).scan();
    let mut planned = Vec::new();
    for checked in chosen {
        let name = checked.name();
        let same_name = present.get(&skill_key(&name)).map(|(folder, _)| folder);
        // One that lies deeper, or in a later folder, stays and is outranked.
        let replaced = same_name.filter(|folder| folder.parent() == Some(root));
        let to = replaced.cloned().unwrap_or_else(|| root.join(&name));
        let occupied = to.symlink_metadata().is_ok().then_some(&to);
        let is_broken_skill =
            to.join(MANIFEST).exists() && !present.values().any(|(folder, _)| *folder == to);
        if occupied.is_some() && replaced.is_none() && !is_broken_skill {
            bail!("{} holds something other than `{name}`. Move it away first.", to.display());
        }
        if let (Some(folder), IfPresent::Refuse) = (occupied.or(same_name), if_present) {
            bail!("`{name}` is already at {}. Add --force to replace it.", folder.display());
        }
        planned.push(Installed { name, from: checked.folder, folder: to, warnings: Vec::new() });
    }
    Ok(planned)
}

/// Copies what the agent could read, as plain files, and returns a warning for each of the rest.
fn copy(from: &Path, to: &Path, bytes_left: &mut u64) -> anyhow::Result<Vec<String>> {
    let listing = folder::list(from);
    ensure!(!listing.is_cut_short, "it has too many files. Remove those that it does not need");
    for (path, _) in &listing.files {
        let content =
            folder::read(from, path, MAX_SKILL_FILE_BYTES).with_context(|| path.clone())?;
        *bytes_left = bytes_left.checked_sub(content.len() as u64).with_context(|| {
            format!("the skills are over {} MiB. Add fewer with --only", MAX_BYTES >> 20)
        })?;
        let target = to.join(path);
        fs::create_dir_all(target.parent().unwrap_or(to))?;
        fs::write(target, content)?;
    }
    let note = |(path, why)| format!("{path} was left out, since it {why}.");
    Ok(listing.left_out.into_iter().map(note).collect())
}

/// Moves a staged skill into place. A rename refuses a folder that has anything in it, so a skill
/// that was installed meanwhile is not overwritten.
fn put(new: &Path, place: &Path, backup: &Path, if_present: IfPresent) -> std::io::Result<()> {
    if if_present == IfPresent::Refuse || place.symlink_metadata().is_err() {
        return fs::rename(new, place);
    }
    fs::rename(place, backup)?;
    fs::rename(new, place).or_else(|error| fs::rename(backup, place).and(Err(error)))
}
