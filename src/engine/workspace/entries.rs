//! Decides which stored file a path of the workspace means. It can be the thread's, the person's
//! own, or the last version that the person made in another thread.

use std::{cmp::Reverse, sync::atomic::Ordering};

use itertools::Itertools;
use teamhand_protocol::RoomKind;

use super::{
    storage::{self, Version, versions},
    tree::{CHANGED, FileTree, MISSING, OpenFile, store_failed},
};
use crate::domain::ThreadKey;

/// A file of the workspace, without its content.
pub(super) struct Entry {
    pub path: String,
    pub size: u64,
    pub changed_at: i64,
    /// It is from the room that the run is in.
    pub is_here: bool,
    pub holder: Holder,
}

pub(super) enum Holder {
    /// `private_to` names the thread that it was written in, if that was after the person's own
    /// sign-in was used.
    Person {
        private_to: Option<ThreadKey>,
    },
    ThisThread(Version),
    OtherThread(Version),
}

impl Entry {
    pub fn is_private(&self) -> bool {
        matches!(self.holder, Holder::Person { private_to: Some(_) })
    }
}

impl FileTree<'_> {
    /// The thread whose files the run shares. None in a DM.
    pub fn thread(&self) -> Option<ThreadKey> {
        ThreadKey::of(&self.session.place)
    }

    /// Whether the model has read what came of the person's own sign-in, so that what it writes
    /// is private.
    pub fn is_private(&self) -> bool {
        self.conversation.thread.used_sign_in || self.opened_private.load(Ordering::Relaxed)
    }

    /// Whether a tool that reads many files leaves this one out. It would otherwise make private
    /// all that the conversation writes, although nobody asked for the file.
    pub(super) fn is_withheld(&self, entry: &Entry) -> bool {
        entry.is_private() && !self.is_private() && self.session.place.kind != RoomKind::Direct
    }

    /// The paths of the files that are read only when they are asked for by name.
    pub async fn withheld(&self) -> Result<Vec<String>, String> {
        let entries = self.entries(None).await?.into_iter();
        Ok(entries.filter(|entry| self.is_withheld(entry)).map(|entry| entry.path).collect())
    }

    /// The file that one path or each path means. The thread's come first, then this room's, and
    /// then the newest. Only a private copy that was made in this thread goes before the thread's.
    pub(super) async fn entries(&self, path: Option<&str>) -> Result<Vec<Entry>, String> {
        let thread = self.thread();
        let mut entries = self.candidates(thread.as_ref(), path).await.map_err(store_failed)?;
        // Anybody in the room can steer a watch, so it has none of its owner's files from elsewhere.
        if self.conversation.unattended.as_ref().is_some_and(|it| it.watch.is_some()) {
            entries.retain(|it| !it.is_private() && !matches!(it.holder, Holder::OtherThread(_)));
        }
        let rank = |entry: &Entry| match &entry.holder {
            Holder::Person { private_to }
                if private_to.is_some() && *private_to == thread && self.is_private() =>
            {
                0
            }
            Holder::ThisThread(_) => 1,
            _ if entry.is_here => 2,
            _ => 3,
        };
        entries.sort_by_key(|entry| (rank(entry), Reverse(entry.changed_at)));
        Ok(entries.into_iter().unique_by(|entry| entry.path.clone()).collect())
    }

    pub(super) async fn entry(&self, path: &str) -> Result<Option<Entry>, String> {
        Ok(self.entries(Some(path)).await?.pop())
    }

    async fn candidates(
        &self,
        thread: Option<&ThreadKey>,
        path: Option<&str>,
    ) -> anyhow::Result<Vec<Entry>> {
        let mut versions = versions::last_own(self.store, &self.audience, path).await?;
        if let Some(thread) = thread {
            versions.retain(|version| version.thread != *thread);
            versions.extend(versions::newest(self.store.on(), thread, path).await?);
        }
        let versions = versions.into_iter().filter(|it| !it.is_deletion()).map(|version| Entry {
            path: version.path.clone(),
            size: version.size,
            changed_at: version.created_at.as_millisecond(),
            is_here: version.room == *self.audience.room(),
            holder: match Some(&version.thread) == thread {
                true => Holder::ThisThread(version),
                false => Holder::OtherThread(version),
            },
        });
        let own = storage::list_files(self.store, &self.audience, path).await?;
        Ok(versions.chain(own).collect())
    }

    /// None if the file has gone since it was listed.
    pub(super) async fn open_entry(&self, entry: &Entry) -> Result<Option<OpenFile>, String> {
        let opened = match &entry.holder {
            Holder::ThisThread(version) | Holder::OtherThread(version) => {
                versions::open(self.store, version).await
            }
            Holder::Person { .. } => {
                self.opened_private.fetch_or(entry.is_private(), Ordering::Relaxed);
                storage::find_file(self.store, &self.audience, &entry.path).await
            }
        };
        opened.map_err(store_failed)
    }

    /// The versions of the thread's files that one path or each path means, where it means one.
    pub async fn versions_at(&self, path: Option<&str>) -> Result<Vec<Version>, String> {
        if self.thread().is_none() {
            return Ok(Vec::new());
        }
        let versions =
            self.entries(path).await?.into_iter().filter_map(|entry| match entry.holder {
                Holder::ThisThread(version) => Some(version),
                Holder::Person { .. } | Holder::OtherThread(_) => None,
            });
        Ok(versions.collect())
    }

    /// The newest version of each of the thread's files, deleted ones too. The latest comes first.
    pub async fn newest_versions(&self) -> Result<Vec<Version>, String> {
        let Some(thread) = self.thread() else { return Ok(Vec::new()) };
        versions::newest(self.store.on(), &thread, None).await.map_err(store_failed)
    }

    /// The versions of one of the thread's files or of all, the oldest first.
    pub async fn versions(&self, path: Option<&str>) -> Result<Vec<Version>, String> {
        let Some(thread) = self.thread() else { return Ok(Vec::new()) };
        versions::all(self.store.on(), &thread, path).await.map_err(store_failed)
    }

    pub async fn read_version(&self, version: &Version) -> Result<Vec<u8>, String> {
        let file = versions::open(self.store, version).await.map_err(store_failed)?;
        Ok(self.content(file.ok_or(MISSING)?).await?.ok_or(CHANGED)?)
    }
}
