//! An `[mcp.NAME]` section, and the digest by which an approval names its server.

use std::collections::BTreeMap;

use secrecy::ExposeSecret;
use serde::Deserialize;
use teamhand_mcp::{Program, ServerConfig, Transport, WebUrl};
use teamhand_text::digest;
use url::Url;

use crate::{
    engine::tools::properties::Offer,
    text::{Secrets, is_credential_name},
};

pub type McpConfig = ServerConfig<Offer>;

/// A digest of where a server's calls go: the command and its variables, or the URL and its
/// headers. Credentials are left out, so that rotating one does not make it another server.
pub fn server_identity(config: &McpConfig, credentials: &Secrets) -> String {
    let plain = |value: &str| credentials.scrub(&without_credentials(value)).into_owned();
    let (mut parts, settings): (Vec<_>, BTreeMap<&str, &str>) = match &config.transport {
        Transport::Process(Program { name, arguments, env, .. }) => {
            let mut words = vec![plain(name)];
            for (word, before) in arguments.iter().zip([name].into_iter().chain(arguments)) {
                let follows_option =
                    before.starts_with('-') && !before.contains('=') && is_credential_name(before);
                words.push(match word.split_once(['=', ':']) {
                    _ if follows_option && !word.starts_with('-') => String::new(),
                    Some((option, _)) if !option.contains('/') && is_credential_name(option) => {
                        option.to_owned()
                    }
                    _ => plain(word),
                });
            }
            (words, env.iter().map(|(name, it)| (name.as_str(), it.expose_secret())).collect())
        }
        Transport::Http(site) => {
            let headers = site.headers.iter();
            let headers = headers.map(|(name, it)| {
                (name.as_str(), str::from_utf8(it.as_bytes()).unwrap_or_default())
            });
            (vec![plain(site.url.as_str())], headers.collect())
        }
    };
    let settings = settings.into_iter().filter(|(name, _)| !is_credential_name(name));
    parts.extend(settings.map(|(name, value)| format!("{name}={}", plain(value))));
    digest(parts)
}

/// A URL without its password and the keys in its query. Other text stays as it is.
fn without_credentials(text: &str) -> String {
    let Some(mut url) = Url::parse(text).ok().filter(Url::has_host) else { return text.into() };
    let query = url.query_pairs().into_owned().filter(|(name, _)| !is_credential_name(name));
    let query: Vec<_> = query.collect();
    url.query_pairs_mut().clear().extend_pairs(query);
    url.set_password(None).ok();
    url.into()
}

/// The part before `__` in the names of a server's tools.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(try_from = "String")]
pub struct ServerName(String);

impl ServerName {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl TryFrom<String> for ServerName {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        let plain = name.chars().all(|c| c.is_ascii_alphanumeric() || c == '-' || c == '_');
        // With `__` inside or `_` last, one server's tools could match another's policy rules.
        let unambiguous = !name.contains("__") && !name.ends_with('_');
        if plain && unambiguous && (1..=32).contains(&name.len()) {
            return Ok(Self(name));
        }
        Err(format!(
            "`{name}` cannot name an MCP server; use up to 32 letters and digits, with hyphens \
             or single underscores between them"
        ))
    }
}

/// What the MCP servers need of the operator's configuration.
pub struct McpSettings<'s> {
    pub servers: &'s BTreeMap<ServerName, McpConfig>,
    pub skill_urls: &'s [WebUrl],
    pub sandbox: teamhand_sandbox::Setup<'s>,
    /// The configured values that are certainly keys or passwords.
    pub credentials: &'s [String],
    pub secret_key: Option<&'s secrecy::SecretString>,
    pub listen: std::net::SocketAddr,
    pub public_url: Option<Url>,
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
                server_identity(&config, &credentials)
            });
            assert_eq!(first == second, is_same, "{section}");
        }
    }
}
