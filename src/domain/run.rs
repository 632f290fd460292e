//! What the active run has done and spent. A run is the agent's work on one request, and each of
//! its steps is one reply of the model.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use teamhand_llm::{AssistantMessage, ToolCall, ToolResult, Usage};
use teamhand_text::digest;

use super::{Effort, Note, RunId, fence, fold::keep_last};

/// How many steps `recent_steps` keeps, which is more than any check for repetition reads.
const MAX_RECENT_STEPS: usize = 12;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Run {
    pub id: RunId,
    /// A digest of the message that started it, if a person wrote one.
    pub(super) request_digest: Option<String>,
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
    pub(super) uncharged: Effort,
    /// The latest steps since the person last wrote.
    pub recent_steps: Vec<StepDigest>,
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

    /// Counts a reply of the model, and charges for the subagents whose reports it has read.
    pub(super) fn record_step(
        &mut self,
        (reply, only_plans): (&AssistantMessage, bool),
        usage: &Usage,
        worked_ms: u64,
    ) {
        self.steps += 1;
        self.calls += reply.calls.len() as u32;
        self.outage = None;
        self.worked_ms += worked_ms;
        self.spend(usage);
        let uncharged = std::mem::take(&mut self.uncharged);
        self.tokens = self.tokens.saturating_add(uncharged.tokens);
        self.dollars += uncharged.dollars;

        // Text that came with only a change to the plan is often the answer. Text beside any other
        // call is only commentary.
        if !reply.calls.is_empty() && !only_plans {
            self.unsent.clear();
        } else if reply.text.len() > self.unsent.len() {
            self.unsent.clone_from(&reply.text);
        }

        let is_empty = reply.text.is_empty() && reply.calls.is_empty();
        self.empty_replies = if is_empty { self.empty_replies + 1 } else { 0 };
        if reply.calls.is_empty() {
            return self.recent_steps.clear();
        }
        let mut calls: Vec<_> = reply.calls.iter().map(signature).collect();
        calls.sort();
        self.recent_steps.push(StepDigest { calls: digest(&calls), errors: Vec::new() });
        keep_last(&mut self.recent_steps, MAX_RECENT_STEPS);
    }

    pub(super) fn record_result(&mut self, call: &ToolCall, result: &ToolResult) {
        self.read_untrusted |= fence::contains_data(&result.text) || !result.images.is_empty();
        if !result.is_error {
            *self.done.entry(call.name.clone()).or_default() += 1;
            for step in &mut self.recent_steps {
                step.errors.retain(|(tool, _)| *tool != call.name);
            }
        } else if let Some(step) = self.recent_steps.last_mut() {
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
