//! Cards and forms, in a shape that every platform can render. Their text is literal, never markup.

use serde::{Deserialize, Serialize};
use unicode_width::UnicodeWidthStr;

use crate::Person;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Card {
    pub title: String,
    pub rows: Vec<Row>,
    pub buttons: Vec<Button>,
}

impl Card {
    /// The most characters that the core puts in one row. Adapters show every one of them.
    pub const MAX_ROW_CHARS: usize = 1_200;

    /// Whether the agent waits for a decision on it. Other cards only inform and offer actions.
    pub fn is_request(&self) -> bool {
        self.buttons.iter().any(|button| button.value.starts_with("decide:"))
    }

    /// Whether it is a list whose rows have buttons of their own.
    pub fn has_row_buttons(&self) -> bool {
        self.rows.iter().any(|row| matches!(row, Row::Buttons(_)))
    }

    /// Moves the buttons of rows to the end, labelled as in "View 2", for a platform that has none
    /// between rows.
    pub fn with_buttons_last(&self) -> Self {
        let (mut rows, mut buttons, mut number) = (Vec::new(), Vec::new(), 0);
        for row in &self.rows {
            let Row::Buttons(own) = row else {
                rows.push(row.clone());
                continue;
            };
            number += 1;
            let numbered =
                |it: &Button| Button { label: format!("{} {number}", it.label), ..it.clone() };
            buttons.extend(own.iter().map(numbered));
        }
        buttons.extend_from_slice(&self.buttons);
        Self { title: self.title.clone(), rows, buttons }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Row {
    Text(Vec<Span>),
    /// Shown in a fixed-width box, character for character.
    Code(String),
    /// Up to three buttons for the row above. They make the card a list that is updated in place:
    /// it keeps such a row through every edit, and its other rows are truncated if space is short.
    Buttons(Vec<Button>),
}

impl Row {
    pub fn text(text: impl Into<String>) -> Self {
        Self::Text(vec![Span::Text(text.into())])
    }

    /// Columns that line up, under a header. None if they would be too wide to read.
    pub fn table(header: &[String], rows: &[Vec<String>]) -> Option<Self> {
        const MAX_WIDTH: usize = 56;
        let lines = || [header].into_iter().chain(rows.iter().map(Vec::as_slice));
        let width = |column: usize| lines().filter_map(|it| Some(it.get(column)?.width())).max();
        let widths = Vec::from_iter((0..header.len()).filter_map(width));
        let write = |line: &[String]| {
            let cells = line
                .iter()
                .zip(&widths)
                .map(|(it, width)| it.clone() + &" ".repeat(width - it.width()));
            Vec::from_iter(cells).join(" | ").trim_end().to_owned()
        };
        let fits = widths.iter().map(|width| width + " | ".len()).sum::<usize>() <= MAX_WIDTH;
        fits.then(|| Self::Code(Vec::from_iter(lines().map(write)).join("\n")))
    }

    /// The row without any styling, with people by name.
    pub fn plain(&self) -> String {
        match self {
            Self::Code(code) => code.clone(),
            Self::Buttons(_) => String::new(),
            Self::Text(spans) => spans.iter().map(Span::plain).collect(),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Span {
    Text(String),
    /// A label, in bold.
    Strong(String),
    Code(String),
    /// A native mention on the person's own platform, and their name elsewhere.
    Person(Person),
}

impl Span {
    /// The text, or the person's name.
    pub fn plain(&self) -> &str {
        let (Self::Text(text)
        | Self::Strong(text)
        | Self::Code(text)
        | Self::Person(Person { name: text, .. })) = self;
        text
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Button {
    pub label: String,
    /// What a [`Click`](crate::Click) on it carries: ASCII, at most 100 bytes, unique on its card.
    pub value: String,
    pub style: ButtonStyle,
    /// The command that does the same when it is typed, such as `!approve 7kq2m9x4ab`.
    pub typed: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ButtonStyle {
    Primary,
    Danger,
    Plain,
}

/// A dialog that a click opens.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Form {
    /// Comes back in the [`Submission`](crate::Submission). ASCII, at most 40 bytes.
    pub id: String,
    /// At most 24 characters, like the two button labels.
    pub title: String,
    pub submit: String,
    pub cancel: String,
    /// It has one to five fields.
    pub fields: Vec<Field>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Field {
    /// At most 45 characters.
    pub label: String,
    /// Up to 20 distinct values of at most 75 characters to choose from, or none for free text.
    pub options: Vec<String>,
    pub required: bool,
    /// What it holds when the form opens: nothing, any lines of text, or one of its options.
    pub value: String,
    /// Any number of its options may be chosen. They come back one on each line.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_multiple: bool,
}

impl Field {
    /// The most characters in a `value`.
    pub const MAX_VALUE_CHARS: usize = 3_000;
}
