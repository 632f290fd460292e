//! Decides which configured values are secrets, so that they can be scrubbed wherever they turn up.

use url::Url;

use crate::text::{Secrets, sounds_secret};

#[derive(Default)]
pub struct Finder {
    pub found: Vec<String>,
    /// Those that are secret by their name, and not merely because a server is handed them.
    pub credentials: Vec<String>,
}

impl Finder {
    /// Considers the finished value of the key at `path`.
    pub fn value(&mut self, path: &[String], value: &str) {
        if let Some(password) = Url::parse(value).ok().as_ref().and_then(Url::password) {
            self.keep(password);
        }
        if path.last().is_some_and(|key| sounds_secret(key)) {
            self.keep(value);
        }
        if path.last().is_some_and(|key| key.eq_ignore_ascii_case("authorization")) {
            self.keep(value.rsplit(' ').next().unwrap_or_default());
        }
    }

    /// Considers a variable that the value at `path` reads.
    pub fn variable(&mut self, path: &[String], name: &str, value: &str) {
        // What an MCP server is handed from the environment is secret unless it is plainly a place.
        let for_server =
            matches!(path, [mcp, _, env, _] if mcp == "mcp" && (env == "env" || env == "headers"));
        let a_place = value.starts_with('/') || Url::parse(value).is_ok_and(|url| url.has_host());
        if sounds_secret(name) {
            self.keep(value);
        } else if for_server && !a_place {
            self.found.extend(long_enough(value));
        }
    }

    fn keep(&mut self, secret: &str) {
        self.found.extend(long_enough(secret));
        self.credentials.extend(long_enough(secret));
    }
}

fn long_enough(secret: &str) -> Option<String> {
    Some(secret.trim().to_owned()).filter(|secret| secret.len() >= Secrets::MIN_LEN)
}
