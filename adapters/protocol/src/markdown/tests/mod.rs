//! Examples of each dialect. What holds for any text is in `properties`.

mod properties;

use super::{
    Dialect::{DingTalk, DingTalkCard, Discord, Slack},
    *,
};

const DIALECTS: [Dialect; 4] = [Slack, Discord, DingTalk, DingTalkCard];

fn parts(markdown: &str, limit: usize) -> Vec<String> {
    let parts = render(markdown, Slack, Limit::Characters(limit));
    parts.into_iter().map(|part| part.markup).collect()
}

#[track_caller]
fn check(markdown: &str, expected: &str) {
    check_in(Slack, markdown, expected);
}

/// `¦` stands for a zero-width space, and `·` for a no-break space.
#[track_caller]
fn check_in(dialect: Dialect, markdown: &str, expected: &str) {
    assert_eq!(visible(render(markdown, dialect, Limit::Characters(2_000))), [expected]);
}

fn visible(parts: Vec<Part>) -> Vec<String> {
    parts.iter().map(|part| part.markup.replace('\u{200B}', "¦").replace('\u{A0}', "·")).collect()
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
    check("<!channel> @here", "&lt;¦!channel&gt; @¦here");
    check("&#60;&#64;U1&gt; \\<\\!here>", "&lt;¦@U1&gt; &lt;¦!here&gt;");
    check("`<!subteam^S1>`", "`<¦!subteam^S1>`");
    check("[a](<https://a.example/\\<@U1\\>>)", "[a](https://a.example/%3C@U1%3E)");
}

#[test]
fn images_and_html_load_nothing() {
    check("![chart](https://a.example/c.png)", "[chart](https://a.example/c.png)");
    check("!![](https://a.example)", "!¦[https://a.example](https://a.example)");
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

#[test]
fn ordinary_prose_needs_no_escape_in_any_dialect() {
    for dialect in DIALECTS {
        for text in [
            "Set max_retry_count to 3.5 (was 2), so 2 * 3 = 6; C# and R&D agree, see #42 [1].",
            "-5% since 2024-01-02, at $1,200.50! DingTalk: fine",
            "你好，世界！请在“设置”里（第3步）确认 🎉",
            "See https://a.example/a_b/c?d=1&e=f#g, or https://zh.example/wiki/螺栓.",
        ] {
            check_in(dialect, text, text);
            assert_eq!(dialect.literal(text).replace('`', ""), text);
            assert_eq!(dialect.literal(text).contains("`https"), text.contains("https"));
        }
    }
    for dialect in [Discord, DingTalk, DingTalkCard] {
        check_in(dialect, "3~5天, a < b > c", "3~5天, a < b > c");
    }
}

#[test]
fn bold_works_next_to_chinese_punctuation() {
    let text = "**注意：**请看**“设置”**页，**现在**。`a，**b`";
    check_in(Discord, text, text);
    check_in(DingTalkCard, text, "**注意：¦**请看**¦“设置”¦**页，**现在**。`a，**b`");
}

#[test]
fn a_bare_address_still_leads_to_its_page() {
    let address = "https://a.example/__init__.py";
    check_in(Discord, address, &format!("<{address}>"));
    check(address, &format!("[https://a.example/\\_\\_init_\\_.py]({address})"));
    check_in(Discord, "见https://a.example/~b。好", "见<https://a.example/~b>。好");
    check_in(Discord, "https://a.example/@here", "https://a.example/%40here");
}

#[test]
fn discords_own_markup_stays_text() {
    check_in(Discord, "a ||b|| \\_\\_c\\_\\_ &amp;lt;", "a \\|\\|b\\|\\| \\_\\_c\\_\\_ &lt;");
    check_in(Discord, "-# small\n\\>>> all", "\\-\\# small\n\\>>> all");
    check_in(Discord, "@everyone `@here` <@&1> <#2>", "@¦everyone `@¦here` \\<¦@&1> \\<#2>");
    check_in(Discord, "\\[a](b)", "[a]\\(b)");
    check_in(Discord, "````\n```\n````", "```\n`¦``\n```");
}

#[test]
fn discord_gets_the_nearest_thing_that_it_can_show() {
    check_in(Discord, "### a\n#### b\n---", "### a\n\n**b**\n\n———");
    check_in(Discord, "> a\n>> b", "> a\n> \n> b");
    check_in(Discord, "1. a\n   ```\n   b\n   ```\n   c\n2. d", "1. a\n\n```\nb\n```\n\nc\n\n2. d");
    check_in(
        Discord,
        "[a](https://a.example) <https://b.example>",
        "[a](https://a.example) https://b.example",
    );
    check_in(
        Discord,
        "[https://a.example](https://b.example)",
        "https://a.example (https://b.example)",
    );
}

const TABLE: &str = "| 名称 | n |\n| --- | --: |\n| 螺栓M8 | 5 |\n| nut | 120 |";

#[test]
fn a_table_on_discord_lines_up_or_becomes_one_line_a_row() {
    check_in(Discord, TABLE, "```\n名称      n\n------  ---\n螺栓M8    5\nnut     120\n```");
    let long = "x".repeat(70);
    let lines = format!("• **名称**: 螺栓M8 | **n**: 5\n• **名称**: {long} | **n**: 120");
    check_in(Discord, &TABLE.replace("nut", &long), &lines);
}

#[test]
fn an_emoji_counts_twice_towards_a_limit_in_characters() {
    let parts = render(&"🎉".repeat(1_001), Discord, Limit::Characters(2_000));
    assert_eq!(visible(parts), ["🎉".repeat(1_000), "🎉".into()]);
}

#[test]
fn dingtalk_keeps_tables_and_code_readable_and_its_cards_keep_them_as_they_are() {
    let code = "```py\nif a:\n    b(*c)\n\nd\n```";
    check_in(DingTalk, code, "> if a:  \n> ····b(\\*c)  \n> ·  \n> d");
    check_in(DingTalk, TABLE, "• **名称**: 螺栓M8 | **n**: 5  \n  • **名称**: nut | **n**: 120");
    check_in(DingTalkCard, code, code);
    check_in(DingTalkCard, TABLE, TABLE);
}

#[test]
fn nothing_acts_on_dingtalk_even_if_it_ignores_escapes() {
    for dialect in [DingTalk, DingTalkCard] {
        check_in(dialect, "[go](dtmd://a) <font>", "go (dtmd¦://a) <¦font>");
        check_in(dialect, "`![a](b)`", "`!¦[a]¦(b)`");
    }
}

#[test]
fn without_links_every_address_is_code() {
    let markdown =
        "[**a**](https://a.example/b), <https://b.example> or c.example/d?e. Bye, e.g. 1.5";
    assert_eq!(
        visible(render_unlinked(markdown, Slack, Limit::Characters(2_000))),
        ["**a** (`https://a.example/b`), `https://b.example` or `c.example/d?e`. Bye, e.g. 1.5"]
    );
}

/// The one part that Markdown becomes when these users' mentions are live.
fn pinging(dialect: Dialect, markdown: &str, live: &[&str]) -> Part {
    let pings: Vec<_> = live.iter().copied().map(UserId::new).collect();
    let allowed = Allowed { links: true, pings: &pings };
    let mut parts = render_allowing(markdown, dialect, Limit::Characters(2_000), allowed);
    assert_eq!(parts.len(), 1);
    parts.remove(0)
}

#[test]
fn a_mention_is_live_only_for_a_listed_person_and_shows_no_name_of_the_authors() {
    let table = "| a |\n|---|\n| <@discord:1|A> |";
    for (dialect, markdown, expected, pings) in [
        (Slack, "**<@slack:U1|Lin>**, <@slack:U2|*Lin*>", "**<@U1>**, @\\*Lin\\*", 1),
        (Slack, "<#slack:C1|ops> <#slack:D1|dm> <#discord:5|ops>", "<#C1> #dm #ops", 0),
        (Slack, "<@discord:U1|A> <@slack:group/S1|here> <@slack:here>", "@A @¦here @slack:here", 0),
        (
            Slack,
            "`<@slack:U1>`\n\n```\n<@slack:U1>\n```",
            "`<¦@slack:U1>`\n\n```\n<¦@slack:U1>\n```",
            0,
        ),
        (Slack, "[<@slack:U1|A>](https://a.example)", "[@A](https://a.example)", 0),
        (Slack, "| a |\n|---|\n| <@slack:U1|A> |", "| a |\n| --- |\n| <@U1> |", 1),
        (Discord, "<@discord:1> <@discord:2|everyone> <#discord:5>", "<@1> @¦everyone <#5>", 1),
        (Discord, "<@discord:&1|A>", "@A", 0),
        (Discord, table, "• **a**: <@1>", 1),
        (DingTalk, "<@dingtalk:a_1|A>请看 <#dingtalk:c|ops>", "@a_1 请看 #ops", 1),
        (DingTalk, "<@dingtalk:all|A>", "@A", 0),
        (DingTalkCard, "<@dingtalk:a_1|A>", "@A", 0),
    ] {
        let part = pinging(dialect, markdown, &["U1", "here", "1", "&1", "a_1", "all"]);
        assert_eq!((part.pings.len(), visible(vec![part])), (pings, vec![expected.into()]));
    }
    assert_eq!(pinging(Slack, "<@slack:U1|Lin> <#slack:C1|ops>", &["U1"]).plain, "<@U1> #ops");
    assert_eq!(with_plain_mentions("<@slack:U1|A> `<@slack:U1|A>`"), "@A `<@slack:U1|A>`");
}
