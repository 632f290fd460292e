//! Exports traces of runs. They are built from what was stored, and hold nobody's text.

mod spans;
mod traces;

pub use self::traces::{TelemetryConfig, Tracer};
