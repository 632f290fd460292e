//! Cards as messages with buttons. They are not embeds, which the switch against previews hides.

use serenity::{all::UserId, constants::MESSAGE_CODE_LIMIT};
use teamhand_protocol::{Button, Card, Platform, Row, Span, markdown::Dialect};

use super::page::Page;

const MOST_BUTTONS: usize = 25;
/// What a message that is made of components alone can hold.
const MOST_COMPONENTS: usize = 40;
const MOST_CHARACTERS: usize = 4_000;

/// A card too long for one message goes on in the next, with the buttons below its last row.
pub fn pages(card: &Card, may_mention: bool) -> Vec<Page<'_>> {
    let mut sheet = Sheet::default();
    sheet.write(card.title.trim(), &|title| format!("**{}**", literal(title)));
    for row in &card.rows {
        sheet.new_line = true;
        match row {
            Row::Code(code) => sheet.write(code, &|code| Dialect::Discord.code_block(code)),
            Row::Text(spans) => spans.iter().for_each(|span| sheet.span(span, may_mention)),
            Row::Buttons(buttons) => sheet.buttons(buttons),
        }
    }
    card.buttons.chunks(MOST_BUTTONS).for_each(|buttons| sheet.buttons(buttons));
    if card.has_row_buttons() { stack(sheet.pages) } else { sheet.pages }
}

/// Makes sections of these pages, as many to a message as fit. The title shares the first row's
/// text, so eight rows of three buttons are just one message.
fn stack(sections: Vec<Page<'_>>) -> Vec<Page<'_>> {
    let mut pages: Vec<Page> = Vec::new();
    for section in sections {
        let has_room = |page: &&mut Page| {
            let all = || page.sections.iter().chain([&section]);
            all().map(Page::component_count).sum::<usize>() <= MOST_COMPONENTS
                && all().map(Page::characters).sum::<usize>() <= MOST_CHARACTERS
        };
        match pages.last_mut().filter(has_room) {
            Some(page) => page.sections.push(section),
            None => pages.push(Page { sections: vec![section], ..Page::default() }),
        }
    }
    pages
}

#[derive(Default)]
struct Sheet<'a> {
    pages: Vec<Page<'a>>,
    new_line: bool,
}

impl<'a> Sheet<'a> {
    /// Nothing more goes on their page.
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
            Span::Person(person) => match person.id.user.as_str().parse::<UserId>() {
                Ok(user) if may_mention && person.id.platform == Platform::Discord => {
                    self.append(&format!("<@{user}>"));
                    if let Some(page) = self.pages.last_mut().filter(|it| !it.pings.contains(&user))
                    {
                        page.pings.push(user);
                    }
                }
                _ => self.write(&person.name, &literal),
            },
        }
    }

    /// Escapes can make even one row too long for a message, and then it is halved.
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
        let joint = if std::mem::take(&mut self.new_line) { "\n" } else { "" };
        let room = MESSAGE_CODE_LIMIT.saturating_sub(joint.len() + markup.chars().count());
        let takes_it =
            |page: &&mut Page| page.buttons.is_empty() && page.text.chars().count() <= room;
        match self.pages.last_mut().filter(takes_it) {
            Some(page) => page.text.extend([joint, markup]),
            None if markup.trim().is_empty() => {}
            None => self.pages.push(Page { text: markup.to_owned(), ..Page::default() }),
        }
    }
}

/// A span keeps the white space that sets it off from its neighbours.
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
            rows: vec![Row::text("*".repeat(Card::ROW_LIMIT)), Row::Code("字".repeat(1_200))],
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
