//! Masks secrets in an evaluation case: configured ones, well-known keys, and labelled values.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use crate::text::{Secrets, pattern};

macro_rules! label {
    () => {
        r"(?:password|passwd|passphrase|secret|token|(?:api|private|access)[_ -]?key|密码|口令|密钥)(?:[_-][\w-]*)?"
    };
}

static SECRET_FIELD_NAME: LazyLock<Regex> =
    LazyLock::new(|| pattern(concat!("(?i)", label!(), "$")));
/// Matches a labelled secret. In each branch, one group holds what leads up to the secret.
static LABELLED: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        "(?i)(?<label>",
        label!(),
        r#"[\\"'*`]*\s*(?:(?:\bis\b|是)\s*[:：]?|[:=：])\**\s*)"#,
        r#"(?:(?<open>\\?["'`])[^"'`\\\n]{4,}|[^\s"'`\\{\[][^\s"\\,;，。]{3,})"#,
        r#"|(?<scheme>\bbearer\s+|\bauthorization\W{1,6}basic\s+)[^\s"'\\,;\[]{4,}"#,
        r"|(?<user>://[^/\s:@]*:)[^/\s@]+(?<at>@)",
    ))
});

pub fn without_secrets(text: &str, secrets: &Secrets) -> String {
    let masked = format!("${{label}}${{open}}${{scheme}}${{user}}{}${{at}}", Secrets::MASK);
    LABELLED.replace_all(&secrets.scrub(text), masked).into_owned()
}

pub fn remove_secrets(value: &mut toml::Value, secrets: &Secrets) {
    match value {
        // Arguments, and many results, have to stay JSON.
        toml::Value::String(text) => match serde_json::from_str::<Value>(text) {
            Ok(json @ (Value::Object(_) | Value::Array(_))) => {
                let mut scrubbed = json.clone();
                remove_from_json(&mut scrubbed, secrets);
                if scrubbed != json {
                    *text = scrubbed.to_string();
                }
            }
            _ => *text = without_secrets(text, secrets),
        },
        toml::Value::Array(items) => items.iter_mut().for_each(|it| remove_secrets(it, secrets)),
        toml::Value::Table(table) => {
            table.iter_mut().for_each(|(_, item)| remove_secrets(item, secrets))
        }
        _ => {}
    }
}

fn remove_from_json(value: &mut Value, secrets: &Secrets) {
    match value {
        Value::String(text) => *text = without_secrets(text, secrets),
        Value::Array(items) => items.iter_mut().for_each(|it| remove_from_json(it, secrets)),
        Value::Object(fields) => {
            for (name, field) in fields {
                match field {
                    Value::String(text) if SECRET_FIELD_NAME.is_match(name) => {
                        *text = Secrets::MASK.into()
                    }
                    Value::Number(number) if SECRET_FIELD_NAME.is_match(name) => *number = 0.into(),
                    _ => remove_from_json(field, secrets),
                }
            }
        }
        _ => {}
    }
}
