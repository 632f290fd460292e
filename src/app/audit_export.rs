//! Exports the audit log, newest first. It streams a page at a time, so the log can be any length.
//! It also adds the entries that record a read of private data.

use std::io::Write;

use csv::{QuoteStyle, WriterBuilder};
use futures::{Stream, stream};
use jiff::{Timestamp, civil::Date, tz::TimeZone};

use crate::{
    domain::RunReader,
    store::{AuditAction, AuditFilter, AuditLine, Store, audit},
    text::printable_line,
};

const BATCH_LINES: u32 = 1_000;
const COLUMNS: [&str; 11] =
    ["id", "at", "person", "room", "run", "act", "actor", "tool", "arguments", "rule", "approval"];

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum AuditFormat {
    Text,
    /// One array.
    Json,
    Jsonl,
    Csv,
}

/// Adds an entry to the log, in a transaction of its own.
pub async fn record_read(store: &Store, read: AuditAction<'_>) -> anyhow::Result<()> {
    let mut tx = store.begin().await?;
    audit::audit_action(&mut tx, read).await?;
    tx.commit().await
}

/// The time range from the start of the first day to the end of the last.
pub fn day_range(
    first: Option<Date>,
    last: Option<Date>,
    zone: &TimeZone,
) -> (Option<Timestamp>, Option<Timestamp>) {
    let start = |day: Date| day.to_zoned_datetime(zone.clone()).ok().map(|it| it.timestamp());
    (first.and_then(start), last.and_then(|day| start(day.tomorrow().ok()?)))
}

/// Streams the matching audit lines, as chunks of one file in `format`.
pub fn pages(
    store: Store,
    reader: RunReader,
    filter: AuditFilter,
    format: AuditFormat,
) -> impl Stream<Item = anyhow::Result<Vec<u8>>> {
    stream::try_unfold(Some((store, reader, filter, true)), move |state| async move {
        let Some((store, reader, filter, is_first)) = state else { return Ok(None) };
        let lines = audit::audit_lines(&store, &reader, &filter, BATCH_LINES).await?;
        let before_id = lines.get(BATCH_LINES as usize - 1).map(|line| line.id);
        let bytes = write(&lines, format, is_first, before_id.is_none())?;
        let rest = AuditFilter { before_id, ..filter };
        Ok(Some((bytes, before_id.map(|_| (store, reader, rest, false)))))
    })
}

fn write(
    lines: &[AuditLine],
    format: AuditFormat,
    is_first: bool,
    is_last: bool,
) -> anyhow::Result<Vec<u8>> {
    let mut out = Vec::new();
    match format {
        AuditFormat::Csv => {
            // Without a byte order mark, Excel takes the file for another encoding.
            out.extend("\u{feff}".bytes().filter(|_| is_first));
            let mut table =
                WriterBuilder::new().quote_style(QuoteStyle::Always).from_writer(&mut out);
            if is_first {
                table.write_record(COLUMNS)?;
            }
            for line in lines {
                table.write_record(cells(line).map(escape_formulas))?;
            }
            table.flush()?;
        }
        AuditFormat::Json => {
            out.extend(is_first.then_some(b'['));
            for (nth, line) in lines.iter().enumerate() {
                out.extend((nth > 0 || !is_first).then_some(b','));
                serde_json::to_writer(&mut out, line)?;
            }
            out.extend(b"]\n".iter().filter(|_| is_last));
        }
        AuditFormat::Jsonl => {
            for line in lines {
                serde_json::to_writer(&mut out, line)?;
                out.push(b'\n');
            }
        }
        AuditFormat::Text => {
            for line in lines {
                let [_, _, person, _, run, act, actor, tool, arguments, rule, _] = cells(line);
                let by = if actor == person { String::new() } else { format!("by {actor}") };
                let rule = if rule.is_empty() { rule } else { format!("({rule})") };
                let rest = printable_line(&format!("{tool} {by} {rule} {arguments}"));
                let at = line.at.strftime("%F %TZ");
                writeln!(out, "{at}  {run:<12}  {person}  {act:<10} {rest}")?;
            }
        }
    }
    Ok(out)
}

fn cells(line: &AuditLine) -> [String; 11] {
    let maybe = |cell: &Option<String>| cell.clone().unwrap_or_default();
    [
        line.id.to_string(),
        line.at.to_string(),
        line.person.clone(),
        line.room.clone(),
        maybe(&line.run),
        line.act.clone(),
        line.actor.clone(),
        line.tool.clone(),
        if line.is_withheld { "(private)".into() } else { maybe(&line.arguments) },
        maybe(&line.rule),
        maybe(&line.approval),
    ]
}

/// Escapes what a spreadsheet would run as a formula, which it does even in quotes. One that splits
/// at semicolons starts a cell after each of them, so those pieces are escaped too.
fn escape_formulas(cell: String) -> String {
    let piece = |piece: &str| {
        let start = piece.trim_start_matches(|c: char| c.is_whitespace() || c == '"');
        let is_formula = start.starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']);
        format!("{}{piece}", if is_formula { "'" } else { "" })
    };
    cell.split_inclusive([';', '\t', '\n', '\r']).map(piece).collect()
}
