//! Converts a run to spans, under OpenTelemetry's conventions for generative AI.
//!
//! Every id is a digest of a run's id. So spans join one trace whichever process sends them, and
//! however long after the others.

use std::collections::HashMap;

use jiff::Timestamp;
use opentelemetry_proto::tonic::{
    common::v1::{AnyValue, KeyValue, any_value::Value},
    trace::v1::{Span, Status, span::SpanKind, status::StatusCode},
};
use sha2::{Digest, Sha256};
use teamhand_llm::Usage;

use crate::{
    domain::{RunStatus, RunSummary},
    engine::runs::{StepKind, TimelineStep},
};

pub fn text(key: &str, value: impl ToString) -> KeyValue {
    attribute(key, Value::StringValue(value.to_string()))
}

fn attribute(key: &str, value: Value) -> KeyValue {
    let value = Some(AnyValue { value: Some(value) });
    KeyValue { key: key.into(), value, ..KeyValue::default() }
}

fn id(name: impl ToString, bytes: usize) -> Vec<u8> {
    Sha256::digest(name.to_string())[..bytes].into()
}

fn nanoseconds(time: Timestamp) -> u64 {
    time.as_nanosecond().try_into().unwrap_or_default()
}

fn with_error(mut span: Span, error: Option<&str>) -> Span {
    span.attributes.extend(error.map(|error| text("error.type", error)));
    span.status =
        error.map(|error| Status { code: StatusCode::Error.into(), message: error.into() });
    span
}

fn usage_attributes(usage: Usage) -> impl Iterator<Item = KeyValue> {
    let counts = [
        ("gen_ai.usage.input_tokens", usage.input),
        ("gen_ai.usage.output_tokens", usage.output),
        ("gen_ai.usage.cache_read.input_tokens", usage.cache_read),
        ("gen_ai.usage.cache_creation.input_tokens", usage.cache_write),
    ];
    let counts = counts.map(|(key, count)| attribute(key, Value::IntValue(count.cast_signed())));
    let cost = usage.cost.map(|cost| attribute("gen_ai.usage.cost", Value::DoubleValue(cost)));
    counts.into_iter().chain(cost)
}

/// Builds a span for the run and for its steps. `providers` maps a model's name to its provider.
pub fn spans(
    run: &RunSummary,
    steps: &[TimelineStep],
    providers: &HashMap<String, String>,
) -> Vec<Span> {
    let provider = |model: &str| providers.get(model).map(|it| text("gen_ai.provider.name", it));
    let agent = run.agent.as_deref().unwrap_or("main");
    let parent_run = run.parent.as_ref().or((run.origin != run.id).then_some(&run.origin));
    let mut run_span = Span {
        trace_id: id(format!("trace/{}", run.origin), 16),
        span_id: id(&run.id, 8),
        parent_span_id: parent_run.map(|parent| id(parent, 8)).unwrap_or_default(),
        name: format!("invoke_agent {agent}"),
        kind: SpanKind::Internal.into(),
        start_time_unix_nano: nanoseconds(run.started_at),
        end_time_unix_nano: nanoseconds(run.ended_at.unwrap_or(run.started_at)),
        attributes: vec![
            text("gen_ai.operation.name", "invoke_agent"),
            text("gen_ai.agent.name", agent),
            text("gen_ai.conversation.id", run.session.0),
            text("user.id", &run.person),
            text("teamhand.run.id", &run.id),
            text("teamhand.run.outcome", run.outcome.as_str()),
        ],
        ..Span::default()
    };
    let first_call = steps.iter().find(|step| step.kind == StepKind::Model);
    run_span.attributes.extend(first_call.and_then(|step| provider(&step.name)));

    let step_span = |(nth, step): (usize, &TimelineStep)| {
        let mut attributes = Vec::new();
        let (operation, kind) = match step.kind {
            StepKind::Model => {
                attributes.push(text("gen_ai.operation.name", "chat"));
                attributes.push(text("gen_ai.request.model", &step.name));
                attributes.extend(provider(&step.name));
                ("chat", SpanKind::Client)
            }
            StepKind::Tool => {
                attributes.push(text("gen_ai.operation.name", "execute_tool"));
                attributes.push(text("gen_ai.tool.name", &step.name));
                attributes.extend(step.call.iter().map(|call| text("gen_ai.tool.call.id", call)));
                ("execute_tool", SpanKind::Internal)
            }
            StepKind::Wait => {
                // Keeps the choice, without the names of those who made it.
                let choice = step.outcome.as_deref().and_then(|it| it.split(' ').next());
                attributes.extend(choice.map(|it| text("teamhand.choice", it)));
                ("wait_for_person", SpanKind::Internal)
            }
            StepKind::Compaction => ("compact", SpanKind::Internal),
            StepKind::Message | StepKind::Retry | StepKind::Subagent => return None,
        };
        attributes.extend(step.usage.into_iter().flat_map(usage_attributes));
        let span = Span {
            trace_id: run_span.trace_id.clone(),
            span_id: id(format!("{}/{nth}", run.id), 8),
            parent_span_id: run_span.span_id.clone(),
            name: format!("{operation} {}", step.name).trim_end().into(),
            kind: kind.into(),
            start_time_unix_nano: nanoseconds(step.started_at),
            end_time_unix_nano: nanoseconds(step.ended_at.unwrap_or(step.started_at)),
            attributes,
            ..Span::default()
        };
        let error = step.is_error.then(|| step.outcome.as_deref().unwrap_or("tool_error"));
        Some(with_error(span, error))
    };
    let mut spans = Vec::from_iter(steps.iter().enumerate().filter_map(step_span));
    let has_failed = matches!(run.outcome, RunStatus::Halted | RunStatus::Failed);
    spans.push(with_error(run_span, has_failed.then(|| run.cause.as_deref().unwrap_or("_OTHER"))));
    spans
}
