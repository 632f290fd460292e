//! What the active run has done and spent.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Note, RunId};
use crate::{
    model::{ToolCall, ToolResult, Usage},
    text::digest,
};

/// More than the guards ever look back.
const TRAIL: usize = 12;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Run {
    pub id: RunId,
    pub steps: u32,
    /// Cached input counts a tenth.
    pub tokens: u64,
    pub dollars: f64,
    pub worked_ms: u64,
    /// The latest steps since the person last spoke.
    pub trail: Vec<Step>,
    /// What the model was told, and after which step.
    pub notes: Vec<(Note, u32)>,
    pub empty_replies: u32,
    /// How often each tool succeeded.
    pub done: BTreeMap<String, u32>,
    /// It wrote the plan, or was asked to go on with it.
    pub follows_plan: bool,
}

/// A step, reduced to what tells one from another.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Step {
    pub calls: String,
    pub errors: Vec<String>,
}

impl Run {
    pub(super) fn new(id: RunId) -> Self {
        Self {
            id,
            steps: 0,
            tokens: 0,
            dollars: 0.0,
            worked_ms: 0,
            trail: Vec::new(),
            notes: Vec::new(),
            empty_replies: 0,
            done: BTreeMap::new(),
            follows_plan: false,
        }
    }

    pub fn was_told(&self, note: Note) -> bool {
        self.notes.iter().any(|(told, _)| *told == note)
    }

    pub(super) fn spend(&mut self, usage: &Usage) {
        let fresh = usage.input.saturating_sub(usage.cache_read);
        let counted = [fresh, usage.cache_read / 10, usage.output];
        self.tokens = counted.into_iter().fold(self.tokens, u64::saturating_add);
        self.dollars += usage.cost.unwrap_or_default();
    }

    pub(super) fn called(&mut self, calls: &[ToolCall]) {
        let mut calls: Vec<_> = calls.iter().map(signature).collect();
        calls.sort();
        self.trail.push(Step { calls: digest(&calls), errors: Vec::new() });
        if self.trail.len() > TRAIL {
            self.trail.remove(0);
        }
    }

    pub(super) fn finished(&mut self, call: &ToolCall, result: &ToolResult) {
        if !result.is_error {
            *self.done.entry(call.name.clone()).or_default() += 1;
        } else if let Some(step) = self.trail.last_mut() {
            step.errors.push(digest([&call.name, &result.text]));
        }
    }
}

/// The same for two calls that differ only in their ids, spacing and order of keys.
pub(super) fn signature(call: &ToolCall) -> String {
    let mut arguments: Value = serde_json::from_str(&call.arguments).unwrap_or_default();
    arguments.sort_all_objects();
    digest([&call.name, &arguments.to_string()])
}
