//! Decodes the body of a fetched URL. HTML is turned into Markdown.

use std::sync::LazyLock;

use encoding_rs::{Encoding, UTF_8};
use regex::bytes::Regex;
use teamhand_documents::html_to_markdown;
use url::Url;

/// How the media types end that are text, besides `text/*`.
const TEXT_TYPES: [&str; 5] = ["/json", "+json", "/xml", "+xml", "/javascript"];

/// What was found at a URL.
pub enum Page {
    /// Decoded text, or the Markdown of an HTML page.
    Text(String),
    Binary(Vec<u8>),
    /// A redirect that was not followed.
    Redirect,
}

impl Page {
    /// Decodes a body by its content type, which is in lower case. It uses a blocking thread.
    pub(crate) async fn decode(
        content_type: String,
        bytes: Vec<u8>,
        url: Url,
    ) -> Result<Self, String> {
        let media_type = content_type.split(';').next().unwrap_or_default().trim();
        if !media_type.starts_with("text/") && !TEXT_TYPES.iter().any(|it| media_type.ends_with(it))
        {
            return Ok(Self::Binary(bytes));
        }
        let is_html = media_type.contains("html");
        let decode = move || {
            let in_page = || charset(&bytes[..bytes.len().min(2048)]).filter(|_| is_html);
            let encoding = charset(content_type.as_bytes()).or_else(in_page).unwrap_or(UTF_8);
            let (text, ..) = encoding.decode(&bytes);
            Self::Text(if is_html { html_to_markdown(&text, &url) } else { text.into_owned() })
        };
        tokio::task::spawn_blocking(decode).await.map_err(|_| "the page cannot be read".into())
    }
}

/// The encoding that a header or a page's `meta` element declares.
fn charset(declaration: &[u8]) -> Option<&'static Encoding> {
    static CHARSET: LazyLock<Option<Regex>> =
        LazyLock::new(|| Regex::new(r#"(?i-u)charset\s*=\s*["']?([\w-]+)"#).ok());
    Encoding::for_label(&CHARSET.as_ref()?.captures(declaration)?[1])
}
