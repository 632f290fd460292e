//! Builds the card of a request: for tool calls, a question or a prompt to continue. The values on a
//! card are exactly those that would run.

use itertools::Itertools;
use rust_i18n::t;
use teamhand_protocol::{
    Button, ButtonStyle, Card, Destination, Person, PersonId, RoomKind, Row, Span,
};

use super::{
    Approval, Closed, Deciders, Question, Request, choose::number_ranges, layout::CallLayout,
};
use crate::domain::{ButtonValue, Choice, DEFAULT_SUBAGENT, Decision, Inquiry, Trigger};

/// The card for a web page, which shows values of any length. Somebody who cannot decide gets no
/// button to approve.
pub fn full_card(request: &Request, reader: &PersonId) -> Card {
    let to = Destination::Person(reader.clone());
    let mut card = card(request, &to, CallLayout::of(request).all_rows());
    if !request.awaits(reader) {
        let decide = |choice: Choice| decide_value(request, choice);
        let choose = ButtonValue::Choose { request: request.id.clone() }.to_string();
        let approving = [decide(Choice::Approve), decide(Choice::AllowHere), choose];
        card.buttons.retain(|button| !approving.contains(&button.value));
    }
    card
}

/// The card as it is shown at one destination, around the rows for its calls.
pub(super) fn card(request: &Request, to: &Destination, call_rows: Vec<Row>) -> Card {
    let (title, question) = title_and_question(request);
    let buttons = if request.is_open() { buttons(request) } else { Vec::new() };
    let may_last = request.is_open() && request.choices().contains(&Choice::AllowHere);
    let hint = Vec::from_iter(may_last.then(|| Row::text(t!("approval.may_allow_here"))));
    let rows = [call_rows, question, origin_rows(request, to), status_rows(request), hint];
    Card { title, rows: rows.concat(), buttons }
}

pub(super) fn title_and_question(request: &Request) -> (String, Vec<Row>) {
    let (title, rows) = match &request.first().question {
        Question::Approve { .. } => (request.summary().into(), Vec::new()),
        Question::Outcome { .. } => {
            (t!("outcome.title", title = request.summary()), vec![Row::text(t!("outcome.check"))])
        }
        Question::Restored { at, .. } => {
            let check = t!("restore.check", time = at.strftime("%F %H:%M UTC"));
            (t!("restore.title", title = request.summary()), vec![Row::text(check)])
        }
        Question::TryAgain { notice } => (t!("model.failed_title"), vec![with_code(notice)]),
        Question::Continue { report } => (t!("halt.title"), report.iter().map(Row::text).collect()),
        Question::Inquiry { inquiry, field } => {
            (t!("question.title"), inquiry_rows(inquiry, *field, request.is_open()))
        }
        Question::SignIn { server } => {
            (t!("mcp.sign_in_title"), vec![Row::text(t!("mcp.sign_in", server = server))])
        }
        Question::Go => (t!("plan.go_title"), vec![Row::text(t!("plan.go_hint"))]),
    };
    (title.into(), rows)
}

fn inquiry_rows(inquiry: &Inquiry, field: Option<usize>, is_open: bool) -> Vec<Row> {
    let mut rows = vec![Row::text(&inquiry.question)];
    rows.extend(field.and_then(|at| {
        let (label, count) = (&inquiry.fields.get(at)?.label, inquiry.fields.len());
        Some(Row::text(t!("question.field", number = at + 1, count = count, label = label)))
    }));
    rows.extend(is_open.then(|| Row::text(t!("question.hint"))));
    rows
}

/// Who asked and in what words, through which subagent, and which services the calls go to.
fn origin_rows(request: &Request, to: &Destination) -> Vec<Row> {
    let (asker, mut rows) = (&request.first().asker, Vec::new());
    if request.first().call().is_some() {
        let services =
            request.calls().filter_map(|it| Some(it.tool.split_once("__")?.0)).unique().join(", ");
        rows.extend(
            (!services.is_empty()).then(|| Row::text(t!("approval.service", name = services))),
        );
        let mut spans =
            vec![Span::Text(t!("approval.asked_by").into()), Span::Person(asker.requester.clone())];
        let own_words = asker.own_words.as_ref().filter(|it| it.shown_in.contains(to));
        spans.extend(
            own_words.map(|it| Span::Text(t!("approval.own_words", text = it.text).into())),
        );
        rows.push(Row::Text(spans));
    }
    rows.extend(asker.subagent.as_deref().map(|name| match name {
        DEFAULT_SUBAGENT => Row::text(t!("approval.any_subagent")),
        name => Row::text(t!("approval.subagent", name = name)),
    }));
    rows.extend(asker.trigger.as_ref().map(|trigger| {
        let name = if let Trigger::Webhook(name) = trigger { name.as_str() } else { "" };
        Row::text(t!("schedules.started_by", noun = trigger.noun(), name = name).trim_end())
    }));
    rows
}

/// Where the calls of a batch differ in their state, each state follows the numbers of its calls.
fn status_rows(request: &Request) -> Vec<Row> {
    let states = Vec::from_iter(request.approvals.iter().map(status_of));
    let mut rows = Vec::new();
    for (at, state) in states.iter().enumerate().filter(|(at, it)| !states[..*at].contains(it)) {
        let numbers =
            Vec::from_iter((at..states.len()).filter(|it| states[*it] == *state).map(|it| it + 1));
        let mut own = state.clone();
        if let (Some(Row::Text(spans)), true) = (own.first_mut(), numbers.len() < states.len()) {
            spans.insert(
                0,
                Span::Text(t!("approval.numbers", numbers = number_ranges(&numbers)).into()),
            );
        }
        rows.extend(own);
    }
    rows
}

/// Who may decide it, or how it was closed.
fn status_of(approval: &Approval) -> Vec<Row> {
    match &approval.closed {
        Some(Closed::Decided(Decision { choice, by, words, .. })) => {
            // What was typed into a form stays off the card, which others may see.
            let picked = words.iter().filter(|_| matches!(choice, Choice::Pick(_)));
            let chosen = people(&t!(format!("chosen.{}", choice.as_str())), by);
            picked.map(|option| Row::text(format!("→ {option}"))).chain([chosen]).collect()
        }
        Some(Closed::Withdrawn) if approval.call().is_some() => {
            vec![Row::text(t!("approval.withdrawn"))]
        }
        Some(Closed::Withdrawn) => vec![Row::text(t!("question.closed"))],
        None if approval.call().is_some() && !is_only_for_requester(approval) => {
            decider_rows(approval)
        }
        None => Vec::new(),
    }
}

/// Whether the requester decides it in their own DM, where that goes without saying.
fn is_only_for_requester(Approval { deciders, asker, copies, .. }: &Approval) -> bool {
    *deciders == Deciders::only(&asker.requester.id)
        && matches!(copies.first(), Some(Destination::Place(place)) if place.kind == RoomKind::Direct)
}

fn decider_rows(approval: &Approval) -> Vec<Row> {
    let label = match approval.deciders.quorum {
        1 => t!("approval.deciders"),
        quorum => t!("approval.quorum", quorum = quorum),
    };
    let voters: Vec<_> = approval.votes.iter().map(|(voter, _)| voter.clone()).collect();
    let mut rows = vec![people(&label, &approval.named_deciders())];
    // Groups are plain text, which notifies nobody.
    if let (Row::Text(spans), names @ [_, ..]) = (&mut rows[0], &approval.deciders.group_names[..])
    {
        let separator = if spans.len() > 1 { ", " } else { "" };
        spans.push(Span::Text(format!("{separator}{}", names.join(", "))));
    }
    rows.extend((!voters.is_empty()).then(|| people(&t!("approval.so_far"), &voters)));
    let rooms = approval.copies.iter().filter(|to| matches!(to, Destination::Place(_)));
    rows.extend(
        (approval.deciders.room.is_some() && rooms.count() > 1)
            .then(|| Row::text(t!("approval.in_room"))),
    );
    rows
}

fn buttons(request: &Request) -> Vec<Button> {
    let id = &request.id;
    let mut buttons = Vec::from_iter(
        (1..).zip(request.choices()).map(|(number, it)| button(request, number, it)),
    );
    let plain = |name: &str, value: ButtonValue| Button {
        label: t!(format!("button.{name}")).into(),
        value: value.to_string(),
        style: ButtonStyle::Plain,
        typed: format!("!{name} {id}"),
    };
    if request.is_batch() {
        buttons.insert(2, plain("choose", ButtonValue::Choose { request: id.clone() }));
    }
    buttons.extend(
        request
            .first()
            .call()
            .map(|_| plain("details", ButtonValue::Details { request: id.clone() })),
    );
    buttons
}

fn button(request: &Request, number: usize, choice: Choice) -> Button {
    let style = match choice {
        Choice::Approve | Choice::Continue | Choice::TryAgain | Choice::Go | Choice::Fill => {
            ButtonStyle::Primary
        }
        Choice::Reject => ButtonStyle::Danger,
        _ => ButtonStyle::Plain,
    };
    let (id, name) = (&request.id, choice.as_str());
    let label = match (&request.first().question, choice) {
        (Question::Inquiry { inquiry, field }, Choice::Pick(option)) => {
            inquiry.options_for(*field).get(option).cloned().unwrap_or_default()
        }
        (_, Choice::Approve | Choice::Reject) if request.is_batch() => {
            t!(format!("button.{name}_all")).into()
        }
        _ => t!(format!("button.{name}")).into(),
    };
    let typed = match choice {
        Choice::Approve | Choice::Reject | Choice::Edit => format!("!{name} {id}"),
        Choice::AllowHere => format!("!allow {id}"),
        _ => format!("!choose {id} {number}"),
    };
    Button { label, value: decide_value(request, choice), style, typed }
}

fn decide_value(request: &Request, choice: Choice) -> String {
    ButtonValue::Decide { approval: request.id.clone(), choice: choice.name() }.to_string()
}

/// A row for a notice whose only Markdown is code between backticks.
fn with_code(notice: &str) -> Row {
    let spans = notice.split('`').zip([Span::Text, Span::Code].into_iter().cycle());
    Row::Text(spans.filter(|(it, _)| !it.is_empty()).map(|(it, span)| span(it.into())).collect())
}

fn people(label: &str, people: &[Person]) -> Row {
    let names =
        people.iter().flat_map(|person| [Span::Text(", ".into()), Span::Person(person.clone())]);
    Row::Text([Span::Text(label.into())].into_iter().chain(names.skip(1)).collect())
}
