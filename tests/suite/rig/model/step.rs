//! `Step`, which is the scripted model's reply to one request, with its builders; and `Gate`, which
//! holds a reply back until the test releases it.

use std::{sync::Arc, time::Duration};

use serde_json::Value;
use tokio::sync::watch;

use super::wait_for;

#[derive(Clone, Default)]
pub struct Step {
    pub(super) reasoning: Option<String>,
    pub(super) chunks: Vec<String>,
    pub(super) calls: Vec<Call>,
    pub(super) end: End,
    pub(super) raw: Option<Raw>,
    pub(super) headers: Vec<(String, String)>,
    pub(super) before_reply: Option<Gate>,
    pub(super) after_text: Option<Gate>,
    pub(super) no_usage: bool,
}

#[derive(Clone)]
pub(super) struct Call {
    pub id: Option<String>,
    pub name: String,
    pub arguments: String,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum End {
    #[default]
    Finished,
    Length,
    Breaks,
    Stalls,
    /// Repeats its first chunk of text, with this pause between.
    Repeats(Duration),
}

#[derive(Clone)]
pub(super) struct Raw {
    pub status: u16,
    pub content_type: String,
    pub pieces: Vec<Vec<u8>>,
}

/// A reply with neither text nor calls.
pub fn empty() -> Step {
    Step::default()
}

pub fn answers(text: impl Into<String>) -> Step {
    empty().saying(text)
}

/// An answer in exactly these chunks.
pub fn streams(chunks: impl IntoIterator<Item = impl Into<String>>) -> Step {
    chunks.into_iter().fold(empty(), Step::saying)
}

pub fn calls(name: &str, arguments: Value) -> Step {
    empty().and_calls(name, arguments)
}

/// A call whose arguments are this text, well formed or not.
pub fn calls_raw(name: &str, arguments: &str) -> Step {
    empty().and_calls_raw(name, arguments)
}

/// A call that the output limit ends after this much of its arguments.
pub fn calls_cut_off(name: &str, arguments: &str) -> Step {
    calls_raw(name, arguments).cut_short()
}

pub fn breaks_after(text: impl Into<String>) -> Step {
    answers(text).then_breaks()
}

pub fn stalls_after(text: impl Into<String>) -> Step {
    answers(text).then_stalls()
}

/// An HTTP error. The body is text or a JSON value.
pub fn fails(status: u16, body: impl ToString) -> Step {
    let pieces = vec![body.to_string().into_bytes()];
    Step { raw: Some(Raw { status, content_type: "application/json".into(), pieces }), ..empty() }
}

/// Status 200 with these very bytes, sent piece by piece.
pub fn serves(content_type: &str, pieces: impl IntoIterator<Item = impl Into<Vec<u8>>>) -> Step {
    let pieces = pieces.into_iter().map(Into::into).collect();
    Step { raw: Some(Raw { status: 200, content_type: content_type.into(), pieces }), ..empty() }
}

impl Step {
    /// Adds a chunk of text. All text comes before the calls.
    pub fn saying(mut self, text: impl Into<String>) -> Self {
        self.chunks.extend(Some(text.into()).filter(|text| !text.is_empty()));
        self
    }

    pub fn and_calls(self, name: &str, arguments: Value) -> Self {
        self.and_calls_raw(name, &arguments.to_string())
    }

    pub fn and_calls_raw(mut self, name: &str, arguments: &str) -> Self {
        self.calls.push(Call { id: None, name: name.into(), arguments: arguments.into() });
        self
    }

    /// Gives the latest call this id in place of a fresh one.
    pub fn with_call_id(mut self, id: &str) -> Self {
        self.calls.last_mut().expect("the step has no call").id = Some(id.into());
        self
    }

    /// Reasons first, in the form of whichever format is asked.
    pub fn thinking(self, reasoning: impl Into<String>) -> Self {
        Self { reasoning: Some(reasoning.into()), ..self }
    }

    /// Ends the reply as the output limit does.
    pub fn cut_short(self) -> Self {
        Self { end: End::Length, ..self }
    }

    /// Drops the connection where the reply's ending should be.
    pub fn then_breaks(self) -> Self {
        Self { end: End::Breaks, ..self }
    }

    /// Sends only keep-alives where the reply's ending should be, until the client hangs up.
    pub fn then_stalls(self) -> Self {
        Self { end: End::Stalls, ..self }
    }

    /// Repeats the first chunk of text with this pause between, until the client hangs up.
    pub fn then_repeats(self, pause: Duration) -> Self {
        assert!(!self.chunks.is_empty(), "the step has no text to repeat");
        Self { end: End::Repeats(pause), ..self }
    }

    pub fn with_header(mut self, name: &str, value: &str) -> Self {
        self.headers.push((name.into(), value.into()));
        self
    }

    pub fn without_usage(self) -> Self {
        Self { no_usage: true, ..self }
    }

    /// Sends nothing, not even headers, until the gate is released.
    pub fn held(self, gate: &Gate) -> Self {
        Self { before_reply: Some(gate.clone()), ..self }
    }

    /// Stops after the first chunk of text until the gate is released.
    pub fn held_after_text(self, gate: &Gate) -> Self {
        assert!(!self.chunks.is_empty(), "the step has no text to be held after");
        Self { after_text: Some(gate.clone()), ..self }
    }
}

/// Holds any number of replies. Once released, it stays open.
#[derive(Clone, Default)]
pub struct Gate(pub(super) Arc<watch::Sender<GateState>>);

#[derive(Default)]
pub(super) struct GateState {
    pub reached: bool,
    pub released: bool,
    pub hung_up: bool,
}

impl Gate {
    pub fn new() -> Self {
        Self::default()
    }

    pub fn release(&self) {
        self.0.send_modify(|state| state.released = true);
    }

    /// Waits until a reply is held here.
    pub async fn reached(&self) {
        assert!(wait_for(&self.0, |state| state.reached).await, "no reply reached the gate");
    }

    /// Waits until the client has left a reply that was held here.
    pub async fn hung_up(&self) {
        assert!(wait_for(&self.0, |state| state.hung_up).await, "the client did not hang up");
    }
}
