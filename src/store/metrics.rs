//! This process's Prometheus metrics. An observation is counted when its transaction commits.

use std::collections::BTreeMap;

use parking_lot::Mutex;
use prometheus::{CounterVec, HistogramOpts, HistogramVec, Opts, Registry};
use teamhand_llm::{ErrorClass, RecoveryAction, Usage};

use super::audit::AuditKind;
use crate::domain::{Event, RunStatus, label};

/// The histograms' buckets.
const BUCKET_SECONDS: [f64; 12] =
    [0.1, 0.25, 0.5, 1.0, 2.0, 5.0, 10.0, 20.0, 40.0, 90.0, 300.0, 900.0];

/// A metric's name, help text and labels.
type Definition = (&'static str, &'static str, &'static [&'static str]);

const RUNS: Definition =
    ("runs_total", "Runs that have ended, with those of subagents.", &["outcome"]);
const RUN_SECONDS: Definition = ("run_duration_seconds", "A run's working time.", &["outcome"]);
const GUARD_TRIPS: Definition =
    ("guard_trips_total", "Runs that a guard or a budget stopped.", &["guard"]);
const MODEL_SECONDS: Definition =
    ("model_duration_seconds", "The time to a model's whole reply.", &["model"]);
const MODEL_ERRORS: Definition =
    ("model_errors_total", "Calls to a model that failed.", &["model", "class"]);
const RETRIES: Definition =
    ("model_retries_total", "Failed calls that were made again.", &["model"]);
const TOKENS: Definition =
    ("tokens_total", "Tokens. The cached ones are part of the input.", &["model", "kind"]);
const DOLLARS: Definition =
    ("cost_dollars_total", "What models with a known price have cost.", &["model"]);
const TOOL_CALLS: Definition =
    ("tool_calls_total", "Tool calls that have ended.", &["tool", "outcome"]);
const APPROVALS: Definition =
    ("approvals_total", "Requests about a call, and votes on them.", &["act"]);

/// Something to count.
pub enum Observation {
    Replied { model: String, worked_ms: u64 },
    Failed { model: String, class: ErrorClass, is_retried: bool },
    Spent { model: String, usage: Usage },
    Acted { act: AuditKind, tool: String },
    RunEnded { status: RunStatus, cause: Option<String>, worked_ms: u64 },
}

impl Observation {
    pub fn of(event: &Event) -> Option<Self> {
        match event {
            Event::ModelReplied { model, worked_ms, .. } => {
                Some(Self::Replied { model: model.clone(), worked_ms: *worked_ms })
            }
            Event::ModelFailed { model, class, remedy, .. } => {
                let is_retried = *remedy != RecoveryAction::GiveUp;
                Some(Self::Failed { model: model.clone(), class: *class, is_retried })
            }
            _ => None,
        }
    }
}

pub struct Metrics {
    pub registry: Registry,
    runs: CounterVec,
    run_seconds: HistogramVec,
    guard_trips: CounterVec,
    model_seconds: HistogramVec,
    model_errors: CounterVec,
    retries: CounterVec,
    tokens: CounterVec,
    dollars: CounterVec,
    tool_calls: CounterVec,
    approvals: CounterVec,
    /// How each model's last call went.
    latest: Mutex<BTreeMap<String, Result<(), ErrorClass>>>,
}

impl Metrics {
    pub fn new() -> prometheus::Result<Self> {
        let registry = Registry::new_custom(Some("teamhand".into()), None)?;
        let counter = |(name, help, labels): Definition| {
            let counter = CounterVec::new(Opts::new(name, help), labels)?;
            registry.register(Box::new(counter.clone())).map(|()| counter)
        };
        let seconds = |(name, help, labels): Definition| {
            let options = HistogramOpts::new(name, help).buckets(BUCKET_SECONDS.into());
            let histogram = HistogramVec::new(options, labels)?;
            registry.register(Box::new(histogram.clone())).map(|()| histogram)
        };
        Ok(Self {
            runs: counter(RUNS)?,
            run_seconds: seconds(RUN_SECONDS)?,
            guard_trips: counter(GUARD_TRIPS)?,
            model_seconds: seconds(MODEL_SECONDS)?,
            model_errors: counter(MODEL_ERRORS)?,
            retries: counter(RETRIES)?,
            tokens: counter(TOKENS)?,
            dollars: counter(DOLLARS)?,
            tool_calls: counter(TOOL_CALLS)?,
            approvals: counter(APPROVALS)?,
            latest: Mutex::default(),
            registry: registry.clone(),
        })
    }

    pub fn count(&self, observation: Observation) {
        let in_seconds = |millis: u64| millis as f64 / 1e3;
        match observation {
            Observation::Replied { model, worked_ms } => {
                self.model_seconds.with_label_values(&[&model]).observe(in_seconds(worked_ms));
                self.latest.lock().insert(model, Ok(()));
            }
            Observation::Failed { model, class, is_retried } => {
                self.model_errors.with_label_values(&[&model, &label(class)]).inc();
                self.retries.with_label_values(&[&model]).inc_by(u8::from(is_retried).into());
                self.latest.lock().insert(model, Err(class));
            }
            Observation::Spent { model, usage } => {
                let tokens = |kind| self.tokens.with_label_values(&[model.as_str(), kind]);
                tokens("input").inc_by(usage.input as f64);
                tokens("cache_read").inc_by(usage.cache_read as f64);
                tokens("cache_write").inc_by(usage.cache_write as f64);
                tokens("output").inc_by(usage.output as f64);
                let cost = usage.cost.unwrap_or_default().max(0.0);
                self.dollars.with_label_values(&[&model]).inc_by(cost);
            }
            Observation::Acted { act: act @ (AuditKind::Asked | AuditKind::Chose(_)), .. } => {
                self.approvals.with_label_values(&[act.as_str()]).inc();
            }
            Observation::Acted { act: AuditKind::Started | AuditKind::Named(_), .. } => {}
            Observation::Acted { act, tool } => {
                self.tool_calls.with_label_values(&[tool.as_str(), act.as_str()]).inc()
            }
            Observation::RunEnded { status, cause, worked_ms } => {
                let outcome = [status.as_str()];
                self.runs.with_label_values(&outcome).inc();
                self.run_seconds.with_label_values(&outcome).observe(in_seconds(worked_ms));
                if let (RunStatus::Halted, Some(guard)) = (status, cause) {
                    self.guard_trips.with_label_values(&[guard]).inc();
                }
            }
        }
    }

    /// How the model's last call went. None until this process has called it.
    pub fn latest_call(&self, model: &str) -> Option<Result<(), ErrorClass>> {
        self.latest.lock().get(model).copied()
    }
}
