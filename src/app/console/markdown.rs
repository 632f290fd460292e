//! Renders untrusted Markdown as HTML that runs nothing and loads nothing.

use std::sync::LazyLock;

use pulldown_cmark::{
    CodeBlockKind, Event, HeadingLevel, LinkType, Options, Parser, Tag, TagEnd, TextMergeStream,
    html::push_html,
};
use regex::Regex;
use teamhand_protocol::{Mention, markdown::replace_mentions};

use crate::text::pattern;

static BARE_ADDRESS: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#"(?i)https?://[^\s<>"`\]，。；：！？、（）“”]+"#));
/// The one page of ours that a message may link to. It checks who may read the source.
static SOURCE_PAGE: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^source\?passage=[0-9]+&document=[0-9a-f]+#passage$"));

pub fn html(markdown: &str) -> String {
    let markdown = &replace_mentions(markdown, |mention| escaped_name(&mention));
    // For each link or image that is open, whether it became a link.
    let mut open = Vec::new();
    let events = Parser::new_ext(markdown, Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH);
    let events = TextMergeStream::new(events).filter_map(|event| match event {
        Event::Html(text) | Event::InlineHtml(text) => Some(Event::Text(text)),
        Event::SoftBreak => Some(Event::HardBreak),
        Event::Start(Tag::HtmlBlock) => Some(Event::Start(Tag::CodeBlock(CodeBlockKind::Indented))),
        Event::End(TagEnd::HtmlBlock) => Some(Event::End(TagEnd::CodeBlock)),
        Event::Start(
            Tag::Link { dest_url, title, id, .. } | Tag::Image { dest_url, title, id, .. },
        ) => {
            let is_web = SOURCE_PAGE.is_match(&dest_url)
                || url::Url::parse(&dest_url)
                    .is_ok_and(|url| ["http", "https", "mailto"].contains(&url.scheme()));
            open.push(is_web);
            let link = Tag::Link { link_type: LinkType::Inline, dest_url, title, id };
            is_web.then_some(Event::Start(link))
        }
        Event::End(TagEnd::Link | TagEnd::Image) => open.pop()?.then_some(Event::End(TagEnd::Link)),
        // The page's own headings outrank a message's.
        Event::Start(Tag::Heading { id, classes, attrs, .. }) => {
            Some(Event::Start(Tag::Heading { level: HeadingLevel::H3, id, classes, attrs }))
        }
        Event::End(TagEnd::Heading(_)) => Some(Event::End(TagEnd::Heading(HeadingLevel::H3))),
        // An alignment would be an inline style, which the pages forbid.
        Event::Start(Tag::Table(_)) => Some(Event::Start(Tag::Table(Vec::new()))),
        event => Some(event),
    });
    let mut html = String::new();
    // Counts the open links and code blocks, in which an address stays text.
    let mut depth = 0_usize;
    let events = events.flat_map(|event| {
        match &event {
            Event::Start(Tag::Link { .. } | Tag::CodeBlock(_)) => depth += 1,
            Event::End(TagEnd::Link | TagEnd::CodeBlock) => depth = depth.saturating_sub(1),
            Event::Text(text) if depth == 0 && text.contains("://") => return with_links(text),
            _ => {}
        }
        vec![event]
    });
    push_html(&mut html, events);
    html
}

/// Renders plain text as HTML, with its web addresses as links.
pub fn linked_text(text: &str) -> String {
    let mut html = String::new();
    push_html(&mut html, with_links(text).into_iter());
    html
}

/// Splits text at its web addresses, and makes each a link that shows all of it.
fn with_links<'e>(text: &str) -> Vec<Event<'e>> {
    let (mut events, mut done) = (Vec::new(), 0);
    for found in BARE_ADDRESS.find_iter(text) {
        let address = without_punctuation(found.as_str());
        if url::Url::parse(address).is_err() {
            continue;
        }
        let (dest_url, title, id) = (address.to_owned().into(), "".into(), "".into());
        events.extend([
            Event::Text(text[done..found.start()].to_owned().into()),
            Event::Start(Tag::Link { link_type: LinkType::Inline, dest_url, title, id }),
            Event::Text(address.to_owned().into()),
            Event::End(TagEnd::Link),
        ]);
        done = found.start() + address.len();
    }
    events.push(Event::Text(text[done..].to_owned().into()));
    events
}

/// Drops the punctuation and the closing brackets that belong to the sentence around an address.
fn without_punctuation(mut address: &str) -> &str {
    let mut unopened = address.matches(')').count().saturating_sub(address.matches('(').count());
    loop {
        address = address.trim_end_matches(['.', ',', ';', ':', '!', '?', '*', '\'']);
        let Some(shorter) = address.strip_suffix(')').filter(|_| unopened > 0) else {
            return address;
        };
        (address, unopened) = (shorter, unopened - 1);
    }
}

/// People choose their own names, so none may be read as markup.
fn escaped_name(mention: &Mention) -> String {
    let escape = |c: char| c.is_ascii_punctuation().then_some('\\').into_iter().chain([c]);
    mention.plain().chars().flat_map(escape).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bare_address_is_a_link_except_in_code() {
        let link = |address: &str| format!(r#"<a href="{address}">{address}</a>"#);
        for (markdown, shown) in [
            (
                "(see https://a.example/x_(y)).",
                format!("(see {}).", link("https://a.example/x_(y)")),
            ),
            ("见https://a.example/b_c_d。", format!("见{}。", link("https://a.example/b_c_d"))),
            ("<https://a.example/>", link("https://a.example/")),
            ("`https://a.example/`", "<code>https://a.example/</code>".into()),
            ("[out](sign-out) http://.", "out http://.".into()),
        ] {
            assert_eq!(html(markdown), format!("<p>{shown}</p>\n"));
        }
        assert!(!html("```\nhttps://a.example/\n```").contains("<a"));
    }
}
