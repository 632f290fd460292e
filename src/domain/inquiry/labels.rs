//! Turns the names in a JSON schema into labels that people read.

use heck::ToSnakeCase;
use serde_json::Value;

const ABBREVIATIONS: [&str; 10] =
    ["api", "cc", "csv", "html", "id", "ip", "sku", "sql", "uri", "url"];

/// A name such as `order_id` or `orderId` as "Order ID". One that is no identifier stays as it is.
pub fn in_words(name: &str) -> String {
    let is_identifier = name.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c));
    let snake = name.to_snake_case();
    if !is_identifier || snake.is_empty() {
        return name.into();
    }
    let word = |it: &str| if ABBREVIATIONS.contains(&it) { it.to_uppercase() } else { it.into() };
    let mut words = Vec::from_iter(snake.split('_').map(word)).join(" ");
    words[..1].make_ascii_uppercase();
    words
}

/// A value's title in its schema, or else its name in words.
pub fn label_of(name: &str, schema: &Value) -> String {
    let title = schema["title"].as_str().map(str::trim).filter(|it| !it.is_empty() && *it != name);
    title.map_or_else(|| in_words(name), Into::into)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_becomes_words_unless_that_would_hide_part_of_it() {
        for (name, words) in [
            ("order_id", "Order ID"),
            ("pageUrl", "Page URL"),
            ("to", "To"),
            ("数量", "数量"),
            ("a.b=c", "a.b=c"),
            ("__", "__"),
        ] {
            assert_eq!(in_words(name), words);
        }
    }
}
