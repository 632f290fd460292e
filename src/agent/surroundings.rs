//! Gathers what comes with a message: the thread so far, the quoted message, and their files.

use std::time::Duration;

use rust_i18n::t;
use teamhand_protocol::{Adapter, Attachment, DownloadError, History, Past, Quote, RoomKind};
use tokio::time::{Instant, timeout, timeout_at};

use crate::{
    documents::Refusal,
    model::Image,
    session::{Heard, LoadedSkill, Mark, Session, random_code},
    store::File,
    text::{explain, one_line, tokens},
    workspace::{
        Changes, LARGEST_FILE, Tree, UPLOADS, file_name,
        reading::{self, Reading, Unreadable},
    },
};

const TIME_FOR_A_THREAD: Duration = Duration::from_secs(15);
const TIME_FOR_FILES: Duration = Duration::from_secs(120);
const MOST_FILES: usize = 10;
const MOST_FILES_OF_OTHERS: usize = 5;
const MOST_PAGES_NAMED: usize = 10;
const TOKENS_IN_A_MESSAGE: u64 = 1_000;

pub(super) struct Gatherer<'a> {
    pub adapter: &'a dyn Adapter,
    pub tree: Tree<'a>,
    pub session: &'a Session,
    /// The person's last message, from which on the thread is news.
    pub since: Option<Mark>,
    /// For the thread, and as much again for the files' text.
    pub tokens: u64,
    pub sees_images: bool,
}

#[derive(Default)]
pub(super) struct Surroundings {
    pub pieces: Vec<Piece>,
    pub images: Vec<Image>,
    pub files: Changes,
    pub skill: Option<LoadedSkill>,
    /// What the person should be told about their own files.
    pub notices: Vec<String>,
    pub thread_unread: bool,
}

/// Our word on something, and the outside text that it introduces.
pub(super) struct Piece {
    pub heading: String,
    pub data: Option<(&'static str, String)>,
}

impl Gatherer<'_> {
    pub async fn gather(&self, heard: &Heard) -> Surroundings {
        let mut found = Surroundings::default();
        let mut of_others = Vec::new();
        let thread = timeout(TIME_FOR_A_THREAD, self.thread(heard))
            .await
            .map_err(anyhow::Error::from)
            .flatten()
            .unwrap_or_else(|error| {
                found.thread_unread = true;
                tracing::warn!("cannot read a thread: {error:#}");
                found.note("The earlier messages of this thread could not be read.".into());
                History::default()
            });
        let quote = self.quote(heard).await;
        let is_quoted = |past: &Past| quote.as_ref().is_some_and(|quote| quote.id == past.id);

        let root = thread.root.filter(|root| !is_quoted(root));
        let mut left = self
            .tokens
            .saturating_sub(root.as_ref().map_or(0, |root| tokens::in_text(&self.line(root))));
        let fits = |past: &&Past| {
            left.checked_sub(tokens::in_text(&self.line(past))).map(|rest| left = rest).is_some()
        };
        let newest: Vec<_> =
            thread.replies.iter().rev().filter(|past| !is_quoted(past)).take_while(fits).collect();
        let shown: Vec<_> = root.iter().chain(newest.into_iter().rev()).collect();
        if !shown.is_empty() {
            let lines: Vec<_> = shown.iter().map(|past| self.line(past)).collect();
            found.data(
                "Earlier in this thread, and not addressed to you now:",
                "thread",
                lines.join("\n"),
            );
        }
        if let Some(quote) = &quote {
            found.data("The person's message quotes this one:", "quote", self.line(quote));
        }
        of_others.extend(shown.into_iter().chain(&quote).rev().flat_map(|past| &past.files));

        let own = heard.files.iter().take(MOST_FILES).map(|file| (file, true));
        let files: Vec<_> = own
            .chain(of_others.into_iter().take(MOST_FILES_OF_OTHERS).map(|file| (file, false)))
            .collect();
        let deadline = Instant::now() + TIME_FOR_FILES;
        for (file, is_own) in &files {
            let taking = timeout_at(
                deadline,
                self.take_in(file, self.tokens / files.len() as u64, &mut found),
            );
            let notice = taking.await.unwrap_or_else(|_| {
                let name = file_name(&file.name);
                found.note(format!("The attached file {name} could not be fetched in time."));
                Some(t!("files.too_slow", name = name).into())
            });
            found.notices.extend(notice.filter(|_| *is_own));
        }
        if heard.files.len() > MOST_FILES {
            found.note(format!("Only the first {MOST_FILES} of the message's files were read."));
            found.notices.push(t!("files.too_many", most = MOST_FILES).into());
        }
        found
    }

    /// The bot's own messages are taken from the store, which knows whom each one answered.
    async fn thread(&self, heard: &Heard) -> anyhow::Result<History> {
        let (Some(before), true) = (&heard.message, heard.in_thread) else {
            return Ok(History::default());
        };
        let place = &self.session.place;
        if place.kind == RoomKind::Direct && self.since.is_some() {
            return Ok(History::default());
        }
        let after = self.since.as_ref().map(|mark| &mark.message);
        let mut history = self.adapter.history(place, after, before).await?;
        let since = self.since.as_ref().map_or(0, |mark| mark.at.as_millisecond());
        let answers = self.tree.store.answers_to_others(&self.tree.audience, place, since).await?;
        // Files that it made for this person are in their workspace already.
        history
            .replies
            .retain(|past| !past.is_own || !(past.files.is_empty() || answers.is_empty()));
        history.replies.extend(answers);
        history.replies.sort_by_key(|past| past.at);
        Ok(history)
    }

    async fn quote(&self, heard: &Heard) -> Option<Past> {
        match heard.quote.as_ref()? {
            Quote::Message(past) => Some(past.clone()),
            Quote::Own(posted) => {
                self.tree.store.own_message(&self.session.place, posted).await.ok()?
            }
        }
    }

    /// As JSON, so that no message can pass for one by somebody else.
    fn line(&self, past: &Past) -> String {
        let from = if past.is_own {
            "you, the assistant".to_owned()
        } else {
            format!("@{}", one_line(&past.author, 60))
        };
        let text = tokens::shorten(&past.markdown, TOKENS_IN_A_MESSAGE.min(self.tokens / 2));
        serde_json::json!({"from": from, "text": text}).to_string()
    }

    /// Returns what to tell the person, if the file is of no use or not of full use.
    async fn take_in(
        &self,
        file: &Attachment,
        room: u64,
        found: &mut Surroundings,
    ) -> Option<String> {
        let name = file_name(&file.name);
        let downloaded = match file.size {
            Some(size) if size > LARGEST_FILE as u64 => Err(DownloadError::TooLarge),
            _ => self.adapter.download(file, LARGEST_FILE).await,
        };
        let content = match downloaded {
            Ok(content) => content,
            Err(error) => {
                found.note(format!("The attached file {name} was not received: {error}."));
                return Some(match error {
                    DownloadError::TooLarge => {
                        t!("files.too_large", name = name, most = LARGEST_FILE >> 20).into()
                    }
                    DownloadError::Failed(cause) => {
                        tracing::warn!("cannot fetch a file: {cause}");
                        t!("files.not_fetched", name = name, cause = explain(&cause)).into()
                    }
                });
            }
        };
        let path = format!("{UPLOADS}/{}/{name}", random_code(6));
        let reading = reading::read(&path, content.clone()).await;
        let mut files = Changes { written: found.files.written.clone(), deleted: Vec::new() };
        files.written.push(File { path: path.clone(), content });
        match self.tree.admit(files).await {
            Ok(files) => found.files = files,
            Err(why) => {
                found.note(format!("The attached file {name} was not kept. {why}"));
                return Some(
                    t!("files.no_room", name = name, most = self.tree.limits.workspace_megabytes)
                        .into(),
                );
            }
        }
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
                return unread_pages(&name, &document.unread_pages);
            }
            Reading::Picture(image) if self.sees_images => {
                found.images.push(image);
                ("It is a picture, shown to you here.".into(), None)
            }
            Reading::Picture(_) => (
                "It is a picture, which you cannot see.".into(),
                Some(t!("files.blind", name = name).into()),
            ),
            Reading::Unreadable(why) => (why.to_string(), unreadable(&name, why)),
        };
        found.note(format!("A file is attached, stored at {path}. {word}"));
        notice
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

impl Surroundings {
    fn note(&mut self, heading: String) {
        self.pieces.push(Piece { heading, data: None });
    }

    fn data(&mut self, heading: &str, source: &'static str, text: String) {
        self.pieces.push(Piece { heading: heading.to_owned(), data: Some((source, text)) });
    }
}
