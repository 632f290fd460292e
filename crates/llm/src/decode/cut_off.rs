//! Decides which calls of a reply the model may not have finished.

use crate::{FinishReason, ToolCall};

/// Sets `cut_off` on each doubtful call, and gives a finished call without arguments `{}`.
pub(crate) fn mark(calls: &mut [ToolCall], ending: FinishReason) {
    let stopped_early = ending != FinishReason::Finished;
    let count = calls.len();
    for (position, call) in calls.iter_mut().enumerate() {
        let blank = call.arguments.trim().is_empty();
        // Some servers close the brackets of a cut call themselves, so the last one is suspect
        // even when it parses.
        let suspect = stopped_early && (blank || position + 1 == count);
        call.cut_off |= suspect || ends_inside_json(&call.arguments);
        if blank && !call.cut_off {
            call.arguments = "{}".into();
        }
    }
}

/// Whether the text ends inside a string or brackets.
/// A parser stops at the first flaw, such as a code fence, and would miss a cut behind it.
fn ends_inside_json(text: &str) -> bool {
    if let Ok(encoded_twice) = serde_json::from_str::<String>(text) {
        return ends_inside_json(&encoded_twice);
    }
    let (mut depth, mut in_string, mut escaped) = (0_usize, false, false);
    for byte in text.bytes() {
        match byte {
            _ if escaped => escaped = false,
            b'\\' if in_string => escaped = true,
            b'"' => in_string = !in_string,
            b'{' | b'[' if !in_string => depth += 1,
            b'}' | b']' if !in_string => depth = depth.saturating_sub(1),
            _ => {}
        }
    }
    in_string || depth > 0
}
