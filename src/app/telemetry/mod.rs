//! Metrics and traces. Both are read off what was stored, and neither holds anybody's words.

mod spans;
mod traces;

pub use self::traces::{TelemetryConfig, Tracer};
