//! Two rules that every adapter keeps on the web, whatever its client.

use std::str::FromStr;

use crate::{DownloadError, Misconfigured};

/// Reads the setting `key` as a web address to which paths can be added. `Url` is the caller's type
/// for one, whose text is in normal form.
pub fn base_url<Url>(key: &str, text: &str, example: &str) -> Result<Url, Misconfigured>
where
    Url: FromStr + AsRef<str>,
{
    let is_base = |url: &Url| {
        let url: &str = url.as_ref();
        (url.starts_with("http://") || url.starts_with("https://")) && !url.contains(['?', '#'])
    };
    text.parse::<Url>().ok().filter(is_base).ok_or_else(|| {
        Misconfigured(format!(
            "{key} is not the base of a web address; write it like {example}, or leave it out"
        ))
    })
}

/// Adds the next chunk of a download to the file, unless that would take it over `most_bytes`.
pub fn add_chunk(file: &mut Vec<u8>, chunk: &[u8], most_bytes: usize) -> Result<(), DownloadError> {
    if file.len() + chunk.len() > most_bytes {
        return Err(DownloadError::TooLarge);
    }
    file.extend_from_slice(chunk);
    Ok(())
}
