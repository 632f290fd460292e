//! Lays out the calls of a request as the rows of its card. What does not fit is in a text file.

use itertools::Itertools;
use rust_i18n::t;
use teamhand_protocol::{Card, Row, Span};
use teamhand_text::one_line;

use super::{
    Approval, AskReason, Question, Request,
    entries::{Entry, EntryForm, ValueWriter},
};

const MAX_CHARS_FOR_ONE_CALL: usize = 3 * Card::MAX_ROW_CHARS;
const MAX_CHARS_FOR_BATCH: usize = 6 * Card::MAX_ROW_CHARS;
/// A row counts as this many characters more, since platforms also limit the number of rows.
const ROW_COST: usize = 60;
const MAX_HEADING_CHARS: usize = 100;

/// What a card says of its calls.
pub struct CallLayout {
    /// What holds for every call.
    shared: Vec<Entry>,
    /// The calls of a batch.
    calls: Vec<BatchRow>,
}

struct BatchRow {
    /// Its number, and what it does if the card's title does not say that.
    heading: String,
    entries: Vec<Entry>,
}

impl CallLayout {
    pub fn of(request: &Request) -> Self {
        if !request.is_batch() {
            return Self { shared: entries_of(request.first(), false), calls: Vec::new() };
        }
        let all = Vec::from_iter(request.approvals.iter().map(|it| entries_of(it, true)));
        let is_one_tool = request.calls().map(|it| &it.tool).all_equal();
        let is_shared = |entry: &&Entry| {
            let is_remark = entry.label.is_empty() && entry.form == EntryForm::Line;
            (is_one_tool || is_remark) && all.iter().all(|it| it.contains(entry))
        };
        let shared = Vec::from_iter(all[0].iter().filter(is_shared).cloned());
        let has_one_title = request.calls().map(|it| it.title()).all_equal();
        let rows = (1..).zip(request.calls().zip(all)).map(|(number, (call, mut entries))| {
            entries.retain(|entry| !shared.contains(entry));
            let heading = match call.summary.is_none() && has_one_title {
                true => format!("{number}."),
                false => format!("{number}. {}", call.summary()),
            };
            BatchRow { heading, entries }
        });
        let calls = rows.collect();
        Self { shared, calls }
    }

    /// Every value, at any length.
    pub fn all_rows(&self) -> Vec<Row> {
        self.rows_with(|_| true)
    }

    /// The rows for a chat, and whether they leave something to the file.
    pub fn chat_rows(&self) -> (Vec<Row>, bool) {
        let max = if self.calls.is_empty() { MAX_CHARS_FOR_ONE_CALL } else { MAX_CHARS_FOR_BATCH };
        let is_on_card = |entry: &Entry| entry.form != EntryForm::Attached;
        let whole = self.rows_with(is_on_card);
        if size(&whole) <= max {
            let mut entries =
                self.shared.iter().chain(self.calls.iter().flat_map(|it| &it.entries));
            return (whole, !entries.all(is_on_card));
        }
        // A value is whole or left out, since a part could mislead.
        let (mut rows, mut left) = (Vec::new(), MAX_CHARS_FOR_ONE_CALL);
        for own in self.shared.iter().filter(|it| is_on_card(it)).map(entry_rows) {
            if let Some(less) = left.checked_sub(size(&own)) {
                left = less;
                rows.extend(own);
            }
        }
        rows.extend(self.headings(MAX_HEADING_CHARS).map(Row::text));
        (rows, true)
    }

    /// One line for each call of a batch, which starts with its number.
    pub fn headings(&self, max_chars: usize) -> impl Iterator<Item = String> {
        self.calls.iter().map(move |BatchRow { heading, entries }| {
            let values = entries.iter().map(|it| {
                if it.form == EntryForm::Line {
                    entry_text(it)
                } else {
                    one_line(&it.text, max_chars)
                }
            });
            let separator = if heading.ends_with('.') || entries.is_empty() { " " } else { " · " };
            one_line(&format!("{heading}{separator}{}", values.format(" · ")), max_chars)
        })
    }

    /// Every value, as plain text.
    pub fn text(&self) -> String {
        let calls = self.calls.iter().map(|it| {
            [it.heading.clone()].into_iter().chain(it.entries.iter().map(entry_text)).join("\n")
        });
        let shared = self.shared.iter().map(entry_text).join("\n");
        [shared].into_iter().chain(calls).join("\n\n").trim_start_matches('\n').to_owned()
    }

    fn rows_with(&self, is_wanted: impl Fn(&Entry) -> bool) -> Vec<Row> {
        let (remarks, values): (Vec<_>, Vec<_>) =
            self.shared.iter().filter(|it| is_wanted(it)).partition(|it| it.label.is_empty());
        let mut rows = Vec::from_iter(remarks.into_iter().flat_map(entry_rows));
        for BatchRow { heading, entries } in &self.calls {
            rows.extend(batch_rows(heading, entries.iter().filter(|it| is_wanted(it))));
        }
        rows.extend(
            (!self.calls.is_empty() && !values.is_empty())
                .then(|| Row::text(t!("approval.for_each"))),
        );
        rows.extend(values.into_iter().flat_map(entry_rows));
        rows
    }
}

/// The warnings on a call, and then its arguments.
fn entries_of(approval: &Approval, is_in_batch: bool) -> Vec<Entry> {
    let Some(call) = approval.call() else { return Vec::new() };
    let mut remarks = Vec::from_iter(call.is_destructive.then(|| t!("approval.destructive")));
    remarks.extend((!call.about.is_empty()).then(|| call.about.as_str().into()));
    if let Question::Approve {
        ask_reason, other_request, repeats, server_changed, is_queued, ..
    } = &approval.question
    {
        remarks.extend(match ask_reason {
            AskReason::Policy { .. } => None,
            AskReason::OwnAccount => Some(t!("approval.personal")),
            AskReason::EditedBy(editor) => Some(t!("approval.edited", name = editor.name)),
        });
        remarks.extend(server_changed.then(|| t!("approval.server_changed")));
        remarks.extend(repeats.then(|| t!("approval.repeats")));
        remarks.extend(other_request.as_ref().map(|_| t!("approval.beside")));
        remarks.extend(is_queued.then(|| t!("approval.queued")));
    }
    let values = ValueWriter(call).entries(|name| is_in_batch && call.is_in_summary(name));
    remarks.into_iter().map(Entry::remark).chain(values).collect()
}

/// A call's short values on one line with its number, and the others below.
fn batch_rows<'e>(heading: &str, entries: impl Iterator<Item = &'e Entry>) -> Vec<Row> {
    let (mut line, mut below) = (vec![Span::Text(heading.into())], Vec::new());
    let mut length = heading.chars().count();
    for entry in entries {
        let own = entry_text(entry).chars().count() + 3;
        if entry.form == EntryForm::Line && length + own <= Card::MAX_ROW_CHARS {
            let is_first = line.len() == 1 && !heading.contains(' ');
            line.push(Span::Text(if is_first { " " } else { " · " }.into()));
            line.extend(spans(entry));
            length += own;
        } else {
            below.extend(entry_rows(entry));
        }
    }
    [vec![Row::Text(line)], below].concat()
}

fn spans(Entry { label, text, .. }: &Entry) -> Vec<Span> {
    match label.is_empty() {
        true => vec![Span::Text(text.clone())],
        false => vec![
            Span::Strong(label.clone()),
            Span::Text(t!("approval.labelled", label = "", value = text).into()),
        ],
    }
}

fn entry_rows(entry: &Entry) -> Vec<Row> {
    if entry_text(entry).chars().count() <= Card::MAX_ROW_CHARS && entry.form == EntryForm::Line {
        return vec![Row::Text(spans(entry))];
    }
    if entry.label.chars().count() > MAX_HEADING_CHARS {
        return split_code(&entry_text(entry));
    }
    let label =
        (!entry.label.is_empty()).then(|| Row::Text(vec![Span::Strong(entry.label.clone())]));
    label.into_iter().chain(split_code(&entry.text)).collect()
}

fn entry_text(Entry { label, text, form }: &Entry) -> String {
    match form {
        _ if label.is_empty() => text.clone(),
        EntryForm::Line => t!("approval.labelled", label = label, value = text).into(),
        EntryForm::Block | EntryForm::Attached => format!("{label}\n{text}"),
    }
}

fn size(rows: &[Row]) -> usize {
    rows.iter().map(|row| row.plain().chars().count() + ROW_COST).sum()
}

/// Splits text into code rows. None if it is too long for a card.
pub fn code_rows(text: &str) -> Option<Vec<Row>> {
    (text.chars().count() <= MAX_CHARS_FOR_ONE_CALL).then(|| split_code(text))
}

/// Splits at line ends where possible.
fn split_code(text: &str) -> Vec<Row> {
    let (mut rows, mut rest) = (Vec::new(), text);
    while let Some((max_end, _)) = rest.char_indices().nth(Card::MAX_ROW_CHARS) {
        let line_end = rest[..max_end].rfind('\n').filter(|at| *at > max_end / 4 * 3);
        let (row, after) = rest.split_at(line_end.map_or(max_end, |at| at + 1));
        rows.push(Row::Code(row.into()));
        rest = after;
    }
    rows.push(Row::Code(rest.into()));
    rows
}
