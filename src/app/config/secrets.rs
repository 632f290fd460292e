//! Decides which configured values are secrets, so that they can be scrubbed wherever they appear.

use url::Url;

use crate::text::{Secrets, is_secret_name};

#[derive(Default)]
pub struct SecretFinder {
    /// The values that must never be shown.
    pub found: Vec<String>,
    /// The values that are secret by their name, and not merely because an MCP server gets them.
    pub credentials: Vec<String>,
}

impl SecretFinder {
    /// Checks the expanded value of the key at `path` for secrets.
    pub fn value(&mut self, path: &[String], value: &str) {
        if let Some(password) = Url::parse(value).ok().as_ref().and_then(Url::password) {
            self.add_credential(password);
        }
        if path.last().is_some_and(|key| is_secret_name(key)) {
            self.add_credential(value);
        }
        if path.last().is_some_and(|key| key.eq_ignore_ascii_case("authorization")) {
            self.add_credential(value.rsplit(' ').next().unwrap_or_default());
        }
    }

    /// Checks whether a variable that the value at `path` reads is a secret.
    pub fn variable(&mut self, path: &[String], name: &str, value: &str) {
        // A variable that an MCP server gets is secret, unless it is plainly a path or a URL.
        let for_server =
            matches!(path, [mcp, _, env, _] if mcp == "mcp" && (env == "env" || env == "headers"));
        let is_path_or_url =
            value.starts_with('/') || Url::parse(value).is_ok_and(|url| url.has_host());
        if is_secret_name(name) {
            self.add_credential(value);
        } else if for_server && !is_path_or_url {
            self.found.extend(long_enough(value));
        }
    }

    fn add_credential(&mut self, secret: &str) {
        self.found.extend(long_enough(secret));
        self.credentials.extend(long_enough(secret));
    }
}

fn long_enough(secret: &str) -> Option<String> {
    Some(secret.trim().to_owned()).filter(|secret| secret.len() >= Secrets::MIN_BYTES)
}
