//! One `[mcp.NAME]` section.

use std::collections::{BTreeMap, HashMap};

use reqwest::header::{HeaderName, HeaderValue};
use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Deserializer, de::Error};
use url::Url;

use super::{Offer, secrets::names_credential};
use crate::text::{Secrets, digest};

#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "Written")]
pub struct McpConfig {
    pub reach: Reach,
    pub description: Option<String>,
    pub offer: Offer,
}

#[derive(Clone, Debug)]
pub enum Reach {
    Process(Program),
    Http(Box<Site>),
}

#[derive(Clone, Debug)]
pub struct Program {
    pub name: String,
    pub arguments: Vec<String>,
    pub env: BTreeMap<String, SecretString>,
    pub is_sandboxed: bool,
}

#[derive(Clone, Debug)]
pub struct Site {
    pub url: Url,
    pub headers: HashMap<HeaderName, HeaderValue>,
    pub client_id: Option<String>,
    pub client_secret: Option<SecretString>,
    /// Private hosts that sign-in may use, besides the server's own.
    pub sign_in_hosts: Vec<String>,
}

impl McpConfig {
    /// A digest of where its calls go: the command and its variables, or the URL and its headers.
    /// Credentials are left out, so that rotating one does not make it another server.
    pub fn identity(&self, credentials: &Secrets) -> String {
        let plain = |value: &str| credentials.scrub(&without_credentials(value)).into_owned();
        let (mut parts, settings): (Vec<_>, BTreeMap<&str, &str>) = match &self.reach {
            Reach::Process(Program { name, arguments, env, .. }) => {
                let mut words = vec![plain(name)];
                for (word, before) in arguments.iter().zip([name].into_iter().chain(arguments)) {
                    let follows_option = before.starts_with('-')
                        && !before.contains('=')
                        && names_credential(before);
                    words.push(match word.split_once(['=', ':']) {
                        _ if follows_option && !word.starts_with('-') => String::new(),
                        Some((option, _)) if !option.contains('/') && names_credential(option) => {
                            option.to_owned()
                        }
                        _ => plain(word),
                    });
                }
                (words, env.iter().map(|(name, it)| (name.as_str(), it.expose_secret())).collect())
            }
            Reach::Http(site) => {
                let headers = site.headers.iter();
                let headers = headers.map(|(name, it)| {
                    (name.as_str(), str::from_utf8(it.as_bytes()).unwrap_or_default())
                });
                (vec![plain(site.url.as_str())], headers.collect())
            }
        };
        let settings = settings.into_iter().filter(|(name, _)| !names_credential(name));
        parts.extend(settings.map(|(name, value)| format!("{name}={}", plain(value))));
        digest(parts)
    }
}

/// A URL without its password and the keys in its query. Other text stays as it is.
fn without_credentials(text: &str) -> String {
    let Some(mut url) = Url::parse(text).ok().filter(Url::has_host) else { return text.into() };
    let query = url.query_pairs().into_owned().filter(|(name, _)| !names_credential(name));
    let query: Vec<_> = query.collect();
    url.query_pairs_mut().clear().extend_pairs(query);
    url.set_password(None).ok();
    url.into()
}

impl Site {
    pub fn at(url: Url) -> Self {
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

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Written {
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

impl TryFrom<Written> for McpConfig {
    type Error = String;

    fn try_from(written: Written) -> Result<Self, String> {
        let Written { env, headers, client_id, client_secret, sign_in_hosts, .. } = written;
        if client_secret.is_some() && client_id.is_none() {
            return Err("`client_secret` needs a `client_id`. Add it.".into());
        }
        let for_http = !headers.is_empty() || client_id.is_some() || !sign_in_hosts.is_empty();
        let reach = match (written.command, written.url) {
            (Some(_), None) if for_http => {
                return Err("`headers`, `client_id` and `sign_in_hosts` go with `url`. Give a `command` its keys in `env`.".into());
            }
            (None, Some(_)) if !env.is_empty() => {
                return Err("`env` goes with `command`. Give a `url` its keys in `headers`.".into());
            }
            (None, Some(_)) if written.sandbox.is_some() => {
                return Err("`sandbox` goes with `command`. Remove it.".into());
            }
            (Some((name, arguments)), None) => {
                let is_sandboxed = written.sandbox.unwrap_or(true);
                Reach::Process(Program { name, arguments, env, is_sandboxed })
            }
            (None, Some(WebUrl(url))) => {
                let headers = headers.iter().map(http_header).collect::<Result<_, _>>()?;
                Reach::Http(Box::new(Site {
                    url,
                    headers,
                    client_id,
                    client_secret,
                    sign_in_hosts,
                }))
            }
            _ => return Err("an MCP server needs either `command` or `url`. Give it one.".into()),
        };
        Ok(Self { reach, description: written.description, offer: written.offer })
    }
}

/// One entry of a table of headers. Its value is kept out of debug output.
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_server_is_another_unless_only_a_credential_changed() {
        let credentials = Secrets::new(["first-key".to_owned(), "second-key".to_owned()]);
        // Each is tried with `first` and `second` for the `%`.
        let cases = [
            ("url = 'https://%.example/mcp'", false),
            ("url = 'https://erp.example/mcp?tenant=%'", false),
            ("url = 'https://erp.example/mcp'\nheaders.X-Tenant = '%'", false),
            ("command = ['erp', '--host', '%']", false),
            ("command = ['erp']\nenv.ERP_HOST = '%'", false),
            ("url = 'https://erp.example/mcp?api_key=%'", true),
            ("url = 'https://erp.example/%-key/mcp'", true),
            ("url = 'https://erp.example/mcp'\nheaders.Authorization = 'Bearer %'", true),
            ("command = ['erp', '--token', '%', '--api-key=%', 'Authorization: Bearer %']", true),
            ("command = ['erp']\nenv = { ERP_KEY = '%', DB = 'postgres://erp:%@db/erp' }", true),
            ("command = ['erp']\ndescription = '%'", true),
        ];
        for (section, is_same) in cases {
            let [first, second] = ["first", "second"].map(|word| {
                let config: McpConfig = toml::from_str(&section.replace('%', word)).unwrap();
                config.identity(&credentials)
            });
            assert_eq!(first == second, is_same, "{section}");
        }
    }
}
