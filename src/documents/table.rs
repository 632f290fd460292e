//! Writes a sheet's cells as a Markdown table, without its empty rows and columns.

use std::collections::BTreeSet;

use super::{LONGEST_TEXT, Refusal};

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

    pub fn markdown(mut self) -> Result<String, Refusal> {
        self.cells.sort_by_key(|cell| (cell.row, cell.column));
        let rows = || self.cells.chunk_by(|a, b| a.row == b.row);
        // Lone cells above the first fuller row are titles, unless one heads a later column.
        let first_column = self.cells.iter().map(|cell| cell.column).min();
        let is_title = |row: &[Cell]| matches!(row, [only] if Some(only.column) == first_column);
        let titles = rows().position(|row| !is_title(row)).unwrap_or(0);
        let mut out: String = rows().take(titles).flat_map(|row| [&*row[0].text, "\n\n"]).collect();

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
            if out.len() > LONGEST_TEXT {
                return Err(Refusal::TooLarge);
            }
        }
        Ok(out)
    }
}
