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
use teamhand_protocol::{Addressing, Attachment, Content, File, Gateway, Incoming, MessageId};
use teamhand_text::digest;
use tokio::time::{sleep, timeout};

use super::buttons::{CardView, IN_PLACE_HEADER};
use crate::{
    app::console::{
        frame::{Page, Ui},
        markdown,
        posts::{self, WebPost},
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
    post: &'p WebPost,
    class: &'static str,
    html: String,
    /// The person's own text, which is shown as they typed it.
    text: Option<&'p str>,
    file: Option<&'p str>,
    is_picture: bool,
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
fn render(ui: &Ui, post: &WebPost) -> askama::Result<String> {
    let (mut text, mut file) = (None, None);
    let (class, html) = match &post.content {
        Content::Nothing => return Ok(String::new()),
        Content::Notice(typed) if post.is_own => {
            text = Some(typed.as_str());
            ("own", String::new())
        }
        Content::File(File { name, .. }) => {
            file = Some(name.as_str());
            (if post.is_own { "own" } else { "answer" }, String::new())
        }
        Content::Answer(text) => ("answer", markdown::html(text)),
        Content::Draft(text) => ("answer draft", markdown::html(text)),
        Content::Notice(text) => ("notice", markdown::html(text)),
        Content::Failure(text) => ("failure", markdown::html(text)),
        Content::Card(card) => {
            let anchor = &format!("card-{}", digest([&post.key]));
            ("carded", CardView { card, back: "chat", anchor }.render()?)
        }
    };
    PostView {
        ui,
        post,
        class,
        html,
        text,
        file,
        is_picture: file.and_then(picture_type).is_some(),
    }
    .render()
}

pub async fn page(visitor: Visitor) -> Page {
    let (store, person, ui) = (&visitor.console.store, &visitor.person.id, &visitor.ui);
    let versions = posts::web_post_versions(store, person).await?;
    let posts =
        posts::web_posts(store, person, &Vec::from_iter(versions.iter().map(|(key, _)| key)))
            .await?;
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
        let (store, mut wakeup) = (&console.store, console.store.wakeups().listen(Wakeup::Done));
        while !console.health.is_stopping() {
            let Visitor { person, ui, .. } =
                Visitor::of(&console, &self.visitor.session, self.visitor.ui.clone()).await.ok()?;
            let (versions, is_busy) = (
                posts::web_post_versions(store, &person.id).await.ok()?,
                posts::is_busy_on_the_web(store, &person.id).await.ok()?,
            );
            let changed =
                versions.iter().filter(|(key, version)| self.versions.get(key) != Some(version));
            let changed = Vec::from_iter(changed.map(|(key, _)| key));
            if self.is_busy.replace(is_busy) != Some(is_busy) || !changed.is_empty() {
                let posts = posts::web_posts(store, &person.id, &changed).await.ok()?;
                let posts = posts
                    .iter()
                    .map(|post| Some(json!({"key": post.key, "html": render(&ui, post).ok()?})));
                let update = json!({"busy": is_busy, "posts": posts.collect::<Option<Vec<_>>>()?});
                self.versions = versions.into_iter().collect();
                return Some(Event::default().data(update.to_string()));
            }
            // Wakeups come for everybody's work, so they are followed closely only while this
            // person waits.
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
        match (
            field.name().unwrap_or_default().to_owned().as_str(),
            field.file_name().map(file_name),
        ) {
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
        attachments.push(Attachment {
            name: file.name.clone(),
            size: Some(file.bytes.len() as u64),
            handle: format!("{key} {person}"),
        });
        posts::put_web_post(&console.store, person, &key, &Content::File(file), None).await?;
    }
    if !text.is_empty() {
        posts::put_web_post(
            &console.store,
            person,
            &id,
            &Content::Notice(console.secrets.scrub(&text).into()),
            None,
        )
        .await?;
    }
    posts::trim_own_web_posts(&console.store, person).await?;
    if !text.is_empty() || !attachments.is_empty() {
        let message = Incoming {
            id: MessageId::new(id),
            place: visitor.place(),
            author: person.clone(),
            markdown: text,
            addressing: Addressing::Bot,
            in_thread: false,
            files: attachments,
            quote: None,
        };
        console.gateway.message(message).await?;
    }
    Ok(if headers.contains_key(IN_PLACE_HEADER) {
        StatusCode::NO_CONTENT.into_response()
    } else {
        Redirect::to("chat").into_response()
    })
}

#[derive(Deserialize)]
pub struct FileQuery {
    #[serde(default)]
    key: String,
}

/// Serves a post's file. Anything but a picture is only ever a download, so that no file becomes a
/// page of ours.
pub async fn file(visitor: Visitor, Query(FileQuery { key }): Query<FileQuery>) -> Page {
    let Some(File { name, bytes }) =
        posts::web_file(&visitor.console.store, &visitor.person.id, &key).await?
    else {
        return Err(visitor.ui.refuse(StatusCode::NOT_FOUND, "not_found"));
    };
    let kind = picture_type(&name).unwrap_or("application/octet-stream");
    let name = String::from_iter(url::form_urlencoded::byte_serialize(name.as_bytes()))
        .replace('+', "%20");
    let disposition = format!("attachment; filename*=UTF-8''{name}");
    Ok((
        [(header::CONTENT_TYPE, kind.to_owned()), (header::CONTENT_DISPOSITION, disposition)],
        bytes,
    )
        .into_response())
}
