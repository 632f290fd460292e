//! Fetches the files that come with a message, keeps them, and shows the model how each begins.

use std::time::Duration;

use rust_i18n::t;
use teamhand_protocol::{Attachment, DownloadError};
use tokio::time::{Instant, error::Elapsed, timeout_at};

use super::{Gatherer, Surroundings};
use crate::{
    documents::Refusal,
    session::random_code,
    store::File,
    text::{explain, tokens},
    workspace::{
        LARGEST_FILE, UPLOADS, file_name,
        memory::{DOWNLOADS, MEDIUM_FILE, MemoryPermit},
        reading::{self, Reading, Unreadable},
    },
};

const TIME_FOR_FILES: Duration = Duration::from_secs(120);
const MOST_FILES: usize = 10;
const MOST_FILES_OF_OTHERS: usize = 5;
const MOST_PAGES_NAMED: usize = 10;

type Download = Result<(Vec<u8>, MemoryPermit), DownloadError>;

impl Gatherer<'_> {
    /// The person hears only of trouble with their `own`.
    pub(super) async fn take_in_files(
        &self,
        own: &[Attachment],
        of_others: Vec<&Attachment>,
        found: &mut Surroundings,
    ) {
        let mut files: Vec<_> = own.iter().take(MOST_FILES).map(|file| (file, true)).collect();
        files.extend(of_others.into_iter().take(MOST_FILES_OF_OTHERS).map(|file| (file, false)));
        let mut deadline = Instant::now() + TIME_FOR_FILES;
        for (file, is_own) in &files {
            let room = self.tokens / files.len() as u64;
            let taken = match self.download(file, &mut deadline).await {
                Ok(downloaded) => {
                    timeout_at(deadline, self.take_in(file, downloaded, room, found)).await
                }
                Err(elapsed) => Err(elapsed),
            };
            let notice = taken.unwrap_or_else(|_| {
                let name = file_name(&file.name);
                found.note(format!("The attached file {name} could not be fetched in time."));
                Some(t!("files.too_slow", name = name).into())
            });
            found.notices.extend(notice.filter(|_| *is_own));
        }
        if own.len() > MOST_FILES {
            found.note(format!("Only the first {MOST_FILES} of the message's files were read."));
            found.notices.push(t!("files.too_many", most = MOST_FILES).into());
        }
    }

    /// A file of unknown size is first taken for a medium one, since most are. Waiting for other
    /// runs' files moves the deadline.
    async fn download(
        &self,
        file: &Attachment,
        deadline: &mut Instant,
    ) -> Result<Download, Elapsed> {
        let sizes = match file.size.map(|size| usize::try_from(size).unwrap_or(usize::MAX)) {
            Some(size) if size > LARGEST_FILE => vec![],
            Some(size) => vec![(size, LARGEST_FILE)],
            None => vec![(MEDIUM_FILE, MEDIUM_FILE), (LARGEST_FILE, LARGEST_FILE)],
        };
        for (expected, limit) in sizes {
            let asked = Instant::now();
            let memory = DOWNLOADS.acquire(expected).await;
            *deadline += asked.elapsed();
            match timeout_at(*deadline, self.adapter.download(file, limit)).await? {
                Err(DownloadError::TooLarge) => {}
                outcome => return Ok(outcome.map(|content| (content, memory))),
            }
        }
        Ok(Err(DownloadError::TooLarge))
    }

    /// Returns what to tell the person, if the file is of no use or not of full use.
    async fn take_in(
        &self,
        file: &Attachment,
        downloaded: Download,
        room: u64,
        found: &mut Surroundings,
    ) -> Option<String> {
        let name = file_name(&file.name);
        let (content, _memory) = match downloaded {
            Ok(content) => content,
            Err(error) => {
                found.note(format!("The attached file {name} was not received: {error}."));
                return Some(not_received(&name, error));
            }
        };
        let file = File { path: format!("{UPLOADS}/{}/{name}", random_code(6)), content };
        if let Err(why) = self.keep(&file, found).await {
            found.note(format!("The attached file {name} was not kept. {why}"));
            let most = self.tree.limits.workspace_megabytes;
            return Some(t!("files.no_room", name = name, most = most).into());
        }
        let reading = reading::read(&file.path, file.content).await;
        self.present(reading, &name, &file.path, room, found)
    }

    /// Writes the file's content ahead, so that a message's files are not all in memory at once.
    async fn keep(&self, file: &File, found: &mut Surroundings) -> Result<(), String> {
        let earlier = found.files.written.iter().map(|it| (it.path.as_str(), it.size));
        let sizes = Vec::from_iter(earlier.chain([(file.path.as_str(), file.content.len())]));
        let evicted = self.tree.reserve(&sizes, &[]).await?;
        found.files.written.extend(self.tree.stage(std::slice::from_ref(file)).await?);
        found.files.deleted = evicted;
        Ok(())
    }

    /// Tells the model of a kept file. Returns what to tell the person, if not all of it was read.
    fn present(
        &self,
        reading: Reading,
        name: &str,
        path: &str,
        room: u64,
        found: &mut Surroundings,
    ) -> Option<String> {
        let mut show = |text: &str, form: &str| {
            let start = tokens::head(text, room);
            let how = if start.len() < text.len() {
                "It begins as follows; read_file has the rest."
            } else {
                "It reads:"
            };
            let heading = format!("A file is attached, stored at {path}. {form}{how}");
            found.data(&heading, "file", start.to_owned());
        };
        let (word, notice) = match reading {
            Reading::Text(text) => {
                show(&text, "");
                return None;
            }
            Reading::Document(document) => {
                show(&document.markdown, "It is stored unchanged, and shown to you as Markdown. ");
                return unread_pages(name, &document.unread_pages);
            }
            Reading::Picture(image) if self.sees_images => {
                found.images.push(image);
                ("It is a picture, shown to you here.".into(), None)
            }
            Reading::Picture(_) => (
                "It is a picture, which you cannot see.".into(),
                Some(t!("files.blind", name = name).into()),
            ),
            Reading::Unreadable(why) => (why.to_string(), unreadable(name, why)),
        };
        found.note(format!("A file is attached, stored at {path}. {word}"));
        notice
    }
}

fn not_received(name: &str, error: DownloadError) -> String {
    match error {
        DownloadError::TooLarge => {
            t!("files.too_large", name = name, most = LARGEST_FILE >> 20).into()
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
            Refusal::OtherKind => return None,
            Refusal::NoText => "files.no_text",
            Refusal::Fonts => "files.fonts",
            Refusal::Encrypted => "files.encrypted",
            Refusal::OldFormat => "files.old_format",
            Refusal::Damaged => "files.damaged",
            Refusal::TooLarge => "files.unpacks",
            Refusal::TooSlow => "files.slow_reader",
            Refusal::Crashed => "files.crashed_reader",
        },
    };
    Some(t!(key, name = name).into())
}

fn unread_pages(name: &str, pages: &[u32]) -> Option<String> {
    let mut named: Vec<_> = pages.iter().take(MOST_PAGES_NAMED).map(u32::to_string).collect();
    named.extend((pages.len() > MOST_PAGES_NAMED).then(|| "…".into()));
    (!pages.is_empty())
        .then(|| t!("files.unread_pages", name = name, pages = named.join(", ")).into())
}
