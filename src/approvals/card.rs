//! How an approval looks. What the card shows is exactly what would run.

use std::sync::LazyLock;

use regex::{Captures, Regex};
use rust_i18n::t;
use serde_json::Value;
use teamhand_protocol::{Button, ButtonStyle, Card, Content, Person, Row, Span};

use super::{Approval, Call, Choice, Closed, Question};
use crate::{store::Outgoing, text::pattern};

impl Approval {
    /// Every copy of its card, as it stands now.
    pub fn cards(&self) -> Vec<Outgoing> {
        let card = Content::Card(self.card());
        let copy = |to| Outgoing::new(to, card.clone()).in_slot(format!("approval/{}", self.id));
        self.copies.iter().cloned().map(copy).collect()
    }

    fn card(&self) -> Card {
        let (title, mut rows) = match &self.question {
            Question::Approve { call, beside, repeats, personal } => {
                let mut rows = self.call_rows(&t!("approval.asks"), call);
                rows.extend(personal.then(|| Row::text(t!("approval.personal"))));
                rows.extend(repeats.then(|| Row::text(t!("approval.repeats"))));
                rows.extend(beside.iter().map(|id| Row::text(t!("approval.beside", id = id))));
                (t!("approval.title", id = self.id), rows)
            }
            Question::Outcome { call } => {
                let mut rows = self.call_rows(&t!("outcome.asked"), call);
                rows.push(Row::text(t!("outcome.check")));
                (t!("outcome.title", id = self.id), rows)
            }
            Question::Continue { report } => {
                (t!("halt.title"), report.iter().map(Row::text).collect())
            }
            Question::Inquiry { inquiry, field } => {
                let mut rows = vec![Row::text(&inquiry.question)];
                rows.extend(field.and_then(|at| {
                    let label = &inquiry.fields.get(at)?.label;
                    Some(Row::text(t!(
                        "question.field",
                        number = at + 1,
                        count = inquiry.fields.len(),
                        label = label
                    )))
                }));
                rows.extend(self.closed.is_none().then(|| Row::text(t!("question.hint"))));
                (t!("question.title"), rows)
            }
            Question::SignIn { server } => {
                (t!("mcp.sign_in_title"), vec![Row::text(t!("mcp.sign_in", server = server))])
            }
            Question::Go => (t!("plan.go_title"), vec![Row::text(t!("plan.go_hint"))]),
        };
        let about_a_call = self.question.call().is_some();
        let mut buttons = Vec::new();
        match &self.closed {
            Some(Closed::Decided(decision)) => {
                // What was typed into a form stays off the card, which others may see.
                let picked = matches!(decision.choice, Choice::Pick(_));
                rows.extend(
                    decision
                        .words
                        .iter()
                        .filter(|_| picked)
                        .map(|option| Row::text(format!("→ {option}"))),
                );
                rows.push(people(
                    &t!(format!("chosen.{}", decision.choice.as_str())),
                    &decision.by,
                ));
            }
            Some(Closed::Withdrawn) if about_a_call => {
                rows.push(Row::text(t!("approval.withdrawn")))
            }
            Some(Closed::Withdrawn) => {}
            None => {
                if about_a_call {
                    rows.extend(self.decider_rows());
                }
                buttons.extend(
                    (1..)
                        .zip(self.question.choices())
                        .map(|(number, choice)| self.button(number, choice)),
                );
            }
        }
        Card { title: title.into(), rows, buttons }
    }

    fn call_rows(&self, verb: &str, call: &Call) -> Vec<Row> {
        let who = Span::Person(self.requester.clone());
        let what = Row::Text(vec![who, Span::Text(verb.into()), Span::Code(call.tool.clone())]);
        // They are on the card itself, so that its buttons cannot arrive without them.
        let arguments: Vec<_> = shown(call).chars().collect();
        let boxes =
            arguments.chunks(Card::ROW_LIMIT).map(|part| Row::Code(String::from_iter(part)));
        [what].into_iter().chain(boxes).collect()
    }

    fn decider_rows(&self) -> Vec<Row> {
        let named = self.deciders.people.iter().map(|id| {
            let known = self.named.iter().find(|person| person.id == *id).cloned();
            known.unwrap_or_else(|| Person { id: id.clone(), name: id.to_string() })
        });
        let label = match self.deciders.quorum {
            1 => t!("approval.deciders"),
            quorum => t!("approval.quorum", quorum = quorum),
        };
        let so_far = (!self.votes.is_empty()).then(|| people(&t!("approval.so_far"), &self.votes));
        [people(&label, &named.collect::<Vec<_>>())].into_iter().chain(so_far).collect()
    }

    fn button(&self, number: usize, choice: Choice) -> Button {
        let style = match choice {
            Choice::Approve | Choice::Continue | Choice::Go | Choice::Fill => ButtonStyle::Primary,
            Choice::Reject => ButtonStyle::Danger,
            Choice::RunAgain
            | Choice::WasDone
            | Choice::Skip
            | Choice::Cancel
            | Choice::Pick(_)
            | Choice::LeaveBlank
            | Choice::SignedIn => ButtonStyle::Plain,
        };
        let label = match (&self.question, choice) {
            (Question::Inquiry { inquiry, field }, Choice::Pick(option)) => {
                inquiry.options_for(*field).get(option).cloned()
            }
            _ => None,
        };
        let typed = match choice {
            Choice::Approve | Choice::Reject => format!("!{} {}", choice.as_str(), self.id),
            _ => format!("!choose {} {number}", self.id),
        };
        let label = label.unwrap_or_else(|| t!(format!("button.{}", choice.as_str())).into());
        Button { label, value: format!("decide:{}:{}", self.id, choice.name()), style, typed }
    }
}

fn people(label: &str, people: &[Person]) -> Row {
    let names =
        people.iter().flat_map(|person| [Span::Text(", ".into()), Span::Person(person.clone())]);
    Row::Text([Span::Text(label.into())].into_iter().chain(names.skip(1)).collect())
}

/// The arguments as indented JSON. Characters that are invisible or that reorder their neighbours
/// are spelled out, since they could make a harmful value look harmless.
fn shown(call: &Call) -> String {
    static HIDDEN: LazyLock<Regex> = LazyLock::new(|| {
        pattern(r"[\p{Cc}\p{Cf}\p{Zl}\p{Zp}\p{Default_Ignorable_Code_Point}--\n]")
    });
    let json = serde_json::from_str::<Value>(&call.arguments)
        .map_or_else(|_| call.arguments.clone(), |arguments| format!("{arguments:#}"));
    let spell = |found: &Captures<'_>| -> String {
        found[0].encode_utf16().map(|unit| format!("\\u{unit:04x}")).collect()
    };
    HIDDEN.replace_all(&json, spell).into_owned()
}
