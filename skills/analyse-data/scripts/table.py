"""Profiles, groups or exports a CSV, TSV or XLSX file, with the standard library alone."""

import argparse
import csv
import io
import json
import sys
import zipfile
from collections import Counter
from decimal import Decimal
from pathlib import Path
from statistics import median
from xml.etree.ElementTree import ParseError

from cells import Column, is_missing, show
from grouping import MEASURES, PERIODS, Question, figure, group
from layout import Table, refuse_shifted, tabulate
from sheets import Cell, UnclearError, Workbook, read_text

MOST_COLUMNS = 60


def parser() -> argparse.ArgumentParser:
    reading = argparse.ArgumentParser(add_help=False)
    reading.add_argument("file", type=Path)
    reading.add_argument("--sheet")
    reading.add_argument("--header-row", type=int, help="the header's line, or 0 for none")
    reading.add_argument("--delimiter", type=delimiter)
    reading.add_argument("--encoding", default="utf-8-sig")
    reading.add_argument("--decimal", choices=["point", "comma"])
    reading.add_argument("--dates", choices=["dmy", "mdy", "ymd", "serial"])
    reading.add_argument("--keep-totals", action="store_true", help="count total rows as data")

    top = argparse.ArgumentParser(description=__doc__)
    commands = top.add_subparsers(dest="command", required=True)
    commands.add_parser("profile", parents=[reading])
    commands.add_parser("export", parents=[reading]).add_argument("target", type=Path)
    grouping = commands.add_parser("group", parents=[reading])
    grouping.add_argument("--by", metavar="COLUMN")
    grouping.add_argument("--per", choices=PERIODS)
    grouping.add_argument("--split", metavar="COLUMN")
    for measure in MEASURES:
        grouping.add_argument(f"--{measure}", action="append", default=[], metavar="COLUMN")
    grouping.add_argument("--count", action="store_true")
    grouping.add_argument("--where", action="append", default=[], metavar="COLUMN=VALUE")
    grouping.add_argument("--top", type=int)
    grouping.add_argument("--sort", choices=["label", "largest", "smallest"])
    grouping.add_argument("--skip-invalid", action="store_true")
    return top


def delimiter(text: str) -> str:
    if text in ("tab", "\\t"):
        return "\t"
    if len(text) != 1:
        raise argparse.ArgumentTypeError("give one character, or the word tab")
    return text


def load(options: argparse.Namespace) -> Table:
    how = (options.header_row, options.decimal, options.dates, options.keep_totals)
    if not zipfile.is_zipfile(options.file):
        rows = read_text(options.file, options.encoding, options.delimiter)
        table = tabulate(rows, *how)
        refuse_shifted(table, rows)
        return table
    book = Workbook(options.file)
    sheet = options.sheet or next(iter(book.sheets), "")
    listed = f"This is sheet {sheet!r} of {list(book.sheets)}; --sheet chooses."
    try:
        table = tabulate(book.rows(sheet), *how)
    except UnclearError as error:
        raise UnclearError(f"{error} {listed}") from error
    if len(book.sheets) > 1:
        table.notes.insert(0, listed)
    return table


def typed(column: Column) -> list[Cell | None]:
    if column.kind == "number":
        return list(column.numbers)
    if column.kind == "date":
        return list(column.dates)
    return [show(cell) or None for cell in column.cells]


def describe(column: Column) -> str:
    try:
        values = typed(column)
    except UnclearError as error:
        return f"{column.kind}, unread. {error}"
    present = [value for value in values if value is not None]
    invalid = column.invalid(values, range(len(values)))
    facts = [column.kind, f"{len(set(present))} distinct"]
    if column.kind == "number" and (numbers := [n for n in present if isinstance(n, Decimal)]):
        total = sum(numbers, Decimal())
        figures = [min(numbers), median(numbers), total / len(numbers), max(numbers), total]
        names = ["min", "median", "mean", "max", "sum"]
        facts += [f"{name} {figure(value)}" for name, value in zip(names, figures, strict=True)]
        facts += [f"in {' and '.join(column.units)}"] if column.units else []
    elif column.kind == "date" and (dates := [date for date in column.dates if date]):
        facts.append(f"from {show(min(dates))} to {show(max(dates))}")
    elif present:
        common = Counter(show(value) for value in present).most_common(5)
        facts.append("commonest " + " ".join(f"{text[:40]!r}x{count}" for text, count in common))
    if empty := len(values) - len(present) - len(invalid):
        facts.append(f"{empty} empty")
    if invalid:
        example = column.quote(column.cells[invalid[0]])
        facts.append(f"{len(invalid)} not a {column.kind}, such as {example}")
    return ", ".join(facts)


def profile(table: Table) -> None:
    print(f"{table.size} rows, {len(table.columns)} columns")
    shown = table.columns[:MOST_COLUMNS]
    for column in shown:
        print(f"- {column.name}: {describe(column)}")
    if rest := table.columns[MOST_COLUMNS:]:
        print("Further columns:", ", ".join(column.name for column in rest))
    rows = zip(*(column.cells for column in table.columns), strict=True)
    if repeats := table.size - len(set(rows)):
        table.notes.append(f"Rows that repeat an earlier one, and are counted: {repeats}.")
    for row in range(min(3, table.size)):
        cells = [show(column.cells[row])[:40] for column in shown]
        print(f"Row {row + 1}:", json.dumps(cells, ensure_ascii=False))


def export(table: Table, target: Path) -> None:
    columns = [
        [
            show(value) if value is not None else "" if is_missing(cell) else show(cell)
            for value, cell in zip(typed(column), column.cells, strict=True)
        ]
        for column in table.columns
    ]
    with target.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(column.name for column in table.columns)
        writer.writerows(zip(*columns, strict=True))
    print(f"Wrote {table.size} rows to {target}")
    for column in (column for column in table.columns if column.kind == "number" and column.units):
        table.notes.append(f"{' and '.join(column.units)} was dropped from {column.name!r}.")


def question(options: argparse.Namespace) -> Question:
    measures = [(measure, name) for measure in MEASURES for name in getattr(options, measure)]
    return Question(
        by=options.by,
        per=options.per,
        split=options.split,
        measures=measures,
        count=options.count or not measures,
        where=options.where,
        top=options.top,
        sort=options.sort,
        skip_invalid=options.skip_invalid,
    )


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    options = parser().parse_args()
    notes: list[str] = []
    try:
        table = load(options)
        notes = table.notes
        if options.command == "profile":
            profile(table)
        elif options.command == "export":
            export(table, options.target)
        else:
            print(json.dumps(group(table, question(options)), ensure_ascii=False))
    except (UnclearError, OSError) as error:
        sys.exit(str(error))
    except (zipfile.BadZipFile, ParseError, csv.Error) as error:
        sys.exit(f"The file is damaged ({error}). Ask for it again.")
    finally:
        for note in notes:
            print("Note:", note)


if __name__ == "__main__":
    main()
