//! Lets a person edit the tool arguments of an approval request, in one form or one at a time. It
//! queues prompts for the chat, and stores which argument the person's next message will set.

use rust_i18n::t;
use serde_json::Value;
use teamhand_protocol::{
    Button, ButtonStyle, Card, Content, Destination, Field, Form, RoomKind, Row,
};
use teamhand_text::clip;

use super::{Approval, CallDetails, decide::Ballot, storage};
use crate::{
    domain::{ApprovalId, ArgumentSlot, ButtonValue, Inquiry, Session, put, slots},
    store::{Outgoing, Tx, outbox},
    text::inline_code,
};

/// One step of editing a request. An argument is named by its label, or by its number from 1.
#[derive(Debug, PartialEq, Eq)]
pub enum Edit {
    Begin,
    Pick(String),
    Set(String, String),
    /// A value for each argument.
    Form(Vec<String>),
    Abandon,
}

pub(super) enum Edited {
    /// The editor was asked something in the chat, or gave up.
    NotYet,
    Open(Form),
    Arguments(Value),
}

pub(super) struct Editor<'e, 's> {
    pub tx: &'e mut Tx<'s>,
    pub session: &'e Session,
    pub approval: &'e mut Approval,
    pub ballot: &'e Ballot<'e>,
}

impl Editor<'_, '_> {
    /// Takes one step of an edit, or says why it cannot.
    pub async fn take(
        &mut self,
        call: &CallDetails,
        step: &Edit,
    ) -> anyhow::Result<Result<Edited, String>> {
        let arguments: Value = serde_json::from_str(&call.arguments)?;
        let slots = slots(&call.schema, &arguments);
        let named = |name: &str| {
            let by_number = name.parse::<usize>().ok().and_then(|number| number.checked_sub(1));
            let at = slots.iter().position(|slot| slot.property.label.eq_ignore_ascii_case(name));
            at.or(by_number).filter(|at| *at < slots.len()).ok_or_else(|| t!("edit.no_such").into())
        };
        let fields: Vec<_> = slots.iter().map(ArgumentSlot::field).collect();
        let fits_a_form = |field: &Field| {
            self.ballot.opens_forms && field.value.chars().count() <= Field::MAX_VALUE_CHARS
        };
        let id = &self.approval.id;
        Ok(match step {
            Edit::Begin if slots.is_empty() => Err(t!("edit.no_arguments").into()),
            Edit::Begin
                if fields.len() <= Inquiry::MAX_FIELDS && fields.iter().all(fits_a_form) =>
            {
                Ok(Edited::Open(form(id, None, fields)))
            }
            Edit::Begin => self.ask(self.argument_picker(&fields), None).await?,
            Edit::Pick(name) => match named(name) {
                Ok(at) if fits_a_form(&fields[at]) => {
                    Ok(Edited::Open(form(id, Some(at + 1), vec![fields[at].clone()])))
                }
                Ok(at) => self.ask(self.value_prompt(&slots[at]), Some(at + 1)).await?,
                Err(why) => Err(why),
            },
            Edit::Set(name, text) => {
                named(name).and_then(|at| apply_edits(call, arguments, [(&slots[at], text)]))
            }
            Edit::Form(texts) if texts.len() == slots.len() => {
                apply_edits(call, arguments, slots.iter().zip(texts))
            }
            Edit::Form(_) => Err(t!("click.bad_form").into()),
            Edit::Abandon => self.ask(Content::Nothing, None).await?,
        })
    }

    /// Asks the editor in the chat. Their next message there is the value of the `awaited`
    /// argument.
    async fn ask(
        &mut self,
        question: Content,
        awaited: Option<usize>,
    ) -> anyhow::Result<Result<Edited, String>> {
        let Ballot { by, place, .. } = self.ballot;
        // The question shows arguments, which a room without the card must not learn.
        if place.kind != RoomKind::Direct && !self.approval.is_shown_in(place) {
            return Ok(Err(t!("edit.not_here").into()));
        }
        let to = Destination::Place((*place).clone());
        if !self.approval.edited_in.contains(&to) {
            self.approval.edited_in.push(to.clone());
            storage::update_approval(self.tx, self.approval).await?;
        }
        storage::await_edit(self.tx, &by.id, place, awaited.map(|at| (&self.approval.id, at)))
            .await?;
        let question = Outgoing::new(to, question).in_slot(self.approval.edit_slot());
        outbox::post(self.tx, &by.id, &self.session.place, &question).await?;
        Ok(Ok(Edited::NotYet))
    }

    fn argument_picker(&self, fields: &[Field]) -> Content {
        let id = &self.approval.id;
        let picks = fields.iter().zip(1..).take(Inquiry::MAX_OPTIONS);
        let picks = picks.map(|(field, number)| self.button(&field.label, number));
        let mut rows = vec![Row::text(t!("edit.which"))];
        rows.extend(
            (fields.len() > Inquiry::MAX_OPTIONS).then(|| Row::text(t!("edit.others", id = id))),
        );
        self.card(rows, picks.collect())
    }

    fn value_prompt(&self, slot: &ArgumentSlot) -> Content {
        let Field { label, options, value, required } = slot.field();
        let mut rows = vec![Row::text(t!("edit.type_it", label = label))];
        rows.extend((!value.is_empty()).then(|| Row::Code(clip(&value, 300).into())));
        rows.extend(
            (!options.is_empty())
                .then(|| Row::text(clip(&options.join(", "), Card::MAX_ROW_CHARS))),
        );
        rows.extend(slot.property.note(false).map(Row::text));
        rows.extend((!required).then(|| Row::text(t!("edit.to_clear", blank = BLANK))));
        self.card(rows, Vec::new())
    }

    fn card(&self, rows: Vec<Row>, mut buttons: Vec<Button>) -> Content {
        buttons.push(self.button(&t!("button.cancel"), 0));
        Content::Card(Card { title: t!("edit.card", id = self.approval.id).into(), rows, buttons })
    }

    fn button(&self, label: &str, number: usize) -> Button {
        let id = &self.approval.id;
        let value = ButtonValue::Edit { approval: id.clone(), argument: Some(number) }.to_string();
        let typed = format!("!edit {id} {number}");
        Button { label: label.into(), value, style: ButtonStyle::Plain, typed }
    }
}

/// Typed in place of an optional value, since a message cannot be empty.
const BLANK: &str = "-";

impl Edit {
    /// What the button or command with this number or name asks for.
    pub fn of(argument: &str, value: Option<String>) -> Self {
        match (argument, value) {
            ("", _) => Self::Begin,
            ("0", _) => Self::Abandon,
            (name, None) => Self::Pick(name.into()),
            (name, Some(value)) => Self::Set(name.into(), value),
        }
    }
}

impl ArgumentSlot {
    fn field(&self) -> Field {
        let field = self.property.field(self.value.as_ref());
        // A required text may be empty, and a form could then not be sent as it is.
        Field { required: field.required && !field.value.trim().is_empty(), ..field }
    }
}

fn form(approval: &ApprovalId, argument: Option<usize>, fields: Vec<Field>) -> Form {
    let id = ButtonValue::Edit { approval: approval.clone(), argument }.to_string();
    let (submit, cancel) = (t!("edit.submit").into(), t!("button.cancel").into());
    Form { id, title: t!("button.edit").into(), submit, cancel, fields }
}

/// Parses the texts into the arguments. Fails if nothing changes or the schema rejects them.
fn apply_edits<'t>(
    call: &CallDetails,
    before: Value,
    texts: impl IntoIterator<Item = (&'t ArgumentSlot, &'t String)>,
) -> Result<Edited, String> {
    let mut arguments = before.clone();
    for (slot, text) in texts {
        let (property, text) = (&slot.property, text.trim());
        // A value that was left alone stays exactly as it was, whatever the form did to its spaces.
        if text.lines().eq(slot.field().value.trim().lines()) {
            continue;
        }
        let invalid_value = || {
            let note = property.note(false).map(|note| inline_code(&note)).unwrap_or_default();
            t!("edit.misfit", label = inline_code(&property.label), note = note).trim().to_owned()
        };
        let value = match text {
            "" | BLANK if !property.required => None,
            "" => return Err(invalid_value()),
            text => Some(property.read(text).ok_or_else(invalid_value)?),
        };
        put(&mut arguments, &slot.path, value);
    }
    if arguments == before {
        return Err(t!("edit.unchanged").into());
    }
    let validator = jsonschema::validator_for(&call.schema);
    if let Some(fault) = validator.iter().find_map(|it| it.validate(&arguments).err()) {
        return Err(t!("edit.invalid", fault = inline_code(&clip(&fault.to_string(), 300))).into());
    }
    Ok(Edited::Arguments(arguments))
}
