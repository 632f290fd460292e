//! Metrics and traces. Both are read off what was stored, and neither holds anybody's words.

mod metrics;
mod spans;
mod traces;

pub use self::{
    metrics::{Metrics, Observation},
    traces::{TelemetryConfig, Tracer},
};
