//! The fake DingTalk's file API: downloads of people's files, and the robot's uploads.

use std::io::{Cursor, Read};

use axum::{
    extract::{FromRequest, Multipart, Request},
    http::StatusCode,
    response::{IntoResponse, Response},
};
use serde_json::{Value, json};

use super::{
    http::{Answer, Refusal},
    state::State,
    string,
};
use crate::rig::chat::Post;

const MAX_UPLOAD_BYTES: usize = 20 << 20;

#[derive(Clone, Default)]
pub struct Media {
    kind: String,
    name: String,
    bytes: Vec<u8>,
}

pub async fn read(request: Request) -> Option<Media> {
    let mut form = Multipart::from_request(request, &()).await.ok()?;
    let mut media = Media::default();
    while let Some(field) = form.next_field().await.ok()? {
        match field.name()? {
            "type" => media.kind = field.text().await.ok()?,
            "media" => {
                media.name = field.file_name()?.to_owned();
                media.bytes = field.bytes().await.ok()?.into();
            }
            _ => return None,
        }
    }
    Some(media)
}

impl State {
    pub fn upload(&mut self, token: &str, media: Option<Media>) -> Answer {
        if self.token.as_deref() != Some(token) {
            return Err(Refusal::Errcode(40014));
        } else if self.faults.calls_spent {
            return Err(Refusal::Errcode(90020));
        }
        let media = media.unwrap_or_default();
        let is_valid = ["image", "voice", "video", "file"].contains(&media.kind.as_str())
            && (1..=MAX_UPLOAD_BYTES).contains(&media.bytes.len());
        self.require(is_valid, "an upload of no type or a bad size")
            .or(Err(Refusal::Errcode(40006)))?;
        let id = format!("@{}", self.fresh("media"));
        let answer = json!({"errcode": 0, "errmsg": "ok", "media_id": id, "type": media.kind});
        self.uploads.insert(id, media);
        Ok(answer)
    }

    pub fn picture(&mut self, fields: &Value) -> Result<Post, Refusal> {
        let media = self.uploaded(&fields["photoURL"], "image")?;
        Ok(Post { files: vec![(media.name, media.bytes)], ..Post::default() })
    }

    pub fn document(&mut self, fields: &Value) -> Result<Post, Refusal> {
        let (name, kind) = (string(&fields["fileName"]), string(&fields["fileType"]));
        let is_listed = ["xlsx", "pdf", "zip", "rar", "doc", "docx"].contains(&kind);
        self.require(
            is_listed && name.to_lowercase().ends_with(kind),
            "invalidParameter.fileType",
        )?;
        let bytes = self.uploaded(&fields["mediaId"], "file")?.bytes;
        let unpacked = (kind == "zip").then(|| unzip(&bytes)).flatten();
        Ok(Post { files: unpacked.unwrap_or(vec![(name.into(), bytes)]), ..Post::default() })
    }

    fn uploaded(&mut self, id: &Value, kind: &str) -> Result<Media, Refusal> {
        let media = self.uploads.get(string(id)).filter(|media| media.kind == kind).cloned();
        self.require(media.is_some(), "invalidParameter.mediaId")?;
        Ok(media.unwrap())
    }

    pub fn locate_file(&mut self, body: &Value) -> Answer {
        let code = string(&body["downloadCode"]);
        if !self.downloads.contains_key(code) {
            return Err(Refusal::Api(400, "invalidParameter.robotCode.downloadCode"));
        }
        let address = format!("{}/storage/download.file", self.url);
        Ok(json!({"downloadUrl": url::Url::parse_with_params(&address, [("code", code)]).unwrap()}))
    }

    pub fn serve_file(&mut self, code: &str, has_token: bool) -> Response {
        if has_token {
            self.violated("the access token went to the storage host".into());
        }
        self.downloads.get(code).cloned().ok_or(StatusCode::NOT_FOUND).into_response()
    }
}

fn unzip(bytes: &[u8]) -> Option<Vec<(String, Vec<u8>)>> {
    let mut archive = zip::ZipArchive::new(Cursor::new(bytes)).ok()?;
    let entries = 0..archive.len();
    let unpack = |at| {
        let (mut file, mut bytes) = (archive.by_index(at).ok()?, Vec::new());
        file.read_to_end(&mut bytes).ok()?;
        Some((String::from_utf8(file.name_raw().into()).ok()?, bytes))
    };
    entries.map(unpack).collect()
}
