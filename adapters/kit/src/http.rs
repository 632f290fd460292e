//! An adapter's HTTP client, and downloads of bounded size.

use std::time::Duration;

use reqwest::{Client, Response};
use teamhand_net::{BodyError, ClientOptions, Tls, read_body};
use teamhand_protocol::{Cause, DownloadError, DownloadResult, Failure, Misconfigured};
use tokio::sync::OnceCell;

/// The limit on connecting. It is below the timeout of a post, so that a message that never left is
/// not mistaken for one that may have arrived.
pub const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// The limit on one upload or download.
pub const FILE_TIMEOUT: Duration = Duration::from_secs(120);

/// An HTTP/1 client that is built on first use. It uses no proxy and follows no redirect.
pub struct HttpClient {
    client: OnceCell<Client>,
    uses_tls: bool,
    user_agent: Option<&'static str>,
}

impl HttpClient {
    /// Root certificates are loaded only if it `uses_tls`.
    pub fn new(uses_tls: bool, user_agent: Option<&'static str>) -> Self {
        Self { client: OnceCell::new(), uses_tls, user_agent }
    }

    pub async fn client(&self) -> Result<&Client, Misconfigured> {
        let build = || {
            let (tls, user_agent) = (Tls::if_needed(self.uses_tls), self.user_agent);
            ClientOptions { tls, user_agent, ..ClientOptions::default() }
                .build(|client| client.connect_timeout(CONNECT_TIMEOUT))
        };
        self.client.get_or_try_init(build).await.map_err(|error| Misconfigured(error.to_string()))
    }
}

/// Reads a file from a response, and stops as soon as it is known to be over `max_bytes`.
pub async fn read_file(response: Response, max_bytes: usize) -> DownloadResult {
    read_body(response, max_bytes).await.map_err(|error| match error {
        BodyError::TooLarge { .. } => DownloadError::TooLarge,
        BodyError::Interrupted(_) => Failure::new(Cause::Unreachable, error).into(),
    })
}
