//! Writes a sheet's cells as a Markdown table, without its empty rows and columns.

use std::collections::BTreeSet;

use crate::{MAX_TEXT_BYTES, ReadError};

/// A sparse table: only cells with text are kept.
#[derive(Default)]
pub struct Table {
    cells: Vec<Cell>,
}

struct Cell {
    row: usize,
    column: usize,
    text: String,
}

impl Table {
    pub fn set(&mut self, row: usize, column: usize, text: &str) {
        let text = text.trim();
        if !text.is_empty() {
            let text = text.replace('|', "\\|").replace('\n', "<br>").replace('\r', "");
            self.cells.push(Cell { row, column, text });
        }
    }

    pub fn markdown(mut self) -> Result<String, ReadError> {
        self.cells.sort_by_key(|cell| (cell.row, cell.column));
        let rows = || self.cells.chunk_by(|a, b| a.row == b.row);
        // Lone cells above the first fuller row are titles, unless one heads a later column. So are
        // pairs such as "Owner: Finance" above a wider table.
        let first_column = self.cells.iter().map(|cell| cell.column).min();
        let widest = rows().take(20).map(<[Cell]>::len).max().unwrap_or_default();
        let is_title = |row: &[Cell]| match row {
            [only] => Some(only.column) == first_column,
            [label, _] => {
                widest > 2 && label.text.ends_with([':', '：'])
                    || widest > 4 && row[1].column == label.column + 1
            }
            _ => false,
        };
        let titles = rows().position(|row| !is_title(row)).unwrap_or(0);
        let title =
            |row: &[Cell]| Vec::from_iter(row.iter().map(|cell| &*cell.text)).join(" ") + "\n\n";
        let mut out: String = rows().take(titles).map(title).collect();

        let columns: BTreeSet<_> = self.cells.iter().map(|cell| cell.column).collect();
        for (number, row) in rows().skip(titles).enumerate() {
            let mut rest = row.iter().peekable();
            for column in &columns {
                out.push_str("| ");
                while let Some(cell) = rest.next_if(|cell| cell.column == *column) {
                    out.extend([&cell.text, " "]);
                }
            }
            out.push_str("|\n");
            if number == 0 {
                out.extend([&"| --- ".repeat(columns.len()), "|\n"]);
            }
            if out.len() > MAX_TEXT_BYTES {
                return Err(ReadError::TooLarge);
            }
        }
        Ok(out)
    }
}
