//! Builds a run's timeline of steps from its events.

use std::collections::HashMap;

use jiff::{SignedDuration, Timestamp};
use serde::Serialize;
use teamhand_llm::{CallId, RecoveryAction, ToolCall, Usage};

use crate::domain::{ApprovalId, DatedEvent, Event, RunId, RunStatus, RunSummary, fence, label};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum StepKind {
    #[default]
    Message,
    Model,
    /// The pause before a model is asked again.
    Retry,
    Tool,
    /// A wait for a person.
    Wait,
    Compaction,
    Subagent,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct TimelineStep {
    pub kind: StepKind,
    /// The model, the tool or the subagent.
    pub name: String,
    pub started_at: Timestamp,
    /// None while it lasts.
    pub ended_at: Option<Timestamp>,
    pub usage: Option<Usage>,
    /// The result, free of anybody's content: a class of error, a choice, sizes.
    pub outcome: Option<String>,
    pub is_error: bool,
    pub call: Option<CallId>,
    /// The subagent's run.
    pub run: Option<RunId>,
    /// `input` and `output` hold people's, models' and tools' text, which some readers may not see.
    pub input: Option<String>,
    pub output: Option<String>,
}

impl TimelineStep {
    pub fn millis(&self) -> Option<i64> {
        self.ended_at.map(|end| end.as_millisecond() - self.started_at.as_millisecond())
    }
}

/// The run's steps, in the order in which they began. If its request is withheld, so is all text.
pub fn timeline(
    run: &RunSummary,
    events: &[DatedEvent],
    subagents: &[RunSummary],
) -> Vec<TimelineStep> {
    let mut builder = TimelineBuilder { free_at: run.started_at, ..TimelineBuilder::default() };
    events.iter().for_each(|(at, event)| builder.add_event(*at, event));
    for subagent in subagents.iter().filter(|it| it.parent.as_ref() == Some(&run.id)) {
        builder.add_subagent(subagent);
    }
    let mut steps = builder.steps;
    let waits = steps.iter().filter(|step| step.kind == StepKind::Wait);
    let asked = Vec::from_iter(waits.map(|step| step.call.clone()));
    for step in &mut steps {
        // A request can outlast the run that made it.
        step.ended_at = step.ended_at.or(run.ended_at.filter(|_| step.kind != StepKind::Subagent));
        if run.request.is_none() {
            (step.input, step.output) = (None, None);
            // If no such tool exists, the model wrote its name, which is withheld too.
            if step.outcome.as_deref() == Some(NOT_RUN) && !asked.contains(&step.call) {
                step.name = "withheld".into();
            }
        }
    }
    steps.sort_by_key(|step| step.started_at);
    steps
}

#[derive(Default)]
struct TimelineBuilder {
    steps: Vec<TimelineStep>,
    calls: HashMap<CallId, ToolCall>,
    /// The open calls and waits, each with its index in `steps`.
    running: HashMap<CallId, usize>,
    waiting: HashMap<ApprovalId, usize>,
    /// No call to a model began before this.
    free_at: Timestamp,
}

impl TimelineBuilder {
    fn add_event(&mut self, at: Timestamp, event: &Event) {
        match event {
            Event::Requested(request)
            | Event::Briefed { request, .. }
            | Event::Triggered { request, .. } => {
                self.free_at = self.free_at.max(at);
                self.add(StepKind::Message, &request.by.name, at, at).input =
                    Some(request.text.clone());
            }
            Event::ModelReplied { model, message, usage, worked_ms, .. } => {
                self.calls.extend(message.calls.iter().map(|call| (call.id.clone(), call.clone())));
                let step = self.model_call(model, at, *worked_ms);
                step.usage = Some(*usage);
                step.output = Some(message.text.clone()).filter(|text| !text.is_empty());
            }
            Event::ModelFailed { model, class, detail, remedy, worked_ms } => {
                // What it cost was recorded just before.
                let paid = self.steps.pop_if(|step| {
                    step.kind == StepKind::Model
                        && step.started_at == at
                        && step.outcome.as_deref() == Some(OUTSIDE_CONVERSATION)
                });
                let step = self.model_call(model, at, *worked_ms);
                (step.outcome, step.is_error) = (Some(label(class)), true);
                (step.usage, step.output) = (paid.and_then(|it| it.usage), Some(detail.clone()));
                if let RecoveryAction::Wait(pause) = remedy {
                    self.free_at = at.saturating_add(*pause).unwrap_or(at);
                    self.add(StepKind::Retry, model, at, self.free_at);
                }
            }
            Event::Spent { model, usage } => {
                let step = self.add(StepKind::Model, model, at, at);
                step.usage = Some(*usage);
                step.outcome = Some(OUTSIDE_CONVERSATION.into());
            }
            Event::Compacted { by, from_tokens, to_tokens, .. } => {
                let step = self.add(StepKind::Compaction, &label(by), self.free_at.min(at), at);
                step.outcome = Some(format!("{from_tokens} → {to_tokens}"));
                self.free_at = at;
            }
            Event::Amended { call, arguments, .. } | Event::Prepared { call, arguments } => {
                if let Some(call) = self.calls.get_mut(call) {
                    call.arguments.clone_from(arguments);
                }
            }
            Event::Asked { call, approval, .. }
            | Event::AskedAfterRestore { call, approval }
            | Event::Inquired { call, approval, .. } => {
                self.interrupt_call(call, at, "asked");
                self.waiting.insert(approval.clone(), self.steps.len());
                self.add_for_call(StepKind::Wait, call, at);
            }
            Event::Decided(decision) => {
                let by = Vec::from_iter(decision.by.iter().map(|person| person.name.as_str()));
                let outcome = format!("{} · {}", decision.choice.as_str(), by.join(", "));
                self.end_wait(&decision.approval, at, outcome.trim_end_matches(" · "));
            }
            Event::Withdrawn { approval } => self.end_wait(approval, at, "withdraw"),
            Event::ToolStarted { call, tool, .. } => {
                self.interrupt_call(call, at, "cut_off");
                self.start_call(call, at).name.clone_from(tool);
            }
            Event::ToolFinished { result, .. } => {
                if !self.running.contains_key(&result.call) {
                    self.start_call(&result.call, at).outcome = Some(NOT_RUN.into());
                }
                if let Some(step) = self.end_call(&result.call, at) {
                    step.is_error = result.is_error;
                    step.output = Some(fence::without_tags(&result.text));
                }
                self.free_at = at;
            }
            _ => {}
        }
    }

    fn add(
        &mut self,
        kind: StepKind,
        name: &str,
        started_at: Timestamp,
        end: impl Into<Option<Timestamp>>,
    ) -> &mut TimelineStep {
        let step = TimelineStep { kind, name: name.into(), started_at, ..TimelineStep::default() };
        self.steps.push_mut(TimelineStep { ended_at: end.into(), ..step })
    }

    fn add_subagent(&mut self, run: &RunSummary) {
        let name = run.agent.as_deref().unwrap_or_default();
        let step = self.add(StepKind::Subagent, name, run.started_at, run.ended_at);
        step.usage = Some(run.usage);
        step.outcome = Some(run.cause.clone().unwrap_or(run.outcome.as_str().into()));
        step.is_error = matches!(run.outcome, RunStatus::Halted | RunStatus::Failed);
        step.run = Some(run.id.clone());
        step.input = run.request.clone();
    }

    fn model_call(&mut self, model: &str, end: Timestamp, worked_ms: u64) -> &mut TimelineStep {
        let worked = SignedDuration::from_millis(worked_ms.try_into().unwrap_or_default());
        let start = end.saturating_sub(worked).unwrap_or(end).max(self.free_at).min(end);
        self.free_at = end;
        self.add(StepKind::Model, model, start, end)
    }

    /// Adds a step about a call. The call is unknown if an earlier run made it.
    fn add_for_call(&mut self, kind: StepKind, id: &CallId, at: Timestamp) -> &mut TimelineStep {
        let call = self.calls.get(id).cloned();
        let step = self.add(kind, call.as_ref().map_or("", |call| &call.name), at, None);
        step.call = Some(id.clone());
        step.input = call.map(|call| call.arguments);
        step
    }

    fn start_call(&mut self, call: &CallId, at: Timestamp) -> &mut TimelineStep {
        self.running.insert(call.clone(), self.steps.len());
        self.add_for_call(StepKind::Tool, call, at)
    }

    /// Ends a call that has no result yet, if it is running.
    fn interrupt_call(&mut self, call: &CallId, at: Timestamp, outcome: &str) {
        if let Some(step) = self.end_call(call, at) {
            step.outcome = Some(outcome.into());
        }
    }

    fn end_call(&mut self, call: &CallId, at: Timestamp) -> Option<&mut TimelineStep> {
        let step = self.steps.get_mut(self.running.remove(call)?)?;
        step.ended_at = Some(at);
        Some(step)
    }

    fn end_wait(&mut self, approval: &ApprovalId, at: Timestamp, outcome: &str) {
        if let Some(step) = self.waiting.remove(approval).and_then(|nth| self.steps.get_mut(nth)) {
            (step.ended_at, step.outcome) = (Some(at), Some(outcome.into()));
        }
    }
}

/// The outcome of a model call outside the conversation: a summary, or one that was stopped.
const OUTSIDE_CONVERSATION: &str = "aside";
const NOT_RUN: &str = "not_run";
