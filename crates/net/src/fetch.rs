//! Fetches a URL that a model or a person chose, without opening the operator's network to them.
//! Each hop's name is resolved once, checked, and then used as it was checked.

use std::{
    net::{IpAddr, SocketAddr},
    time::Duration,
};

use reqwest::{
    Response, StatusCode,
    header::{ACCEPT, CONTENT_TYPE, LOCATION},
};
use url::{Host, Url};

use crate::{
    BodyError, ClientError, ClientOptions, Hosts, Tls, USER_AGENT, is_public, read_body,
    request_cause,
};

const FETCH_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_BODY_BYTES: usize = 10 << 20;
const MAX_REDIRECTS: usize = 5;

/// Where a fetch ended.
pub enum Fetched {
    /// The response from `url`, after any redirects. The content type is in lower case.
    Body { url: Url, content_type: Option<String>, bytes: Vec<u8> },
    /// A redirect that the caller chose not to follow.
    Redirect(Url),
}

/// Why a fetch failed. The message continues a sentence such as "It cannot be fetched: ".
#[derive(Debug, thiserror::Error)]
pub enum FetchError {
    #[error("only http and https URLs without a user name can be fetched")]
    UnsupportedUrl,
    #[error(
        "{0} is on a private or local network, and the operator has not listed it in web.allow_hosts"
    )]
    PrivateAddress(String),
    #[error("the name {0} does not resolve")]
    UnknownHost(String),
    #[error("it redirects to no valid URL")]
    InvalidRedirect,
    #[error("it redirects more than {MAX_REDIRECTS} times")]
    TooManyRedirects,
    #[error("the server answered {0}")]
    Status(StatusCode),
    #[error("it took over {} s", FETCH_TIMEOUT.as_secs())]
    Timeout,
    #[error("{0}")]
    Request(String),
    #[error(transparent)]
    Body(#[from] BodyError),
    #[error(transparent)]
    Client(#[from] ClientError),
}

/// Fetches `url`. A private address must be in `allowed`. A redirect is followed only if
/// `may_follow` accepts its target.
pub async fn fetch(
    mut url: Url,
    allowed: &Hosts,
    may_follow: impl Fn(&Url) -> bool,
) -> Result<Fetched, FetchError> {
    let fetching = async {
        check_url(&url, allowed)?;
        for _ in 0..=MAX_REDIRECTS {
            let response = get(&url, allowed).await?;
            let header = |name| {
                Some(String::from_utf8_lossy(response.headers().get(name)?.as_bytes()).into_owned())
            };
            let status = response.status();
            if let Some(location) = header(LOCATION).filter(|_| status.is_redirection()) {
                url = url.join(&location).map_err(|_| FetchError::InvalidRedirect)?;
                check_url(&url, allowed)?;
                if !may_follow(&url) {
                    return Ok(Fetched::Redirect(url));
                }
            } else if status.is_success() {
                let content_type = header(CONTENT_TYPE).map(|value| value.to_lowercase());
                let bytes = read_body(response, MAX_BODY_BYTES).await?;
                return Ok(Fetched::Body { url, content_type, bytes });
            } else {
                return Err(FetchError::Status(status));
            }
        }
        Err(FetchError::TooManyRedirects)
    };
    tokio::time::timeout(FETCH_TIMEOUT, fetching).await.map_err(|_| FetchError::Timeout)?
}

/// Refuses a URL that can never be fetched, as far as that shows without resolving its name.
pub fn check_url(url: &Url, allowed: &Hosts) -> Result<(), FetchError> {
    let has_credentials = !url.username().is_empty() || url.password().is_some();
    if has_credentials || !matches!(url.scheme(), "http" | "https") {
        return Err(FetchError::UnsupportedUrl);
    }
    match url.host() {
        Some(Host::Ipv4(address)) => check_address(url, address.into(), allowed),
        Some(Host::Ipv6(address)) => check_address(url, address.into(), allowed),
        Some(Host::Domain(_)) | None => Ok(()),
    }
}

fn check_address(url: &Url, address: IpAddr, allowed: &Hosts) -> Result<(), FetchError> {
    let port = url.port_or_known_default().unwrap_or_default();
    let is_allowed = |host: Host<&str>| allowed.allows_private(&host.to_owned(), address, port);
    if is_public(address) || url.host().is_some_and(is_allowed) {
        return Ok(());
    }
    Err(FetchError::PrivateAddress(url.authority().to_owned()))
}

/// Sends one request. It uses no proxy, which would resolve the name again, unchecked.
async fn get(url: &Url, allowed: &Hosts) -> Result<Response, FetchError> {
    let mut options = ClientOptions {
        tls: Tls::for_url(url),
        allow_http2: true,
        user_agent: Some(USER_AGENT),
        ..ClientOptions::default()
    };
    if let Some(name) = url.domain() {
        let found = tokio::net::lookup_host((name, 0)).await;
        let addresses: Vec<SocketAddr> =
            found.map_err(|_| FetchError::UnknownHost(name.to_owned()))?.collect();
        addresses.iter().try_for_each(|address| check_address(url, address.ip(), allowed))?;
        options.pinned_addresses = Some((name.to_owned(), addresses));
    }
    let request = options.build().await?.get(url.clone());
    let request = request.header(ACCEPT, "text/markdown, text/html;q=0.9, */*;q=0.8");
    request.send().await.map_err(|error| FetchError::Request(request_cause(error)))
}
