//! Lays a card's rows and typed commands out as Markdown: what fits on the card, or all of it as
//! messages.

use teamhand_protocol::{
    Card, Row, Span,
    markdown::{Dialect, Limit, Part, render_unlinked},
};

use super::{
    card_api::FIELD,
    message::{MOST_JSON_BYTES, json_len},
};
use crate::ids::fingerprint;

const BREAK: &str = "\n\n";
const GAP: &str = "…";
/// Enough of a row in a list for its number, its name and its state.
const GIST_BYTES: usize = 72;

pub struct Sheet<'a> {
    title: &'a str,
    lines: Vec<Line>,
}

struct Line {
    row: Row,
    is_command: bool,
    fingerprint: u64,
}

pub struct Face {
    pub markdown: String,
    /// It leaves out a line that no message has told.
    pub hides_news: bool,
}

impl<'a> Sheet<'a> {
    pub fn new(card: &'a Card) -> Self {
        let commands = card.buttons.iter().map(|button| {
            let label = Span::Text(format!("{}: ", button.label));
            (Row::Text(vec![label, Span::Code(button.typed.clone())]), true)
        });
        let lines = card.rows.iter().map(|row| (row.clone(), false)).chain(commands);
        let line = |(row, is_command): (Row, bool)| Line {
            fingerprint: fingerprint(&row.plain()),
            row,
            is_command,
        };
        Self { title: &card.title, lines: lines.map(line).collect() }
    }

    pub fn fingerprints(&self) -> Vec<u64> {
        self.lines.iter().map(|line| line.fingerprint).collect()
    }

    /// A line is shown whole or not at all, since half of a call's arguments would mislead.
    pub fn face(&self, told: &[u64]) -> Face {
        let written: Vec<_> =
            self.lines.iter().map(|line| write(&line.row, Dialect::DingTalkCard)).collect();
        let is_told = |at: usize| told.contains(&self.lines[at].fingerprint);
        let mut by_need: Vec<_> = (0..written.len()).collect();
        by_need.sort_by_key(|at| (!self.lines[*at].is_command, is_told(*at), written[*at].len()));

        let mut hides_news = false;
        let mut shown: Vec<_> = written.iter().map(|line| Some(line.as_str())).collect();
        while join(&shown).len() > FIELD
            && let Some(at) = by_need.pop()
        {
            shown[at] = None;
            hides_news |= !is_told(at);
        }
        Face { markdown: join(&shown), hides_news }
    }

    /// A list that never needs a message beside it. Its rows lose their ends first, and then go the
    /// last of those commands that also have a button, as the first `with_buttons` do.
    pub fn abridged(&self, with_buttons: usize) -> Face {
        let (commands, rows): (Vec<_>, Vec<_>) = self.lines.iter().partition(|it| it.is_command);
        let commands: Vec<_> =
            commands.iter().map(|line| write(&line.row, Dialect::DingTalkCard)).collect();
        let lay_out = |(row_bytes, doubled): (usize, usize)| -> Vec<String> {
            let rows =
                rows.iter().map(|it| write(&clip(&it.row, row_bytes), Dialect::DingTalkCard));
            let needed = commands[..doubled].iter().chain(&commands[with_buttons..]);
            rows.chain(needed.cloned()).collect()
        };
        let shorter = (GIST_BYTES..=FIELD).rev().step_by(16).map(|bytes| (bytes, with_buttons));
        let fewer = (0..with_buttons).rev().map(|doubled| (GIST_BYTES, doubled));
        let shortest = (GIST_BYTES / 2..GIST_BYTES).rev().step_by(4).map(|bytes| (bytes, 0));
        let fits = |lines: &Vec<String>| lines.join(BREAK).len() <= FIELD;
        let fitting = shorter.chain(fewer).chain(shortest).map(lay_out).find(fits);
        let mut lines = fitting.unwrap_or_else(|| lay_out((GIST_BYTES / 2, 0)));
        while !fits(&lines) {
            lines.pop();
        }
        Face { markdown: lines.join(BREAK), hides_news: false }
    }

    /// The title and the lines that were not told before. It has no parts if all of them were.
    pub fn message(&self, told: &[u64]) -> Vec<Part> {
        let news: Vec<_> =
            self.lines.iter().filter(|line| !told.contains(&line.fingerprint)).collect();
        if news.is_empty() && !told.is_empty() {
            return Vec::new();
        }
        let part = |markup| Part { markup, plain: self.title.to_owned() };
        let mut parts = vec![part(Dialect::DingTalk.literal(self.title))];
        for line in news {
            let line = write(&line.row, Dialect::DingTalk);
            match parts.last_mut() {
                Some(last) if json_len(&last.markup) + json_len(&line) <= MOST_JSON_BYTES => {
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
            let is_code = |span: &Span| matches!(span, Span::Code(_));
            let runs = spans.chunk_by(|one, next| is_code(one) == is_code(next));
            let runs = runs.map(|run| {
                let text = Row::Text(run.to_vec()).plain();
                if run.iter().all(is_code) { code(&text, dialect) } else { words(&text, dialect) }
            });
            runs.collect::<String>().trim().to_owned()
        }
    }
}

/// With the spaces that set it off from its neighbours.
fn words(text: &str, dialect: Dialect) -> String {
    let space = |is_there| if is_there { " " } else { "" };
    [space(text.starts_with(' ')), &dialect.literal(text.trim()), space(text.ends_with(' '))]
        .concat()
}

/// People copy commands and names, so they get no escapes where a code span can hold them.
fn code(text: &str, dialect: Dialect) -> String {
    if text.trim().is_empty() || text.contains(['`', '\n', '\r']) {
        return dialect.literal(text);
    }
    let parts = render_unlinked(&format!("`{text}`"), dialect, Limit::Bytes(MOST_JSON_BYTES));
    parts.into_iter().map(|part| part.markup).collect()
}
