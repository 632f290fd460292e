//! The fake Slack's `files.*` methods for the three steps of an upload, and its download host.

use axum::body::Bytes;
use axum::extract::{self, Path};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{Html, IntoResponse, Response};
use serde_json::{Value, json};

use super::{Answer, bot_message, writable};
use crate::rig::chat::Upload;
use crate::rig::slack::api::{Args, Refusal};
use crate::rig::slack::content::Content;
use crate::rig::slack::message::{list, string};
use crate::rig::slack::state::State;
use crate::rig::slack::{BOT_TOKEN, FakeSlack, unwanted_effects};

pub struct File {
    pub upload: Upload,
    /// The length that was announced.
    length: usize,
    is_complete: bool,
}

impl State {
    /// Stores a person's file, and gives its file object.
    pub fn store_file(&mut self, upload: Upload) -> Value {
        let id = self.new_file(File { length: upload.bytes.len(), upload, is_complete: true });
        self.file_object(&id)
    }

    fn new_file(&mut self, file: File) -> String {
        let id = format!("F{:08}", self.files.len());
        self.files.insert(id.clone(), file);
        id
    }

    fn file_object(&self, id: &str) -> Value {
        let Upload { name, media_type, bytes } = &self.files[id].upload;
        let url = format!("{}/files-pri/{id}", self.origin);
        json!({
            "id": id, "name": name, "title": name, "mimetype": media_type, "size": bytes.len(),
            "mode": "hosted", "is_external": false, "url_private": url, "url_private_download": url,
        })
    }
}

pub fn info(state: &mut State, args: &Args) -> Answer {
    let id = args.text("file").filter(|id| state.files.contains_key(*id));
    Ok(json!({"file": state.file_object(id.ok_or_else(|| Refusal::new("file_not_found"))?)}))
}

pub fn upload_url(state: &mut State, args: &Args) -> Answer {
    let length = args.json("length").and_then(|length| length.as_u64()).filter(|n| *n > 0);
    let (Some(name), Some(length)) = (args.text("filename"), length) else {
        return Err(Refusal::misuse("missing_argument", "no name or no length"));
    };
    let media_type = "application/octet-stream".into();
    let upload = Upload { name: name.into(), media_type, bytes: Vec::new() };
    let id = state.new_file(File { upload, length: length as usize, is_complete: false });
    Ok(json!({"upload_url": format!("{}/upload/{id}", state.origin), "file_id": id}))
}

pub async fn receive(
    extract::State(slack): extract::State<FakeSlack>,
    Path(id): Path<String>,
    body: Bytes,
) -> StatusCode {
    slack.change(|state| match state.files.get_mut(&id) {
        Some(file) if file.length == body.len() && !file.is_complete => {
            file.upload.bytes = body.into();
            StatusCode::OK
        }
        _ => {
            state.violated(format!("the bytes of {id} are not the ones that were announced"));
            StatusCode::BAD_REQUEST
        }
    })
}

pub fn complete(state: &mut State, args: &Args) -> Answer {
    let channel = writable(state, args, "channel_id")?;
    let mut raw = bot_message();
    if args.json("blocks").is_some() {
        Content::read(args, "invalid_blocks")?.apply(&mut raw);
    }
    raw["text"] = args.text("initial_comment").unwrap_or_default().into();
    unwanted_effects::report(state, "files.completeUploadExternal", &raw, true);
    let mut files = Vec::new();
    for id in list(&args.json("files").unwrap_or_default()).iter().map(|file| string(&file["id"])) {
        let file = state.files.get_mut(id);
        let file = file.filter(|file| !file.is_complete && !file.upload.bytes.is_empty());
        let unknown = || Refusal::misuse("file_not_found", "not uploaded, or completed already");
        file.ok_or_else(unknown)?.is_complete = true;
        files.push(state.file_object(id));
    }
    raw["files"] = files.clone().into();
    let message = state.add(channel, args.text("thread_ts"), raw);
    state.announce(&message);
    Ok(json!({"files": files}))
}

/// Without the right to read it, Slack serves its login page in place of the file, with status 200.
pub async fn serve(
    extract::State(slack): extract::State<FakeSlack>,
    Path(id): Path<String>,
    headers: HeaderMap,
) -> Response {
    let has_token = (headers.get(header::AUTHORIZATION))
        .is_some_and(|token| *token == format!("Bearer {BOT_TOKEN}"));
    slack.begin_download(&id).await;
    slack.change(|state| {
        state.note(format!("-- {id} is asked for"));
        match state.files.get(&id).map(|file| file.upload.clone()) {
            _ if !has_token || !state.scopes.contains(&"files:read") => {
                Html("<!DOCTYPE html><title>Sign in | Slack</title>").into_response()
            }
            Some(file) => ([(header::CONTENT_TYPE, file.media_type)], file.bytes).into_response(),
            None => StatusCode::NOT_FOUND.into_response(),
        }
    })
}
