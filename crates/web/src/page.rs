//! Fetches a URL and decodes its text. HTML is turned into Markdown.

use std::sync::LazyLock;

use encoding_rs::{Encoding, UTF_8};
use regex::bytes::Regex;
use teamhand_documents::html_to_markdown;
use teamhand_net::Hosts;
use url::Url;

/// The result of a fetch.
pub struct Fetched {
    /// Where the redirects ended.
    pub url: Url,
    pub page: Page,
}

/// What was found at a URL.
pub enum Page {
    /// Decoded text, or the Markdown of an HTML page.
    Text(String),
    Binary(Vec<u8>),
    /// A redirect that was not followed.
    Redirect,
}

/// Fetches `url`. A private address must be in `allowed`, and a redirect is followed only if
/// `may_follow` accepts its target. The error continues a sentence such as "It cannot be fetched:
/// ".
pub async fn fetch(
    url: Url,
    allowed: &Hosts,
    may_follow: impl Fn(&Url) -> bool,
) -> Result<Fetched, String> {
    match teamhand_net::fetch(url, allowed, may_follow).await.map_err(|error| error.to_string())? {
        teamhand_net::Fetched::Redirect(url) => Ok(Fetched { url, page: Page::Redirect }),
        teamhand_net::Fetched::Body { url, content_type, bytes } => {
            let content_type = content_type.unwrap_or_else(|| "text/html".into());
            Ok(Fetched { page: read(content_type, bytes, url.clone()).await?, url })
        }
    }
}

/// Decodes a body by its content type, on a blocking thread.
async fn read(content_type: String, bytes: Vec<u8>, url: Url) -> Result<Page, String> {
    let media_type = content_type.split(';').next().unwrap_or_default().trim().to_owned();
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
        let (text, ..) =
            charset(content_type.as_bytes()).or_else(in_page).unwrap_or(UTF_8).decode(&bytes);
        Page::Text(if is_html { html_to_markdown(&text, &url) } else { text.into_owned() })
    };
    tokio::task::spawn_blocking(decode).await.map_err(|_| "the page cannot be read".into())
}

/// The encoding that a header or a page's `meta` element declares.
fn charset(declaration: &[u8]) -> Option<&'static Encoding> {
    static CHARSET: LazyLock<Option<Regex>> =
        LazyLock::new(|| Regex::new(r#"(?i-u)charset\s*=\s*["']?([\w-]+)"#).ok());
    Encoding::for_label(&CHARSET.as_ref()?.captures(declaration)?[1])
}
