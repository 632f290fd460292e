//! Formats durations, counts and costs for display. Templates pass their arguments by reference.

use crate::engine::budgets::grouped;

pub fn duration(millis: i64) -> String {
    match millis {
        ..1_000 => format!("{millis} ms"),
        1_000..60_000 => format!("{:.1} s", millis as f64 / 1e3),
        60_000..7_200_000 => format!("{} min", millis / 60_000),
        _ => format!("{} h", millis / 3_600_000),
    }
}

pub fn count(tokens: &u64) -> String {
    grouped(tokens.cast_signed())
}

/// Formats a cost, or a dash if the model has no price.
pub fn dollars(cost: &Option<f64>) -> String {
    match *cost {
        None => "–".into(),
        Some(cost @ 1.0..) => format!("${cost:.2}"),
        Some(cost) => format!("${cost:.4}"),
    }
}
