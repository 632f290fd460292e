//! The one file tree that a run sees. Its errors are words for the model.

use std::sync::Arc;

use super::{LARGEST_FILE, Location, location::is_within};
use crate::{
    config::Limits,
    gateway::Audience,
    knowledge::{Knowledge, Readable},
    memory,
    skills::{Catalogue, Skill},
    store::{Entry, File, Store},
};

const MOST_FILES: usize = 2_000;
/// Long tool results are kept here. They can be fetched again, so they make way when room is short.
pub const RESULTS: &str = "/workspace/.results";

#[derive(Clone)]
pub struct Tree<'a> {
    pub store: &'a Store,
    pub audience: Audience,
    pub knowledge: &'a Knowledge,
    pub readable: Readable,
    pub instructions: Option<&'a str>,
    pub skills: Arc<Catalogue>,
    /// The skills that the person has loaded, which may be closed to the model otherwise.
    pub loaded: Vec<String>,
    pub limits: &'a Limits,
}

/// Changes to the workspace that are known to fit, to be stored with the event that made them.
#[derive(Debug, Default)]
pub struct Changes {
    pub written: Vec<File>,
    pub deleted: Vec<String>,
}

impl Tree<'_> {
    pub fn skill(&self, name: &str) -> Result<&Arc<Skill>, String> {
        let skill = self.skills.get(name).filter(|skill| self.may_see(skill));
        skill.ok_or_else(|| {
            format!("There is no skill named {name:?} that you may load. find_tools searches them.")
        })
    }

    pub fn visible_skills(&self) -> impl Iterator<Item = &Arc<Skill>> {
        self.skills.all().filter(|skill| self.may_see(skill))
    }

    fn may_see(&self, skill: &Skill) -> bool {
        skill.model_may_invoke || self.loaded.contains(&skill.name)
    }

    pub async fn read(&self, path: &str) -> Result<Vec<u8>, String> {
        let missing =
            || "There is no file at that path. list_files shows what there is.".to_owned();
        match Location::parse(path)? {
            Location::Instructions => self.instructions.map(Into::into).ok_or_else(missing),
            Location::Skill { name, inside } => self.skill(&name)?.read(&inside).await,
            file @ Location::Workspace(_) => self
                .store
                .read_file(&self.audience, &file.path())
                .await
                .map_err(store_failed)?
                .ok_or_else(missing),
            Location::Memories(name) => {
                let entries = self.store.memories(&self.audience).await.map_err(store_failed)?;
                memory::file(&entries, &name).map(Into::into).ok_or_else(missing)
            }
            Location::Knowledge(id) => {
                let text =
                    self.store.document_text(&self.readable, id).await.map_err(store_failed)?;
                let gone =
                    "There is no such document now. knowledge_search gives the current paths.";
                text.map(Into::into).ok_or(gone.into())
            }
            Location::Root | Location::AllSkills => Err(missing()),
        }
    }

    /// The files at or under the path, in order. Of all skills, only each one's SKILL.md.
    pub async fn list(&self, path: &str) -> Result<Vec<(String, u64)>, String> {
        let location = Location::parse(path)?;
        let instructions =
            self.instructions.map(|text| ("/AGENTS.md".to_owned(), text.len() as u64));
        let mut found: Vec<_> = match &location {
            Location::Root | Location::Instructions | Location::Workspace(_) => {
                let entries =
                    self.entries().await?.into_iter().map(|entry| (entry.path, entry.size));
                entries.chain(instructions).collect()
            }
            Location::Memories(_) => {
                let entries = self.store.memories(&self.audience).await.map_err(store_failed)?;
                let size = |name| memory::file(&entries, name).unwrap_or_default().len() as u64;
                memory::files(&entries)
                    .into_iter()
                    .map(|name| (format!("/memories/{name}"), size(name)))
                    .collect()
            }
            Location::Knowledge(_) => vec![(location.path(), self.read(path).await?.len() as u64)],
            Location::AllSkills => self
                .visible_skills()
                .map(|skill| (format!("/skills/{}/SKILL.md", skill.name), skill.body.len() as u64))
                .collect(),
            Location::Skill { name, .. } => {
                let files = self.skill(name)?.files().await;
                files
                    .into_iter()
                    .map(|(inside, size)| (format!("/skills/{name}/{inside}"), size))
                    .collect()
            }
        };
        found.retain(|(path, _)| is_within(path, &location.path()));
        found.sort();
        found.dedup_by(|a, b| a.0 == b.0);
        Ok(found)
    }

    /// This room's files first, and then the newest first.
    async fn entries(&self) -> Result<Vec<Entry>, String> {
        self.store.list_files(&self.audience).await.map_err(store_failed)
    }

    /// What a sandbox starts with: this room's files and, in a DM, as many others as the quota holds.
    pub async fn workspace(&self) -> Result<Vec<File>, String> {
        let (mut files, mut left) = (Vec::<File>::new(), self.quota());
        for entry in self.entries().await?.into_iter().take(MOST_FILES) {
            let clashes = || {
                files.iter().any(|file| {
                    is_within(&file.path, &entry.path) || is_within(&entry.path, &file.path)
                })
            };
            if entry.is_here || (entry.size <= left && !clashes()) {
                left = left.saturating_sub(entry.size);
                let content = self
                    .store
                    .read_file(&self.audience, &entry.path)
                    .await
                    .map_err(store_failed)?;
                files.extend(content.map(|content| File { path: entry.path, content }));
            }
        }
        Ok(files)
    }

    fn quota(&self) -> u64 {
        u64::from(self.limits.workspace_megabytes.get()) << 20
    }

    /// The path in its one spelling, if it is one that can be written.
    pub fn writable(path: &str) -> Result<String, String> {
        match Location::parse(path)? {
            Location::Workspace(inside) if format!("/workspace/{inside}") == RESULTS => {
                Err(format!("{RESULTS} is the folder for long results. Choose another name."))
            }
            Location::Workspace(inside) if !inside.is_empty() => Ok(format!("/workspace/{inside}")),
            _ => Err("Only files under /workspace/ can be changed.".into()),
        }
    }

    /// Checks changes against the quota, and adds the old results that have to go for them to fit.
    pub async fn admit(&self, mut changes: Changes) -> Result<Changes, String> {
        let mut kept = self.entries().await?;
        let is_replaced = |path: &String| {
            changes.deleted.contains(path) || changes.written.iter().any(|file| file.path == *path)
        };
        kept.retain(|entry| entry.is_here && !is_replaced(&entry.path));
        for File { path, content } in &changes.written {
            if content.len() > LARGEST_FILE {
                return Err(format!(
                    "{path} is over {} MiB, the most that one file can be.",
                    LARGEST_FILE >> 20
                ));
            }
            if let Some(other) = kept
                .iter()
                .find(|entry| is_within(&entry.path, path) || is_within(path, &entry.path))
            {
                return Err(format!(
                    "{path} clashes with {}: one name cannot be a file and a folder.",
                    other.path
                ));
            }
        }
        let added: u64 = changes.written.iter().map(|file| file.content.len() as u64).sum();
        let mut size = added + kept.iter().map(|entry| entry.size).sum::<u64>();
        while !changes.written.is_empty()
            && (size > self.quota() || kept.len() + changes.written.len() > MOST_FILES)
        {
            let Some(oldest) = kept.iter().rposition(|entry| is_within(&entry.path, RESULTS))
            else {
                return Err(format!(
                    "The workspace is full: it holds {} MiB and {MOST_FILES} files. Ask which files can go, and remove them with delete_file.",
                    self.limits.workspace_megabytes
                ));
            };
            let oldest = kept.remove(oldest);
            size -= oldest.size;
            changes.deleted.push(oldest.path);
        }
        Ok(changes)
    }

    pub async fn is_here(&self, path: &str) -> Result<bool, String> {
        Ok(self.entries().await?.iter().any(|entry| entry.is_here && entry.path == path))
    }
}

pub fn store_failed(error: anyhow::Error) -> String {
    tracing::warn!("a tool cannot read the store: {error:#}");
    "The store did not answer. Try again.".into()
}
