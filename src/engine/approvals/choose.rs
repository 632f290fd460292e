//! Lets an approver choose some calls of a batch: in a form, or by typing their numbers.

use std::{collections::BTreeSet, str::FromStr};

use itertools::Itertools;
use rust_i18n::t;
use teamhand_protocol::{Card, Content, Field, Form, Row};

use super::{Approval, Request, edit, layout::CallLayout};
use crate::domain::{ButtonValue, Inquiry};

/// Stands for the number of an argument, where a person's next message is to be a [`Selection`].
pub const AWAITS_NUMBERS: usize = 0;
const MAX_OPTION_CHARS: usize = 75;
/// More than any batch has.
const MAX_NUMBER: usize = 1_000;

/// The numbers of some calls of a batch, from 1.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Selection(BTreeSet<usize>);

impl Selection {
    /// The calls' positions in the batch, or why the numbers do not fit it.
    pub(super) fn positions_in(&self, batch: &Request) -> Result<Vec<usize>, String> {
        let size = batch.approvals.len();
        match (self.0.first(), self.0.last()) {
            (Some(1..), Some(last)) if *last <= size => {
                Ok(self.0.iter().map(|number| number - 1).collect())
            }
            (None, _) => Err(t!("choose.none").into()),
            _ => Err(t!("choose.out_of_range", count = size).into()),
        }
    }

    /// Reads a submitted form, whose options start with their numbers.
    pub fn from_form(values: &[String]) -> Self {
        let options = values.iter().flat_map(|value| value.lines());
        Self(options.filter_map(|option| option.split('.').next()?.parse().ok()).collect())
    }
}

impl FromStr for Selection {
    type Err = ();

    /// Reads numbers and ranges, such as `1-5, 8`.
    fn from_str(text: &str) -> Result<Self, ()> {
        let text = text
            .replace(['–', '—', '~', '～', '－', '到'], "-")
            .split('-')
            .map(str::trim)
            .join("-");
        let parts = text
            .trim_end_matches(['.', '。'])
            .split(|c: char| c.is_whitespace() || ",，、;；".contains(c));
        let mut numbers = BTreeSet::new();
        for part in parts.filter(|part| !part.is_empty()) {
            let (first, last) = part.split_once('-').unwrap_or((part, part));
            let (first, last): (usize, usize) =
                (first.parse().map_err(drop)?, last.parse().map_err(drop)?);
            if first > last || last > MAX_NUMBER {
                return Err(());
            }
            numbers.extend(first..=last);
        }
        if numbers.is_empty() { Err(()) } else { Ok(Self(numbers)) }
    }
}

/// Writes ascending numbers as in `1–5, 8`.
pub(super) fn number_ranges(numbers: &[usize]) -> String {
    let mut ranges = numbers.chunk_by(|a, b| a + 1 == *b).map(|range| match range {
        [first, _, .., last] => format!("{first}–{last}"),
        few => few.iter().join(", "),
    });
    ranges.join(", ")
}

/// The form with the calls that are still open.
pub(super) fn form(request: &Request) -> Form {
    let layout = CallLayout::of(request);
    let options = layout
        .headings(MAX_OPTION_CHARS - 1)
        .zip(&request.approvals)
        .filter(|(_, it)| it.is_open());
    let options = Vec::from_iter(options.map(|(option, _)| option));
    let is_one_field = options.len() <= Inquiry::MAX_OPTIONS;
    let fields = (1..).zip(options.chunks(Inquiry::MAX_OPTIONS)).map(|(page, options)| Field {
        label: if is_one_field {
            t!("choose.field")
        } else {
            t!("choose.paged_field", page = page)
        }
        .into(),
        options: options.to_vec(),
        required: is_one_field,
        is_multiple: true,
        ..Field::default()
    });
    Form {
        id: ButtonValue::Choose { request: request.id.clone() }.to_string(),
        title: t!("button.choose").into(),
        submit: t!("button.approve").into(),
        cancel: t!("button.cancel").into(),
        fields: fields.collect(),
    }
}

/// Asks for the numbers, where there are no forms. `open` is one of the batch's approvals.
pub(super) fn prompt(request: &Request, open: &Approval) -> Content {
    let rows = vec![Row::text(t!("choose.type_them"))];
    Content::Card(Card {
        title: request.summary(),
        rows,
        buttons: vec![edit::cancel_button(&open.id)],
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_are_read_as_people_type_them_or_not_at_all() {
        for (typed, wanted) in [
            ("2", Some("2")),
            ("1-3, 8 9.", Some("1–3, 8, 9")),
            ("1 – 3，5、7", Some("1–3, 5, 7")),
            ("all but 3", None),
            ("-3", None),
            ("3-1", None),
            ("1-99999999999", None),
            ("", None),
        ] {
            let read = typed.parse::<Selection>().map(|it| number_ranges(&Vec::from_iter(it.0)));
            assert_eq!(read.ok().as_deref(), wanted, "{typed}");
        }
    }
}
