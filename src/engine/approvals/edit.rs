//! Lets a person edit the tool arguments of an approval request, in one form or one at a time. It
//! queues prompts for the chat, and stores which argument the person's next message will set.

use rust_i18n::t;
use serde_json::Value;
use teamhand_protocol::{
    Button, ButtonStyle, Card, Content, Destination, Field, Form, RoomKind, Row,
};
use teamhand_text::clip;

use super::{Approval, Ballot, CallDetails, storage};
use crate::{
    domain::{ApprovalId, ArgumentSlot, ButtonValue, Inquiry, Session, put, slots},
    store::{Outgoing, Tx, outbox},
    text::inline_code,
};

/// One step of editing a request. An argument is named by its path, its label, or its number from 1.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Edit {
    Begin,
    Pick(String),
    Set(String, String),
    /// A value for each argument.
    Form(Vec<String>),
    Abandon,
}

/// What comes of one step.
pub(super) enum Edited {
    /// A question for the editor, and the number of the argument that their next message sets.
    Prompt(Content, Option<usize>),
    Form(Form),
    Arguments(Value),
}

/// Works out one step of an edit, or why it cannot be taken.
pub(super) fn step(
    id: &ApprovalId,
    call: &CallDetails,
    step: &Edit,
    opens_forms: bool,
) -> anyhow::Result<Result<Edited, String>> {
    let arguments: Value = serde_json::from_str(&call.arguments)?;
    let slots = slots(&call.schema, &arguments);
    let named = |name: &str| {
        let by_number = name.parse::<usize>().ok().and_then(|number| number.checked_sub(1));
        let by_path = slots.iter().position(|slot| slot.path.join(".").eq_ignore_ascii_case(name));
        let at = by_path
            .or_else(|| slots.iter().position(|it| it.property.label.eq_ignore_ascii_case(name)));
        at.or(by_number).filter(|at| *at < slots.len()).ok_or_else(|| t!("edit.no_such").into())
    };
    let fields: Vec<_> = slots.iter().map(ArgumentSlot::field).collect();
    let fits_a_form =
        |it: &Field| opens_forms && it.value.chars().count() <= Field::MAX_VALUE_CHARS;
    Ok(match step {
        Edit::Begin if slots.is_empty() => Err(t!("edit.no_arguments").into()),
        Edit::Begin if fields.len() <= Inquiry::MAX_FIELDS && fields.iter().all(fits_a_form) => {
            Ok(Edited::Form(form(id, None, fields)))
        }
        Edit::Begin => Ok(Edited::Prompt(argument_picker(id, call, &fields), None)),
        Edit::Pick(name) => named(name).map(|at| match fits_a_form(&fields[at]) {
            true => Edited::Form(form(id, Some(at + 1), vec![fields[at].clone()])),
            false => Edited::Prompt(value_prompt(id, call, &slots[at]), Some(at + 1)),
        }),
        Edit::Set(name, text) => {
            named(name).and_then(|at| apply_edits(call, arguments, [(&slots[at], text)]))
        }
        Edit::Form(texts) if texts.len() == slots.len() => {
            apply_edits(call, arguments, slots.iter().zip(texts))
        }
        Edit::Form(_) => Err(t!("click.bad_form").into()),
        Edit::Abandon => Ok(Edited::Prompt(Content::Nothing, None)),
    })
}

/// Posts a prompt where the editor is, or says why it cannot.
pub(super) async fn ask(
    tx: &mut Tx<'_>,
    session: &Session,
    approval: &mut Approval,
    &Ballot { by, place, .. }: &Ballot<'_>,
    question: Content,
    awaited: Option<usize>,
) -> anyhow::Result<Result<(), String>> {
    // A room without the card is refused, since the question would show it the arguments.
    if place.kind != RoomKind::Direct && !approval.is_shown_in(place) {
        return Ok(Err(t!("edit.not_here").into()));
    }
    let to = Destination::Place(place.clone());
    if !approval.edited_in.contains(&to) {
        approval.edited_in.push(to.clone());
        storage::update_approval(tx, approval).await?;
    }
    storage::await_edit(tx, &by.id, place, awaited.map(|at| (&approval.id, at))).await?;
    let question = Outgoing::new(to, question).in_slot(approval.edit_slot());
    outbox::post(tx, &by.id, &session.place, &question).await.map(Ok)
}

fn argument_picker(id: &ApprovalId, call: &CallDetails, fields: &[Field]) -> Content {
    let picks = fields.iter().zip(1..).take(Inquiry::MAX_OPTIONS);
    let mut rows = vec![Row::text(t!("edit.which"))];
    if fields.len() > Inquiry::MAX_OPTIONS {
        rows.push(Row::text(t!("edit.others", id = id)));
    }
    card(id, call, rows, picks.map(|(field, number)| button(id, &field.label, number)).collect())
}

fn value_prompt(id: &ApprovalId, call: &CallDetails, slot: &ArgumentSlot) -> Content {
    let Field { label, options, value, required, .. } = slot.field();
    let mut rows = vec![Row::text(t!("edit.type_it", label = label))];
    rows.extend((!value.is_empty()).then(|| Row::Code(clip(&value, 300).into())));
    if !options.is_empty() {
        rows.push(Row::text(clip(&options.join(", "), Card::MAX_ROW_CHARS)));
    }
    rows.extend(slot.property.note(false).map(Row::text));
    rows.extend((!required).then(|| Row::text(t!("edit.to_clear", blank = BLANK))));
    card(id, call, rows, Vec::new())
}

fn card(id: &ApprovalId, call: &CallDetails, rows: Vec<Row>, mut buttons: Vec<Button>) -> Content {
    buttons.push(cancel_button(id));
    Content::Card(Card { title: t!("edit.card", title = call.summary()).into(), rows, buttons })
}

pub(super) fn cancel_button(id: &ApprovalId) -> Button {
    button(id, &t!("button.cancel"), 0)
}

fn button(id: &ApprovalId, label: &str, number: usize) -> Button {
    let value = ButtonValue::Edit { approval: id.clone(), argument: Some(number) }.to_string();
    let typed = format!("!edit {id} {number}");
    Button { label: label.into(), value, style: ButtonStyle::Plain, typed }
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
