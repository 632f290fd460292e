//! Builds a run's timeline of steps from its events.

use std::collections::HashMap;

use jiff::{SignedDuration, Timestamp};
use serde::Serialize;
use teamhand_llm::{CallId, RecoveryAction, ToolCall, Usage};

use crate::domain::{
    ApprovalId, DatedEvent, Event, RunId, RunStatus, RunSummary, Said, fence, label,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum StepKind {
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

#[derive(Clone, Debug, Serialize)]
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
    fn new(kind: StepKind, name: &str, started_at: Timestamp, ended_at: Option<Timestamp>) -> Self {
        let (usage, outcome, is_error, call, run, input, output) = Default::default();
        Self {
            kind,
            name: name.into(),
            started_at,
            ended_at,
            usage,
            outcome,
            is_error,
            call,
            run,
            input,
            output,
        }
    }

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
    let mut steps = builder.steps;
    steps.extend(subagents.iter().filter(|it| it.parent.as_ref() == Some(&run.id)).map(|it| {
        TimelineStep {
            usage: Some(it.usage),
            outcome: Some(it.cause.clone().unwrap_or(it.outcome.as_str().into())),
            is_error: matches!(it.outcome, RunStatus::Halted | RunStatus::Failed),
            run: Some(it.id.clone()),
            input: it.request.clone(),
            ..TimelineStep::new(
                StepKind::Subagent,
                it.agent.as_deref().unwrap_or_default(),
                it.started_at,
                it.ended_at,
            )
        }
    }));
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
            Event::Said(said) | Event::Briefed { said, .. } | Event::Fired { said, .. } => {
                self.add_message(at, said)
            }
            Event::ModelReplied { model, message, usage, worked_ms } => {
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
                    self.steps.push(TimelineStep::new(
                        StepKind::Retry,
                        model,
                        at,
                        Some(self.free_at),
                    ));
                }
            }
            Event::Spent { model, usage } => {
                let step = TimelineStep::new(StepKind::Model, model, at, Some(at));
                self.steps.push(TimelineStep {
                    usage: Some(*usage),
                    outcome: Some(OUTSIDE_CONVERSATION.into()),
                    ..step
                });
            }
            Event::Compacted { by, from_tokens, to_tokens, .. } => {
                let outcome = Some(format!("{from_tokens} → {to_tokens}"));
                self.steps.push(TimelineStep {
                    outcome,
                    ..TimelineStep::new(
                        StepKind::Compaction,
                        &label(by),
                        self.free_at.min(at),
                        Some(at),
                    )
                });
                self.free_at = at;
            }
            Event::Amended { call, arguments, .. } | Event::Prepared { call, arguments } => {
                self.calls
                    .get_mut(call)
                    .into_iter()
                    .for_each(|call| call.arguments.clone_from(arguments));
            }
            Event::Asked { call, approval, .. } | Event::Inquired { call, approval, .. } => {
                self.end_call(call, at)
                    .into_iter()
                    .for_each(|step| step.outcome = Some("asked".into()));
                self.waiting.insert(approval.clone(), self.steps.len());
                self.steps.push(self.call_step(StepKind::Wait, call, at));
            }
            Event::Decided(decision) => {
                let by = Vec::from_iter(decision.by.iter().map(|person| person.name.as_str()));
                let outcome = format!("{} · {}", decision.choice.as_str(), by.join(", "));
                self.end_wait(&decision.approval, at, outcome.trim_end_matches(" · "));
            }
            Event::Withdrawn { approval } => self.end_wait(approval, at, "withdraw"),
            Event::ToolStarted { call, tool, .. } => {
                self.end_call(call, at)
                    .into_iter()
                    .for_each(|step| step.outcome = Some("cut_off".into()));
                self.running.insert(call.clone(), self.steps.len());
                self.steps.push(TimelineStep {
                    name: tool.clone(),
                    ..self.call_step(StepKind::Tool, call, at)
                });
            }
            Event::ToolFinished { result, .. } => {
                if !self.running.contains_key(&result.call) {
                    self.running.insert(result.call.clone(), self.steps.len());
                    let step = self.call_step(StepKind::Tool, &result.call, at);
                    self.steps.push(TimelineStep { outcome: Some(NOT_RUN.into()), ..step });
                }
                if let Some(step) = self.end_call(&result.call, at) {
                    (step.is_error, step.output) =
                        (result.is_error, Some(fence::without_tags(&result.text)));
                }
                self.free_at = at;
            }
            _ => {}
        }
    }

    fn add_message(&mut self, at: Timestamp, said: &Said) {
        self.free_at = self.free_at.max(at);
        let step = TimelineStep::new(StepKind::Message, &said.by.name, at, Some(at));
        self.steps.push(TimelineStep { input: Some(said.text.clone()), ..step });
    }

    fn model_call(&mut self, model: &str, end: Timestamp, worked_ms: u64) -> &mut TimelineStep {
        let worked = SignedDuration::from_millis(worked_ms.try_into().unwrap_or_default());
        let start = end.saturating_sub(worked).unwrap_or(end).max(self.free_at).min(end);
        self.free_at = end;
        self.steps.push_mut(TimelineStep::new(StepKind::Model, model, start, Some(end)))
    }

    /// A step about a call. The call is unknown if an earlier run made it.
    fn call_step(&self, kind: StepKind, id: &CallId, at: Timestamp) -> TimelineStep {
        let call = self.calls.get(id);
        let step = TimelineStep::new(kind, call.map_or("", |call| &call.name), at, None);
        TimelineStep {
            call: Some(id.clone()),
            input: call.map(|call| call.arguments.clone()),
            ..step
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

/// The outcome of a call whose reply did not enter the conversation: a summary, or one that was
/// stopped.
const OUTSIDE_CONVERSATION: &str = "aside";
const NOT_RUN: &str = "not_run";
