//! Turns the model's marks, such as `[kb:12]`, into numbers and a list of sources. What was never
//! retrieved is not shown as a source.

use std::sync::LazyLock;

use regex::{Captures, Regex};
use rust_i18n::t;
use serde::{Deserialize, Serialize};

use super::{ChunkId, Passage};
use crate::text::{clip, inline_code, one_line, pattern};

const OPENERS: [char; 3] = ['[', '(', '【'];
const CLOSERS: [char; 3] = [']', ')', '】'];
const LONGEST_MARK: usize = 120;

static MARK: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"( ?)[\[(【]kb: ?([0-9]+(?:[,;，、] ?(?:kb: ?)?[0-9]+)*)[\])】](?:\(\w*:?/[^)\s]*\))?")
});

/// A passage that the model was given, as a reader is told of it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Source {
    pub id: ChunkId,
    pub name: String,
    pub heading: String,
    pub page: Option<u32>,
    pub added_by: Option<String>,
}

impl Source {
    pub fn of(Passage { id, filing, chunk, .. }: &Passage) -> Self {
        Self {
            id: *id,
            name: filing.name.clone(),
            heading: clip(&chunk.heading, 200).into(),
            page: chunk.page,
            added_by: filing.added_by.as_ref().map(|person| one_line(&person.name, 60)),
        }
    }

    /// As Markdown.
    fn line(&self) -> String {
        let is_link = url::Url::parse(&self.name)
            .is_ok_and(|url| url.scheme().starts_with("http") && url.as_str() == self.name);
        let parts = [
            Some(if is_link { format!("<{}>", self.name) } else { inline_code(&self.name) }),
            Some(&self.heading).filter(|it| !it.is_empty()).map(|it| inline_code(it)),
            self.page.map(|page| t!("knowledge.page", page = page).into()),
            self.added_by
                .as_ref()
                .map(|it| t!("knowledge.added_by", name = inline_code(it)).into()),
        ];
        Vec::from_iter(parts.into_iter().flatten()).join(" · ")
    }
}

/// Numbers the sources in the order of their first mention, so a draft agrees with its answer.
pub struct Numbering<'s> {
    retrieved: &'s [Source],
    cited: Vec<String>,
    /// What may be the start of a mark.
    held: String,
}

impl<'s> Numbering<'s> {
    pub fn new(retrieved: &'s [Source]) -> Self {
        Self { retrieved, cited: Vec::new(), held: String::new() }
    }

    /// `last` says that no more text will come.
    pub fn push(&mut self, chunk: &str, last: bool) -> String {
        let mut text = std::mem::take(&mut self.held) + chunk;
        let may_be_a_mark = |at: &usize| {
            let inside = text[*at..].trim_start_matches(OPENERS);
            let is_open = inside.len() < LONGEST_MARK && !inside.contains(CLOSERS);
            !last && is_open && (inside.starts_with("kb:") || "kb:".starts_with(inside))
        };
        if let Some(at) = text.rfind(OPENERS).filter(may_be_a_mark) {
            self.held = text.split_off(at);
        }
        if !text.contains("kb:") {
            return text;
        }
        let numbered = MARK.replace_all(&text, |mark: &Captures| {
            let ids = mark[2].split(|c: char| !c.is_ascii_digit()).filter_map(|id| id.parse().ok());
            let mut numbers = Vec::from_iter(ids.filter_map(|id| self.number(ChunkId(id))));
            numbers.dedup();
            if numbers.is_empty() {
                String::new()
            } else {
                format!("{}[{}]", &mark[1], numbers.join(", "))
            }
        });
        numbered.into()
    }

    fn number(&mut self, id: ChunkId) -> Option<String> {
        let line = self.retrieved.iter().find(|source| source.id == id)?.line();
        let at = self.cited.iter().position(|cited| *cited == line).unwrap_or_else(|| {
            self.cited.push(line);
            self.cited.len() - 1
        });
        Some((at + 1).to_string())
    }

    /// What follows the answer. Empty if it cites nothing.
    pub fn list(&self) -> String {
        let lines = self.cited.iter().zip(1..).map(|(line, number)| format!("\n{number}. {line}"));
        match String::from_iter(lines) {
            none if none.is_empty() => none,
            lines => format!("\n\n**{}**\n{lines}", t!("knowledge.sources")),
        }
    }
}

/// Where the model names sources in words of its own, takes out each file or URL that it was never shown.
pub fn without_invented(text: &str, was_shown: impl Fn(&str) -> bool) -> String {
    static LABELLED: LazyLock<Regex> = LazyLock::new(|| {
        pattern(concat!(
            r"(?im)(?P<open> ?[\[(（【](?:sources?|来源|出处)[:：])(?P<inside>[^\])）】\n]*)(?P<close>[\])）】])",
            r"|(?P<label>\n*^[#*_> ]*(?:sources?|references?|(?:资料)?来源|出处|参考(?:资料)?)[*_]*(?:[:：][*_]*|$))",
            r"(?P<line>.*)(?P<list>(?:\n+ *(?:[-*•]|\[?[0-9]+[.)\]]) .*)*)",
        ))
    });
    static DOCUMENT: LazyLock<Regex> = LazyLock::new(|| {
        pattern(r"(?i)https?://[^\s<>`)\]]*[\w/]|[\w.-]+\.(?:md|txt|html?|pdf|docx?|csv|xlsx?)\b")
    });
    let is_invented = |entry: &str| DOCUMENT.find_iter(entry).any(|it| !was_shown(it.as_str()));
    let sifted = |entries: &str, between: &[char]| {
        let kept =
            String::from_iter(entries.split_inclusive(between).filter(|it| !is_invented(it)));
        kept.trim_end_matches(between).to_owned()
    };
    let in_line = |line: &str| match sifted(line, &[',', ';', '，', '；', '、']) {
        // What is left may be only the page of what was invented.
        rest if is_invented(line) && !DOCUMENT.is_match(&rest) => String::new(),
        rest => rest,
    };
    let checked = LABELLED.replace_all(text, |found: &Captures| {
        let part = |name| found.name(name).map_or("", |it| it.as_str());
        if !is_invented(&found[0]) {
            return found[0].to_owned();
        }
        match in_line(part("inside")) + &in_line(part("line")) + &sifted(part("list"), &['\n']) {
            none if none.trim().is_empty() => String::new(),
            rest => [part("open"), part("label"), &rest, part("close")].concat(),
        }
    });
    checked.into()
}
