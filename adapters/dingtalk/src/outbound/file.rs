//! Sends a file: a picture as a picture, a type that DingTalk lists as it is, and any other zipped.

use std::io::{Cursor, Write};

use serde_json::json;
use teamhand_protocol::{Cause, File};
use zip::{ZipWriter, result::ZipResult, write::SimpleFileOptions};

use super::{Sending, addressable};
use crate::{api::Fault, ids::Chat};

/// An upload takes 20 MB, which leaves room for what zipping can add.
pub const LARGEST_FILE: usize = 19 << 20;

impl Sending<'_> {
    pub(super) async fn file(&self, file: &File) -> Result<String, Fault> {
        if let Chat::Direct(user) = &self.chat {
            addressable(user)?;
        }
        let extension = file.name.rsplit_once('.').map(|(_, end)| end.to_ascii_lowercase());
        match extension.as_deref() {
            Some("png" | "jpg" | "jpeg" | "gif" | "bmp") => {
                match self.upload("image", &file.name, &file.bytes).await {
                    Ok(media) => self.robot("sampleImageMsg", &json!({"photoURL": media})).await,
                    // It is not the picture that its name says.
                    Err(Fault::Refused(_)) => self.zipped(file).await,
                    Err(fault) => Err(fault),
                }
            }
            Some(listed @ ("xlsx" | "pdf" | "zip" | "rar" | "doc" | "docx")) => {
                self.document(&file.name, listed, &file.bytes).await
            }
            _ => self.zipped(file).await,
        }
    }

    async fn zipped(&self, file: &File) -> Result<String, Fault> {
        let owned = file.clone();
        let archive = tokio::task::spawn_blocking(move || zip(&owned)).await;
        let archive = archive.ok().and_then(Result::ok);
        let archive = archive
            .ok_or(Fault::Impossible(Cause::ContentRefused, "its type, and it cannot be zipped"))?;
        self.document(&format!("{}.zip", file.name), "zip", &archive).await
    }

    async fn document(&self, name: &str, kind: &str, bytes: &[u8]) -> Result<String, Fault> {
        let media = self.upload("file", name, bytes).await?;
        self.robot("sampleFile", &json!({"mediaId": media, "fileName": name, "fileType": kind}))
            .await
    }

    async fn upload(&self, kind: &'static str, name: &str, bytes: &[u8]) -> Result<String, Fault> {
        let answer = self.shared.api.upload(kind, name, bytes).await?;
        let media = answer["media_id"].as_str().map(str::to_owned);
        media.ok_or_else(|| Fault::Unanswered("DingTalk gave no id for an upload".into()))
    }
}

fn zip(file: &File) -> ZipResult<Vec<u8>> {
    let mut archive = ZipWriter::new(Cursor::new(Vec::new()));
    archive.start_file(&file.name, SimpleFileOptions::default())?;
    archive.write_all(&file.bytes)?;
    Ok(archive.finish()?.into_inner())
}
