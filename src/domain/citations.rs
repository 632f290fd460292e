//! Turns the model's citation marks, such as `[kb:12]`, into numbers and a list of sources. A
//! passage that was never retrieved is not shown as a source.

use std::{
    fmt::{self, Display},
    sync::LazyLock,
};

use regex::{Captures, Regex};
use rust_i18n::t;
use serde::{Deserialize, Serialize};
use teamhand_protocol::Platform;
use teamhand_text::digest;

use crate::text::{inline_code, pattern};

const OPENERS: [char; 4] = ['[', '(', '【', '（'];
const CLOSERS: [char; 4] = [']', ')', '】', '）'];
const MAX_MARK_BYTES: usize = 120;

static MARK: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"( ?)[\[(【（]\^?([kK][bB][:：] ?[0-9][^\[\]()【】（）\n]{0,100})[\])】）](?:\(\w*:?/[^)\s]*\))?",
    )
});
/// A chunk id inside a mark. A number after anything else is a page or the like.
static ID: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?:[bB][:：]|[,;，、]) ?([0-9]+)"));

/// The source of a passage that the model was given, as shown to the reader.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Citation {
    pub id: ChunkId,
    pub name: String,
    pub heading: String,
    pub page: Option<u32>,
    pub added_by: Option<String>,
}

impl Citation {
    /// A short digest of a document's name, by which a link finds a later version of it.
    pub fn name_key(name: &str) -> String {
        digest([name])
    }

    /// The source's line in the list, as Markdown. For the console, it links to the source's page.
    fn line(&self, for_console: bool) -> String {
        let is_link = url::Url::parse(&self.name)
            .is_ok_and(|url| url.scheme().starts_with("http") && url.as_str() == self.name);
        let name = match inline_code(&self.name) {
            _ if is_link => format!("<{}>", self.name),
            name if for_console => format!(
                "[{name}](source?passage={}&document={}#passage)",
                self.id.0,
                Self::name_key(&self.name)
            ),
            name => name,
        };
        let mut parts = vec![name];
        parts.extend((!self.heading.is_empty()).then(|| inline_code(&self.heading)));
        parts.extend(self.page.map(|page| t!("knowledge.page", page = page).into()));
        let author = self.added_by.as_deref().map(inline_code);
        parts.extend(author.map(|name| t!("knowledge.added_by", name = name).into()));
        parts.join(" · ")
    }
}

/// Numbers the sources in the order of their first mention, so a draft agrees with its answer.
pub struct CitationNumbering<'s> {
    retrieved: &'s [Citation],
    cited: Vec<&'s Citation>,
    /// Text that is held back, since it may be the start of a mark.
    held: String,
}

impl<'s> CitationNumbering<'s> {
    pub fn new(retrieved: &'s [Citation]) -> Self {
        Self { retrieved, cited: Vec::new(), held: String::new() }
    }

    /// Takes the next streamed chunk, and returns the text that is ready to show. `last` says that
    /// no more will come.
    pub fn push(&mut self, chunk: &str, last: bool) -> String {
        let mut text = std::mem::take(&mut self.held) + chunk;
        let may_be_a_mark = |at: &usize| {
            let inside = text[*at..].trim_start_matches(OPENERS).trim_start_matches('^');
            let is_open = inside.len() < MAX_MARK_BYTES && !inside.contains(CLOSERS);
            let fits = |(c, wanted): (char, &str)| wanted.contains(c);
            !last && is_open && inside.chars().zip(["kK", "bB", ":："]).all(fits)
        };
        if let Some(at) = text.rfind(OPENERS).filter(may_be_a_mark) {
            self.held = text.split_off(at);
        }
        if !text.contains(OPENERS) {
            return text;
        }
        let numbered = MARK.replace_all(&text, |mark: &Captures| {
            let ids = ID.captures_iter(&mark[2]).filter_map(|id| id[1].parse().ok());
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
        let source = self.retrieved.iter().find(|source| source.id == id)?;
        let line = source.line(false);
        let at =
            self.cited.iter().position(|cited| cited.line(false) == line).unwrap_or_else(|| {
                self.cited.push(source);
                self.cited.len() - 1
            });
        Some((at + 1).to_string())
    }

    pub fn cites_any(&self) -> bool {
        !self.cited.is_empty()
    }

    /// The list of sources that follows the answer. Empty if it cites nothing.
    pub fn list(&self, platform: Platform) -> String {
        let lines = self.cited.iter().map(|source| source.line(platform == Platform::Web));
        let lines = lines.zip(1..).map(|(line, number)| format!("\n{number}. {line}"));
        match String::from_iter(lines) {
            none if none.is_empty() => none,
            lines => format!("\n\n**{}**\n{lines}", t!("knowledge.sources")),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ChunkId(pub i64);

/// The model's name for a chunk.
impl Display for ChunkId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "[kb:{}]", self.0)
    }
}
