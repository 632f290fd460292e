//! Reads CSV, whichever separator it was saved with. Values stay as they are spelled.

use std::collections::HashMap;

use crate::{ReadError, table::Table};

/// The separators to try. The later wins a tie, since commas also occur in numbers and sentences.
const SEPARATORS: [u8; 4] = *b"|,;\t";
const ROWS_SAMPLED: usize = 100;

pub fn read(text: &str) -> Result<String, ReadError> {
    let (separator, text) = match text.split_once('\n') {
        // Excel names the separator in a first line such as `sep=;`.
        Some((first, rest)) if first.len() == 5 && first.starts_with("sep=") => {
            (first.as_bytes()[4], rest)
        }
        _ => (separator(text).ok_or(ReadError::OtherKind)?, text),
    };
    let mut table = Table::default();
    for (row, record) in records(text, separator).enumerate() {
        for (column, value) in record.map_err(|_| ReadError::Damaged)?.iter().enumerate() {
            table.set(row, column, value);
        }
    }
    table.markdown()
}

/// Guesses the separator that splits most rows alike.
/// None for a single row or column, which is plain text.
fn separator(text: &str) -> Option<u8> {
    let agreement = |separator| {
        let mut rows_of_width = HashMap::<usize, usize>::new();
        for record in records(text, separator).take(ROWS_SAMPLED).flatten() {
            *rows_of_width.entry(record.len()).or_default() += usize::from(record.len() > 1);
        }
        rows_of_width.into_values().max().unwrap_or(0)
    };
    let best = SEPARATORS.map(|it| (agreement(it), it)).into_iter().max_by_key(|(rows, _)| *rows);
    best.filter(|(rows, _)| *rows > 1).map(|(_, separator)| separator)
}

fn records(text: &str, separator: u8) -> csv::StringRecordsIntoIter<&[u8]> {
    let mut reader = csv::ReaderBuilder::new();
    reader.has_headers(false).flexible(true).delimiter(separator);
    reader.from_reader(text.as_bytes()).into_records()
}
