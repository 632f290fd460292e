//! Takes the messages that a person sends in the chat, and serves the chat's files. A message is
//! stored with its uploads, and passed to the gateway, which queues it for the agent.

use axum::{
    extract::{Multipart, Query},
    http::{HeaderMap, StatusCode, header},
    response::IntoResponse,
};
use serde::Deserialize;
use teamhand_protocol::{Attachment, Content, File, Incoming, MessageId};
use teamhand_text::digest;

use crate::{
    app::console::{
        conversations::ConversationId,
        frame::{Page, is_from_script},
        posts,
        visitor::Visitor,
    },
    domain::random_code,
    engine::workspace::{MAX_FILE_BYTES, file_name},
};

pub const MAX_FILES: usize = 10;
const MAX_TEXT_BYTES: usize = 1 << 20;

#[derive(Default)]
struct Written {
    conversation: ConversationId,
    text: String,
    files: Vec<File>,
    nonce: String,
}

/// Reads a message from the form. None if it is over a limit.
async fn read_message(mut form: Multipart) -> Option<Written> {
    let mut written = Written { nonce: random_code(20), ..Written::default() };
    while let Some(field) = form.next_field().await.ok()? {
        let name = field.name().unwrap_or_default().to_owned();
        // A browser sends a file without a name when none was chosen.
        match (name.as_str(), field.file_name().filter(|it| !it.is_empty()).map(file_name)) {
            ("text", _) => {
                written.text = field.text().await.ok()?.replace("\r\n", "\n").trim().into()
            }
            ("nonce", _) => written.nonce = field.text().await.ok()?,
            ("c", _) => {
                written.conversation =
                    ConversationId::parse(&field.text().await.ok()?).unwrap_or_default()
            }
            (_, Some(name)) => written.files.push(File { name, bytes: field.bytes().await.ok()? }),
            _ => {}
        }
    }
    let fits = written.text.len() <= MAX_TEXT_BYTES
        && written.files.len() <= MAX_FILES
        && written.files.iter().all(|it| it.bytes.len() <= MAX_FILE_BYTES);
    fits.then_some(written)
}

pub async fn send_message(visitor: Visitor, headers: HeaderMap, form: Multipart) -> Page {
    let (ui, is_from_script) = (&visitor.ui, is_from_script(&headers));
    let refuse = |status, key| match is_from_script {
        true => Ok((status, ui.t(&format!("lone.{key}_text"))).into_response()),
        false => Err(ui.refuse(status, key)),
    };
    let Some(written) = read_message(form).await else {
        return refuse(StatusCode::PAYLOAD_TOO_LARGE, "too_large");
    };
    if written.files.iter().any(|file| file.bytes.is_empty()) {
        return refuse(StatusCode::UNPROCESSABLE_ENTITY, "empty_file");
    }
    let page = written.conversation.address();
    if !written.text.is_empty() || !written.files.is_empty() {
        deliver(&visitor, written).await?;
    }
    Ok(if is_from_script {
        StatusCode::NO_CONTENT.into_response()
    } else {
        page.redirect().into_response()
    })
}

async fn deliver(visitor: &Visitor, written: Written) -> anyhow::Result<()> {
    let Written { conversation, text, files, nonce } = written;
    let (console, person) = (&visitor.console, &visitor.person.id);
    // A message that is sent again after a lost response gets the same id, and is a duplicate.
    let id = digest([&person.to_string(), &nonce, &text]);
    let mut attachments = Vec::new();
    for (nth, file) in files.into_iter().enumerate() {
        let key = format!("{id}-{nth}");
        let (name, size) = (file.name.clone(), Some(file.bytes.len() as u64));
        attachments.push(Attachment { name, size, handle: format!("{key} {person}") });
        posts::put(&console.store, (person, &conversation), &key, &Content::File(file), None)
            .await?;
    }
    if !text.is_empty() {
        let typed = Content::Notice(console.gateway.secrets.scrub(&text).into());
        posts::put(&console.store, (person, &conversation), &id, &typed, None).await?;
    }
    posts::trim_own(&console.store, person, &conversation).await?;
    let message =
        Incoming::new(MessageId::new(id), conversation.place(person), person.clone(), text);
    // The main conversation counts as a thread too, so that `!stop` there spares the others.
    Ok(console
        .gateway
        .take_message(Incoming { in_thread: true, files: attachments, ..message })
        .await?)
}

pub fn picture_type(name: &str) -> Option<&'static str> {
    match name.rsplit('.').next()?.to_ascii_lowercase().as_str() {
        "png" => Some("image/png"),
        "jpg" | "jpeg" => Some("image/jpeg"),
        "gif" => Some("image/gif"),
        "webp" => Some("image/webp"),
        _ => None,
    }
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
