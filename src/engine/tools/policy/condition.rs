//! A rule's condition on one argument. When it cannot be checked, the stricter outcome applies: a
//! rule that allows must certainly hold for every value, and one that asks or denies holds if it
//! might for any.

use std::collections::BTreeMap;

use serde_json::Value;
use wildmatch::WildMatch;

use super::defaults;
use crate::{engine::tools::JsonObject, text::unquoted};

const COMPARISONS: [&str; 4] = ["over", "at_least", "under", "at_most"];

#[derive(Clone, Debug)]
pub(super) enum Condition {
    Like(String),
    Is(bool),
    /// Each named comparison holds against its number.
    Compares(Vec<(&'static str, f64)>),
    AnyOf(Vec<Condition>),
}

impl Condition {
    /// Reads a rule's conditions, keyed by dotted path, however the tables were nested.
    pub fn read_all(table: toml::Table) -> Result<BTreeMap<String, Self>, String> {
        let mut conditions = BTreeMap::new();
        for (name, value) in table {
            match value {
                toml::Value::Table(inner)
                    if !inner.is_empty()
                        && !inner.keys().any(|key| COMPARISONS.contains(&key.as_str())) =>
                {
                    for (path, condition) in Self::read_all(inner)? {
                        conditions.insert(format!("{name}.{path}"), condition);
                    }
                }
                value => {
                    let condition = Self::read(&value).ok_or_else(|| {
                        format!("the condition on `{name}` is not a text with wildcards, a number, true or false, a list of those, or a table of {}.", COMPARISONS.join(", "))
                    })?;
                    conditions.insert(name, condition);
                }
            }
        }
        Ok(conditions)
    }

    fn read(value: &toml::Value) -> Option<Self> {
        let number =
            |value: &toml::Value| value.as_float().or(value.as_integer().map(|whole| whole as f64));
        match value {
            toml::Value::String(pattern) => Some(Self::Like(pattern.clone())),
            toml::Value::Boolean(flag) => Some(Self::Is(*flag)),
            toml::Value::Array(options) if !options.is_empty() => {
                options.iter().map(Self::read).collect::<Option<_>>().map(Self::AnyOf)
            }
            toml::Value::Table(bounds) if !bounds.is_empty() => {
                let bound = |(key, value): (&String, _)| {
                    Some((COMPARISONS.into_iter().find(|known| known == key)?, number(value)?))
                };
                bounds.iter().map(bound).collect::<Option<_>>().map(Self::Compares)
            }
            other => number(other)
                .map(|exactly| Self::Compares(vec![("at_least", exactly), ("at_most", exactly)])),
        }
    }

    /// Tests the condition for a rule that asks or denies. An argument that is left out is judged
    /// by its default.
    pub fn might_hold(&self, arguments: &JsonObject, schema: &Value, path: &str) -> bool {
        defaults::values_at(arguments, schema, path).into_iter().any(|it| self.fits(it, false))
    }

    /// Tests the condition for a rule that allows. A default does not count, since nothing binds a
    /// tool to use it. A path goes through lists: `items.price` is the price of each item.
    pub fn surely_holds(&self, arguments: &JsonObject, path: &str) -> bool {
        let mut names = path.split('.');
        let mut values = spread(names.next().and_then(|first| arguments.get(first)));
        for name in names {
            values = values.iter().flat_map(|it| spread(it.and_then(|it| it.get(name)))).collect();
        }
        !values.is_empty() && values.iter().all(|it| it.is_some_and(|it| self.fits(it, true)))
    }

    fn fits(&self, value: &Value, surely: bool) -> bool {
        let text = unquoted(value);
        match self {
            Self::Like(pattern) if surely => {
                value.is_string() && WildMatch::new(pattern).matches(&text)
            }
            Self::Like(pattern) => WildMatch::new_case_insensitive(pattern).matches(text.trim()),
            Self::Is(flag) => value.as_bool().map_or(!surely, |given| given == *flag),
            Self::Compares(bounds) => {
                match text.trim().parse::<f64>().ok().filter(|number| number.is_finite()) {
                    Some(number) => bounds.iter().all(|(comparison, bound)| match *comparison {
                        "over" => number > *bound,
                        "at_least" => number >= *bound,
                        "under" => number < *bound,
                        _ => number <= *bound,
                    }),
                    None => !surely,
                }
            }
            Self::AnyOf(options) => options.iter().any(|option| option.fits(value, surely)),
        }
    }
}

/// The value, or each item of a list. None stands for one that is missing.
fn spread(value: Option<&Value>) -> Vec<Option<&Value>> {
    match value {
        Some(Value::Array(items)) => items.iter().flat_map(|item| spread(Some(item))).collect(),
        Some(Value::Null) | None => vec![None],
        value => vec![value],
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn doubt_never_works_in_the_callers_favour() {
        let cases = [
            ("amount.over = 1000", json!({"amount": 1001}), [true, true]),
            ("amount.over = 1000", json!({"amount": "1000"}), [false, false]),
            ("amount.over = 1000", json!({"amount": "5,000"}), [false, true]),
            ("amount.at_most = 10", json!({}), [false, false]),
            (
                "to = '*@example.com'",
                json!({"to": ["a@example.com", "b@elsewhere.test"]}),
                [false, true],
            ),
            ("to = '*@example.com'", json!({"to": []}), [false, false]),
            ("env = ['prod', 'live']", json!({"env": " PROD"}), [false, true]),
            ("items.price.under = 5", json!({"items": [{"price": 1}, {}]}), [false, true]),
            ("dry_run = true", json!({"dry_run": true}), [true, true]),
        ];
        for (written, arguments, expected) in cases {
            let (path, condition) =
                Condition::read_all(written.parse().unwrap()).unwrap().pop_first().unwrap();
            let given = arguments.as_object().unwrap();
            let holds = [
                condition.surely_holds(given, &path),
                condition.might_hold(given, &json!({}), &path),
            ];
            assert_eq!(holds, expected, "{written} on {arguments}");
        }
    }

    #[test]
    fn a_restriction_judges_the_default_of_what_is_left_out() {
        let schema = json!({
            "properties": {
                "env": {"default": "prod"},
                "target": {"anyOf": [{"$ref": "#/$defs/target"}, {"type": "null"}]},
                "fixed": {"$ref": "#/$defs/target", "default": {"env": "test"}},
                "steps": {"items": {"$ref": "#/$defs/target"}},
                "cycle": {"$ref": "#/properties/cycle"},
            },
            "$defs": {"target": {"properties": {"env": {"default": "prod"}}}},
        });
        let cases = [
            ("env", json!({}), true),
            ("env", json!({"env": null}), true),
            ("env", json!({"env": "test"}), false),
            ("target.env", json!({"target": {}}), true),
            ("target.env", json!({}), true),
            ("fixed.env", json!({}), false),
            ("fixed.env", json!({"fixed": {}}), true),
            ("steps.env", json!({"steps": [{"env": "test"}, {}]}), true),
            ("steps.env", json!({"steps": []}), false),
            ("cycle.env", json!({}), false),
        ];
        let condition = Condition::Like("prod".into());
        for (path, arguments, expected) in cases {
            let given = arguments.as_object().unwrap();
            assert_eq!(
                condition.might_hold(given, &schema, path),
                expected,
                "{path} in {arguments}"
            );
            assert!(!condition.surely_holds(given, path));
        }
    }
}
