//! Serves the chat page, a stream of updates to its posts, and its files. A message that the person
//! sends is stored with its uploads, and passed to the gateway, which queues it for the agent.

use std::{collections::HashMap, convert::Infallible, time::Duration};

use askama::Template;
use axum::{
    extract::{Multipart, Query},
    http::{HeaderMap, StatusCode, header},
    response::{
        IntoResponse, Redirect, Sse,
        sse::{Event, KeepAlive},
    },
};
use serde::Deserialize;
use serde_json::json;
use teamhand_protocol::{Addressing, Attachment, Content, File, Incoming, MessageId};
use teamhand_text::digest;
use tokio::time::{sleep, timeout};

use super::buttons::{CardView, stay_or_redirect};
use crate::{
    app::console::{
        frame::{Page, Ui},
        markdown,
        posts::{self, Post},
        visitor::Visitor,
    },
    domain::{Rating, random_code},
    engine::workspace::{MAX_FILE_BYTES, file_name},
    store::Wakeup,
};

const MAX_FILES: usize = 10;
const MAX_TEXT_BYTES: usize = 1 << 20;
/// How often an open page's posts are read, since another replica's posts cause no wakeup here.
const POLL_INTERVAL: Duration = Duration::from_secs(1);
const MIN_POLL_DELAY: Duration = Duration::from_millis(100);

#[derive(Template)]
#[template(path = "chat.html")]
struct ChatPage<'c> {
    ui: &'c Ui,
    posts: Vec<String>,
    nonce: String,
}

#[derive(Template)]
#[template(path = "post.html")]
struct PostView<'p> {
    ui: &'p Ui,
    post: &'p Post,
    class: &'static str,
    /// The rendered text or card. Empty for a file, and for what the person typed.
    html: String,
}

impl PostView<'_> {
    fn is(&self, rating: &str) -> bool {
        self.post.rating == Rating::named(rating)
    }
}

fn picture_type(name: &str) -> Option<&'static str> {
    match name.rsplit('.').next()?.to_ascii_lowercase().as_str() {
        "png" => Some("image/png"),
        "jpg" | "jpeg" => Some("image/jpeg"),
        "gif" => Some("image/gif"),
        "webp" => Some("image/webp"),
        _ => None,
    }
}

/// Renders a post as HTML. Empty for one that was removed.
fn render(ui: &Ui, post: &Post) -> askama::Result<String> {
    let (class, html) = match &post.content {
        Content::Nothing => return Ok(String::new()),
        Content::Notice(_) | Content::File(_) if post.is_own => ("own", String::new()),
        Content::File(_) => ("answer", String::new()),
        Content::Answer(text) => ("answer", markdown::html(text)),
        Content::Draft(text) => ("answer draft", markdown::html(text)),
        Content::Notice(text) => ("notice", markdown::html(text)),
        Content::Failure(text) => ("failure", markdown::html(text)),
        Content::Card(card) => {
            let anchor = &format!("card-{}", digest([&post.key]));
            ("carded", CardView { card, back: "chat", anchor }.render()?)
        }
    };
    PostView { ui, post, class, html }.render()
}

pub async fn page(visitor: Visitor) -> Page {
    let (store, person, ui) = (visitor.store(), &visitor.person.id, &visitor.ui);
    let versions = posts::versions(store, person).await?;
    let keys = Vec::from_iter(versions.iter().map(|(key, _)| key));
    let posts = posts::read(store, person, &keys).await?;
    let posts = posts.iter().map(|post| render(ui, post)).collect::<Result<_, _>>()?;
    visitor.page("chat", ChatPage { ui, posts, nonce: random_code(20) }).await
}

/// The stream of updates for one open page, with the state that it was last sent.
struct UpdateStream {
    visitor: Visitor,
    versions: HashMap<String, i64>,
    is_busy: Option<bool>,
}

impl UpdateStream {
    /// Waits for the next update. None when the stream should end: the browser then reconnects, and
    /// is refused if it has lost access.
    async fn next(&mut self) -> Option<Event> {
        let console = self.visitor.console.clone();
        let (store, mut wakeup) = (&console.store, console.store.wakeups.listen(Wakeup::Done));
        while !console.closing.is_cancelled() {
            let Visitor { person, ui, .. } =
                Visitor::of(&console, &self.visitor.session, self.visitor.ui.clone()).await.ok()?;
            let versions = posts::versions(store, &person.id).await.ok()?;
            let is_busy = posts::is_busy(store, &person.id).await.ok()?;
            let changed =
                versions.iter().filter(|(key, version)| self.versions.get(key) != Some(version));
            let changed = Vec::from_iter(changed.map(|(key, _)| key));
            if self.is_busy.replace(is_busy) != Some(is_busy) || !changed.is_empty() {
                let posts = posts::read(store, &person.id, &changed).await.ok()?;
                let entry =
                    |post: &Post| Some(json!({"key": post.key, "html": render(&ui, post).ok()?}));
                let posts: Vec<_> = posts.iter().map(entry).collect::<Option<_>>()?;
                let update = json!({"busy": is_busy, "posts": posts});
                self.versions = versions.into_iter().collect();
                return Some(Event::default().data(update.to_string()));
            }
            // Polls closely only while this person waits, since wakeups come for everybody's work.
            sleep(if is_busy { MIN_POLL_DELAY } else { POLL_INTERVAL / 2 }).await;
            timeout(POLL_INTERVAL / 2, wakeup.changed()).await.ok();
        }
        None
    }
}

pub async fn stream_updates(visitor: Visitor) -> Page {
    let updates = UpdateStream { visitor, versions: HashMap::new(), is_busy: None };
    let events = futures::stream::unfold(updates, |mut updates| async move {
        Some((Ok::<_, Infallible>(updates.next().await?), updates))
    });
    // Without this header, nginx would buffer the events.
    Ok(([("x-accel-buffering", "no")], Sse::new(events).keep_alive(KeepAlive::default()))
        .into_response())
}

/// Reads a message's text, files and nonce from the form. None if it is over a limit.
async fn read_message(mut form: Multipart) -> Option<(String, Vec<File>, String)> {
    let (mut text, mut files, mut nonce) = (String::new(), Vec::new(), random_code(20));
    while let Some(field) = form.next_field().await.ok()? {
        let name = field.name().unwrap_or_default().to_owned();
        match (name.as_str(), field.file_name().map(file_name)) {
            ("text", _) => text = field.text().await.ok()?.replace("\r\n", "\n").trim().into(),
            ("nonce", _) => nonce = field.text().await.ok()?,
            (_, Some(name)) => files.push(File { name, bytes: field.bytes().await.ok()? }),
            _ => {}
        }
    }
    files.retain(|file| !file.bytes.is_empty());
    let fits = text.len() <= MAX_TEXT_BYTES
        && files.len() <= MAX_FILES
        && files.iter().all(|it| it.bytes.len() <= MAX_FILE_BYTES);
    fits.then_some((text, files, nonce))
}

pub async fn send_message(visitor: Visitor, headers: HeaderMap, form: Multipart) -> Page {
    let Some((text, files, nonce)) = read_message(form).await else {
        return Ok((StatusCode::PAYLOAD_TOO_LARGE, visitor.ui.t("chat.too_large")).into_response());
    };
    let (console, person) = (&visitor.console, &visitor.person.id);
    // A message that is sent again after a lost response gets the same id, and is a duplicate.
    let id = digest([&person.to_string(), &nonce, &text]);
    let mut attachments = Vec::new();
    for (nth, file) in files.into_iter().enumerate() {
        let key = format!("{id}-{nth}");
        let (name, size) = (file.name.clone(), Some(file.bytes.len() as u64));
        attachments.push(Attachment { name, size, handle: format!("{key} {person}") });
        posts::put(&console.store, person, &key, &Content::File(file), None).await?;
    }
    if !text.is_empty() {
        let typed = Content::Notice(console.gateway.secrets.scrub(&text).into());
        posts::put(&console.store, person, &id, &typed, None).await?;
    }
    posts::trim_own(&console.store, person).await?;
    if !text.is_empty() || !attachments.is_empty() {
        let message = Incoming {
            is_by_bot: false,
            id: MessageId::new(id),
            place: visitor.place(),
            author: person.clone(),
            markdown: text,
            addressing: Addressing::Bot,
            in_thread: false,
            files: attachments,
            quote: None,
        };
        console.gateway.take_message(message).await?;
    }
    stay_or_redirect(&headers, Redirect::to("chat"))
}

#[derive(Deserialize)]
pub struct FileQuery {
    #[serde(default)]
    key: String,
}

/// Serves a post's file. Anything but a picture is only ever a download, so that no file becomes a
/// page of ours.
pub async fn file(visitor: Visitor, Query(FileQuery { key }): Query<FileQuery>) -> Page {
    let found = posts::file(visitor.store(), &visitor.person.id, &key).await?;
    let File { name, bytes } =
        found.ok_or_else(|| visitor.ui.refuse(StatusCode::NOT_FOUND, "not_found"))?;
    let kind = picture_type(&name).unwrap_or("application/octet-stream");
    let name = String::from_iter(url::form_urlencoded::byte_serialize(name.as_bytes()));
    let disposition = format!("attachment; filename*=UTF-8''{}", name.replace('+', "%20"));
    let headers = [(header::CONTENT_TYPE, kind), (header::CONTENT_DISPOSITION, &disposition)];
    Ok((headers, bytes).into_response())
}
