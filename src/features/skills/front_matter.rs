//! Splits a SKILL.md into its YAML and its body, and reads the YAML as people really write it.

use itertools::Itertools;
use serde_json::{Map, Value};

use super::problem::Problems;

/// The line of the opening `---` in a well-made file, and of problems with the whole file.
pub const TOP: usize = 1;
/// Keys whose value is prose, whatever YAML makes of it.
const PROSE: [&str; 2] = ["name", "description"];

pub struct FrontMatter<'a> {
    pub values: Map<String, Value>,
    pub body: &'a str,
    pub body_line: usize,
    entries: Vec<Entry<'a>>,
}

/// A line that is not indented, with the lines that continue it.
struct Entry<'a> {
    line: usize,
    lines: Vec<&'a str>,
}

impl<'a> FrontMatter<'a> {
    pub fn parse(text: &'a str, problems: &mut Problems) -> Option<Self> {
        let (entries, body, body_line) = split(text, problems)?;
        let mut values = values(&entries, problems)?;
        for entry in &entries {
            let Some(key) = entry.key().filter(|key| PROSE.contains(key)) else { continue };
            let (written, line) = (entry.written(), entry.line);
            match values.get_mut(key) {
                None | Some(Value::Null) => {}
                Some(Value::String(read)) => {
                    if written.strip_prefix(&**read).is_some_and(|rest| rest.starts_with(" #")) {
                        let cause = format!("`{key}` ends at ` #`, which starts a YAML comment");
                        problems.warn(line, format!("{cause}. Put the value in quotes."));
                    }
                }
                Some(other) => {
                    problems.warn(line, format!("`{key}` is not text to YAML. Put it in quotes."));
                    *other = written.into();
                }
            }
        }
        Some(Self { values, body, body_line, entries })
    }

    pub fn line(&self, key: &str) -> usize {
        self.entry(key).map_or(TOP, |entry| entry.line)
    }

    /// The first line of a key's value that holds the text.
    pub fn line_within(&self, key: &str, text: &str) -> usize {
        let Some(entry) = self.entry(key) else { return TOP };
        entry.line + entry.lines.iter().position(|line| line.contains(text)).unwrap_or(0)
    }

    fn entry(&self, key: &str) -> Option<&Entry<'a>> {
        self.entries.iter().find(|entry| entry.key() == Some(key))
    }
}

fn split<'a>(text: &'a str, problems: &mut Problems) -> Option<(Vec<Entry<'a>>, &'a str, usize)> {
    let (mut entries, mut opened, mut offset) = (Vec::<Entry>::new(), false, 0);
    for (number, whole) in (1..).zip(text.split_inclusive('\n')) {
        offset += whole.len();
        let line = whole.trim_end();
        if line == "---" && opened {
            return Some((entries, &text[offset..], number + 1));
        } else if line == "---" {
            opened = true;
            if number != TOP {
                problems.warn(TOP, "blank lines come before the first `---`. Remove them.");
            }
        } else if opened {
            let continues = line.is_empty() || line.starts_with([' ', '\t', '-', '#', ']', '}']);
            match entries.last_mut().filter(|_| continues) {
                Some(entry) => entry.lines.push(line),
                None => entries.push(Entry { line: number, lines: vec![line] }),
            }
        } else if !line.is_empty() {
            break;
        }
    }
    let text = match opened {
        true => "the front matter never ends. Put a line of `---` after its last key.",
        false => {
            "there is no front matter. Start with `name:` and `description:` between two \
                  lines of `---`."
        }
    };
    problems.error(TOP, text);
    None
}

fn values(entries: &[Entry], problems: &mut Problems) -> Option<Map<String, Value>> {
    let as_written: Vec<_> = entries.iter().map(|entry| entry.lines.join("\n")).collect();
    if let Ok(values) = yaml(&as_written.join("\n")) {
        return Some(values);
    }
    let mut repaired = Vec::new();
    let mut quoted = Vec::new();
    for (entry, text) in entries.iter().zip(as_written) {
        match entry.key().filter(|_| yaml(&text).is_err()) {
            Some(key) => {
                quoted.push((entry.line, key));
                repaired.push(entry.quoted(key));
            }
            None => repaired.push(text),
        }
    }
    match yaml(&repaired.join("\n")) {
        Ok(values) => {
            for (line, key) in quoted {
                let cause = format!("`{key}` is not valid YAML, so it is read as plain text");
                problems.warn(line, format!("{cause}. Put the value in quotes."));
            }
            Some(values)
        }
        Err((line, cause)) => {
            let line = entries.first().map_or(TOP, |first| first.line) + line.saturating_sub(1);
            let remedy = "Write each `key: value` once, indent with spaces, and put text in quotes";
            problems.error(line, format!("the front matter is not YAML ({cause}). {remedy}."));
            None
        }
    }
}

/// The keys and their values, or the line and the cause of the fault.
fn yaml(text: &str) -> Result<Map<String, Value>, (usize, String)> {
    let options = serde_saphyr::options! { strict_booleans: true, with_snippet: false };
    let parsed = serde_saphyr::from_str_with_options::<Option<_>>(&format!("{text}\n"), options);
    parsed.map(Option::unwrap_or_default).map_err(|error| {
        let line = error.location().map_or(1, |location| location.line() as usize);
        // The parser counts lines from the front matter's start, and has advice for programmers.
        let message = error.render_with_formatter(&serde_saphyr::UserMessageFormatter);
        (line, message.split(" at line ").next().unwrap_or_default().to_owned())
    })
}

impl Entry<'_> {
    fn key(&self) -> Option<&str> {
        let (key, _) = self.lines.first()?.split_once(':')?;
        Some(key.trim().trim_matches(['"', '\''])).filter(|key| is_key(key))
    }

    /// Everything after the key, on one line.
    fn written(&self) -> String {
        let lines = self.lines.iter().filter(|line| !line.is_empty() && !line.starts_with('#'));
        let all = lines.map(|line| line.trim()).join(" ");
        all.split_once(':').map_or("", |(_, value)| value).trim().to_owned()
    }

    /// The entry with its values in quotes, on as many lines as before.
    fn quoted(&self, key: &str) -> String {
        let nested =
            self.lines.first().is_some_and(|first| first.find(':') == Some(first.len() - 1));
        if !nested || PROSE.contains(&key) {
            let padding = "\n".repeat(self.lines.len().saturating_sub(1));
            return format!("{key}: {}{padding}", Value::from(self.written()));
        }
        let lines = self.lines.iter().map(|&line| match line.split_once(": ") {
            Some((key, value)) if is_key(key.trim()) && yaml(line).is_err() => {
                format!("{key}: {}", Value::from(value.trim()))
            }
            _ => line.to_owned(),
        });
        lines.collect::<Vec<_>>().join("\n")
    }
}

fn is_key(text: &str) -> bool {
    !text.is_empty() && text.chars().all(|c| c.is_alphanumeric() || matches!(c, '-' | '_' | '.'))
}
