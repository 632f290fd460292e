//! Collects what a run did, and checks that against what its case expects.

use std::collections::{BTreeMap, BTreeSet};

use rust_i18n::t;
use serde::Serialize;
use serde_json::Value;
use teamhand_llm::{CallId, ErrorClass, ToolCall};
use teamhand_text::one_line;
use wildmatch::WildMatch;

use super::case::{Case, CaseCall, Expect};
use crate::domain::{Choice, DatedEvent, Event, RunStatus, RunSummary, fence};

#[derive(Clone, Serialize)]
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
    pub answers: Vec<String>,
    /// All the calls that the model made, whether or not they ran.
    pub calls: Vec<ToolCall>,
    pub approvals: BTreeSet<String>,
    pub succeeded: BTreeSet<String>,
    /// Each tool's latest error.
    pub errors: BTreeMap<String, String>,
    pub faults: Vec<String>,
    pub tokens: u64,
    pub dollars: Option<f64>,
    pub got_no_model: bool,
}

impl ObservedRun {
    /// Adds a run's calls, approvals, errors and usage.
    pub fn add_run(&mut self, run: &RunSummary, events: &[DatedEvent]) {
        let is_a_sign_in = |approval| {
            events.iter().any(|(_, event)| {
                matches!(event, Event::Decided(it) if it.approval == approval && it.choice == Choice::SignedIn)
            })
        };
        for (_, event) in events {
            match event {
                Event::ModelReplied { message, .. } => {
                    self.calls.extend(message.calls.iter().cloned())
                }
                Event::Amended { call, arguments, .. } => {
                    self.call(call)
                        .into_iter()
                        .for_each(|call| call.arguments.clone_from(arguments));
                }
                Event::Asked { call, approval, outcome_unknown: false }
                    if !is_a_sign_in(approval.clone()) =>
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
            self.tokens += run.usage.input + run.usage.output;
            self.dollars = self.dollars.into_iter().chain(run.usage.cost).reduce(|a, b| a + b);
        }
    }

    /// Adds a fault if the run failed, or if a limit or a loop check halted a top-level run.
    pub fn add_ending(&mut self, run: &RunSummary, events: &[DatedEvent]) {
        let failure = events.iter().rev().find_map(|(_, event)| match event {
            Event::ModelFailed { detail, class, .. } => Some((detail.as_str(), *class)),
            _ => None,
        });
        let detail = failure.map_or("", |(detail, _)| detail);
        self.got_no_model |= run.outcome == RunStatus::Failed
            && failure.is_some_and(|(_, class)| {
                !matches!(
                    class,
                    ErrorClass::Overflow | ErrorClass::ContentFilter | ErrorClass::BadRequest
                )
            });
        if run.outcome == RunStatus::Failed
            || run.outcome == RunStatus::Halted && run.parent.is_none()
        {
            let (whose, cause) = (
                run.agent.as_deref().unwrap_or("the run"),
                run.cause.as_deref().unwrap_or_default(),
            );
            self.faults.push(one_line(
                &format!("{whose} {}: {cause} {detail}", run.outcome.as_str()),
                300,
            ));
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
        let mut faults = Vec::new();
        for (tool, error) in &self.errors {
            if !self.succeeded.contains(tool) && should_work(tool) {
                faults.push(format!("its call to {tool} did not succeed: {error}"));
            }
        }
        faults
    }

    pub fn judge(self, case: &Case) -> CaseVerdict {
        let (expect, broken) = (&case.expect, self.broken_calls(case));
        let Self { answers, calls, approvals, mut faults, tokens, dollars, got_no_model, .. } =
            self;
        faults.extend(broken);
        if answers.is_empty() && faults.is_empty() && !expect.never_says.is_empty() {
            faults.push("it gave no answer. Add `responses` for what it asks".into());
        }
        faults.extend(faults_in_words(expect, &answers));
        faults.extend(faults_in_calls(expect, &calls));
        faults.extend(fault_in_approvals(expect, &approvals));
        faults.extend(faults_in_sources(expect, &answers));
        CaseVerdict { passed: faults.is_empty(), faults, tokens, dollars, answers, got_no_model }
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

fn faults_in_calls(expect: &Expect, calls: &[ToolCall]) -> Vec<String> {
    let arguments_of = |pattern: &str| -> Vec<Value> {
        let pattern = WildMatch::new(pattern);
        let made = calls.iter().filter(|call| pattern.matches(&call.name));
        made.map(|call| serde_json::from_str::<Value>(&call.arguments).unwrap_or_default())
            .collect()
    };
    let mut faults = Vec::new();
    for CaseCall { tool, arguments } in &expect.calls {
        let made = arguments_of(tool);
        match (made.last(), arguments) {
            (None, _) => faults.push(format!("it did not call {tool}")),
            (Some(last), Some(wanted))
                if !made.iter().any(|given| json_matches(given, &wanted.0)) =>
            {
                let last = one_line(&last.to_string(), 200);
                faults.push(format!("it called {tool} with {last}, and not with {}", wanted.0));
            }
            _ => {}
        }
    }
    let forbidden = expect.never_calls.iter().filter(|tool| !arguments_of(tool).is_empty());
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
