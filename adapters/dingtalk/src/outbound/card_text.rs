//! Lays out a card's rows and typed commands as Markdown, for the card itself or for messages.

use std::mem::discriminant;

use teamhand_protocol::{
    Card, Row, Span,
    markdown::{Dialect, Limit, Part, render_unlinked},
};

use super::{
    card_api::MAX_FIELD_BYTES,
    message::{MAX_JSON_BYTES, json_len},
};
use crate::ids::fingerprint;

const BREAK: &str = "\n\n";
const GAP: &str = "…";
/// Enough of a row in a list for its number, its name and its state.
const SUMMARY_BYTES: usize = 72;

pub struct CardText<'a> {
    title: &'a str,
    lines: Vec<Line>,
}

struct Line {
    row: Row,
    is_command: bool,
    fingerprint: u64,
}

impl<'a> CardText<'a> {
    pub fn new(card: &'a Card) -> Self {
        let line =
            |row: Row, is_command| Line { fingerprint: fingerprint(&row.plain()), row, is_command };
        let commands = card.buttons.iter().map(|button| {
            let label = Span::Text(format!("{}: ", button.label));
            line(Row::Text(vec![label, Span::Code(button.typed.clone())]), true)
        });
        let lines = card.rows.iter().map(|row| line(row.clone(), false)).chain(commands);
        Self { title: &card.title, lines: lines.collect() }
    }

    pub fn fingerprints(&self) -> Vec<u64> {
        self.lines.iter().map(|line| line.fingerprint).collect()
    }

    /// What fits on the card. Lines are whole or left out: half a call's arguments would mislead.
    /// Also returns whether it leaves out a line that no plain message has shown.
    pub fn body(&self, posted_lines: &[u64]) -> (String, bool) {
        let written: Vec<_> =
            self.lines.iter().map(|line| write(&line.row, Dialect::DingTalkCard)).collect();
        let is_posted = |at: usize| posted_lines.contains(&self.lines[at].fingerprint);
        let mut by_importance: Vec<_> = (0..written.len()).collect();
        by_importance
            .sort_by_key(|at| (!self.lines[*at].is_command, is_posted(*at), written[*at].len()));

        let mut omits_new_lines = false;
        let mut shown: Vec<_> = written.iter().map(|line| Some(line.as_str())).collect();
        while join(&shown).len() > MAX_FIELD_BYTES
            && let Some(at) = by_importance.pop()
        {
            shown[at] = None;
            omits_new_lines |= !is_posted(at);
        }
        (join(&shown), omits_new_lines)
    }

    /// The body of a card that lists items, which never needs an extra message. To fit, its rows
    /// are shortened. Then typed commands are dropped for the first `with_buttons`, last first.
    pub fn abridged(&self, with_buttons: usize) -> String {
        let (commands, rows): (Vec<_>, Vec<_>) = self.lines.iter().partition(|it| it.is_command);
        let commands: Vec<_> =
            commands.iter().map(|line| write(&line.row, Dialect::DingTalkCard)).collect();
        let lay_out = |(row_bytes, repeated): (usize, usize)| -> Vec<String> {
            let rows =
                rows.iter().map(|it| write(&clip(&it.row, row_bytes), Dialect::DingTalkCard));
            let needed = commands[..repeated].iter().chain(&commands[with_buttons..]);
            rows.chain(needed.cloned()).collect()
        };
        let shorter =
            (SUMMARY_BYTES..=MAX_FIELD_BYTES).rev().step_by(16).map(|bytes| (bytes, with_buttons));
        let fewer = (0..with_buttons).rev().map(|repeated| (SUMMARY_BYTES, repeated));
        let shortest = (SUMMARY_BYTES / 2..SUMMARY_BYTES).rev().step_by(4).map(|bytes| (bytes, 0));
        let fits = |lines: &Vec<String>| lines.join(BREAK).len() <= MAX_FIELD_BYTES;
        let fitting = shorter.chain(fewer).chain(shortest).map(lay_out).find(fits);
        let mut lines = fitting.unwrap_or_else(|| lay_out((SUMMARY_BYTES / 2, 0)));
        while !fits(&lines) {
            lines.pop();
        }
        lines.join(BREAK)
    }

    /// The title and the lines that were not posted before. It has no parts if all of them were.
    pub fn message(&self, posted_lines: &[u64]) -> Vec<Part> {
        let new_lines: Vec<_> =
            self.lines.iter().filter(|line| !posted_lines.contains(&line.fingerprint)).collect();
        if new_lines.is_empty() && !posted_lines.is_empty() {
            return Vec::new();
        }
        let part = |markup| Part { markup, plain: self.title.to_owned(), pings: Vec::new() };
        let mut parts = vec![part(Dialect::DingTalk.literal(self.title))];
        for line in new_lines {
            let line = write(&line.row, Dialect::DingTalk);
            match parts.last_mut() {
                Some(last) if json_len(&last.markup) + json_len(&line) <= MAX_JSON_BYTES => {
                    last.markup.extend([BREAK, &line]);
                }
                _ => parts.push(part(line)),
            }
        }
        parts
    }
}

fn join(shown: &[Option<&str>]) -> String {
    let mut lines = shown.to_vec();
    lines.dedup_by(|line, before| line.is_none() && before.is_none());
    lines.iter().map(|line| line.unwrap_or(GAP)).collect::<Vec<_>>().join(BREAK)
}

fn clip(row: &Row, bytes: usize) -> Row {
    let text = row.plain();
    if text.len() <= bytes {
        return row.clone();
    }
    Row::text([&text[..text.floor_char_boundary(bytes - GAP.len())], GAP].concat())
}

fn write(row: &Row, dialect: Dialect) -> String {
    match row {
        Row::Buttons(_) => String::new(),
        Row::Code(code) => dialect.code_block(code),
        Row::Text(spans) => {
            // Neighbours are escaped together, or they could spell markup between them.
            let is_plain = |span: &Span| matches!(span, Span::Text(_) | Span::Person(_));
            let is_alike = |a: &Span, b: &Span| {
                is_plain(a) && is_plain(b) || discriminant(a) == discriminant(b)
            };
            let runs = spans.chunk_by(is_alike).map(|run| {
                let text: String = run.iter().map(Span::plain).collect();
                match run[0] {
                    Span::Code(_) => code(&text, dialect),
                    Span::Strong(_) => format!("**{}**", dialect.literal(text.trim())),
                    Span::Text(_) | Span::Person(_) => words(&text, dialect),
                }
            });
            runs.collect::<String>().trim().to_owned()
        }
    }
}

/// Escapes text, and keeps the spaces that set it off from its neighbours.
fn words(text: &str, dialect: Dialect) -> String {
    let space = |is_there| if is_there { " " } else { "" };
    [space(text.starts_with(' ')), &dialect.literal(text.trim()), space(text.ends_with(' '))]
        .concat()
}

/// Writes a code span without escapes where it can, since people copy commands and names.
fn code(text: &str, dialect: Dialect) -> String {
    if text.trim().is_empty() || text.contains(['`', '\n', '\r']) {
        return dialect.literal(text);
    }
    let parts = render_unlinked(&format!("`{text}`"), dialect, Limit::Bytes(MAX_JSON_BYTES));
    parts.into_iter().map(|part| part.markup).collect()
}
