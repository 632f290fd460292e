//! Clients for OpenSandbox's two HTTP APIs: the server, and the daemon in each container.

use std::{collections::BTreeMap, time::Duration};

use anyhow::{Context, bail, ensure};
use reqwest::{
    Client, Method, RequestBuilder, Response,
    header::{HeaderMap, HeaderValue},
    multipart::{Form, Part},
};
use secrecy::ExposeSecret;
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json};
use teamhand_net::{ClientOptions, Tls, read_body};
use teamhand_text::one_line;
use url::Url;

use crate::config::OpenSandboxConfig;

/// The variable from which a container's daemon takes its access token.
pub const TOKEN_VARIABLE: &str = "EXECD_ACCESS_TOKEN";
const DAEMON_PORT: &str = "44772";
/// The limit for connecting, and for a request that the server answers at once.
pub const SHORT_TIMEOUT: Duration = Duration::from_secs(5);
const MAX_REPLY_BYTES: u64 = 1 << 20;

/// The server, which creates and deletes containers.
#[derive(Clone)]
pub struct Server {
    http: Client,
    url: Url,
    key: HeaderMap,
}

#[derive(Deserialize)]
pub struct ContainerInfo {
    pub id: String,
    pub status: Status,
}

#[derive(Deserialize)]
pub struct Status {
    pub state: String,
    pub message: Option<String>,
}

impl Server {
    pub async fn new(config: &OpenSandboxConfig) -> anyhow::Result<Self> {
        let url = config.url.clone();
        let is_web_url = matches!(url.scheme(), "http" | "https");
        ensure!(is_web_url, "`url` must start with http:// or https://");
        let mut key = HeaderMap::new();
        if let Some(secret) = &config.api_key {
            let mut value = HeaderValue::from_str(secret.expose_secret())?;
            value.set_sensitive(true);
            key.insert("open-sandbox-api-key", value);
        }
        let options =
            ClientOptions { tls: Tls::for_url(&url), allow_http2: true, ..Default::default() };
        let http = options.build(|client| client.connect_timeout(SHORT_TIMEOUT)).await?;
        Ok(Self { http, url, key })
    }

    pub async fn check(&self) -> anyhow::Result<()> {
        let page: Value = read(self.request(Method::GET, &[]).query(&[("pageSize", 1)])).await?;
        ensure!(page["items"].is_array(), "it is not an OpenSandbox server");
        Ok(())
    }

    pub async fn create(&self, request: &Value) -> anyhow::Result<ContainerInfo> {
        read(self.request(Method::POST, &[]).json(request)).await
    }

    pub async fn state(&self, id: &str) -> anyhow::Result<ContainerInfo> {
        read(self.request(Method::GET, &[id])).await
    }

    pub async fn delete(&self, id: &str) -> anyhow::Result<()> {
        send(self.request(Method::DELETE, &[id]).timeout(SHORT_TIMEOUT)).await.map(drop)
    }

    /// A client for a container's daemon. Requests go through the server, since the container's own
    /// address may be unreachable.
    pub async fn daemon(&self, id: &str, token: &str) -> anyhow::Result<Daemon> {
        #[derive(Deserialize)]
        struct Endpoint {
            endpoint: String,
            headers: Option<BTreeMap<String, String>>,
        }
        let request = self.request(Method::GET, &[id, "endpoints", DAEMON_PORT]);
        let Endpoint { endpoint, headers: wanted } =
            read(request.query(&[("use_server_proxy", true)])).await?;
        let mut headers = HeaderMap::new();
        headers.insert("x-execd-access-token", token.try_into()?);
        for (name, value) in wanted.unwrap_or_default() {
            headers.insert(reqwest::header::HeaderName::try_from(name)?, value.try_into()?);
        }
        let place = endpoint.split_once("://").map_or(endpoint.as_str(), |(_, place)| place);
        let url = format!("{}://{}", self.url.scheme(), place.trim_end_matches('/'));
        Ok(Daemon { http: self.http.clone(), url, headers })
    }

    fn request(&self, method: Method, path: &[&str]) -> RequestBuilder {
        let mut url = self.url.clone();
        url.set_path(self.url.path().trim_end_matches('/').trim_end_matches("/v1"));
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.pop_if_empty().extend(["v1", "sandboxes"]).extend(path);
        }
        self.http.request(method, url).headers(self.key.clone())
    }
}

/// The daemon in a container. It runs beside the command, so it is never sent the server's key.
pub struct Daemon {
    http: Client,
    url: String,
    headers: HeaderMap,
}

impl Daemon {
    pub async fn ping(&self) -> anyhow::Result<()> {
        send(self.request(Method::GET, "ping").timeout(SHORT_TIMEOUT)).await.map(drop)
    }

    /// Writes files, each given as path, mode and content. The daemon reads a mode's decimal digits
    /// as octal ones.
    pub async fn upload(&self, files: Vec<(&str, u16, Vec<u8>)>) -> anyhow::Result<()> {
        let mut form = Form::new();
        for (path, mode, content) in files {
            // It ignores a part that has no file name.
            let metadata = Part::text(json!({"path": path, "mode": mode}).to_string());
            let metadata = metadata.file_name("metadata").mime_str("application/json")?;
            let file = Part::bytes(content).file_name("file").mime_str("application/octet-stream");
            form = form.part("metadata", metadata).part("file", file?);
        }
        send(self.request(Method::POST, "files/upload").multipart(form)).await.map(drop)
    }

    pub async fn download(&self, path: &str, max: u64) -> anyhow::Result<Vec<u8>> {
        let request = self.request(Method::GET, "files/download").query(&[("path", path)]);
        body(send(request).await?, max).await
    }

    /// Runs one of our own shell commands, which must succeed, as `user` or else as the daemon.
    pub async fn run(&self, line: &str, user: Option<u32>, time: Duration) -> anyhow::Result<()> {
        let mut request = json!({
            "command": line,
            "cwd": "/",
            "timeout": time.as_secs() * 1000,
            // Blanks the token, with which a command could have the daemon run things as root.
            "envs": {TOKEN_VARIABLE: "", "HOME": "/tmp", "PYTHONUNBUFFERED": "1"},
        });
        if let Some(user) = user {
            (request["uid"], request["gid"]) = (user.into(), user.into());
        }
        let response = send(self.request(Method::POST, "command").json(&request)).await?;
        let stream = body(response, MAX_REPLY_BYTES).await?;
        let mut diagnostics = String::new();
        for line in String::from_utf8_lossy(&stream).lines() {
            // The daemon leaves out the prefix that server-sent events should have.
            let event = serde_json::from_str(line.strip_prefix("data:").unwrap_or(line));
            let event: Value = event.unwrap_or_default();
            match event["type"].as_str() {
                Some("execution_complete") => return Ok(()),
                Some("stderr") => {
                    diagnostics.extend([event["text"].as_str().unwrap_or_default(), " "])
                }
                Some("error") => {
                    let how = event["error"]["evalue"].as_str().unwrap_or_default();
                    bail!("a step failed: {}", one_line(&format!("{diagnostics}({how})"), 300));
                }
                _ => {}
            }
        }
        bail!("the daemon's answer broke off")
    }

    fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.http.request(method, format!("{}/{path}", self.url)).headers(self.headers.clone())
    }
}

async fn send(request: RequestBuilder) -> anyhow::Result<Response> {
    let response = request.send().await.map_err(reqwest::Error::without_url)?;
    let status = response.status();
    if status.is_success() {
        return Ok(response);
    }
    let body = body(response, MAX_REPLY_BYTES).await.unwrap_or_default();
    let error: Value = serde_json::from_slice(&body).unwrap_or_default();
    let message = error["message"].as_str().unwrap_or_default();
    bail!("it answered {}", one_line(&format!("{status} {message}"), 300))
}

async fn read<T: DeserializeOwned>(request: RequestBuilder) -> anyhow::Result<T> {
    let body = body(send(request).await?, MAX_REPLY_BYTES).await?;
    serde_json::from_slice(&body).context("its answer is not OpenSandbox's")
}

async fn body(response: Response, max: u64) -> anyhow::Result<Vec<u8>> {
    let body = read_body(response, max.try_into()?).await;
    body.map_err(|cause| anyhow::anyhow!("its answer cannot be read: {cause}"))
}
