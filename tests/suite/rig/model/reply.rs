//! Types that the scripted model's three wire formats share for writing a reply or a refusal.

use serde_json::Value;

use super::{Provider, Step, request::text, step::Call};

/// One reply, before a wire format encodes it.
pub(super) struct Reply<'a> {
    pub step: &'a Step,
    pub body: &'a Value,
    pub provider: Provider,
    /// A number that no other reply of any scripted model has.
    pub serial: u64,
    pub input: u64,
    pub cached: u64,
    pub output: u64,
}

impl Reply<'_> {
    pub fn calls(&self) -> impl Iterator<Item = (usize, String, &Call)> {
        self.step.calls.iter().enumerate().map(|(at, call)| {
            (at, call.id.clone().unwrap_or_else(|| format!("call_{}_{at}", self.serial)), call)
        })
    }

    /// Stands for a signature or ciphertext. It holds the reasoning so that a test can read it.
    pub fn seal(&self, reasoning: &str) -> String {
        format!("sealed-{}:{reasoning}", self.serial)
    }
}

pub(super) fn unseal(sealed: &str) -> Option<String> {
    sealed.split_once(':').map(|(_, reasoning)| reasoning.to_owned())
}

pub(super) fn halves(text: &str) -> [&str; 2] {
    text.split_at(text.floor_char_boundary(text.len() / 2)).into()
}

/// A reply, encoded as server-sent events.
#[derive(Default)]
pub(super) struct Events {
    pub content: Vec<String>,
    /// How much of the content it takes to show the first text.
    pub first_text: Option<usize>,
    pub ending: Vec<String>,
    /// The reasoning that may come back.
    pub issued: Vec<String>,
}

impl Events {
    pub fn text(&mut self, event: String) {
        self.content.push(event);
        self.first_text.get_or_insert(self.content.len());
    }
}

pub(super) fn named_event(event: Value) -> String {
    format!("event: {}\ndata: {event}\n\n", text(&event["type"]))
}

pub(super) enum Refusal {
    Key,
    Model(String),
    Overflow { tokens: u64, window: u64 },
    Invalid(String),
}
