//! Renders a card as Block Kit. It uses rich text, whose strings Slack never reads as markup.

use slack_morphism::prelude::*;
use teamhand_protocol::{Button, ButtonStyle, Card, RoomKind, Row, Span};

use super::message_part::{MessagePart, literal, paragraph};
use crate::{PLATFORM, inbound::buttons_id};

/// Rows in one message. The rest of its 50 blocks are for buttons.
const MAX_ROWS: usize = 45;
const MAX_CHARACTERS: usize = 10_000;
const MAX_BUTTONS_PER_BLOCK: usize = 25;
const MAX_LABEL_CHARACTERS: usize = 75;

/// Splits a card into messages. The buttons go below its last row.
pub fn to_parts(card: &Card, room: RoomKind) -> Vec<MessagePart> {
    let bold = Some(SlackRichTextStyle::new().with_bold(true));
    let title = (card.title.clone(), paragraph(vec![literal(&card.title, bold)]));
    let rows = card.rows.iter().enumerate();
    let rows = rows.map(|(index, row)| (row.plain(), block(row, index, room)));

    let mut parts = Vec::new();
    let (mut lines, mut blocks, mut characters) = (Vec::new(), Vec::new(), 0);
    for (line, block) in [title].into_iter().chain(rows) {
        // Slack refuses an empty string or list anywhere in a block.
        if line.is_empty() {
            if matches!(&block, SlackBlock::Actions(actions) if !actions.elements.is_empty()) {
                blocks.push(block);
            }
            continue;
        }
        let length = line.chars().count();
        if blocks.len() >= MAX_ROWS || (characters > 0 && characters + length > MAX_CHARACTERS) {
            parts.push(MessagePart { plain: lines.join("\n"), blocks, pings: Vec::new() });
            (lines, blocks, characters) = (Vec::new(), Vec::new(), 0);
        }
        characters += length;
        lines.push(line);
        blocks.push(block);
    }
    let below = card.buttons.chunks(MAX_BUTTONS_PER_BLOCK).zip(card.rows.len()..);
    blocks.extend(below.map(|(buttons, index)| actions(buttons, index, room)));
    if !blocks.is_empty() {
        parts.push(MessagePart { plain: lines.join("\n"), blocks, pings: Vec::new() });
    }
    parts
}

fn actions(buttons: &[Button], index: usize, room: RoomKind) -> SlackBlock {
    let actions = SlackActionsBlock::new(buttons.iter().map(button).collect());
    actions.with_block_id(format!("{}-{index}", buttons_id(room)).into()).into()
}

fn block(row: &Row, index: usize, room: RoomKind) -> SlackBlock {
    match row {
        Row::Buttons(buttons) => actions(buttons, index, room),
        Row::Text(spans) => paragraph(spans.iter().filter_map(element).collect()),
        Row::Code(code) => {
            let code = SlackRichTextPreformatted::new(vec![literal(code, None)]);
            let elements = vec![SlackRichTextElement::Preformatted(code)];
            SlackBlock::RichText(SlackRichTextBlock::new(elements))
        }
    }
}

fn element(span: &Span) -> Option<SlackRichTextInlineElement> {
    let (text, style) = match span {
        Span::Person(person) if person.id.platform == PLATFORM => {
            let user = SlackRichTextUser::new(person.id.user.as_str().into());
            return Some(SlackRichTextInlineElement::User(user));
        }
        Span::Person(person) => (&person.name, None),
        Span::Text(text) => (text, None),
        Span::Strong(text) => (text, Some(SlackRichTextStyle::new().with_bold(true))),
        Span::Code(code) => (code, Some(SlackRichTextStyle::new().with_code(true))),
    };
    (!text.is_empty()).then(|| literal(text, style))
}

fn button(button: &Button) -> SlackActionBlockElement {
    let label: String = button.label.chars().take(MAX_LABEL_CHARACTERS).collect();
    let style = match button.style {
        ButtonStyle::Primary => Some(SlackBlockButtonStyle::Primary),
        ButtonStyle::Danger => Some(SlackBlockButtonStyle::Danger),
        ButtonStyle::Plain => None,
    };
    SlackBlockButtonElement::new(SlackBlockPlainText::new(label).with_emoji(false).into())
        .with_action_id(button.value.as_str().into())
        .with_value(button.value.clone())
        .opt_style(style)
        .into()
}
