//! Reads XLSX: a heading and a table for each sheet, with numbers as their cells show them.

use std::{collections::HashSet, io::Cursor};

use calamine::{DataRef, ExcelDateTime, Reader, SheetType, SheetVisible, Style, Xlsx, XlsxError};
use ssfmt::{FormatOptions, NumberFormat};

use crate::{MAX_TEXT_BYTES, ReadError, table::Table};

/// The placeholder for a sheet without cells.
pub const EMPTY_SHEET: &str = "(no cells)\n";
/// Excel's dates end with the year 9999.
const LAST_DAY: f64 = 2_958_465.0;
const SECONDS_IN_A_DAY: f64 = 86_400.0;

pub fn read(bytes: &[u8]) -> Result<String, ReadError> {
    // A binary workbook, XLSB, also gets this far.
    let mut book = Xlsx::new(Cursor::new(bytes)).map_err(|_| ReadError::OtherKind)?;
    let mut out = String::new();
    for sheet in book.sheets_metadata().to_vec() {
        let table = match sheet.typ {
            SheetType::WorkSheet => cells(&mut book, &sheet.name),
            _ => Ok(Table::default()),
        };
        let table = table.map_err(|_| ReadError::Damaged)?.markdown()?;
        let hidden = if sheet.visible == SheetVisible::Visible { "" } else { " (hidden)" };
        let body = if table.is_empty() { EMPTY_SHEET } else { &table };
        out.extend(["## ", &sheet.name, hidden, "\n\n", body, "\n"]);
        if out.len() > MAX_TEXT_BYTES {
            return Err(ReadError::TooLarge);
        }
    }
    out.pop().ok_or(ReadError::OtherKind)?;
    Ok(out)
}

/// Reads a sheet cell by cell, since a grid would be as large as its farthest cell makes it.
fn cells(book: &mut Xlsx<Cursor<&[u8]>>, sheet: &str) -> Result<Table, XlsxError> {
    let (mut table, mut valueless) = (Table::default(), HashSet::new());
    let mut set = |(row, column): (u32, u32), text: &str| {
        table.set(row as usize, column as usize, text);
    };
    let mut reader = book.worksheet_cells_reader(sheet)?;
    let formats: Vec<_> = reader.styles().iter().map(number_format).collect();
    let options = FormatOptions::default();
    while let Some((cell, style)) = reader.next_cell_with_style_id()? {
        let number = |value| number(value, formats.get(style).and_then(Option::as_ref), &options);
        let text = match cell.get_value() {
            DataRef::Int(value) => number(*value as f64),
            DataRef::Float(value) => number(*value),
            DataRef::DateTime(value) => date_time(value),
            DataRef::SharedString(text) => (*text).to_owned(),
            DataRef::String(text) | DataRef::DateTimeIso(text) | DataRef::DurationIso(text) => {
                text.clone()
            }
            DataRef::Bool(value) => value.to_string().to_uppercase(),
            DataRef::Error(error) => error.to_string(),
            DataRef::Empty => {
                valueless.insert(cell.get_position());
                continue;
            }
        };
        set(cell.get_position(), &text);
    }
    drop(reader);
    // Shows the formula of a cell with no value, as in a workbook that a program wrote.
    if !valueless.is_empty() {
        let mut reader = book.worksheet_cells_reader(sheet)?;
        while let Some(cell) = reader.next_formula()? {
            if !cell.get_value().is_empty() && valueless.contains(&cell.get_position()) {
                set(cell.get_position(), &format!("={}", cell.get_value()));
            }
        }
    }
    Ok(table)
}

fn number_format(style: &Style) -> Option<NumberFormat> {
    let code = &style.number_format.as_ref()?.format_code;
    // Skips formats that scale to thousands (`0,`), since the library cuts instead of rounding.
    let is_scaled = code.match_indices(',').any(|(at, _)| {
        code[..at].ends_with(['0', '#']) && !code[at + 1..].starts_with(['0', '#', '?'])
    });
    let is_general = code.eq_ignore_ascii_case("general") || code == "@";
    NumberFormat::parse(code).ok().filter(|_| !is_general && !is_scaled)
}

fn number(value: f64, format: Option<&NumberFormat>, options: &FormatOptions) -> String {
    // Nudges fractions up, since Excel rounds 1.005 up though in binary it is a shade less.
    let nudged = if value.fract() == 0.0 { value } else { value * (1.0 + f64::EPSILON) };
    let shown = format.map(|format| format.format(nudged, options));
    // The library shows nothing for some formats, such as Chinese numerals.
    shown.filter(|shown| !shown.trim().is_empty()).unwrap_or_else(|| general(value))
}

/// Formats to Excel's 15 digits, so that 0.1 + 0.2 is 0.3 and a long order number stays whole.
fn general(value: f64) -> String {
    format!("{value:.14e}").parse().unwrap_or(value).to_string()
}

/// Formats a date, time or duration. Dates are year first, since 3/4/25 is ambiguous.
fn date_time(value: &ExcelDateTime) -> String {
    let days = value.as_f64();
    let seconds = (days.abs() * SECONDS_IN_A_DAY).round() as u64;
    let clock = |seconds: u64| match (seconds / 3600, seconds / 60 % 60, seconds % 60) {
        (hours, minutes, 0) => format!("{hours:02}:{minutes:02}"),
        (hours, minutes, seconds) => format!("{hours:02}:{minutes:02}:{seconds:02}"),
    };
    if value.is_duration() || days.abs() < 1.0 {
        return format!("{}{}", if days < 0.0 { "-" } else { "" }, clock(seconds));
    }
    if !(0.0..LAST_DAY + 1.0).contains(&days) {
        return general(days);
    }
    let (year, month, day, hours, minutes, seconds, milliseconds) = value.to_ymd_hms_milli();
    let time = u64::from(hours) * 3600 + u64::from(minutes) * 60 + u64::from(seconds);
    match (time + u64::from(milliseconds >= 500)).min(86_399) {
        0 => format!("{year:04}-{month:02}-{day:02}"),
        time => format!("{year:04}-{month:02}-{day:02} {}", clock(time)),
    }
}
