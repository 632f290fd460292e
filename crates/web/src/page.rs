//! Fetches a URL, and turns a web page or other text into Markdown.

use std::sync::LazyLock;

use encoding_rs::{Encoding, UTF_8};
use regex::bytes::Regex;
use teamhand_net::Hosts;
use url::Url;

use super::html;

pub struct Fetched {
    /// Where the redirects ended.
    pub url: Url,
    pub page: Page,
}

pub enum Page {
    Text(String),
    Binary(Vec<u8>),
    /// A redirect that was not followed.
    Elsewhere,
}

/// Why the URL can never be fetched, as far as that shows without resolving its name.
pub fn refusal(url: &Url, listed: &Hosts) -> Option<String> {
    teamhand_net::check_url(url, listed).err().map(|error| error.to_string())
}

/// A redirect is followed only where `may_follow` says so.
pub async fn fetch(
    url: Url,
    listed: &Hosts,
    may_follow: impl Fn(&Url) -> bool,
) -> Result<Fetched, String> {
    match teamhand_net::fetch(url, listed, may_follow).await.map_err(|error| error.to_string())? {
        teamhand_net::Fetched::Redirect(url) => Ok(Fetched { url, page: Page::Elsewhere }),
        teamhand_net::Fetched::Body { url, content_type, bytes } => {
            let kind = content_type.unwrap_or_else(|| "text/html".into());
            Ok(Fetched { page: read(kind, bytes, url.clone()).await?, url })
        }
    }
}

async fn read(kind: String, bytes: Vec<u8>, url: Url) -> Result<Page, String> {
    let media_type = kind.split(';').next().unwrap_or_default().trim().to_owned();
    if !media_type.starts_with("text/")
        && !["/json", "+json", "/xml", "+xml", "/javascript"]
            .iter()
            .any(|end| media_type.ends_with(end))
    {
        return Ok(Page::Binary(bytes));
    }
    let decode = move || {
        let is_html = media_type.contains("html");
        let in_page = || charset(&bytes[..bytes.len().min(2048)]).filter(|_| is_html);
        let (text, ..) = charset(kind.as_bytes()).or_else(in_page).unwrap_or(UTF_8).decode(&bytes);
        Page::Text(if is_html { html::readable(&text, &url) } else { text.into_owned() })
    };
    tokio::task::spawn_blocking(decode).await.map_err(|_| "the page cannot be read".into())
}

/// The encoding that a header or a page's `meta` element declares.
fn charset(declaration: &[u8]) -> Option<&'static Encoding> {
    static CHARSET: LazyLock<Option<Regex>> =
        LazyLock::new(|| Regex::new(r#"(?i-u)charset\s*=\s*["']?([\w-]+)"#).ok());
    Encoding::for_label(&CHARSET.as_ref()?.captures(declaration)?[1])
}
