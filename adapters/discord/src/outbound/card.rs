//! Lays a card out as pages, each one Discord message with text and buttons. It uses no embeds,
//! because the flag that turns off link previews hides those too.

use serenity::{all::UserId, constants::MESSAGE_CODE_LIMIT};
use teamhand_protocol::{Button, Card, Row, Span, markdown::Dialect};

use super::page::Page;
use crate::PLATFORM;

const MAX_BUTTONS: usize = 25;
/// The limits of a Components V2 message.
const MAX_COMPONENTS: usize = 40;
const MAX_CHARACTERS: usize = 4_000;

/// Splits a card into as many pages as it needs, with its buttons below the last row.
pub fn pages(card: &Card, may_mention: bool) -> Vec<Page<'_>> {
    let mut writer = PageWriter::default();
    writer.write(card.title.trim(), &bold);
    for row in &card.rows {
        writer.new_line = true;
        match row {
            Row::Code(code) => writer.write(code, &|code| Dialect::Discord.code_block(code)),
            Row::Text(spans) => spans.iter().for_each(|span| writer.span(span, may_mention)),
            Row::Buttons(buttons) => writer.buttons(buttons),
        }
    }
    card.buttons.chunks(MAX_BUTTONS).for_each(|buttons| writer.buttons(buttons));
    if card.has_row_buttons() { pack_sections(writer.pages) } else { writer.pages }
}

/// Packs these pages into as few messages as possible, each page as one section. The title shares
/// the first row's text, so eight rows of three buttons fit in one message.
fn pack_sections(sections: Vec<Page<'_>>) -> Vec<Page<'_>> {
    let mut pages: Vec<Page> = Vec::new();
    for section in sections {
        let has_room = |page: &&mut Page| {
            let all = || page.sections.iter().chain([&section]);
            all().map(Page::component_count).sum::<usize>() <= MAX_COMPONENTS
                && all().map(Page::characters).sum::<usize>() <= MAX_CHARACTERS
        };
        match pages.last_mut().filter(has_room) {
            Some(page) => page.sections.push(section),
            None => pages.push(Page { sections: vec![section], ..Page::default() }),
        }
    }
    pages
}

/// Appends text and buttons to the last page, and starts a new one when that is full.
#[derive(Default)]
struct PageWriter<'a> {
    pages: Vec<Page<'a>>,
    /// The next text starts a row.
    new_line: bool,
}

impl<'a> PageWriter<'a> {
    /// Adds buttons, which end their page.
    fn buttons(&mut self, buttons: &'a [Button]) {
        match self.pages.last_mut().filter(|page| page.buttons.is_empty()) {
            Some(page) => page.buttons = buttons,
            None if buttons.is_empty() => {}
            None => self.pages.push(Page { buttons, ..Page::default() }),
        }
    }

    fn span(&mut self, span: &Span, may_mention: bool) {
        match span {
            Span::Code(code) if !code.contains(['`', '\n']) && !code.trim().is_empty() => {
                self.write(code, &|code| format!("`{code}`"));
            }
            Span::Text(text) | Span::Code(text) => self.write(text, &literal),
            Span::Strong(text) => self.write(text.trim(), &bold),
            Span::Person(person) => match person.id.user.as_str().parse::<UserId>() {
                Ok(user) if may_mention && person.id.platform == PLATFORM => {
                    self.append(&format!("<@{user}>"));
                    if let Some(page) = self.pages.last_mut() {
                        page.pings.insert(user);
                    }
                }
                _ => self.write(&person.name, &literal),
            },
        }
    }

    /// Appends `text` as marked up. If escapes make it too long for a message, it is halved.
    fn write(&mut self, text: &str, mark_up: &dyn Fn(&str) -> String) {
        if text.is_empty() {
            return;
        }
        let markup = mark_up(text);
        if markup.chars().count() <= MESSAGE_CODE_LIMIT {
            return self.append(&markup);
        }
        let (first, second) = text.split_at(text.floor_char_boundary(text.len() / 2));
        self.write(first, mark_up);
        self.write(second, mark_up);
    }

    fn append(&mut self, markup: &str) {
        let separator = if std::mem::take(&mut self.new_line) { "\n" } else { "" };
        let room = MESSAGE_CODE_LIMIT.saturating_sub(separator.len() + markup.chars().count());
        let has_room =
            |page: &&mut Page| page.buttons.is_empty() && page.text.chars().count() <= room;
        match self.pages.last_mut().filter(has_room) {
            Some(page) => page.text.extend([separator, markup]),
            None if markup.trim().is_empty() => {}
            None => self.pages.push(Page { text: markup.to_owned(), ..Page::default() }),
        }
    }
}

fn bold(text: &str) -> String {
    format!("**{}**", literal(text))
}

/// Escapes Markdown, and keeps the white space that separates a span from its neighbours.
fn literal(text: &str) -> String {
    let (words, end) = (text.trim(), text.trim_end().len());
    let (before, after) = (&text[..end - words.len()], &text[end..]);
    format!("{before}{}{after}", Dialect::Discord.literal(words))
}

#[cfg(test)]
mod tests {
    use teamhand_protocol::{ButtonStyle, Person};

    use super::*;

    #[test]
    fn rows_that_grow_by_escaping_are_shown_whole_with_the_buttons_last() {
        let (label, value, typed) = ("Go".into(), "go".into(), "!go".into());
        let card = Card {
            title: "Title".into(),
            rows: vec![Row::text("*".repeat(Card::MAX_ROW_CHARS)), Row::Code("字".repeat(1_200))],
            buttons: vec![Button { label, value, style: ButtonStyle::Plain, typed }],
        };
        let pages = pages(&card, true);
        let count = |sign| pages.iter().map(|page| page.text.matches(sign).count()).sum::<usize>();
        assert_eq!((count("\\*"), count("字")), (1_200, 1_200));
        assert!(pages.iter().all(|page| page.text.chars().count() <= 2_000));
        assert_eq!(pages.iter().position(|page| !page.buttons.is_empty()), Some(pages.len() - 1));
    }

    #[test]
    fn a_person_is_named_and_not_mentioned_where_that_would_let_them_in() {
        let omar = Person { id: "discord:7".parse().unwrap(), name: "Omar".into() };
        let card = Card { rows: vec![Row::Text(vec![Span::Person(omar)])], ..Card::default() };
        let shown = |may_mention| {
            let page = pages(&card, may_mention).remove(0);
            (page.text, page.pings.len())
        };
        assert_eq!(shown(true), ("<@7>".into(), 1));
        assert_eq!(shown(false), ("Omar".into(), 0));
    }
}
