//! Turns HTML into simple Markdown. It reads tokens and builds no tree, so no page can make it slow
//! or overflow the stack.

use html5gum::{DefaultEmitter, StartTag, Token, Tokenizer};
use url::Url;

/// Elements whose content is left out.
const SKIPPED: [&str; 11] = [
    "script", "style", "template", "noscript", "svg", "iframe", "nav", "footer", "select",
    "dialog", "textarea",
];
/// Elements that start and end a paragraph.
const BLOCKS: [&str; 18] = [
    "aside",
    "summary",
    "p",
    "div",
    "section",
    "article",
    "main",
    "header",
    "table",
    "ul",
    "ol",
    "dl",
    "dt",
    "dd",
    "blockquote",
    "figure",
    "form",
    "title",
];
/// Elements that are left out when they are `hidden`. Only those that must have an end tag are
/// listed, since skipping ends there.
const HIDEABLE: [&str; 6] = ["div", "span", "section", "ul", "table", "a"];

/// The readable text of a page, with its links resolved against `base`.
pub fn html_to_markdown(html: &str, base: &Url) -> String {
    let mut emitter = DefaultEmitter::default();
    emitter.naively_switch_states(true);
    let mut page = Writer::default();
    for token in Tokenizer::new_with_emitter(html, emitter).flatten() {
        match token {
            Token::StartTag(tag) => page.open(&tag, base),
            Token::EndTag(tag) => page.close(&String::from_utf8_lossy(&tag.name)),
            Token::String(text) if page.skipping.is_none() => {
                page.text(&String::from_utf8_lossy(&text))
            }
            _ => {}
        }
    }
    page.out.trim().to_owned()
}

/// Writes Markdown as the tokens of a page arrive.
#[derive(Default)]
struct Writer {
    out: String,
    /// The element being skipped, and how many of its name are open.
    skipping: Option<(String, usize)>,
    /// The open link's address, and where its label starts.
    link: Option<(Url, usize)>,
    preformatted: bool,
    /// Whether a table row is open and has a cell.
    in_row: bool,
}

impl Writer {
    fn open(&mut self, tag: &StartTag<()>, base: &Url) {
        let name = &*String::from_utf8_lossy(&tag.name);
        if let Some((skipped, depth)) = &mut self.skipping {
            *depth += usize::from(skipped == name && !tag.self_closing);
            return;
        }
        let attribute = |name: &str| {
            tag.attributes.get(name.as_bytes()).map(|value| String::from_utf8_lossy(value))
        };
        // A button that unfolds a section, as in a list of questions, is that section's title.
        let is_title = || attribute("aria-expanded").is_some() || self.out.ends_with("# ");
        let is_hidden = HIDEABLE.contains(&name) && attribute("hidden").is_some();
        let is_skipped = SKIPPED.contains(&name) || is_hidden || name == "button" && !is_title();
        if is_skipped && !tag.self_closing {
            self.skipping = Some((name.to_owned(), 1));
            return;
        }
        // Word and wikis put each cell's text in a paragraph, which must not break the row.
        if self.in_row && matches!(name, "td" | "th" | "tr") {
            self.out.truncate(self.out.trim_end().len());
        }
        self.in_row = matches!(name, "td" | "th") || self.in_row && !matches!(name, "tr" | "table");
        match (name, heading_level(name)) {
            (_, Some(level)) => self.start_line(2, &format!("{} ", "#".repeat(level))),
            ("br" | "tr" | "hr", _) => self.start_line(1, ""),
            ("li", _) => self.start_line(1, "- "),
            ("td" | "th", _) => self.text(" | "),
            ("img", _) => self.text(&attribute("alt").unwrap_or_default()),
            ("pre", _) => {
                self.start_line(2, "```\n");
                self.preformatted = true;
            }
            ("a", _) => {
                let href = attribute("href").filter(|href| !href.starts_with('#'));
                let is_kept =
                    |url: &Url| url.scheme().starts_with("http") && url.as_str().len() < 300;
                let address = href.and_then(|href| base.join(&href).ok()).filter(is_kept);
                self.link = address.map(|url| (url, self.out.len()));
            }
            _ if BLOCKS.contains(&name) => self.start_line(2, ""),
            _ => {}
        }
    }

    fn close(&mut self, name: &str) {
        self.in_row &= name != "table";
        if let Some((skipped, depth)) = &mut self.skipping {
            *depth -= usize::from(skipped == name);
            self.skipping.take_if(|(_, depth)| *depth == 0);
        } else if name == "a" {
            let link = self.link.take().filter(|(_, label_start)| *label_start < self.out.len());
            if let Some((url, _)) = link.filter(|_| !self.preformatted) {
                self.text(&format!(" ({url})"));
            }
        } else if name == "pre" && std::mem::take(&mut self.preformatted) {
            self.start_line(1, "```\n\n");
        } else if BLOCKS.contains(&name) || heading_level(name).is_some() {
            self.start_line(2, "");
        }
    }

    /// Ends the text with `breaks` line breaks, and starts the next line with `mark`.
    fn start_line(&mut self, breaks: usize, mark: &str) {
        // A list item whose text is in a paragraph stays on the line of its dash, as a cell's does.
        let just_begun = self.out.ends_with("\n- ") || self.in_row && self.out.ends_with("| ");
        if just_begun && mark.is_empty() {
            return;
        }
        self.out.truncate(self.out.trim_end_matches(' ').len());
        let present = self.out.chars().rev().take(breaks).take_while(|c| *c == '\n').count();
        self.out.extend([&"\n".repeat(breaks - present), mark]);
    }

    fn text(&mut self, text: &str) {
        for c in text.chars() {
            if self.preformatted || !c.is_whitespace() {
                self.out.push(c);
            } else if !self.out.ends_with([' ', '\n']) {
                self.out.push(' ');
            }
        }
    }
}

fn heading_level(name: &str) -> Option<usize> {
    name.strip_prefix('h')?.parse().ok().filter(|level| (1..=6).contains(level))
}
