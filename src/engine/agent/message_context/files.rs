//! Downloads a message's files, stores them, and shows the model how each begins. An attachment
//! that is among the thread's files already is read from the store.

use std::time::Duration;

use rust_i18n::t;
use teamhand_documents::ReadError;
use teamhand_protocol::{Attachment, DownloadError, MessageId, PastMessage, Person};
use tokio::time::{Instant, error::Elapsed, timeout_at};

use super::ContextGatherer;
use crate::{
    domain::{AddressKey, Event, KnownFile, ShownFile, ThreadUpdate, UserMessage, random_code},
    engine::workspace::{
        DOWNLOADS, FileContent, MAX_FILE_BYTES, MEDIUM_FILE_BYTES, MemoryPermit, Unreadable,
        Upload, Version, WorkspaceFile, file_name, reading, separate_path, upload_names,
    },
    text::{explain, tokens},
};

const DOWNLOAD_TIMEOUT: Duration = Duration::from_secs(120);
const MAX_FILES: usize = 10;
const MAX_FILES_OF_OTHERS: usize = 5;
const MAX_PAGES_LISTED: usize = 10;

type Download = Result<(Vec<u8>, MemoryPermit), DownloadError>;

/// An attachment that comes with a request.
struct Attached<'a> {
    file: &'a Attachment,
    upload: Upload,
    author: Person,
    /// It is on the request itself.
    is_own: bool,
}

impl<'a> Attached<'a> {
    fn all_of(
        files: &'a [Attachment],
        (message, at): (&MessageId, i64),
        author: &Person,
        is_own: bool,
    ) -> Vec<Self> {
        let attached = files.iter().zip(upload_names(files)).map(|(file, name)| {
            let upload = Upload { message: message.clone(), name, at };
            Self { file, upload, author: author.clone(), is_own }
        });
        attached.collect()
    }
}

/// The request's attachments and the first few of the `earlier` messages', the oldest first, which
/// is the order of their versions. What the bot has posted is among the `stored` files already.
fn choose<'a>(
    message: &'a UserMessage,
    earlier: Vec<&'a PastMessage>,
    stored: &[Version],
) -> Vec<Attached<'a>> {
    let of_others = earlier.into_iter().flat_map(|past| {
        // A bot's attachment counts as that of the person whose request fetched it.
        let author = past.details.author.clone().map(|id| Person { id, name: past.author.clone() });
        let author = author.as_ref().unwrap_or(&message.by);
        let mut attached = Attached::all_of(&past.files, (&past.id, past.at), author, false);
        let is_stored = |file: &Attachment| {
            stored.iter().any(|it| {
                file_name(&it.path) == file_name(&file.name) || Some(it.size) == file.size
            })
        };
        attached.retain(|it| !(past.is_own && is_stored(it.file)));
        attached
    });
    let mut chosen = Vec::from_iter(of_others.take(MAX_FILES_OF_OTHERS));
    chosen.sort_by_key(|attached| attached.upload.at);
    let id = message.message.clone().unwrap_or_else(|| MessageId::new(random_code(10)));
    let own =
        Attached::all_of(&message.files, (&id, message.at.as_millisecond()), &message.by, true);
    chosen.extend(own.into_iter().take(MAX_FILES));
    chosen
}

impl ContextGatherer<'_> {
    /// Adds the files to the context. The person is notified only of problems with their `own`.
    pub(super) async fn add_files(&mut self, message: &UserMessage, earlier: Vec<&PastMessage>) {
        let own = &message.files;
        if own.is_empty() && earlier.iter().all(|past| past.files.is_empty()) {
            return;
        }
        // Without them an attachment is fetched again, and the store still keeps it once.
        let stored = self.tree.versions(None).await.unwrap_or_default();
        let files = choose(message, earlier, &stored);
        let mut deadline = Instant::now() + DOWNLOAD_TIMEOUT;
        for attached in &files {
            let (name, max_tokens) = (&attached.upload.name, self.tokens / files.len() as u64);
            let key = self.tree.thread().map(|thread| attached.upload.key(&thread));
            let taken = match stored.iter().find(|version| Some(&version.key) == key.as_ref()) {
                Some(version) => {
                    Ok(self.show_stored(&attached.upload, version, &stored, max_tokens).await)
                }
                None => match self.download(attached.file, &mut deadline).await {
                    Ok(download) => {
                        let adding = self.add_file(attached, &stored, download, max_tokens);
                        timeout_at(deadline, adding).await
                    }
                    Err(elapsed) => Err(elapsed),
                },
            };
            let notice = taken.unwrap_or_else(|_| {
                self.add_note(&format!("The attached file {name} could not be fetched in time."));
                Some(t!("files.too_slow", name = name).into())
            });
            self.context.notices.extend(notice.filter(|_| attached.is_own));
        }
        if own.len() > MAX_FILES {
            self.add_note(&format!("Only the first {MAX_FILES} of the message's files were read."));
            self.context.notices.push(t!("files.too_many", most = MAX_FILES).into());
        }
    }

    /// Downloads a file. One of unknown size is first assumed to be of medium size, since most are.
    /// Waiting for other runs' files moves the deadline.
    async fn download(
        &self,
        file: &Attachment,
        deadline: &mut Instant,
    ) -> Result<Download, Elapsed> {
        let sizes = match file.size.map(|size| usize::try_from(size).unwrap_or(usize::MAX)) {
            Some(size) if size > MAX_FILE_BYTES => vec![],
            Some(size) => vec![(size, MAX_FILE_BYTES)],
            None => vec![(MEDIUM_FILE_BYTES, MEDIUM_FILE_BYTES), (MAX_FILE_BYTES, MAX_FILE_BYTES)],
        };
        for (expected, limit) in sizes {
            let wait_started = Instant::now();
            let memory = DOWNLOADS.acquire(expected).await;
            *deadline += wait_started.elapsed();
            match timeout_at(*deadline, self.adapter.download(file, limit)).await? {
                Err(DownloadError::TooLarge) => {}
                outcome => return Ok(outcome.map(|content| (content, memory))),
            }
        }
        Ok(Err(DownloadError::TooLarge))
    }

    /// Stores and reads a download. Returns a notice for the person if it cannot be used in full.
    async fn add_file(
        &mut self,
        Attached { upload, author, is_own, .. }: &Attached<'_>,
        stored: &[Version],
        download: Download,
        max_tokens: u64,
    ) -> Option<String> {
        let name = &upload.name;
        let (content, _memory) = match download {
            Ok(content) => content,
            Err(error) => {
                self.add_note(&format!("The attached file {name} was not received: {error}."));
                return Some(not_received(name, error));
            }
        };
        let thread = self.tree.thread();
        let path = match thread {
            Some(_) => upload.path_among(stored, *is_own),
            None => separate_path(name),
        };
        // It is staged before the commit, so that a message's files are not all in memory at once.
        let file = WorkspaceFile { path, content };
        if let Err(why) =
            self.tree.add_upload(&mut self.context.files, &file, (upload, author)).await
        {
            self.add_note(&format!("The attached file {name} was not kept. {why}"));
            let most = self.tree.store.limits.workspace_megabytes;
            return Some(t!("files.no_room", name = name, most = most).into());
        }
        let WorkspaceFile { path, content } = file;
        let notice =
            self.describe_file(reading::read(&path, content).await, upload, &path, max_tokens);
        if let Some(replaced) =
            stored.iter().rfind(|it| it.path == path).filter(|it| !it.is_deletion())
        {
            self.add_note(&format!(
                "That attachment is a new version of the thread's file. It may lack changes that \
                 the version before it has, which is at {}.",
                replaced.content_path()
            ));
        }
        if let Some(thread) = thread {
            self.mark_read(KnownFile { path, version: upload.key(&thread) });
        }
        notice
    }

    /// Shows an attachment that the thread has, unless the model knows it or it has been replaced.
    async fn show_stored(
        &mut self,
        upload: &Upload,
        version: &Version,
        stored: &[Version],
        max_tokens: u64,
    ) -> Option<String> {
        let is_replaced = stored.iter().any(|it| it.path == version.path && it.id > version.id);
        if is_replaced || self.tree.conversation.thread.has(&version.key) {
            return None;
        }
        let _memory = DOWNLOADS.acquire(version.size as usize).await;
        // If it cannot be read now, the list of the thread's files still names it.
        let content = self.tree.read_version(version).await.ok()?;
        let content = reading::read(&version.path, content).await;
        self.mark_read(version.known());
        self.describe_file(content, upload, &version.path, max_tokens)
    }

    fn mark_read(&mut self, file: KnownFile) {
        self.context.events.push(Event::ThreadUpdated { update: ThreadUpdate::FileRead(file) });
    }

    /// Describes a stored file to the model. Returns a notice for the person if not all was read.
    fn describe_file(
        &mut self,
        content: FileContent,
        Upload { message, name, .. }: &Upload,
        path: &str,
        max_tokens: u64,
    ) -> Option<String> {
        let heading = format!("A file is attached, stored at {path}.");
        let shown = ShownFile { message: message.clone(), heading: heading.clone() };
        self.context.events.extend(self.adapter.rooms().map(|_| Event::AttachmentShown(shown)));
        let mut show = |text: &str, form: &str| {
            self.context.events.extend(Event::addresses_read(AddressKey::all_in(text)));
            let start = tokens::head(text, max_tokens);
            let how = match start.len() < text.len() {
                true => "It begins as follows; read_file has the rest.",
                false => "It reads:",
            };
            self.add_data(&format!("{heading} {form}{how}"), "file", start.to_owned());
        };
        match content {
            FileContent::Text(text) => {
                show(&text, "");
                None
            }
            FileContent::Document(document) => {
                show(&document.markdown, "It is stored unchanged, and shown to you as Markdown. ");
                unread_pages(name, &document.unread_pages)
            }
            FileContent::Picture(image) if self.sees_images => {
                self.context.images.push(image);
                self.add_note(&format!("{heading} {}", ShownFile::PICTURE));
                None
            }
            FileContent::Picture(_) => {
                self.add_note(&format!("{heading} It is a picture, which you cannot see."));
                Some(t!("files.blind", name = name).into())
            }
            FileContent::Unreadable(why) => {
                self.add_note(&format!("{heading} {why}"));
                unreadable(name, why)
            }
        }
    }
}

fn not_received(name: &str, error: DownloadError) -> String {
    match error {
        DownloadError::TooLarge => {
            t!("files.too_large", name = name, most = MAX_FILE_BYTES >> 20).into()
        }
        DownloadError::Failed(cause) => {
            tracing::warn!("cannot fetch a file: {cause}");
            t!("files.not_fetched", name = name, cause = explain(&cause)).into()
        }
    }
}

fn unreadable(name: &str, why: Unreadable) -> Option<String> {
    let key = match why {
        Unreadable::Encoding => "files.encoding",
        Unreadable::Picture => "files.bad_picture",
        Unreadable::Document(refusal) => match refusal {
            // It may be meant for a script.
            ReadError::OtherKind => return None,
            ReadError::NoText => "files.no_text",
            ReadError::Fonts => "files.fonts",
            ReadError::Encrypted => "files.encrypted",
            ReadError::OldFormat => "files.old_format",
            ReadError::Damaged => "files.damaged",
            ReadError::TooLarge => "files.unpacks",
            ReadError::TooSlow => "files.slow_reader",
            ReadError::Crashed => "files.crashed_reader",
        },
    };
    Some(t!(key, name = name).into())
}

fn unread_pages(name: &str, pages: &[u32]) -> Option<String> {
    let mut named: Vec<_> = pages.iter().take(MAX_PAGES_LISTED).map(u32::to_string).collect();
    named.extend((pages.len() > MAX_PAGES_LISTED).then(|| "…".into()));
    (!pages.is_empty())
        .then(|| t!("files.unread_pages", name = name, pages = named.join(", ")).into())
}
