//! What the active run has done and spent. A run is the agent's work on one request, and each of
//! its steps is one reply of the model.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use teamhand_llm::{AssistantMessage, ToolCall, ToolResult, Usage};
use teamhand_text::digest;

use super::{event::Note, fence, plan::PLAN_TOOL, session::RunId, subagent::Effort};

/// How many steps `trail` keeps, which is more than any check for repetition reads.
const MAX_RECENT_STEPS: usize = 12;

#[derive(Clone, Debug, PartialEq)]
pub struct Run {
    pub id: RunId,
    pub steps: u32,
    pub(super) calls: u32,
    /// The step at which a loaded skill's `max_rounds` runs out.
    pub last_round: Option<u32>,
    /// The tokens used. A cached input token counts as a tenth of a token.
    pub tokens: u64,
    pub dollars: f64,
    pub worked_ms: u64,
    /// What subagents spent. It is charged only after the model has read their reports, so that a
    /// budget cannot stop it from reading them.
    pub(super) owed: Effort,
    /// The latest steps since the person last wrote.
    pub trail: Vec<StepDigest>,
    /// What the model was told, and after which step.
    pub notes: Vec<(Note, u32)>,
    pub empty_replies: u32,
    /// How often each tool succeeded.
    pub done: BTreeMap<String, u32>,
    /// It wrote the plan, or was asked to go on with it.
    pub follows_plan: bool,
    /// Outside text has reached the model in this run.
    pub read_untrusted: bool,
    pub found_memory_full: bool,
    /// Text that the model wrote for the person and that was not sent. The model may assume it was.
    pub unsent: String,
    pub outage: Option<Outage>,
    /// The person has made another request since they last wrote in this run.
    pub(super) was_resumed: bool,
}

/// A stretch of time in which no model has answered.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Outage {
    pub since: Timestamp,
    /// The person has been told of it.
    pub is_announced: bool,
}

/// A step, reduced to what is needed to detect repetition.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StepDigest {
    /// A digest of the signatures of its calls.
    pub calls: String,
    /// Each failed call's tool and a digest of its error, until that tool next succeeds.
    pub errors: Vec<(String, String)>,
}

impl Run {
    pub(super) fn new(id: RunId) -> Self {
        Self {
            id,
            steps: 0,
            calls: 0,
            last_round: None,
            tokens: 0,
            dollars: 0.0,
            worked_ms: 0,
            owed: Effort::default(),
            trail: Vec::new(),
            notes: Vec::new(),
            empty_replies: 0,
            done: BTreeMap::new(),
            follows_plan: false,
            read_untrusted: false,
            found_memory_full: false,
            unsent: String::new(),
            outage: None,
            was_resumed: false,
        }
    }

    pub(super) fn effort(&self) -> Effort {
        let Self { steps, calls, tokens, dollars, worked_ms, .. } = *self;
        Effort { steps, calls, tokens, dollars, worked_ms }
    }

    pub fn was_told(&self, note: Note) -> bool {
        self.notes.iter().any(|(told, _)| *told == note)
    }

    pub(super) fn spend(&mut self, usage: &Usage) {
        self.tokens = self.tokens.saturating_add(usage.budget_tokens());
        self.dollars += usage.cost.unwrap_or_default();
    }

    pub(super) fn pay_for_subagents(&mut self) {
        let Effort { tokens, dollars, .. } = std::mem::take(&mut self.owed);
        self.tokens = self.tokens.saturating_add(tokens);
        self.dollars += dollars;
    }

    /// Keeps text that came with only a change to the plan, since that is often the answer. Text
    /// beside any other call is only commentary.
    pub(super) fn record_text(&mut self, message: &AssistantMessage) {
        if message.calls.iter().any(|call| call.name != PLAN_TOOL) {
            self.unsent.clear();
        } else if message.text.len() > self.unsent.len() {
            self.unsent.clone_from(&message.text);
        }
    }

    pub(super) fn record_calls(&mut self, calls: &[ToolCall]) {
        self.calls += calls.len() as u32;
        let mut calls: Vec<_> = calls.iter().map(signature).collect();
        calls.sort();
        self.trail.push(StepDigest { calls: digest(&calls), errors: Vec::new() });
        if self.trail.len() > MAX_RECENT_STEPS {
            self.trail.remove(0);
        }
    }

    pub(super) fn record_result(&mut self, call: &ToolCall, result: &ToolResult) {
        self.read_untrusted |= fence::contains_data(&result.text) || !result.images.is_empty();
        if !result.is_error {
            *self.done.entry(call.name.clone()).or_default() += 1;
            self.trail
                .iter_mut()
                .for_each(|step| step.errors.retain(|(tool, _)| *tool != call.name));
        } else if let Some(step) = self.trail.last_mut() {
            step.errors.push((call.name.clone(), digest([&result.text])));
        }
    }
}

/// A digest that is equal for calls that differ only in their ids, spacing and order of keys.
pub fn signature(call: &ToolCall) -> String {
    let mut arguments: Value = serde_json::from_str(&call.arguments).unwrap_or_default();
    arguments.sort_all_objects();
    digest([&call.name, &arguments.to_string()])
}
