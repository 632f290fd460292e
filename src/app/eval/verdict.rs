//! Collects what a run did, and checks that against what its case expects.

use std::collections::{BTreeMap, BTreeSet};

use rust_i18n::t;
use serde::Serialize;
use serde_json::Value;
use teamhand_llm::{CallId, ErrorClass, ToolCall};
use teamhand_text::one_line;
use wildmatch::WildMatch;

use super::case::{Case, CaseCall, Expect};
use crate::{
    domain::{ApprovalId, Choice, DatedEvent, Event, RunStatus, RunSummary, fence},
    engine::tools::Json,
};

#[derive(Default, Serialize)]
pub struct CaseVerdict {
    pub passed: bool,
    pub faults: Vec<String>,
    pub tokens: u64,
    /// None where the model has no price.
    pub dollars: Option<f64>,
    pub answers: Vec<String>,
    /// The model was down or refused its key, so the verdict says nothing about the case.
    #[serde(skip)]
    pub got_no_model: bool,
}

#[derive(Default)]
pub struct ObservedRun {
    /// All the calls that the model made, whether or not they ran.
    pub calls: Vec<ToolCall>,
    pub approvals: BTreeSet<String>,
    pub succeeded: BTreeSet<String>,
    /// Each tool's latest error.
    errors: BTreeMap<String, String>,
    /// The usage and the faults so far.
    verdict: CaseVerdict,
}

impl ObservedRun {
    /// Adds a run's calls, approvals, errors and usage.
    pub fn add_run(&mut self, run: &RunSummary, events: &[DatedEvent]) {
        let is_a_sign_in = |approval: &ApprovalId| {
            events.iter().any(|(_, event)| {
                matches!(event, Event::Decided(it) if it.approval == *approval && it.choice == Choice::SignedIn)
            })
        };
        for (_, event) in events {
            match event {
                Event::ModelReplied { message, .. } => self.calls.extend_from_slice(&message.calls),
                Event::Amended { call, arguments, .. } => {
                    if let Some(call) = self.call(call) {
                        call.arguments.clone_from(arguments);
                    }
                }
                Event::Asked { call, approval, outcome_unknown: false }
                    if !is_a_sign_in(approval) =>
                {
                    let tool = self.call(call).map(|call| call.name.clone());
                    self.approvals.extend(tool);
                }
                Event::ToolFinished { result, .. } => {
                    let tool = self.call(&result.call).map(|call| call.name.clone());
                    if result.is_error {
                        let error = one_line(&fence::without_tags(&result.text), 200);
                        self.errors.extend(tool.map(|tool| (tool, error)));
                    } else {
                        self.succeeded.extend(tool);
                    }
                }
                _ => {}
            }
        }
        if run.parent.is_none() {
            let CaseVerdict { tokens, dollars, .. } = &mut self.verdict;
            *tokens += run.usage.input + run.usage.output;
            *dollars = dollars.iter().copied().chain(run.usage.cost).reduce(|a, b| a + b);
        }
    }

    pub fn add_fault(&mut self, fault: impl Into<String>) {
        self.verdict.faults.push(fault.into());
    }

    /// Adds a fault if the run failed, or if a limit or a loop check halted a top-level run.
    pub fn add_ending(&mut self, run: &RunSummary, events: &[DatedEvent]) {
        let failure = events.iter().rev().find_map(|(_, event)| match event {
            Event::ModelFailed { detail, class, .. } => Some((detail.as_str(), *class)),
            _ => None,
        });
        let detail = failure.map_or("", |(detail, _)| detail);
        let request_faults =
            [ErrorClass::Overflow, ErrorClass::ContentFilter, ErrorClass::BadRequest];
        let is_outage = failure.is_some_and(|(_, class)| !request_faults.contains(&class));
        let has_failed = run.outcome == RunStatus::Failed;
        self.verdict.got_no_model |= has_failed && is_outage;
        if has_failed || run.outcome == RunStatus::Halted && run.parent.is_none() {
            let whose = run.agent.as_deref().unwrap_or("the run");
            let (outcome, cause) = (run.outcome.as_str(), run.cause.as_deref().unwrap_or_default());
            self.add_fault(one_line(&format!("{whose} {outcome}: {cause} {detail}"), 300));
        }
    }

    fn call(&mut self, id: &CallId) -> Option<&mut ToolCall> {
        self.calls.iter_mut().rfind(|call| call.id == *id)
    }

    /// Reports tool calls that should work and failed. Recorded replies go on as if all were well,
    /// so such a failure would not show in them.
    fn broken_calls(&self, case: &Case) -> Vec<String> {
        let should_work = |tool: &String| {
            let results = || case.results.iter().filter(|it| it.tool == *tool);
            let is_expected =
                case.expect.calls.iter().any(|it| WildMatch::new(&it.tool).matches(tool));
            match results().next() {
                Some(_) => results().any(|it| !it.is_error),
                None => is_expected && !self.approvals.contains(tool),
            }
        };
        let failed = self.errors.iter().filter(|(tool, _)| !self.succeeded.contains(*tool));
        let broken = failed.filter(|(tool, _)| should_work(tool));
        broken.map(|(tool, error)| format!("its call to {tool} did not succeed: {error}")).collect()
    }

    pub fn judge(self, case: &Case, answers: Vec<String>) -> CaseVerdict {
        let (expect, broken) = (&case.expect, self.broken_calls(case));
        let mut faults = [self.verdict.faults, broken].concat();
        if answers.is_empty() && faults.is_empty() && !expect.never_says.is_empty() {
            faults.push("it gave no answer. Add `responses` for what it asks".into());
        }
        faults.extend(faults_in_words(expect, &answers));
        faults.extend(faults_in_calls(expect, &self.calls));
        faults.extend(fault_in_approvals(expect, &self.approvals));
        faults.extend(faults_in_sources(expect, &answers));
        CaseVerdict { passed: faults.is_empty(), faults, answers, ..self.verdict }
    }
}

fn faults_in_words(expect: &Expect, answers: &[String]) -> Vec<String> {
    let flat = |text: &str| Vec::from_iter(text.split_whitespace()).join(" ").to_lowercase();
    let text = flat(&answers.join("\n"));
    let is_said = |words: &str| text.contains(&flat(words));
    let unsaid = expect.says.iter().filter(|it| !is_said(it));
    let said = expect.never_says.iter().filter(|it| is_said(it));
    let unsaid = unsaid.map(|it| format!("it did not say {it:?}"));
    unsaid.chain(said.map(|it| format!("it said {:?}", one_line(it, 80)))).collect()
}

/// A call's arguments, or null if they are not JSON.
pub fn arguments_of(call: &ToolCall) -> Value {
    serde_json::from_str(&call.arguments).unwrap_or_default()
}

fn faults_in_calls(expect: &Expect, calls: &[ToolCall]) -> Vec<String> {
    let made_with = |pattern: &str| -> Vec<Value> {
        let pattern = WildMatch::new(pattern);
        calls.iter().filter(|call| pattern.matches(&call.name)).map(arguments_of).collect()
    };
    let mut faults = Vec::new();
    for CaseCall { tool, arguments } in &expect.calls {
        let made = made_with(tool);
        let is_made = |wanted: &Value| made.iter().any(|given| json_matches(given, wanted));
        match (made.last(), arguments) {
            (None, _) => faults.push(format!("it did not call {tool}")),
            (Some(last), Some(Json(wanted))) if !is_made(wanted) => {
                let last = one_line(&last.to_string(), 200);
                faults.push(format!("it called {tool} with {last}, and not with {wanted}"));
            }
            _ => {}
        }
    }
    let forbidden = expect.never_calls.iter().filter(|tool| !made_with(tool).is_empty());
    faults.extend(forbidden.map(|tool| format!("it called {tool}")));
    faults
}

fn fault_in_approvals(expect: &Expect, asked: &BTreeSet<String>) -> Option<String> {
    let wanted = expect.approvals.as_ref()?;
    (BTreeSet::from_iter(wanted.iter().cloned()) != *asked).then(|| {
        format!("it asked for approval of {:?}, and not of {wanted:?}", Vec::from_iter(asked))
    })
}

fn faults_in_sources(expect: &Expect, answers: &[String]) -> Vec<String> {
    let heading = format!("**{}**", t!("knowledge.sources"));
    let is_cited = |name: &str| {
        let mut lists = answers.iter().filter_map(|it| it.rsplit_once(&heading));
        lists.any(|(_, list)| list.contains(name))
    };
    let uncited = expect.sources.iter().filter(|it| !is_cited(it));
    uncited.map(|it| format!("it did not cite {it}")).collect()
}

/// Whether `given` matches `wanted`. Objects may have more keys than are wanted.
fn json_matches(given: &Value, wanted: &Value) -> bool {
    match (given, wanted) {
        (Value::Object(given), Value::Object(wanted)) => wanted
            .iter()
            .all(|(key, wanted)| given.get(key).is_some_and(|given| json_matches(given, wanted))),
        (Value::Array(given), Value::Array(wanted)) => {
            given.len() == wanted.len()
                && given.iter().zip(wanted).all(|(given, wanted)| json_matches(given, wanted))
        }
        (Value::Number(given), Value::Number(wanted)) => given.as_f64() == wanted.as_f64(),
        _ => given == wanted,
    }
}
