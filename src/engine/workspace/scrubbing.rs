//! Takes secrets out of a file before it is sent to the chat.

use std::borrow::Cow;

use encoding_rs::{Encoding, UTF_8, UTF_16BE};
use teamhand_documents::Kind;

use super::{reading, run_blocking};
use crate::text::Secrets;

pub enum Scrubbed {
    Clean(Vec<u8>),
    Masked(Vec<u8>),
    /// It holds a secret, and changing its bytes would break it.
    CannotMask,
}

pub async fn scrub_file(bytes: Vec<u8>, secrets: &Secrets) -> Result<Scrubbed, String> {
    let (for_bytes, for_text) = (secrets.clone(), secrets.clone());
    let scrubbed = run_blocking(move || scrub_bytes(bytes, &for_bytes)).await?;
    // A document's text is compressed, so it must be extracted before it can be searched.
    if let Scrubbed::Clean(bytes) = &scrubbed
        && let Some(kind) = Kind::of(bytes)
        && let Ok(document) = teamhand_documents::read(kind, bytes.clone()).await
        && run_blocking(move || has_secret(&document.markdown.replace("\\_", "_"), &for_text))
            .await?
    {
        return Ok(Scrubbed::CannotMask);
    }
    Ok(scrubbed)
}

fn has_secret(text: &str, secrets: &Secrets) -> bool {
    matches!(secrets.scrub(text), Cow::Owned(_))
}

fn scrub_bytes(bytes: Vec<u8>, secrets: &Secrets) -> Scrubbed {
    if let Some((utf16, _)) = Encoding::for_bom(&bytes).filter(|(encoding, _)| *encoding != UTF_8) {
        let (text, _) = utf16.decode_without_bom_handling(&bytes);
        let Cow::Owned(masked) = secrets.scrub(&text) else { return Scrubbed::Clean(bytes) };
        let encode = if utf16 == UTF_16BE { u16::to_be_bytes } else { u16::to_le_bytes };
        return Scrubbed::Masked(masked.encode_utf16().flat_map(encode).collect());
    }
    // Secrets are ASCII, so in any other encoding they lie within runs of valid UTF-8. The bytes
    // between those runs are kept unchanged.
    let runs = || bytes.utf8_chunks();
    let holds_one = |text: &str| text.len() >= Secrets::MIN_BYTES && has_secret(text, secrets);
    if !runs().any(|run| holds_one(run.valid())) {
        return Scrubbed::Clean(bytes);
    }
    if reading::is_binary(&bytes) {
        return Scrubbed::CannotMask;
    }
    let mut masked = Vec::with_capacity(bytes.len());
    for run in runs() {
        masked.extend_from_slice(secrets.scrub(run.valid()).as_bytes());
        masked.extend_from_slice(run.invalid());
    }
    Scrubbed::Masked(masked)
}
