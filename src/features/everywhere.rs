//! The question that comes before a memory entry or a personal skill is used in every room. It says
//! who will then be able to learn of it.

use rust_i18n::t;
use teamhand_protocol::{
    Button, ButtonStyle, Card, Content, Destination, Field, Form, Platform, RoomKind, Row,
};
use teamhand_text::one_line;

use crate::{
    domain::{ButtonValue, add_optional_buttons},
    engine::commands::{ActionResult, CommandContext},
    store::outbox::{self, Outgoing},
};

/// The longest choice that a form's field can have.
const MAX_OPTION_CHARS: usize = 75;

pub struct Confirmation {
    /// What is to be used everywhere, as plain text.
    pub subject: String,
    /// The value of the button or form that confirms, and the command that does the same.
    pub value: ButtonValue,
    pub typed: String,
}

impl Confirmation {
    /// Asks the person in private, since the subject is still theirs alone.
    pub async fn ask(self, context: &mut CommandContext<'_, '_>) -> anyhow::Result<ActionResult> {
        let CommandContext { tx, by, place, is_click, .. } = context;
        // The console's lists are pages of their own, on which a card in its chat would not show.
        if *is_click && place.platform == Platform::Web {
            return Ok(ActionResult::Form(self.into_form()));
        }
        let rows = vec![Row::text(self.subject), Row::text(t!("everywhere.who"))];
        let mut card = Card { title: t!("everywhere.title").into(), rows, buttons: Vec::new() };
        let (label, value) = (t!("everywhere.confirm").into(), self.value.to_string());
        let confirm = Button { label, value, style: ButtonStyle::Primary, typed: self.typed };
        add_optional_buttons(&mut card, vec![confirm], place);
        let question = Outgoing::new(Destination::private(&by.id, place), Content::Card(card));
        outbox::post(tx, &by.id, place, &question).await?;
        let is_in_room = place.kind != RoomKind::Direct;
        Ok(is_in_room.then(|| String::from(t!("everywhere.by_dm"))).into())
    }

    fn into_form(self) -> Form {
        let fixed = |label: &str, value: String| Field {
            is_multiple: false,
            label: t!(label).into(),
            options: vec![value.clone()],
            required: true,
            value,
        };
        Form {
            id: self.value.to_string(),
            title: t!("everywhere.title").into(),
            submit: t!("everywhere.confirm").into(),
            cancel: t!("button.cancel").into(),
            fields: vec![
                fixed("everywhere.what_label", one_line(&self.subject, MAX_OPTION_CHARS - 1)),
                fixed("everywhere.who_label", t!("everywhere.who_briefly").into()),
            ],
        }
    }
}
