//! Builds the chat card for a request that waits on a person: a tool call's approval, a question or
//! a prompt to continue. The arguments on a card are exactly those that would run.

use std::sync::LazyLock;

use regex::{Captures, Regex};
use rust_i18n::t;
use serde_json::Value;
use teamhand_protocol::{
    Button, ButtonStyle, Card, Content, Destination, File, Person, PersonId, Row, Span,
};

use super::{Approval, AskReason, CallDetails, Closed, Question};
use crate::{
    domain::{ButtonValue, Choice, Decision, Inquiry},
    store::Outgoing,
    text::pattern,
};

/// Longer arguments go just before the card, as a file.
const MAX_CHARS_ON_CARD: usize = 3 * Card::MAX_ROW_CHARS;

impl Approval {
    /// The messages that open the request: its cards, after a file if the arguments are long.
    pub fn first_messages(&self) -> Vec<Outgoing> {
        let Some(arguments) = self.long_arguments() else { return self.cards() };
        let file = File { name: self.file_name(), bytes: arguments.into() };
        let files = self.copies.iter().map(|to| Outgoing::document(to.clone(), file.clone()));
        files.chain(self.cards()).collect()
    }

    /// The call's arguments, if they are too long for its card.
    fn long_arguments(&self) -> Option<String> {
        self.call().map(shown).filter(|it| it.chars().count() > MAX_CHARS_ON_CARD)
    }

    fn file_name(&self) -> String {
        let is_text = self.call().is_some_and(|call| call.readable.is_some());
        format!("arguments-{}.{}", self.id, if is_text { "txt" } else { "json" })
    }

    /// The messages that post or update its card everywhere, and once closed remove edit prompts.
    pub(super) fn cards(&self) -> Vec<Outgoing> {
        let card = Content::Card(self.card());
        let copy = |to| Outgoing::new(to, card.clone()).in_slot(format!("approval/{}", self.id));
        let removal = |to| Outgoing::new(to, Content::Nothing).in_slot(self.edit_slot());
        let edits = self.edited_in.iter().filter(|_| self.closed.is_some()).cloned().map(removal);
        self.copies.iter().cloned().map(copy).chain(edits).collect()
    }

    /// The card for a web page, which shows arguments of any length. Somebody who cannot decide
    /// gets no button to approve.
    pub fn full_card_for(&self, reader: &PersonId) -> Card {
        let mut card = self.card();
        card.rows.extend(self.long_arguments().map(Row::Code));
        let may_vote =
            self.deciders.recipients().any(|it| it == reader) && !self.has_vote_of(reader);
        let mut choices = self.question.choices().into_iter();
        card.buttons.retain(|_| may_vote || !choices.next().is_some_and(Choice::approves));
        card
    }

    fn card(&self) -> Card {
        let (title, question) = self.title_and_question();
        let mut rows = self.call().map(|call| self.call_rows(call)).unwrap_or_default();
        rows.extend(question);
        rows.extend(self.origin_rows());
        rows.extend(self.status_rows());
        let choices = if self.closed.is_none() { self.question.choices() } else { Vec::new() };
        let buttons = (1..).zip(choices).map(|(number, choice)| self.button(number, choice));
        Card { title, rows, buttons: buttons.collect() }
    }

    fn title_and_question(&self) -> (String, Vec<Row>) {
        let (title, rows) = match &self.question {
            Question::Approve { ask_reason, other_request, repeats, server_changed, .. } => {
                let mut rows = Vec::from_iter(self.reason_row(ask_reason));
                rows.extend(server_changed.then(|| Row::text(t!("approval.server_changed"))));
                rows.extend(repeats.then(|| Row::text(t!("approval.repeats"))));
                rows.extend(
                    other_request.iter().map(|id| Row::text(t!("approval.beside", id = id))),
                );
                (t!("approval.title", id = self.id), rows)
            }
            Question::Outcome { .. } => {
                (t!("outcome.title", id = self.id), vec![Row::text(t!("outcome.check"))])
            }
            Question::Restored { at, .. } => {
                let check = t!("restore.check", time = at.strftime("%F %H:%M UTC"));
                (t!("restore.title", id = self.id), vec![Row::text(check)])
            }
            Question::TryAgain { notice } => (t!("model.failed_title"), vec![with_code(notice)]),
            Question::Continue { report } => {
                (t!("halt.title"), report.iter().map(Row::text).collect())
            }
            Question::Inquiry { inquiry, field } => {
                (t!("question.title"), self.inquiry_rows(inquiry, *field))
            }
            Question::SignIn { server } => {
                (t!("mcp.sign_in_title"), vec![Row::text(t!("mcp.sign_in", server = server))])
            }
            Question::Go => (t!("plan.go_title"), vec![Row::text(t!("plan.go_hint"))]),
        };
        (title.into(), rows)
    }

    fn reason_row(&self, reason: &AskReason) -> Option<Row> {
        match reason {
            AskReason::Policy { may_allow_here } => (*may_allow_here && self.closed.is_none())
                .then(|| Row::text(t!("approval.may_allow_here"))),
            AskReason::OwnAccount => Some(Row::text(t!("approval.personal"))),
            AskReason::EditedBy(editor) => {
                Some(people(&t!("approval.edited"), std::slice::from_ref(editor)))
            }
        }
    }

    fn inquiry_rows(&self, inquiry: &Inquiry, field: Option<usize>) -> Vec<Row> {
        let mut rows = vec![Row::text(&inquiry.question)];
        rows.extend(field.and_then(|at| {
            let (label, count) = (&inquiry.fields.get(at)?.label, inquiry.fields.len());
            Some(Row::text(t!("question.field", number = at + 1, count = count, label = label)))
        }));
        rows.extend(self.closed.is_none().then(|| Row::text(t!("question.hint"))));
        rows
    }

    /// The subagent, schedule or webhook that the request comes from.
    fn origin_rows(&self) -> Vec<Row> {
        let subagent = self.asker.subagent.iter().map(|name| {
            Row::Text(vec![Span::Text(t!("approval.subagent").into()), Span::Code(name.clone())])
        });
        let trigger = self.asker.trigger.iter().map(|trigger| {
            let label = t!("schedules.started_by", noun = trigger.noun());
            Row::Text(vec![Span::Text(label.into()), Span::Code(trigger.name().into())])
        });
        subagent.chain(trigger).collect()
    }

    /// Who may decide it, or how it was closed.
    fn status_rows(&self) -> Vec<Row> {
        match &self.closed {
            Some(Closed::Decided(Decision { choice, by, words, .. })) => {
                // What was typed into a form stays off the card, which others may see.
                let picked = words.iter().filter(|_| matches!(choice, Choice::Pick(_)));
                let chosen = people(&t!(format!("chosen.{}", choice.as_str())), by);
                picked.map(|option| Row::text(format!("→ {option}"))).chain([chosen]).collect()
            }
            _ if self.call().is_none() => Vec::new(),
            Some(Closed::Withdrawn) => vec![Row::text(t!("approval.withdrawn"))],
            None => self.decider_rows(),
        }
    }

    pub(super) fn who_and_what(&self, call: &CallDetails) -> Row {
        let verb = match self.question {
            Question::Outcome { .. } | Question::Restored { .. } => t!("outcome.asked"),
            _ => t!("approval.asks"),
        };
        let who = Span::Person(self.asker.requester.clone());
        Row::Text(vec![who, Span::Text(verb.into()), Span::Code(call.tool.clone())])
    }

    fn call_rows(&self, call: &CallDetails) -> Vec<Row> {
        let mut rows = vec![self.who_and_what(call)];
        rows.extend((!call.about.is_empty()).then(|| Row::text(&call.about)));
        let arguments = shown(call);
        rows.extend(code_rows(&arguments).unwrap_or_else(|| {
            let (name, count) = (self.file_name(), arguments.chars().count());
            vec![Row::text(t!("approval.in_file", count = count, name = name))]
        }));
        rows
    }

    pub(super) fn named_deciders(&self) -> Vec<Person> {
        let named = self.deciders.people.iter().map(|id| {
            let known = self.named.iter().find(|person| person.id == *id).cloned();
            known.unwrap_or_else(|| Person { id: id.clone(), name: id.to_string() })
        });
        named.collect()
    }

    /// Adds the deciders' groups to a row of people, as plain text that notifies nobody.
    pub(super) fn with_groups(&self, mut row: Row) -> Row {
        if let (Row::Text(spans), names @ [_, ..]) = (&mut row, &self.deciders.group_names[..]) {
            spans.push(Span::Text(format!(
                "{}{}",
                if spans.len() > 1 { ", " } else { "" },
                names.join(", ")
            )));
        }
        row
    }

    fn decider_rows(&self) -> Vec<Row> {
        let label = match self.deciders.quorum {
            1 => t!("approval.deciders"),
            quorum => t!("approval.quorum", quorum = quorum),
        };
        let voters: Vec<_> = self.votes.iter().map(|(voter, _)| voter.clone()).collect();
        let rooms = self.copies.iter().filter(|to| matches!(to, Destination::Place(_))).count();
        let mut rows = vec![self.with_groups(people(&label, &self.named_deciders()))];
        rows.extend((!voters.is_empty()).then(|| people(&t!("approval.so_far"), &voters)));
        rows.extend((rooms > 1).then(|| Row::text(t!("approval.in_room"))));
        rows
    }

    fn button(&self, number: usize, choice: Choice) -> Button {
        let style = match choice {
            Choice::Approve | Choice::Continue | Choice::TryAgain | Choice::Go | Choice::Fill => {
                ButtonStyle::Primary
            }
            Choice::Reject => ButtonStyle::Danger,
            _ => ButtonStyle::Plain,
        };
        let (id, name) = (&self.id, choice.as_str());
        let option = match (&self.question, choice) {
            (Question::Inquiry { inquiry, field }, Choice::Pick(option)) => {
                inquiry.options_for(*field).get(option).cloned()
            }
            _ => None,
        };
        let label = option.unwrap_or_else(|| t!(format!("button.{name}")).into());
        let typed = match choice {
            Choice::Approve | Choice::Reject | Choice::Edit => format!("!{name} {id}"),
            _ => format!("!choose {id} {number}"),
        };
        let value = ButtonValue::Decide { approval: id.clone(), choice: choice.name() }.to_string();
        Button { label, value, style, typed }
    }
}

/// Splits text into code rows, at line ends where possible. None if it is too long for a card.
pub fn code_rows(text: &str) -> Option<Vec<Row>> {
    if text.chars().count() > MAX_CHARS_ON_CARD {
        return None;
    }
    let (mut rows, mut rest) = (Vec::new(), text);
    while let Some((max_end, _)) = rest.char_indices().nth(Card::MAX_ROW_CHARS) {
        let line_end = rest[..max_end].rfind('\n').filter(|at| *at > max_end / 4 * 3);
        let (row, after) = rest.split_at(line_end.map_or(max_end, |at| at + 1));
        rows.push(Row::Code(row.into()));
        rest = after;
    }
    rows.push(Row::Code(rest.into()));
    Some(rows)
}

/// A row for a notice whose only Markdown is code between backticks.
fn with_code(notice: &str) -> Row {
    let spans = notice.split('`').zip([Span::Text, Span::Code].into_iter().cycle());
    Row::Text(spans.filter(|(it, _)| !it.is_empty()).map(|(it, span)| span(it.into())).collect())
}

pub(super) fn people(label: &str, people: &[Person]) -> Row {
    let names =
        people.iter().flat_map(|person| [Span::Text(", ".into()), Span::Person(person.clone())]);
    Row::Text([Span::Text(label.into())].into_iter().chain(names.skip(1)).collect())
}

/// The arguments for display: the tool's own rendering if it has one, or else indented JSON. In
/// JSON, characters that are invisible or that reorder their neighbours are escaped, since they
/// could make a harmful value look harmless.
pub fn shown(call: &CallDetails) -> String {
    static HIDDEN: LazyLock<Regex> = LazyLock::new(|| {
        pattern(r"[\p{Cc}\p{Cf}\p{Zl}\p{Zp}\p{Default_Ignorable_Code_Point}--\n]")
    });
    if let Some(readable) = &call.readable {
        return readable.clone();
    }
    let json = serde_json::from_str::<Value>(&call.arguments)
        .map_or_else(|_| call.arguments.clone(), |arguments| format!("{arguments:#}"));
    let escape = |found: &Captures<'_>| -> String {
        found[0].encode_utf16().map(|unit| format!("\\u{unit:04x}")).collect()
    };
    HIDDEN.replace_all(&json, escape).into_owned()
}
