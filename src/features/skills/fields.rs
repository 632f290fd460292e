//! Reads each key of a SKILL.md's front matter, and reports departures from the Agent Skills spec.

use serde_json::Value;
use url::Url;

use super::{front_matter::FrontMatter, problem::Problems};
use crate::{domain::SkillServer, engine::tools::ServerName, text::unquoted};

const MAX_NAME_CHARS: usize = 64;
const MAX_DESCRIPTION_CHARS: usize = 1024;
const MAX_COMPATIBILITY_CHARS: usize = 500;
const ADVISED_LINES: usize = 500;
const KEYS: [&str; 9] = [
    "name",
    "description",
    "license",
    "compatibility",
    "metadata",
    "allowed-tools",
    "tools",
    "mcp_servers",
    "disable-model-invocation",
];

pub struct Fields<'a> {
    pub matter: &'a FrontMatter<'a>,
    pub problems: &'a mut Problems,
}

impl<'a> Fields<'a> {
    pub fn name(&mut self, folder: &str) -> String {
        let written = self.text("name");
        let name = [written, folder].map(safe_name).into_iter().find(|name| !name.is_empty());
        let Some(name) = name else {
            self.error("name", "is missing. Add one such as `name: weekly-report`.");
            return String::new();
        };
        let is_word = |word: &str| !word.is_empty() && word.chars().all(char::is_alphanumeric);
        if written.is_empty() {
            self.warn("name", &format!("is missing, so the folder's is used. Add `name: {name}`."));
        } else if name.to_lowercase() != written || !written.split('-').all(is_word) {
            let rule = "lowercase letters and digits, with single hyphens between them";
            let text = format!("is loaded as `{name}`. Use up to {MAX_NAME_CHARS} {rule}.");
            self.warn("name", &text);
        } else if written != folder {
            self.warn("name", &format!("is not the folder's name. Rename the folder to `{name}`."));
        }
        name
    }

    pub fn description(&mut self) -> String {
        let description = self.text("description");
        if description.is_empty() {
            self.error("description", "is missing. Say what the skill does and when to use it.");
        }
        self.advise_length("description", MAX_DESCRIPTION_CHARS);
        description.to_owned()
    }

    pub fn body(&mut self) -> String {
        let (body, line) = (self.matter.body.trim(), self.matter.body_line);
        if body.is_empty() {
            let text = "there are no instructions. Write them after the second `---`.";
            self.problems.warn(line - 1, text);
        } else if body.lines().count() > ADVISED_LINES {
            let cause = format!("the instructions are over {ADVISED_LINES} lines");
            let remedy = "Move details to files under references/";
            self.problems.warn(line + ADVISED_LINES, format!("{cause}. {remedy}."));
        }
        body.to_owned()
    }

    pub fn tools(&mut self, key: &str) -> Vec<String> {
        let items = match self.value(key) {
            None => return Vec::new(),
            Some(Value::Array(items)) => items.as_slice(),
            Some(one) => std::slice::from_ref(one),
        };
        if !items.iter().all(Value::is_string) {
            self.warn(key, "holds something other than names, which is ignored. List only names.");
        }
        items.iter().filter_map(Value::as_str).flat_map(tool_names).collect()
    }

    pub fn allowed_tools(&mut self) -> Vec<String> {
        const KEY: &str = "allowed-tools";
        let tools = self.tools(KEY);
        let commas = |text: &str| text.matches(',').count();
        let as_specified = |value: &Value| {
            value.as_str().is_some_and(|text| commas(text) == commas(&tools.concat()))
        };
        if !self.value(KEY).is_none_or(as_specified) {
            let remedy = format!("Write `{KEY}: {}`", tools.join(" "));
            self.warn(KEY, &format!("is specified as one string with spaces. {remedy}."));
        }
        tools
    }

    pub fn mcp_servers(&mut self) -> Vec<SkillServer> {
        const KEY: &str = "mcp_servers";
        let Some(value) = self.value(KEY) else { return Vec::new() };
        let Some(items) = value.as_array() else {
            self.error(KEY, "is not a list. Give each server as `- name:` with a `url:` below it.");
            return Vec::new();
        };
        let mut servers = Vec::<SkillServer>::new();
        for item in items {
            let name = item["name"].as_str().unwrap_or_default();
            let line = self.matter.line_within(KEY, name);
            match server(name, item) {
                Ok(_) if servers.iter().any(|earlier| earlier.name == name) => {
                    self.problems
                        .error(line, format!("two servers are named `{name}`. Rename one."));
                }
                Ok(server) => servers.push(server),
                Err(text) => self.problems.error(line, text),
            }
        }
        servers
    }

    pub fn max_rounds(&mut self) -> Option<u32> {
        let metadata = self.value("metadata")?;
        let Some(metadata) = metadata.as_object() else {
            self.warn("metadata", "is ignored. Write it as indented `key: \"value\"` lines.");
            return None;
        };
        for (key, _) in metadata.iter().filter(|(_, value)| !value.is_string()) {
            let text = format!("`metadata.{key}` is specified as a string. Put it in quotes.");
            self.problems.warn(self.matter.line_within("metadata", key), text);
        }
        let rounds = unquoted(metadata.get("max_rounds")?).trim().parse().ok().filter(|&it| it > 0);
        if rounds.is_none() {
            let text = "`metadata.max_rounds` is ignored. Give a whole number from 1 up.";
            self.problems.warn(self.matter.line_within("metadata", "max_rounds"), text);
        }
        rounds
    }

    pub fn model_may_invoke(&mut self) -> bool {
        const KEY: &str = "disable-model-invocation";
        match self.value(KEY).map(|value| unquoted(value).trim().to_lowercase()).as_deref() {
            None | Some("false" | "no" | "off" | "0") => true,
            Some("true" | "yes" | "on" | "1") => false,
            Some(_) => {
                self.error(KEY, "is unclear. Write `true` or `false`.");
                false
            }
        }
    }

    /// Looks over the keys that make no difference to the agent.
    pub fn others(&mut self) {
        self.advise_length("compatibility", MAX_COMPATIBILITY_CHARS);
        let matter = self.matter;
        for key in matter.values.keys().filter(|key| !KEYS.contains(&key.as_str())) {
            let near = |known: &&str| strsim::damerau_levenshtein(known, &key.to_lowercase()) <= 2;
            let remedy = match KEYS.into_iter().find(near) {
                Some(known) => format!("Did you mean `{known}`?"),
                None => "Move it under `metadata`.".to_owned(),
            };
            self.warn(key, &format!("is not a known key, and is ignored. {remedy}"));
        }
    }

    fn advise_length(&mut self, key: &str, max_chars: usize) {
        let length = self.text(key).chars().count();
        if length > max_chars {
            self.warn(key, &format!("has {length} characters. Shorten it to {max_chars}."));
        }
    }

    fn value(&self, key: &str) -> Option<&'a Value> {
        self.matter.values.get(key).filter(|value| !value.is_null())
    }

    fn text(&self, key: &str) -> &'a str {
        self.value(key).and_then(Value::as_str).unwrap_or_default().trim()
    }

    fn warn(&mut self, key: &str, text: &str) {
        self.problems.warn(self.matter.line(key), format!("`{key}` {text}"));
    }

    fn error(&mut self, key: &str, text: &str) {
        self.problems.error(self.matter.line(key), format!("`{key}` {text}"));
    }
}

/// The name as one segment of a path and one word of a command. It may come out empty.
pub fn safe_name(name: &str) -> String {
    let words = name.split(|c: char| !c.is_alphanumeric() && !matches!(c, '_' | '.'));
    let words = words.map(|word| word.trim_matches('.')).filter(|word| !word.is_empty());
    let name: String = words.collect::<Vec<_>>().join("-").chars().take(MAX_NAME_CHARS).collect();
    // File systems count a name's bytes.
    name[..name.floor_char_boundary(3 * MAX_NAME_CHARS)].trim_end_matches(['-', '.']).to_owned()
}

/// Splits at commas and spaces, but not inside parentheses, as in `Bash(git add:*)`.
fn tool_names(text: &str) -> Vec<String> {
    let mut depth = 0_usize;
    let names = text.split(|c: char| {
        match c {
            '(' => depth += 1,
            ')' => depth = depth.saturating_sub(1),
            _ => {}
        }
        depth == 0 && (c == ',' || c.is_whitespace())
    });
    let names = names.map(|name| name.trim_matches(['[', ']', '"', '\'']));
    names.filter(|name| !name.is_empty()).map(str::to_owned).collect()
}

fn server(name: &str, item: &Value) -> Result<SkillServer, String> {
    if item.get("command").is_some() {
        return Err("a skill cannot start a `command`. Give the server's `url`, or add it to the \
                    configuration under [mcp] and name its tools in `tools`."
            .into());
    }
    let url = item["url"].as_str().unwrap_or_default().trim();
    if name.is_empty() || !Url::parse(url).is_ok_and(|url| matches!(url.scheme(), "http" | "https"))
    {
        return Err("a server is incomplete. Give it a `name` and an http or https `url`.".into());
    }
    ServerName::try_from(name.to_owned()).map_err(|cause| format!("{cause}."))?;
    Ok(SkillServer { name: name.to_owned(), url: url.to_owned() })
}
