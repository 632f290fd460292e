//! Parses arguments that are JSON apart from small syntax errors. It never adds a bracket or drops
//! a value, so text that was cut off stays unreadable. General repair libraries would complete it.

use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde_json::Value;

use crate::text::pattern;

pub fn object(written: &str) -> Result<Value, String> {
    let mut value = parse(written)?;
    // Some models encode the arguments as a JSON string, once or twice over.
    for _ in 0..2 {
        if let Value::String(inner) = &value {
            value = parse(inner)?;
        }
    }
    match value {
        Value::Object(_) => Ok(value),
        Value::Null => Ok(Value::Object(serde_json::Map::new())),
        _ => Err("it is another kind of value".to_owned()),
    }
}

fn parse(written: &str) -> Result<Value, String> {
    let text = unfenced(written.trim());
    if text.is_empty() {
        return Ok(Value::Null);
    }
    static STRING_OR_NUMBER: LazyLock<Regex> =
        LazyLock::new(|| pattern(r#"(?s)"(?:[^"\\]|\\.)*"|-?[0-9][0-9.eE+-]*"#));
    let too_long = |token: &&str| {
        let whole = token.trim_start_matches('-').bytes().all(|byte| byte.is_ascii_digit());
        whole && token.parse::<i64>().is_err() && token.parse::<u64>().is_err()
    };
    if let Some(number) = STRING_OR_NUMBER.find_iter(text).map(|it| it.as_str()).find(too_long) {
        return Err(format!("{number:.40} has too many digits to be passed on exactly"));
    }
    let parsed = serde_json::from_str(text).or_else(|_| serde_json::from_str(&repair_syntax(text)));
    parsed.map_err(|error| error.to_string())
}

/// The text without a Markdown code fence around it.
fn unfenced(text: &str) -> &str {
    let inside = text.strip_prefix("```").and_then(|rest| rest.strip_suffix("```"));
    inside.map_or(text, |it| it.trim_start_matches(|c: char| c.is_ascii_alphabetic()).trim())
}

/// Drops trailing commas, and inside strings repairs raw line breaks and lone surrogates.
fn repair_syntax(text: &str) -> String {
    static STRING_OR_COMMA: LazyLock<Regex> =
        LazyLock::new(|| pattern(r#"(?s)"(?:[^"\\]|\\.)*"|,\s*([}\]])"#));
    static IN_STRING: LazyLock<Regex> = LazyLock::new(|| {
        pattern(
            r"(?is)\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2}|(\\ud[89a-f][0-9a-f]{2})|\\.|([\x00-\x1f])",
        )
    });
    let in_string = |found: &Captures<'_>| match (found.get(1), found.get(2)) {
        (Some(_lone_surrogate), _) => "\u{fffd}".to_owned(),
        (_, Some(control)) => format!("\\u{:04x}", control.as_str().as_bytes()[0]),
        (None, None) => found[0].to_owned(),
    };
    let repair_token = |found: &Captures<'_>| match found.get(1) {
        Some(bracket) => bracket.as_str().to_owned(),
        None => IN_STRING.replace_all(&found[0], in_string).into_owned(),
    };
    STRING_OR_COMMA.replace_all(text, repair_token).into_owned()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::object;

    #[test]
    fn spelling_is_mended_and_content_is_left_alone() {
        let cases = [
            (r#"{"a": [1, 2,], "b": "x,}",}"#, json!({"a": [1, 2], "b": "x,}"})),
            ("```json\n{\"a\": 1}\n```", json!({"a": 1})),
            (r#""{\"a\": 1}""#, json!({"a": 1})),
            (r#"{"a": "\ud83d \ud83d\ude00 \\ud83d"}"#, json!({"a": "\u{fffd} 😀 \\ud83d"})),
            ("{\"a\": \"two\nlines\"}", json!({"a": "two\nlines"})),
            ("", json!({})),
        ];
        for (written, meant) in cases {
            assert_eq!(object(written), Ok(meant), "{written}");
        }
    }

    #[test]
    fn no_start_of_an_object_is_ever_completed() {
        let whole = r#"{"to": "a,}", "items": [{"n": 10,}, {"n": 25}], "note": "\ud83d",}"#;
        assert!(object(whole).is_ok());
        for end in 1..whole.len() {
            assert!(object(&whole[..end]).is_err(), "{}", &whole[..end]);
        }
    }
}
