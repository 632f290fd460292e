//! Screens a skill's text for credentials and invisible characters before it is saved.

use std::sync::LazyLock;

use regex::Regex;

use crate::text::{Secrets, first_invisible, pattern};

/// Captures the value after `password:`, `token=` and the like, or the password in a URL.
static ASSIGNED: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r#"(?i)(?:(?:password|passwd|secret|api[_-]?key|token|密码|密钥)["']?[ \t]*[:=：][ \t]*["']?"#,
        r#"|bearer |://[^\s/:@]+:)([a-z0-9+/_=!-]{8,})(?:[^a-z0-9+/_=!(\[.-]|\.\s|\.?$)"#,
    ))
});

/// Reports the first invisible character and first credential by line. It quotes no credential.
pub(super) fn faults(text: &str, secrets: &Secrets) -> Vec<(usize, String)> {
    let line_at = |text: &str, at: usize| text[..at].matches('\n').count() + 1;
    let hidden = first_invisible(text).map(|found| {
        let character = found.as_str().escape_unicode();
        let fault = format!("it holds the invisible character {character}. Remove it.");
        (line_at(text, found.start()), fault)
    });

    // Secrets in a model's text are masked already, so the mask itself counts as a credential.
    let text = secrets.scrub(text);
    let looks_random = |word: &str| {
        word.contains(|c: char| c.is_ascii_digit())
            && word.contains(|c: char| c.is_ascii_alphabetic())
            && !word.starts_with(|c: char| c.is_ascii_digit() && word.contains('/'))
    };
    let mut assigned = ASSIGNED.captures_iter(&text).filter_map(|found| found.get(1));
    let assigned = assigned.find(|word| looks_random(word.as_str())).map(|word| word.start());
    let credential = text.find(Secrets::MASK).or(assigned).map(|at| {
        (line_at(&text, at), "it holds a credential. Leave that out of the skill.".to_owned())
    });
    hidden.into_iter().chain(credential).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn passes(text: &str) -> bool {
        faults(text, &Secrets::default()).is_empty()
    }

    #[test]
    fn ordinary_prose_and_code_pass() {
        for text in [
            "⚠️ Careful.\n\t1️⃣ 👩🏽‍💻 می\u{200c}خواهم",
            "token = os.environ['TOKEN']\ntoken = base64_decode(x)\nsecret = sha256_of.it",
            "Authorization: Bearer YOUR_TOKEN_HERE",
            "password: ask the person",
            "http://localhost:8080/v1/orders and https://example.com:443/a1b2c3d4",
        ] {
            assert!(passes(text), "{text}");
        }
    }

    #[test]
    fn credentials_and_hidden_characters_do_not() {
        for text in [
            "The password: hunter2hunter2.",
            "API_KEY=\"a1b2c3d4e5\"",
            "密码：abc12345，请保密",
            "postgres://app:s3cretpass@db/orders",
            "a\u{200b}b",
            "a\u{200d}b",
            "a\u{202e}b",
            "😀\u{fe0f}\u{fe0f}",
            "😀\u{e0041}",
            "a\rb",
        ] {
            assert!(!passes(text), "{text:?}");
        }
    }
}
