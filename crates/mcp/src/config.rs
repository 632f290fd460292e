//! A server's configuration: one `[mcp.NAME]` section, which `docs/mcp.md` describes.

use std::collections::{BTreeMap, HashMap};

use reqwest::header::{HeaderName, HeaderValue};
use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Deserializer, de::Error};
use url::Url;

/// A checked section. `Offer` is the caller's setting for when the model is shown the tools.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "RawConfig<Offer>", bound = "Offer: Default + Deserialize<'de>")]
pub struct ServerConfig<Offer> {
    pub transport: Transport,
    pub description: Option<String>,
    pub offer: Offer,
}

#[derive(Clone, Debug)]
pub enum Transport {
    Process(Program),
    Http(Box<HttpServer>),
}

/// A server that runs as a child process, on its standard input and output.
#[derive(Clone, Debug)]
pub struct Program {
    pub name: String,
    pub arguments: Vec<String>,
    pub env: BTreeMap<String, SecretString>,
    pub is_sandboxed: bool,
}

/// A server at a URL.
#[derive(Clone, Debug)]
pub struct HttpServer {
    pub url: Url,
    pub headers: HashMap<HeaderName, HeaderValue>,
    pub client_id: Option<String>,
    pub client_secret: Option<SecretString>,
    /// Private hosts that sign-in may use, besides the server's own.
    pub sign_in_hosts: Vec<String>,
}

impl HttpServer {
    /// A server with no headers and no sign-in settings.
    pub fn new(url: Url) -> Self {
        let (headers, client_id, client_secret, sign_in_hosts) = Default::default();
        Self { url, headers, client_id, client_secret, sign_in_hosts }
    }
}

/// An address that starts with `http://` or `https://`.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct WebUrl(pub Url);

impl TryFrom<String> for WebUrl {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let url = Url::parse(&text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        url.map(Self).ok_or("write an address that starts with https:// or http://")
    }
}

/// A section as the operator wrote it.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct RawConfig<Offer: Default> {
    #[serde(deserialize_with = "command_line")]
    command: Option<(String, Vec<String>)>,
    env: BTreeMap<String, SecretString>,
    sandbox: Option<bool>,
    url: Option<WebUrl>,
    headers: BTreeMap<String, SecretString>,
    client_id: Option<String>,
    client_secret: Option<SecretString>,
    sign_in_hosts: Vec<String>,
    description: Option<String>,
    offer: Offer,
}

impl<Offer: Default> TryFrom<RawConfig<Offer>> for ServerConfig<Offer> {
    type Error = String;

    fn try_from(raw: RawConfig<Offer>) -> Result<Self, String> {
        let RawConfig { env, headers, client_id, client_secret, sign_in_hosts, .. } = raw;
        if client_secret.is_some() && client_id.is_none() {
            return Err("`client_secret` needs a `client_id`. Add it.".into());
        }
        let for_http = !headers.is_empty() || client_id.is_some() || !sign_in_hosts.is_empty();
        let transport = match (raw.command, raw.url) {
            (Some(_), None) if for_http => {
                return Err("`headers`, `client_id` and `sign_in_hosts` go with `url`. Give a `command` its keys in `env`.".into());
            }
            (None, Some(_)) if !env.is_empty() => {
                return Err("`env` goes with `command`. Give a `url` its keys in `headers`.".into());
            }
            (None, Some(_)) if raw.sandbox.is_some() => {
                return Err("`sandbox` goes with `command`. Remove it.".into());
            }
            (Some((name, arguments)), None) => {
                let is_sandboxed = raw.sandbox.unwrap_or(true);
                Transport::Process(Program { name, arguments, env, is_sandboxed })
            }
            (None, Some(WebUrl(url))) => {
                let headers = headers.iter().map(http_header).collect::<Result<_, _>>()?;
                let server = HttpServer { url, headers, client_id, client_secret, sign_in_hosts };
                Transport::Http(Box::new(server))
            }
            _ => return Err("an MCP server needs either `command` or `url`. Give it one.".into()),
        };
        Ok(Self { transport, description: raw.description, offer: raw.offer })
    }
}

/// Parses one entry of a table of headers. Its value is kept out of debug output.
pub fn http_header(
    (name, value): (&String, &SecretString),
) -> Result<(HeaderName, HeaderValue), String> {
    let parsed = name.parse().ok().zip(HeaderValue::from_str(value.expose_secret()).ok());
    let (name, mut value) = parsed.ok_or_else(|| {
        format!("the header `{name}` has characters that HTTP does not allow. Remove them.")
    })?;
    value.set_sensitive(true);
    Ok((name, value))
}

fn command_line<'de, D: Deserializer<'de>>(
    input: D,
) -> Result<Option<(String, Vec<String>)>, D::Error> {
    let remedy = || D::Error::custom(r#"write a list of words, as in ["python3", "server.py"]"#);
    let mut words = Vec::<String>::deserialize(input).map_err(|_| remedy())?.into_iter();
    Ok(Some((words.next().ok_or_else(remedy)?, words.collect())))
}
