//! The HTTP+SSE transport of 2024-11-05, which rmcp no longer has: replies come on one long GET.

use std::sync::Arc;

use futures::{StreamExt, stream::BoxStream};
use rmcp::{
    RoleClient,
    model::{ClientJsonRpcMessage, ServerJsonRpcMessage},
    transport::{
        Transport,
        streamable_http_client::{SseError, StreamableHttpClient},
    },
};
use sse_stream::Sse;

use crate::{HttpServer, error::HttpError};

/// An open event stream, and the endpoint to which messages are posted.
pub struct LegacySse {
    client: reqwest::Client,
    server: HttpServer,
    token: Option<String>,
    endpoint: Arc<str>,
    events: BoxStream<'static, Result<Sse, SseError>>,
}

impl LegacySse {
    /// Opens the stream, and waits for the event that names the endpoint.
    pub async fn open(
        client: reqwest::Client,
        server: HttpServer,
        token: Option<String>,
    ) -> Result<Self, HttpError> {
        let (url, headers) = (server.url.as_str().into(), server.headers.clone());
        let mut events = client.get_stream(url, None, None, token.clone(), headers).await?;
        while let Some(event) = events.next().await.transpose()? {
            if event.event.as_deref() == Some("endpoint") {
                // Our headers and the person's token go to the endpoint, so it cannot be elsewhere.
                let endpoint = server.url.join(event.data.unwrap_or_default().trim()).ok();
                let endpoint = endpoint.filter(|endpoint| endpoint.origin() == server.url.origin());
                let Some(endpoint) = endpoint.map(|endpoint| endpoint.as_str().into()) else {
                    let cause = "its endpoint is on another host";
                    return Err(HttpError::UnexpectedServerResponse(cause.into()));
                };
                return Ok(Self { client, server, token, endpoint, events });
            }
        }
        Err(HttpError::UnexpectedEndOfStream)
    }
}

impl Transport<RoleClient> for LegacySse {
    type Error = HttpError;

    fn send(
        &mut self,
        message: ClientJsonRpcMessage,
    ) -> impl Future<Output = Result<(), HttpError>> + Send + 'static {
        let (client, endpoint) = (self.client.clone(), self.endpoint.clone());
        let (token, headers) = (self.token.clone(), self.server.headers.clone());
        async move {
            match client.post_message(endpoint, message, None, token, headers).await {
                // The body of a success means nothing here.
                Ok(_) | Err(HttpError::UnexpectedContentType(_)) => Ok(()),
                Err(error) => Err(error),
            }
        }
    }

    async fn receive(&mut self) -> Option<ServerJsonRpcMessage> {
        loop {
            let Sse { event, data, .. } = self.events.next().await?.ok()?;
            let data = data.filter(|_| event.is_none_or(|event| event == "message"));
            if let Some(message) = data.and_then(|data| serde_json::from_str(&data).ok()) {
                return Some(message);
            }
        }
    }

    async fn close(&mut self) -> Result<(), HttpError> {
        self.events = futures::stream::empty().boxed();
        Ok(())
    }
}
