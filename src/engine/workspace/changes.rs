//! Prepares a tool's changes to the workspace. It decides which files become versions of the
//! thread's and which stay the person's own, and has their space reserved and contents staged.

use std::collections::HashMap;

use super::{
    entries::{Entry, Holder},
    location::is_within,
    storage::{NewFile, NewVersion, Origin, WorkspaceFile, versions},
    tree::{FileTree, RESULTS, store_failed},
};
use crate::domain::{Conversation, KnownFile, RunId, ThreadKey, VersionKey, random_code};

/// Changes to the workspace that are known to fit, to be stored with the event that made them.
#[derive(Debug, Default)]
pub struct FileChanges {
    /// The person's own files, and versions of the thread's. A deletion of the thread's is one too.
    pub written: Vec<NewFile>,
    /// The paths of the person's own files.
    pub(super) deleted: Vec<String>,
    /// Old versions of the person's that go to make room.
    pub(super) evicted_versions: Vec<VersionKey>,
    /// The person's own files among these may hold what came of their sign-in.
    pub(super) is_private: bool,
    /// None for attachments and long results, which replace nothing.
    pub(super) writer: Option<Writer>,
    /// How much of the file at a path each write takes out, where that was measured.
    pub(super) lost_bytes: HashMap<String, u64>,
    /// The path among `deleted` whose file is not lost, since it becomes the thread's.
    pub(super) posted: Option<String>,
}

/// The run that makes a change. For a subagent, it is the run at the top.
#[derive(Debug)]
pub(super) struct Writer {
    pub run: RunId,
    /// The name of the schedule, watch or webhook that started it.
    pub trigger: Option<String>,
}

impl FileChanges {
    /// Files for the folder of long results, which are never shared and need no reservation.
    pub fn of_results(written: Vec<NewFile>, conversation: &Conversation) -> Self {
        Self { written, is_private: conversation.thread.used_sign_in, ..Self::default() }
    }

    /// The versions that it adds to the thread's files.
    pub fn versions(&self) -> impl Iterator<Item = KnownFile> {
        self.written.iter().filter_map(|file| {
            Some(KnownFile { path: file.path.clone(), version: file.version.as_ref()?.key.clone() })
        })
    }
}

impl FileTree<'_> {
    /// Reserves quota for the changes and stages their contents in the store. Old tool results and
    /// versions are added to the deletions where the changes would not fit otherwise.
    pub async fn admit(
        &self,
        written: Vec<WorkspaceFile>,
        deleted: Vec<String>,
    ) -> Result<FileChanges, String> {
        let (thread, entries) = (self.thread(), self.entries(None).await?);
        let mut changes = FileChanges {
            is_private: self.is_private(),
            writer: Some(self.writer()),
            lost_bytes: self.lost_bytes(&written, &entries).await,
            ..FileChanges::default()
        };
        // In a DM, only the DM's own files can be changed.
        let entry_at =
            |path: &str| entries.iter().find(|entry| thread.is_some() && entry.path == path);
        for path in deleted {
            let entry = entry_at(&path);
            self.delete(&mut changes, path, entry).await?;
        }
        let version_of = |file: &WorkspaceFile| {
            let thread =
                thread.as_ref().filter(|_| self.shares(&file.path, entry_at(&file.path)))?;
            Some(self.new_version(thread, Origin::Written { base: self.base_of(&file.path) }))
        };
        let versions = written.iter().map(version_of).collect();
        self.add(&mut changes, &written, versions).await?;
        Ok(changes)
    }

    /// Like [`Self::admit`], for a file that is being posted here. It becomes the thread's whatever
    /// it was made from, since everybody in the thread gets it anyway.
    pub async fn admit_posted(&self, file: WorkspaceFile) -> Result<FileChanges, String> {
        let Some(thread) = self.thread() else { return self.admit(vec![file], Vec::new()).await };
        let mut changes = FileChanges { writer: Some(self.writer()), ..FileChanges::default() };
        if let Some(Holder::Person { private_to }) =
            self.entry(&file.path).await?.map(|it| it.holder)
            && private_to.as_ref() == Some(&thread)
        {
            // The private copy would go on hiding the thread's file.
            changes.deleted.push(file.path.clone());
            changes.posted = Some(file.path.clone());
        }
        let version = self.new_version(&thread, Origin::Written { base: self.base_of(&file.path) });
        self.add(&mut changes, &[file], vec![Some(version)]).await?;
        Ok(changes)
    }

    /// What the model should know of how the changes are kept, if anything.
    pub fn remarks(&self, changes: &FileChanges) -> Option<String> {
        let is_own = |file: &NewFile| file.version.is_none() && !is_within(&file.path, RESULTS);
        let why = match changes.is_private {
            true => "This conversation has used the person's own sign-in, so what you write is",
            false => "What was the person's own file is still",
        };
        let is_unshared = self.shares_new_files() && changes.written.iter().any(is_own);
        let unshared = is_unshared.then(|| {
            format!("{why} theirs alone. Others here get it only if the person has you send it.")
        });
        let evicted = changes.evicted_versions.len();
        let evicted =
            (evicted > 0).then(|| format!("Older versions dropped to make room: {evicted}."));
        unshared.into_iter().chain(evicted).reduce(|one, other| format!("{one} {other}"))
    }

    /// Whether what is written to this path becomes a version of the thread's file.
    fn shares(&self, path: &str, entry: Option<&Entry>) -> bool {
        if self.is_private() || is_within(path, RESULTS) {
            return false;
        }
        match entry.map(|entry| &entry.holder) {
            Some(Holder::ThisThread(_)) => true,
            Some(Holder::Person { private_to: None }) => false,
            _ => self.shares_new_files(),
        }
    }

    /// Schedules and webhooks that post at the top of a room have nothing to do with each other,
    /// so each keeps its files.
    fn shares_new_files(&self) -> bool {
        let is_in_thread = self.session.place.thread.is_some();
        self.thread().is_some() && (is_in_thread || self.conversation.unattended.is_none())
    }

    async fn delete(
        &self,
        changes: &mut FileChanges,
        path: String,
        entry: Option<&Entry>,
    ) -> Result<(), String> {
        let (thread, base) = match entry.map(|entry| &entry.holder) {
            None | Some(Holder::Person { .. }) => {
                changes.deleted.push(path);
                return Ok(());
            }
            Some(Holder::ThisThread(newest)) => (&newest.thread, self.base_of(&path)),
            Some(Holder::OtherThread(own)) => {
                let all = versions::all(self.store.on(), &own.thread, Some(&path)).await;
                let all = all.map_err(store_failed)?;
                if all.iter().any(|version| version.author.id != self.session.owner) {
                    return Err(format!(
                        "Others have worked on {path} in another thread, so it can be deleted only there."
                    ));
                }
                (&own.thread, Some(own.key.clone()))
            }
        };
        let mut deletion = NewFile::from(WorkspaceFile { path, content: Vec::new() });
        deletion.version = Some(self.new_version(thread, Origin::Deleted { base }));
        changes.written.push(deletion);
        Ok(())
    }

    fn writer(&self) -> Writer {
        let own_run = || self.conversation.run.as_ref().map(|run| run.id.clone());
        let run = self.session.lineage.first().map(|link| link.run.clone()).or_else(own_run);
        let trigger = self.conversation.unattended.as_ref().map(|it| it.trigger.name().to_owned());
        Writer { run: run.unwrap_or_else(|| RunId::new(random_code(12))), trigger }
    }

    fn base_of(&self, path: &str) -> Option<VersionKey> {
        self.conversation.thread.version_of(path).cloned()
    }

    fn new_version(&self, thread: &ThreadKey, origin: Origin) -> NewVersion {
        let (key, author) =
            (VersionKey::new(random_code(16)), self.conversation.requester(self.session));
        NewVersion { thread: thread.clone(), key, author, origin }
    }

    /// Adds files to the changes, each with what makes it a version of the thread's, if it is one.
    pub(super) async fn add(
        &self,
        changes: &mut FileChanges,
        files: &[WorkspaceFile],
        versions: Vec<Option<NewVersion>>,
    ) -> Result<(), String> {
        if files.is_empty() {
            return Ok(());
        }
        self.reserve(changes, files, &versions).await?;
        let staged = self.stage(files).await?.into_iter().zip(versions);
        changes.written.extend(staged.map(|(mut file, version)| {
            file.version = version;
            file
        }));
        Ok(())
    }
}
