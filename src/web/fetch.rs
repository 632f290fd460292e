//! Fetches one URL. Each hop's name is resolved once, checked, and then used as it was checked.

use std::{
    net::{IpAddr, SocketAddr},
    sync::LazyLock,
    time::Duration,
};

use encoding_rs::{Encoding, UTF_8};
use regex::bytes::Regex;
use reqwest::{
    Response,
    header::{ACCEPT, CONTENT_TYPE, LOCATION},
};
use url::{Host, Url};

use super::hosts::Hosts;
use super::{address::is_public, body, cause, client_for, html};

const TIME_LIMIT: Duration = Duration::from_secs(30);
const LARGEST_BODY: usize = 10 << 20;
const MOST_REDIRECTS: usize = 5;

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
    if !matches!(url.scheme(), "http" | "https")
        || !url.username().is_empty()
        || url.password().is_some()
    {
        return Some("only http and https URLs without a user name can be fetched".into());
    }
    let address: IpAddr = match url.host()? {
        Host::Ipv4(address) => address.into(),
        Host::Ipv6(address) => address.into(),
        Host::Domain(_) => return None,
    };
    check(url, address, listed).err()
}

fn check(url: &Url, address: IpAddr, listed: &Hosts) -> Result<(), String> {
    let (host, port) =
        (url.host().map(|host| host.to_owned()), url.port_or_known_default().unwrap_or_default());
    if is_public(address) || host.is_some_and(|host| listed.vouches_for(&host, address, port)) {
        return Ok(());
    }
    Err(format!(
        "{} is on a private or local network, and the operator has not listed it in web.allow_hosts",
        url.authority()
    ))
}

/// A redirect is followed only where `may_follow` says so.
pub async fn fetch(
    mut url: Url,
    listed: &Hosts,
    may_follow: impl Fn(&Url) -> bool,
) -> Result<Fetched, String> {
    let fetching = async {
        for _ in 0..=MOST_REDIRECTS {
            let response = get(&url, listed).await?;
            let status = response.status();
            let location = response.headers().get(LOCATION).filter(|_| status.is_redirection());
            if let Some(location) = location {
                url = url
                    .join(&String::from_utf8_lossy(location.as_bytes()))
                    .map_err(|_| "it redirects to no valid URL")?;
                if refusal(&url, listed).is_none() && !may_follow(&url) {
                    return Ok(Fetched { url, page: Page::Elsewhere });
                }
            } else if status.is_success() {
                return Ok(Fetched { page: read(response, url.clone()).await?, url });
            } else {
                return Err(format!("the server answered {status}"));
            }
        }
        Err(format!("it redirects more than {MOST_REDIRECTS} times"))
    };
    tokio::time::timeout(TIME_LIMIT, fetching)
        .await
        .map_err(|_| format!("it took over {} s", TIME_LIMIT.as_secs()))?
}

async fn get(url: &Url, listed: &Hosts) -> Result<Response, String> {
    refusal(url, listed).map_or(Ok(()), Err)?;
    // A proxy would resolve the name again, unchecked.
    let mut client = client_for(url).no_proxy();
    if let Some(name) = url.domain() {
        let found = tokio::net::lookup_host((name, 0))
            .await
            .map_err(|_| format!("the name {name} does not resolve"))?;
        let addresses: Vec<SocketAddr> = found.collect();
        addresses.iter().try_for_each(|address| check(url, address.ip(), listed))?;
        client = client.resolve_to_addrs(name, &addresses);
    }
    let client = tokio::task::spawn_blocking(|| client.build())
        .await
        .map_err(|error| error.to_string())?
        .map_err(cause)?;
    client
        .get(url.clone())
        .header(ACCEPT, "text/markdown, text/html;q=0.9, */*;q=0.8")
        .send()
        .await
        .map_err(cause)
}

async fn read(response: Response, url: Url) -> Result<Page, String> {
    let kind = response
        .headers()
        .get(CONTENT_TYPE)
        .map(|kind| String::from_utf8_lossy(kind.as_bytes()).to_lowercase());
    let (kind, bytes) =
        (kind.unwrap_or_else(|| "text/html".into()), body(response, LARGEST_BODY).await?);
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
