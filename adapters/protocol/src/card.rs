//! The one neutral card. Everything on it is literal text, never markup.

use serde::{Deserialize, Serialize};

use crate::Person;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Card {
    pub title: String,
    pub rows: Vec<Row>,
    pub buttons: Vec<Button>,
}

impl Card {
    /// The most characters that the core puts in one row. Adapters show every one of them.
    pub const ROW_LIMIT: usize = 1_200;
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Row {
    Text(Vec<Span>),
    /// Shown in a fixed-width box, character for character.
    Code(String),
}

impl Row {
    pub fn text(text: impl Into<String>) -> Self {
        Self::Text(vec![Span::Text(text.into())])
    }

    /// The row without any styling, with people by name.
    pub fn plain(&self) -> String {
        match self {
            Self::Code(code) => code.clone(),
            Self::Text(spans) => spans
                .iter()
                .map(|span| match span {
                    Span::Text(text) | Span::Code(text) => text.as_str(),
                    Span::Person(person) => person.name.as_str(),
                })
                .collect(),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Span {
    Text(String),
    Code(String),
    /// A native mention on the person's own platform, and their name elsewhere.
    Person(Person),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Button {
    pub label: String,
    /// Comes back in a [`Click`](crate::Click). ASCII, at most 100 bytes, unique on its card.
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
    /// One to five.
    pub fields: Vec<Field>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Field {
    /// At most 45 characters.
    pub label: String,
    /// Up to 20 distinct values of at most 75 characters to choose from, or none for free text.
    pub options: Vec<String>,
    pub required: bool,
}
