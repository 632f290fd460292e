//! Reads a file from disk or fetches a URL, and extracts its text for indexing as Markdown.

use std::{path::Path, sync::LazyLock};

use regex::Regex;
use sha2::{Digest, Sha256};
use teamhand_documents::{Kind, ReadError};
use teamhand_net::Hosts;
use teamhand_web::Page;
use tokio::{io::AsyncReadExt, task::spawn_blocking};
use url::Url;

use crate::{
    engine::workspace::{FileContent, Unreadable, reading},
    text::pattern,
};

const MAX_FILE_BYTES: u64 = 50 << 20;

/// A document's raw bytes, with their SHA-256 digest.
pub struct SourceContent {
    bytes: Vec<u8>,
    /// Its extension tells CSV and HTML from other text.
    name: String,
    pub digest: String,
}

impl SourceContent {
    pub async fn new(name: &str, bytes: Vec<u8>) -> Result<Self, String> {
        let name = name.to_owned();
        let hash = move || Self { digest: hex::encode(Sha256::digest(&bytes)), bytes, name };
        spawn_blocking(hash).await.map_err(|error| error.to_string())
    }

    pub async fn of_file(path: &Path) -> Result<Self, String> {
        let unreadable = |error| format!("It cannot be read: {error}.");
        let metadata = tokio::fs::metadata(path).await.map_err(unreadable)?;
        if !metadata.is_file() {
            return Err("It is not an ordinary file.".into());
        }
        let mut bytes = Vec::new();
        if metadata.len() <= MAX_FILE_BYTES {
            let file = tokio::fs::File::open(path).await.map_err(unreadable)?;
            file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes).await.map_err(unreadable)?;
        }
        if metadata.len().max(bytes.len() as u64) > MAX_FILE_BYTES {
            let limit = MAX_FILE_BYTES >> 20;
            return Err(format!("It is too large: the limit is {limit} MiB. Split it."));
        }
        Self::new(&path.to_string_lossy(), bytes).await
    }

    /// Fetches a URL for the operator, who may name a host on their own network.
    pub async fn of_url(url: &Url) -> Result<Self, String> {
        static SIGN_IN: LazyLock<Regex> = LazyLock::new(|| {
            pattern(r"(?i)log[_-]?[io]n|sign[_-]?in|\b(?:sso|o?auth2?|saml|cas)\b")
        });
        let site = |url: &Url| url.host_str().map(|it| it.trim_start_matches("www.").to_owned());
        let may_follow = |next: &Url| {
            site(next) == site(url)
                && (SIGN_IN.is_match(url.path()) || !SIGN_IN.is_match(next.path()))
        };
        let fetched = teamhand_web::fetch(url.clone(), &Hosts::of(url), may_follow).await;
        let fetched = fetched.map_err(|why| format!("It cannot be fetched: {why}."))?;
        let name = fetched.url.path();
        match fetched.page {
            // A page has been turned into Markdown already.
            Page::Text(text) if reading::kind_of_text(name) == Some(Kind::Csv) => {
                Self::new(name, text.into()).await
            }
            Page::Text(text) => Self::new("", text.into()).await,
            Page::Binary(bytes) => Self::new(name, bytes).await,
            Page::Redirect => Err(format!(
                "It redirects to another site or a sign-in page, {}. Add that URL if it is the document.",
                &fetched.url[..url::Position::AfterPath]
            )),
        }
    }

    /// Returns its text as Markdown, and the numbers of the pages from which none could be read.
    pub(super) async fn read(self) -> Result<(String, Vec<u32>), Unreadable> {
        let document = match reading::read_raw(&self.name, self.bytes).await {
            FileContent::Text(text) => {
                let text = text.replace('\r', "\n");
                let Some(kind) = reading::kind_of_text(&self.name) else {
                    return Ok((clean(text).await?, Vec::new()));
                };
                match teamhand_documents::read(kind, text.clone().into()).await {
                    // A CSV file of one column is a plain list.
                    Err(ReadError::OtherKind) => return Ok((clean(text).await?, Vec::new())),
                    document => document?,
                }
            }
            FileContent::Document(document) => document,
            FileContent::Picture(_) => return Err(ReadError::NoText.into()),
            FileContent::Unreadable(why) => return Err(why),
        };
        Ok((clean(document.markdown.clone()).await?, document.unread_pages.clone()))
    }
}

async fn clean(text: String) -> Result<String, Unreadable> {
    // Matches base64 pictures, which editors embed in Markdown, and the colour codes of logs.
    static NOISE: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"data:[\w/+.-]+;base64,[A-Za-z0-9+/=]+|\x1b\[[0-9;]*m"));
    let cleaning = move || {
        let text = NOISE.replace_all(&text, "");
        let is_control = |c: char| c.is_control() && !c.is_whitespace();
        let odd = text.matches(|c| is_control(c) || c == char::REPLACEMENT_CHARACTER).count();
        if odd > 1 && odd * 50 > text.chars().count() {
            return Err(Unreadable::Encoding);
        }
        let has_words = text.contains(char::is_alphanumeric);
        has_words.then(|| text.replace(is_control, "")).ok_or(ReadError::NoText.into())
    };
    spawn_blocking(cleaning).await.map_err(|_| ReadError::Crashed)?
}

/// Returns the URL as readers see it, without query parameters that may be credentials.
pub fn public_address(url: &Url) -> String {
    static SECRET: LazyLock<Regex> =
        LazyLock::new(|| pattern("(?i)token|key$|secret|sig|auth|pass|credential|session|^code$"));
    let kept = Vec::from_iter(url.query_pairs().filter(|(name, _)| !SECRET.is_match(name)));
    let mut public = url.clone();
    public.set_query(None);
    if !kept.is_empty() {
        public.query_pairs_mut().extend_pairs(kept);
    }
    public.into()
}

pub(super) fn explain(why: Unreadable) -> String {
    match why {
        Unreadable::Encoding => {
            "Its text is in an unknown encoding. Save it as UTF-8 (in Excel, as CSV UTF-8).".into()
        }
        Unreadable::Document(ReadError::OtherKind) => {
            "It is not Markdown, text, HTML, PDF, DOCX, CSV or XLSX.".into()
        }
        Unreadable::Document(ReadError::NoText) => {
            format!("{why} A scanned page needs text recognition (OCR) first.")
        }
        Unreadable::Document(ReadError::Encrypted) => format!("{why} Save a copy without one."),
        Unreadable::Document(ReadError::TooLarge) => format!("It is too large. {why}"),
        _ => why.to_string(),
    }
}
