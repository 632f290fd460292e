//! Content as Discord messages. None of them shows a preview or pings anybody who is not named here.

use std::hash::{DefaultHasher, Hash, Hasher};

use serde_json::{Value, json};
use serenity::{
    all::{
        self as discord, CreateActionRow, CreateAllowedMentions, CreateButton,
        CreateInteractionResponseFollowup, CreateMessage, EditMessage, MessageFlags,
        MessageReference, MessageReferenceKind, Nonce, UserId,
    },
    constants::MESSAGE_CODE_LIMIT,
};
use teamhand_protocol::{
    Button, ButtonStyle, Content, File,
    markdown::{Dialect, Limit, render},
};

use super::{card, target::Target};
use crate::wire::{Message, unnest};

const BUTTONS_IN_A_ROW: usize = 5;
const LABEL_CHARACTERS: usize = 80;

/// One message.
#[derive(Default)]
pub struct Page<'a> {
    pub text: String,
    pub buttons: &'a [Button],
    pub file: Option<&'a File>,
    pub pings: Vec<UserId>,
}

pub fn pages(content: &Content, may_mention: bool) -> Vec<Page<'_>> {
    match content {
        Content::Answer(text)
        | Content::Notice(text)
        | Content::Failure(text)
        | Content::Draft(text) => {
            let parts = render(text, Dialect::Discord, Limit::Characters(MESSAGE_CODE_LIMIT));
            parts.into_iter().map(|part| Page { text: part.markup, ..Page::default() }).collect()
        }
        Content::Card(card) => card::pages(card, may_mention),
        Content::File(file) => vec![Page { file: Some(file), ..Page::default() }],
        Content::Nothing => Vec::new(),
    }
}

impl Page<'_> {
    pub fn creation(&self, nonce: String, target: Target) -> Value {
        let mut message = CreateMessage::new()
            .content(&self.text)
            .components(self.rows())
            .allowed_mentions(CreateAllowedMentions::new().users(&self.pings))
            .flags(MessageFlags::SUPPRESS_EMBEDS)
            .nonce(Nonce::String(nonce))
            .enforce_nonce(true);
        if let Some(original) = target.reply_to {
            let reference = MessageReference::new(MessageReferenceKind::Default, target.channel);
            message =
                message.reference_message(reference.message_id(original).fail_if_not_exists(false));
        }
        let mut message = json!(message);
        if let Some(file) = self.file {
            // serenity writes this id as a number, which Discord's specification does not allow.
            message["attachments"] = json!([{"id": "0", "filename": file.name}]);
        }
        message
    }

    /// Discord forgets on every edit who may be pinged.
    pub fn edit(&self) -> EditMessage {
        EditMessage::new()
            .content(&self.text)
            .components(self.rows())
            .allowed_mentions(CreateAllowedMentions::new().users(&self.pings))
            .flags(MessageFlags::SUPPRESS_EMBEDS)
    }

    pub fn followup(&self) -> CreateInteractionResponseFollowup {
        CreateInteractionResponseFollowup::new()
            .content(&self.text)
            .allowed_mentions(CreateAllowedMentions::new())
            .flags(MessageFlags::EPHEMERAL | MessageFlags::SUPPRESS_EMBEDS)
    }

    /// Tells whether an edit would change anything. Another build may differ, and then edits.
    pub fn digest(&self) -> u64 {
        let mut hasher = DefaultHasher::new();
        (&self.text, json!(self.buttons).to_string()).hash(&mut hasher);
        hasher.finish()
    }

    pub fn looks_like(&self, message: &Message) -> bool {
        let buttons = unnest(&message.components).into_iter().flat_map(|part| &part.custom_id);
        let sizes = message.attachments.iter().map(|file| file.size);
        message.content.trim() == self.text.trim()
            && buttons.eq(self.buttons.iter().map(|button| &button.value))
            && sizes.eq(self.file.map(|file| Some(file.bytes.len() as u64)))
    }

    fn rows(&self) -> Vec<CreateActionRow> {
        let row =
            |buttons: &[Button]| CreateActionRow::Buttons(buttons.iter().map(button).collect());
        self.buttons.chunks(BUTTONS_IN_A_ROW).map(row).collect()
    }
}

fn button(button: &Button) -> CreateButton {
    let style = match button.style {
        ButtonStyle::Primary => discord::ButtonStyle::Primary,
        ButtonStyle::Danger => discord::ButtonStyle::Danger,
        ButtonStyle::Plain => discord::ButtonStyle::Secondary,
    };
    let label: String = button.label.chars().take(LABEL_CHARACTERS).collect();
    CreateButton::new(&button.value).label(label).style(style)
}
