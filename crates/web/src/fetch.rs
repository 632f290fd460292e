//! Fetches a URL that a model or a person chose, without opening the operator's network to them.
//! Each hop's name is resolved once, checked, and then used as it was checked.
//!
//! Errors continue a sentence such as "It cannot be fetched: ".

use std::{net::IpAddr, time::Duration};

use reqwest::{
    Response,
    header::{ACCEPT, CONTENT_TYPE, LOCATION},
};
use teamhand_net::{Hosts, is_public, read_body, request_cause};
use url::{Host, Url};

use crate::{Page, client_options};

const FETCH_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_BODY_BYTES: usize = 10 << 20;
const MAX_REDIRECTS: usize = 5;

pub struct Fetched {
    /// Where the redirects ended.
    pub url: Url,
    pub page: Page,
}

/// Fetches `url`. A private address must be in `allowed`, and a redirect is followed only if
/// `may_follow` accepts its target.
pub async fn fetch(
    mut url: Url,
    allowed: &Hosts,
    may_follow: impl Fn(&Url) -> bool,
) -> Result<Fetched, String> {
    let download = async {
        check_url(&url, allowed)?;
        for _ in 0..=MAX_REDIRECTS {
            let response = get(&url, allowed).await?;
            let header = |name| {
                Some(String::from_utf8_lossy(response.headers().get(name)?.as_bytes()).into_owned())
            };
            let status = response.status();
            if let Some(location) = header(LOCATION).filter(|_| status.is_redirection()) {
                url = url.join(&location).map_err(|_| "it redirects to no valid URL")?;
                check_url(&url, allowed)?;
                if !may_follow(&url) {
                    return Ok(None);
                }
            } else if status.is_success() {
                let content_type = header(CONTENT_TYPE).unwrap_or_else(|| "text/html".into());
                let body =
                    read_body(response, MAX_BODY_BYTES).await.map_err(|it| it.to_string())?;
                return Ok(Some((content_type.to_lowercase(), body)));
            } else {
                return Err(format!("the server answered {status}"));
            }
        }
        Err(format!("it redirects more than {MAX_REDIRECTS} times"))
    };
    let download = tokio::time::timeout(FETCH_TIMEOUT, download).await;
    let page =
        match download.map_err(|_| format!("it took over {} s", FETCH_TIMEOUT.as_secs()))?? {
            Some((content_type, body)) => Page::decode(content_type, body, url.clone()).await?,
            None => Page::Redirect,
        };
    Ok(Fetched { url, page })
}

/// Refuses a URL that can never be fetched, as far as that shows without resolving its name.
pub fn check_url(url: &Url, allowed: &Hosts) -> Result<(), String> {
    let has_credentials = !url.username().is_empty() || url.password().is_some();
    if has_credentials || !matches!(url.scheme(), "http" | "https") {
        return Err("only http and https URLs without a user name can be fetched".into());
    }
    match url.host() {
        Some(Host::Ipv4(address)) => check_address(url, address.into(), allowed),
        Some(Host::Ipv6(address)) => check_address(url, address.into(), allowed),
        Some(Host::Domain(_)) | None => Ok(()),
    }
}

fn check_address(url: &Url, address: IpAddr, allowed: &Hosts) -> Result<(), String> {
    let port = url.port_or_known_default().unwrap_or_default();
    let is_allowed = |host: Host<&str>| allowed.allows_private(&host.to_owned(), address, port);
    if is_public(address) || url.host().is_some_and(is_allowed) {
        return Ok(());
    }
    Err(format!(
        "{} is on a private or local network, and the operator has not listed it in web.allow_hosts",
        url.authority()
    ))
}

/// Sends one request. It uses no proxy, which would resolve the name again, unchecked.
async fn get(url: &Url, allowed: &Hosts) -> Result<Response, String> {
    let mut options = client_options(url);
    if let Some(name) = url.domain() {
        let found = tokio::net::lookup_host((name, 0)).await;
        let addresses =
            Vec::from_iter(found.map_err(|_| format!("the name {name} does not resolve"))?);
        addresses.iter().try_for_each(|address| check_address(url, address.ip(), allowed))?;
        options.pinned_addresses = Some((name.to_owned(), addresses));
    }
    let client = options.build(|client| client).await.map_err(|error| error.to_string())?;
    let accepted = "text/markdown, text/html;q=0.9, */*;q=0.8";
    client.get(url.clone()).header(ACCEPT, accepted).send().await.map_err(request_cause)
}
