//! Examples, and the properties that hold for any text.

use proptest::{
    prelude::*,
    sample::select,
    test_runner::{Config, RngSeed},
};
use pulldown_cmark::{Event, Options, Parser, Tag};

use super::*;

fn parts(markdown: &str, limit: usize) -> Vec<String> {
    let parts = render(markdown, Dialect::Slack, Limit::Characters(limit));
    parts.into_iter().map(|part| part.markup).collect()
}

#[track_caller]
fn check(markdown: &str, expected: &str) {
    assert_eq!(parts(markdown, 12_000), [expected]);
}

#[test]
fn ordinary_markdown_comes_through_unchanged() {
    for markdown in [
        "It is 14:05 in Tokyo (UTC+9). Try `!help`, R&D or ann@here.example!",
        "# Plan\n\n1. **Buy** *some* ~~old~~ bolts\n   - M8_long\n2. See [it](https://a.example/?b=1&c=2)",
        "> 你好 🎉\n>\n> ```html\n> <!DOCTYPE html><!-- a && b --><p>&lt;</p>\n> ```",
        "| a | b |\n| :-- | --: |\n| `x\\|y` | 2 |",
    ] {
        check(markdown, markdown);
    }
}

#[test]
fn mentions_are_defused_however_they_are_spelled() {
    check("<!channel> @here", "&lt;\u{200B}!channel&gt; @\u{200B}here");
    check("&#60;&#64;U1&gt; \\<\\!here>", "&lt;\u{200B}@U1&gt; &lt;\u{200B}!here&gt;");
    check("`<!subteam^S1>`", "`<\u{200B}!subteam^S1>`");
    check("[a](<https://a.example/\\<@U1\\>>)", "[a](https://a.example/%3C@U1%3E)");
}

#[test]
fn images_and_html_load_nothing() {
    check("![chart](https://a.example/c.png)", "[chart](https://a.example/c.png)");
    check("!![](https://a.example)", "!\u{200B}[https://a.example](https://a.example)");
    check("<img src=x>", "&lt;img src=x&gt;");
    check("[run](javascript:go)", "run (javascript:go)");
}

#[test]
fn what_a_parser_would_drop_is_kept() {
    check("42.", "42\\.");
    check("| a |\n|---|\n| b | c |", "| a |\n| --- |\n| b\\| c |");
    check("Done\n\n[1]: https://a.example", "Done\n\n\\[1\\]: https://a.example");
}

#[test]
fn a_long_code_block_is_cut_between_lines_and_reopened() {
    let code: String = (0..60).map(|n| format!("    let x{n} = {n};\n")).collect();
    let parts = parts(&format!("```rust\n{code}```"), 300);
    let inside = |part: &String| Some(part.strip_prefix("```rust\n")?.strip_suffix("```")?.into());
    assert!(parts.len() > 1);
    assert_eq!(parts.iter().map(inside).collect::<Option<Vec<String>>>().unwrap().concat(), code);
}

#[test]
fn a_long_table_repeats_its_header() {
    let header = "| 名称 | n |\n| --- | --- |\n";
    let rows: Vec<_> = (0..60).map(|n| format!("| 螺栓 | {n} |")).collect();
    let parts = parts(&format!("{header}{}", rows.join("\n")), 300);
    let shown = parts.iter().flat_map(|part| part.strip_prefix(header).unwrap().lines());
    assert!(parts.len() > 1);
    assert_eq!(shown.collect::<Vec<_>>(), rows);
}

#[test]
fn blocks_that_fit_a_part_stay_whole() {
    let paragraph = "word ".repeat(39) + "end";
    assert_eq!(parts(&format!("{paragraph}\n\n{paragraph}"), 300), [&*paragraph, &paragraph]);
}

#[test]
fn a_message_holds_no_more_headings_than_slack_takes() {
    assert_eq!(parts(&"# a\n\nb\n\n".repeat(30), 12_000).len(), 2);
}

#[rustfmt::skip]
const PIECES: &[&str] = &[
    "word", "two words ", "你好，世界。", "🎉", "👩‍👩‍👧", "é", "7", " ", "  ", "\t", "\n", "\n", "\n\n", "\r\n",
    "*", "**", "_", "~~", "`", "``", "\\", "|", "!", "#", "&", ";", "<", ">", "@", "[", "]", "(", ")", ".",
    "\n# ", "\n- ", "\n  - ", "\n1. ", "\n23) ", "\n> ", "> ", "- ", "\n    ", "\n---\n", "\n===\n",
    "\n```\n", "\n```rust\n", "\n~~~ a b\n", "\n\n| a | 名 |\n|---|:-:|\n", "| x | y |\n",
    "<!channel>", "<@U1>", "<!subteam^S1|x>", "!here>", "@U1>", "&lt;", "&#60;", "&#33;", "&amp;", "&#10;",
    "[a](https://a.example/p_q)", "![b](https://a.example/i.png)", "](https://a.example)", "![",
    "<https://a.example>", "<img src=x>", "\n<div>\n", "<!-- ", "\n\n[a]: https://a.example\n", "[a]",
];

fn any_markdown() -> impl Strategy<Value = String> {
    let repeats = prop_oneof![20 => Just(1), 1 => 2..90_usize];
    let piece = (select(PIECES), repeats).prop_map(|(piece, times)| piece.repeat(times));
    prop::collection::vec(piece, 0..60).prop_map(|pieces| pieces.concat())
}

fn events(markdown: &str) -> Parser<'_> {
    Parser::new_ext(markdown, Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH)
}

/// What a reader sees, by a parser's account.
fn shown(markdown: &str) -> String {
    let texts = events(markdown).filter_map(|event| match event {
        Event::Text(text) | Event::Code(text) | Event::Html(text) | Event::InlineHtml(text) => {
            Some(text.into_string())
        }
        _ => None,
    });
    texts.collect()
}

proptest! {
    #![proptest_config(Config {
        cases: 1_000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    })]

    #[test]
    fn every_part_fits_no_text_is_lost_and_nothing_pings(
        markdown in any_markdown(),
        limit in (256..600_usize, any::<bool>()).prop_map(|(size, in_bytes)| {
            if in_bytes { Limit::Bytes(size) } else { Limit::Characters(size) }
        }),
    ) {
        let mut seen = String::new();
        for Part { markup, .. } in render(&markdown, Dialect::Slack, limit) {
            match limit {
                Limit::Bytes(size) => prop_assert!(markup.len() <= size),
                Limit::Characters(size) => prop_assert!(markup.chars().count() <= size),
            }
            for ping in ["<@", "<!channel", "<!here", "<!subteam"] {
                prop_assert!(!markup.contains(ping), "{markup:?}");
            }
            let loads = |event| {
                matches!(event, Event::Start(Tag::Image { .. }) | Event::Html(_) | Event::InlineHtml(_))
            };
            prop_assert!(!events(&markup).any(loads), "{markup:?}");
            seen += &shown(&markup);
        }

        // Repeated headers and spelled-out addresses add text, so the rest is looked for in order.
        let mut rest = seen.chars();
        for c in shown(&markdown).chars().filter(|c| !c.is_whitespace()) {
            prop_assert!(rest.any(|other| other == c), "{c:?} is missing from {seen:?}");
        }
    }
}
