//! Finds the addresses in a text, and rewrites Markdown so that those which the caller does not know
//! are shown whole, as code. A made-up address can carry data to whoever runs its host.

use std::{borrow::Cow, ops::Range};

use pulldown_cmark::{Event, LinkType, Options, Parser, Tag, TagEnd};

use super::{
    Dialect,
    inline::{Inline, Run},
    mentions::{Mentions, mentions},
    parse, url,
    write::longest_backtick_run,
};
use crate::Mention;

/// One rewrite can uncover more, as when a picture is inside a link.
const MAX_REWRITES: usize = 3;

/// Where a text has something that looks like a web address or a host name.
pub fn addresses(text: &str) -> impl Iterator<Item = Range<usize>> {
    let mut at = 0;
    std::iter::from_fn(move || {
        let found = url::find_loosely(text.get(at..)?)?;
        let found = at + found.start..at + found.end;
        at = text.ceil_char_boundary(found.end.max(found.start + 1));
        Some(found)
    })
}

/// Whether an address has a part that its host's owner need not have set up: a path, a query or a
/// subdomain. `report.pdf` and a mail address have none.
pub fn can_carry_data(address: &str) -> bool {
    address.contains(['/', '?']) || address.matches('.').count() > 1 && !address.contains('@')
}

/// Shows each link and bare address that is not known as code, after its label if it has one. Markdown
/// that is too tangled for that becomes one code block.
pub fn unlink_unknown<'m>(markdown: &'m str, is_known: &dyn Fn(&str) -> bool) -> Cow<'m, str> {
    let (check, mut text) = (LinkCheck(is_known), Cow::Borrowed(markdown));
    for _ in 0..MAX_REWRITES {
        if !check.finds_any_in(&text) {
            return text;
        }
        text = check.rewrite(&text).into();
    }
    if !check.finds_any_in(&text) {
        return text;
    }
    let fence = "`".repeat(longest_backtick_run(markdown).max(2) + 1);
    format!("{fence}\n{markdown}\n{fence}").into()
}

/// Cuts a link or an address off the end of a text that is still being written.
pub fn trim_unfinished_link(text: &str) -> &str {
    let line = text.rfind('\n').map_or(0, |at| at + 1);
    let is_open = |at: &usize| {
        text[*at..]
            .split_once(']')
            .is_none_or(|(_, rest)| rest.starts_with('(') && !rest.contains(')'))
    };
    let link = text[line..].rfind('[').map(|at| line + at).filter(is_open);
    let word = text.trim_end_matches(|c: char| c.is_ascii_graphic()).len();
    let is_address = text[word..].contains("://") && !text[word..].contains("](");
    &text[..link.or(is_address.then_some(word)).unwrap_or(text.len())]
}

/// A part of the source, and what takes its place.
type Edit = (Range<usize>, String);

struct LinkCheck<'k>(&'k dyn Fn(&str) -> bool);

impl LinkCheck<'_> {
    /// Whether the Markdown would show an unknown link, by the parser that the platforms' text comes from.
    fn finds_any_in(&self, markdown: &str) -> bool {
        if !markdown.contains([':', '.', '&']) {
            return false;
        }
        let (source, mentions) = Mentions::take_from(markdown, Dialect::Discord, &[]);
        let mut blocks = parse::blocks(&source, mentions, usize::MAX);
        blocks
            .iter_mut()
            .flat_map(|block| block.body.texts())
            .any(|text| self.finds_any_among(text))
    }

    fn finds_any_among(&self, text: &Inline) -> bool {
        let mut pieces =
            text.runs().chunk_by(|a, b| (a.is_code, a.address()) == (b.is_code, b.address()));
        pieces.any(|runs: &[Run]| {
            let prose = || String::from_iter(runs.iter().map(|run| run.text.as_str()));
            runs[0].address().is_some_and(|address| !self.0(address))
                || !runs[0].is_code && self.bare_edits(&prose()).next().is_some()
        })
    }

    /// What has to change about the bare addresses of a text.
    fn bare_edits<'t>(&'t self, text: &'t str) -> impl Iterator<Item = Edit> + 't {
        addresses(text).filter(|at| can_carry_data(&text[at.clone()])).filter_map(|at| {
            // A platform may take all up to the next space for the address.
            let mut rest = text[at.end..].chars().take_while(|c| !c.is_whitespace());
            let address = &text[at.clone()];
            match (self.0(address), rest.any(char::is_alphanumeric)) {
                (true, false) => None,
                (true, true) if url::encode(address).is_some() => {
                    Some((at, format!("<{address}>")))
                }
                _ => Some((at, as_code(address))),
            }
        })
    }

    fn is_unknown_target(&self, target: &str) -> bool {
        let is_address = url::encode(target).is_some() || self.bare_edits(target).next().is_some();
        is_address && !self.0(target)
    }

    fn rewrite(&self, markdown: &str) -> String {
        let mut edits = self.markup_edits(markdown);
        for (at, mention) in mentions(markdown) {
            let has_address = self.bare_edits(&mention.plain()).next().is_some();
            let name = mention.name.filter(|_| !has_address);
            edits.push((at, Mention { name, ..mention }.to_string()));
        }
        edits.sort_by_key(|(at, _)| (at.start, at.end));
        edits.push((markdown.len()..markdown.len(), String::new()));

        let (mut rewritten, mut done) = (String::with_capacity(markdown.len()), 0);
        for (at, replacement) in edits {
            let Some(prose) = markdown.get(done..at.start) else { continue };
            let mut written = 0;
            for (address, shown) in self.bare_edits(prose) {
                rewritten.extend([&prose[written..address.start], &shown]);
                written = address.end;
            }
            rewritten.extend([&prose[written..], &replacement]);
            done = at.end;
        }
        rewritten
    }

    /// The edits for code, links and link definitions. What stays is replaced by itself, so that it
    /// is not searched for bare addresses.
    fn markup_edits(&self, markdown: &str) -> Vec<Edit> {
        let kept = |at: Range<usize>| (at.clone(), markdown[at].to_owned());
        let escaped = |at: usize| (at..at, "\\".to_owned());
        let options = Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH;
        let mut events = Parser::new_ext(markdown, options).into_offset_iter();
        let (mut edits, mut open, mut last_end) = (Vec::new(), Vec::new(), 0);
        for (event, at) in &mut events {
            let mut end = at.end;
            match event {
                Event::Code(_) | Event::Start(Tag::CodeBlock(_)) => edits.push(kept(at)),
                // Nothing in a block of HTML is read as code.
                Event::Start(Tag::HtmlBlock) if self.finds_any_in(&markdown[at.clone()]) => {
                    edits.extend(markdown[at.clone()].find('<').map(|n| escaped(at.start + n)))
                }
                Event::Start(
                    Tag::Link { link_type, dest_url, .. } | Tag::Image { link_type, dest_url, .. },
                ) => {
                    end = at.start + markdown[at].find(['[', '<']).map_or(0, |n| n + 1);
                    open.push((link_type, dest_url, end));
                }
                Event::End(TagEnd::Link | TagEnd::Image) => {
                    let Some((kind, target, label_start)) = open.pop() else { continue };
                    let label = label_start..last_end.clamp(label_start, at.end);
                    let is_label_only = markdown[label.clone()].trim().is_empty()
                        || markdown[label.clone()] == *target;
                    if !self.is_unknown_target(&target) {
                        let is_bare = matches!(kind, LinkType::Autolink | LinkType::Email);
                        edits.push(kept(if is_bare { at } else { label.end..at.end }));
                    } else if target.strip_prefix("mailto:") == Some(&markdown[label.clone()])
                        && !target.contains('?')
                    {
                        edits.push((at, markdown[label].to_owned()));
                    } else if is_label_only {
                        edits.push((at, as_code(&target)));
                    } else {
                        edits.push((at.start..label.start, String::new()));
                        edits.push((label.end..at.end, format!(" ({})", as_code(&target))));
                    }
                }
                _ => {}
            }
            last_end = end;
        }
        for (_, definition) in events.reference_definitions().iter() {
            edits.push(match self.is_unknown_target(&definition.dest) {
                true => escaped(definition.span.start),
                false => kept(definition.span.clone()),
            });
        }
        edits
    }
}

fn as_code(address: &str) -> String {
    format!("`{}`", address.replace('`', "%60").replace('|', "%7C"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::markdown::{Limit, code_ranges, render};

    fn unlinked(markdown: &str) -> String {
        unlink_unknown(markdown, &|address| address == "https://docs.example/a_b").into()
    }

    #[test]
    fn what_is_known_or_no_link_stays_as_it_is() {
        for markdown in [
            "See [the guide](https://docs.example/a_b), or https://docs.example/a_b.",
            "I sent report.pdf to mei@mail.example.com. Is it main.rs?",
            "`https://x.example/1` and\n\n```\ncurl https://x.example/2\n```",
            "[the guide][1]\n\n[1]: https://docs.example/a_b",
            "[notes](notes.md)",
        ] {
            assert_eq!(unlinked(markdown), markdown);
        }
    }

    #[test]
    fn an_unknown_address_is_shown_whole_as_code() {
        for (markdown, wanted) in [
            ("[the *guide*](https://x.example/?q=1)", "the *guide* (`https://x.example/?q=1`)"),
            ("![](https://x.example/1.png)", "`https://x.example/1.png`"),
            (
                "<https://x.example/1> or https://x.example/2.",
                "`https://x.example/1` or `https://x.example/2`.",
            ),
            (
                "Try secret.x.example or x.example/secret",
                "Try `secret.x.example` or `x.example/secret`",
            ),
            ("[mail](mailto:a@x.example?body=1)", "mail (`mailto:a@x.example?body=1`)"),
            ("[mei@a.example](mailto:mei@a.example)", "mei@a.example"),
            ("[a](https://docs.example/a_b#secret)", "a (`https://docs.example/a_b#secret`)"),
            ("https://docs.example/a_b)secret", "<https://docs.example/a_b>)secret"),
            (
                "[https://x.example/1](https://docs.example/a_b)",
                "[`https://x.example/1`](https://docs.example/a_b)",
            ),
            (
                "[a][1]\n\n[1]: https://x.example/1",
                "a (`https://x.example/1`)\n\n\\[1]: `https://x.example/1`",
            ),
            (
                "[![a](https://x.example/1)](https://x.example/2)",
                "a (`https://x.example/1`) (`https://x.example/2`)",
            ),
            ("<@slack:U0X|https://x.example/1>", "<@slack:U0X>"),
            ("https&#58;//x&#46;example/1", "```\nhttps&#58;//x&#46;example/1\n```"),
        ] {
            assert_eq!(unlinked(markdown), wanted);
        }
    }

    #[test]
    fn however_it_is_marked_up_an_unknown_address_is_rendered_only_as_code() {
        let pieces = [
            "https://x.example/LEAK",
            "[a](https://x.example/LEAK)",
            "<https://x.example/LEAK>",
            "\n\n[1]: https://x.example/LEAK\n",
            "https://docs.example/a_b",
            "[1]",
            "[",
            "](",
            ")",
            "!",
            "`",
            "\\",
            "*",
            "**",
            "<div>",
            "<",
            ">",
            "| ",
            " ",
            "\n",
            "\n\n",
            "- ",
            "中",
        ];
        let mut seed = 20_u64;
        let mut pick = || {
            seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            pieces[(seed >> 33) as usize % pieces.len()]
        };
        for _ in 0..1_500 {
            let markdown = String::from_iter((0..7).map(|_| pick()));
            let dialects = [Dialect::Slack, Dialect::DingTalk, Dialect::DingTalkCard].into_iter();
            for part in
                dialects.flat_map(|it| render(&unlinked(&markdown), it, Limit::Characters(10_000)))
            {
                let code = code_ranges(&part.markup);
                for (at, _) in part.markup.match_indices("x.example/LEAK") {
                    assert!(
                        code.iter().any(|it| it.contains(&at)),
                        "{markdown:?}: {}",
                        part.markup
                    );
                }
            }
        }
    }

    #[test]
    fn a_draft_ends_before_a_link_that_is_not_finished() {
        for (draft, wanted) in [
            ("See [the gui", "See "),
            ("See [the guide](https://docs.exa", "See "),
            ("See https://docs.exa", "See "),
            ("See [it](https://docs.example)", "See [it](https://docs.example)"),
            ("See [1] and", "See [1] and"),
        ] {
            assert_eq!(trim_unfinished_link(draft), wanted);
        }
    }
}
