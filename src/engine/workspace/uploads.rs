//! Finds the path of a message's attachment, and adds it to the workspace. In a thread it becomes
//! the next version of the file that has its name.

use std::collections::HashSet;

use teamhand_protocol::{Attachment, Person};
use teamhand_text::digest;

use super::{
    UPLOADS,
    changes::FileChanges,
    file_name,
    storage::{NewVersion, Origin, Upload, Version, WorkspaceFile},
    tree::FileTree,
};
use crate::domain::{ThreadKey, VersionKey, random_code};

/// The attachments' names, made safe, and numbered where several are the same.
pub fn upload_names(attachments: &[Attachment]) -> Vec<String> {
    let mut taken = HashSet::new();
    let name_of = |attachment: &Attachment| {
        let given = file_name(&attachment.name);
        let (stem, extension) = given.split_at(given.rfind('.').unwrap_or(given.len()));
        let (mut name, mut number) = (given.clone(), 1);
        while !taken.insert(name.clone()) {
            number += 1;
            name = format!("{stem}-{number}{extension}");
        }
        name
    };
    attachments.iter().map(name_of).collect()
}

impl Upload {
    /// It is the same for every run, so that the attachment is stored once.
    pub fn key(&self, thread: &ThreadKey) -> VersionKey {
        VersionKey::new(digest([thread.as_str(), self.message.as_str(), &self.name]))
    }

    /// Its path among a thread's files, whose `versions` come oldest first. `is_new` says that its
    /// message is the one being answered.
    pub fn path_among(&self, versions: &[Version], is_new: bool) -> String {
        let newest_of = |path: &str| versions.iter().rfind(|version| version.path == path);
        let same_name = versions.iter().rev().map(|version| &version.path).find(|path| {
            file_name(path) == self.name
                && newest_of(path).is_some_and(|it| !it.is_deletion())
                && !is_set_aside(path)
        });
        let path = same_name.cloned().unwrap_or_else(|| format!("{UPLOADS}/{}", self.name));
        // An old message's attachment that is fetched only now must not replace a later one.
        let is_overtaken =
            !is_new && versions.iter().any(|it| it.path == path && it.uploaded_at > Some(self.at));
        if is_overtaken { separate_path(&self.name) } else { path }
    }
}

/// A path for an attachment that replaces no file.
pub fn separate_path(name: &str) -> String {
    format!("{UPLOADS}/{}/{name}", random_code(6))
}

/// Whether the file is in a folder of its own, since others have the same name.
fn is_set_aside(path: &str) -> bool {
    [UPLOADS, super::CHARTS]
        .iter()
        .filter_map(|it| path.strip_prefix(it))
        .any(|inside| inside.matches('/').count() > 1)
}

impl FileTree<'_> {
    /// Adds an attachment to the changes. Outside a DM it is the thread's, with its `author`.
    pub async fn add_upload(
        &self,
        changes: &mut FileChanges,
        file: &WorkspaceFile,
        (upload, author): (&Upload, &Person),
    ) -> Result<(), String> {
        let version = self.thread().map(|thread| NewVersion {
            key: upload.key(&thread),
            thread,
            author: author.clone(),
            origin: Origin::Uploaded(upload.clone()),
        });
        self.add(changes, std::slice::from_ref(file), vec![version]).await
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn attachments_of_one_name_are_numbered() {
        let named =
            |name: &str| Attachment { name: name.into(), size: None, handle: String::new() };
        let attachments = ["a.png", "a-2.png", "x/a.png", "b", "b"].map(named);
        assert_eq!(upload_names(&attachments), ["a.png", "a-2.png", "a-3.png", "b", "b-2"]);
    }
}
