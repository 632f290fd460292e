//! Uploads a file to DingTalk and posts it. Types that DingTalk does not accept are zipped first.
//! The upload is recorded in the delivery's checkpoint, so that a retry only has to post it.

use std::io::{Cursor, Write};

use serde_json::{Value, json};
use teamhand_kit::{ApiError, Result};
use teamhand_protocol::{Cause, File};
use tokio_util::bytes::Bytes;
use zip::{ZipWriter, result::ZipResult, write::SimpleFileOptions};

use super::{Attempt, require_staff_id};
use crate::{api::impossible, ids::Chat};

/// The largest file to send. DingTalk accepts 20 MB, and zipping can add a little.
pub const MAX_FILE_BYTES: usize = 19 << 20;

/// The template and fields with which DingTalk's bot API posts an uploaded file.
pub type FileMessage = (String, Value);

impl Attempt<'_> {
    pub async fn file(&self, file: &File) -> Result<String> {
        if let Chat::Direct(user) = &self.chat {
            require_staff_id(user)?;
        }
        let (template, fields) = match self.progress().uploaded {
            Some(message) => message,
            None => self.upload_file(file).await?,
        };
        let uploaded = Some((template.clone(), fields.clone()));
        self.save(|progress| progress.uploaded = uploaded);
        self.post_at_most_twice(self.post_by_robot_api(&template, &fields)).await
    }

    async fn upload_file(&self, file: &File) -> Result<FileMessage> {
        let extension = file.name.rsplit_once('.').map(|(_, end)| end.to_ascii_lowercase());
        match extension.as_deref() {
            Some("png" | "jpg" | "jpeg" | "gif" | "bmp") => {
                match self.shared.api.upload("image", &file.name, &file.bytes).await {
                    Ok(media) => Ok(("sampleImageMsg".into(), json!({"photoURL": media}))),
                    // It is not the picture that its name says.
                    Err(ApiError::Refused(_)) => self.zipped(file).await,
                    Err(error) => Err(error),
                }
            }
            Some(listed @ ("xlsx" | "pdf" | "zip" | "rar" | "doc" | "docx")) => {
                self.document(&file.name, listed, &file.bytes).await
            }
            _ => self.zipped(file).await,
        }
    }

    async fn zipped(&self, file: &File) -> Result<FileMessage> {
        let owned = file.clone();
        let archive = tokio::task::spawn_blocking(move || zip(&owned)).await;
        let archive = archive.ok().and_then(Result::ok);
        let archive = archive.ok_or_else(|| {
            impossible(Cause::ContentRefused, "its type, and it cannot be zipped")
        })?;
        self.document(&format!("{}.zip", file.name), "zip", &archive.into()).await
    }

    async fn document(&self, name: &str, kind: &str, bytes: &Bytes) -> Result<FileMessage> {
        let media = self.shared.api.upload("file", name, bytes).await?;
        Ok(("sampleFile".into(), json!({"mediaId": media, "fileName": name, "fileType": kind})))
    }
}

fn zip(file: &File) -> ZipResult<Vec<u8>> {
    let mut archive = ZipWriter::new(Cursor::new(Vec::new()));
    archive.start_file(&file.name, SimpleFileOptions::default())?;
    archive.write_all(&file.bytes)?;
    Ok(archive.finish()?.into_inner())
}
