//! The one file tree that a run sees. Its errors are words for the model.

use std::sync::Arc;

use super::{
    Location,
    location::is_within,
    memory::{MemoryPermit, READS},
    quota::MOST_FILES,
};
use crate::{
    config::Limits,
    gateway::Audience,
    knowledge::{DocumentId, Knowledge, Readable},
    memory,
    session::Session,
    skills::{Catalogue, Skill},
    store::{Entry, File, Store, StoredFile},
};

pub(super) const MISSING: &str = "There is no file at that path. list_files shows what there is.";
pub(super) const CHANGED: &str = "The file was changed or deleted while it was read. Try again.";
const NO_DOCUMENT: &str =
    "There is no such document now. knowledge_search gives the current paths.";
/// Long tool results are kept here. They can be fetched again, so they make way when room is short.
pub const RESULTS: &str = "/workspace/.results";

#[derive(Clone)]
pub struct Tree<'a> {
    pub store: &'a Store,
    pub session: &'a Session,
    pub audience: Audience,
    pub knowledge: &'a Knowledge,
    pub readable: Readable,
    pub instructions: Option<&'a str>,
    pub skills: Arc<Catalogue>,
    /// The skills that the person has loaded, which may be closed to the model otherwise.
    pub loaded: Vec<String>,
    pub limits: &'a Limits,
}

/// A file that the run may read. A large one's content has not been loaded yet.
pub(super) enum Source {
    Loaded(Vec<u8>),
    Stored(StoredFile),
    Knowledge { id: DocumentId, size: usize, digest: String },
}

impl Source {
    pub fn size(&self) -> usize {
        match self {
            Self::Loaded(bytes) => bytes.len(),
            Self::Stored(file) => file.size,
            Self::Knowledge { size, .. } => *size,
        }
    }

    /// Changes whenever the content does. None where the content is at hand anyway.
    pub fn version(&self) -> Option<String> {
        match self {
            Self::Loaded(_) => None,
            Self::Stored(file) => file.version(),
            Self::Knowledge { id, digest, .. } => Some(format!("{}/{digest}", id.0)),
        }
    }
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

    /// For a caller that bounds by itself how many files it holds.
    pub async fn read(&self, path: &str) -> Result<Vec<u8>, String> {
        self.bytes_of(&self.open(path).await?).await
    }

    /// Waits until there is room for the file in memory.
    pub async fn load(&self, path: &str) -> Result<(Vec<u8>, MemoryPermit), String> {
        let source = self.open(path).await?;
        let permit = READS.acquire(source.size()).await;
        Ok((self.bytes_of(&source).await?, permit))
    }

    pub(super) async fn open(&self, path: &str) -> Result<Source, String> {
        let loaded = |text: &str| Source::Loaded(text.into());
        let source = match Location::parse(path)? {
            Location::Instructions => self.instructions.map(loaded),
            Location::Skill { name, inside } => {
                Some(Source::Loaded(self.skill(&name)?.read(&inside).await?))
            }
            file @ Location::Workspace(_) => {
                let found = self.store.find_file(&self.audience, &file.path()).await;
                found.map_err(store_failed)?.map(Source::Stored)
            }
            Location::Memories(name) => {
                let entries = self.store.memories(&self.audience).await.map_err(store_failed)?;
                memory::file(&entries, &name).as_deref().map(loaded)
            }
            Location::Knowledge(id) => {
                let found = self.store.document_version(&self.readable, id).await;
                let (size, digest) = found.map_err(store_failed)?.ok_or(NO_DOCUMENT)?;
                Some(Source::Knowledge { id, size, digest })
            }
            Location::Root | Location::AllSkills => None,
        };
        Ok(source.ok_or(MISSING)?)
    }

    pub(super) async fn bytes_of(&self, source: &Source) -> Result<Vec<u8>, String> {
        Ok(match source {
            Source::Loaded(bytes) => bytes.clone(),
            Source::Stored(file) => {
                let bytes = self.store.file_bytes(file, 0..file.size).await;
                bytes.map_err(store_failed)?.ok_or(CHANGED)?
            }
            Source::Knowledge { id, .. } => {
                let text = self.store.document_text(&self.readable, *id).await;
                text.map_err(store_failed)?.ok_or(NO_DOCUMENT)?.into()
            }
        })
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
            Location::Knowledge(_) => vec![(location.path(), self.open(path).await?.size() as u64)],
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
                let content = self.store.read_file(&self.audience, &entry.path).await;
                let content = content.map_err(store_failed)?;
                files.extend(content.map(|content| File { path: entry.path, content }));
            }
        }
        Ok(files)
    }

    pub(super) fn quota(&self) -> u64 {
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

    pub async fn is_here(&self, path: &str) -> Result<bool, String> {
        Ok(self.entries().await?.iter().any(|entry| entry.is_here && entry.path == path))
    }
}

pub fn store_failed(error: anyhow::Error) -> String {
    tracing::warn!("a tool cannot read the store: {error:#}");
    "The store did not answer. Try again.".into()
}
