"""Finds the table among a file's rows: its header, and the rows that are not data."""

import re
from collections import Counter
from dataclasses import dataclass

from cells import Column, folded, kind_of, show
from sheets import Cell, Row, UnclearError

TOTAL = re.compile(r"(?:(?:grand |sub-? ?)?totals?|sum|summe|gesamt|[合总小]计)\s*[:：]?", re.I)
# Such as "North Total", which is data unless its row has gaps.
SUBTOTAL = re.compile(r".+ (?:sub)?total|total .+|.+(?:汇总|[合小]计)", re.I)


@dataclass
class Table:
    columns: list[Column]
    size: int
    # What the reader of the result should know.
    notes: list[str]

    def column(self, name: str) -> Column:
        exact = [column for column in self.columns if column.name == name]
        near = [column for column in self.columns if loose(column.name) == loose(name)]
        if len(exact or near) != 1:
            names = ", ".join(repr(column.name) for column in self.columns)
            raise UnclearError(f"There is no column {name!r}. There are: {names}")
        return (exact or near)[0]


def loose(name: str) -> str:
    return re.sub(r"[\s_-]", "", folded(name))


def filled(cells: list[Cell]) -> list[Cell]:
    return [cell for cell in cells if cell != ""]


def find_header(rows: list[Row]) -> int:
    """The line of the first row that is about as wide as the data, or 0 if that row is data."""
    start = [(line, filled(cells)) for line, cells in rows[:100] if not is_comment(cells)]
    usual = Counter(len(cells) for _, cells in reversed(start)).most_common(1)[0][0] if start else 0
    wide = [(line, cells) for line, cells in start if len(cells) >= min(usual, usual // 2 + 2)]
    if not wide:
        return 0
    line, cells = wide[0]
    # The corner of a cross table is empty, which makes its header the narrower row.
    corner = dict(rows[:100]).get(line - 1, [])
    if corner[:1] == [""] and len(filled(corner)) == len(cells) - 1:
        return line - 1
    kinds = [[kind_of(cell) for cell in cells] for _, cells in wide[:2]]
    values = [show(cell) for cell in cells if kind_of(cell) != "text"]
    are_years = all(re.fullmatch(r"(19|20)\d\d", value) for value in values)
    return 0 if kinds[0] == kinds[-1] and not are_years else line


def is_comment(cells: list[Cell]) -> bool:
    return isinstance(cells[0], str) and cells[0].startswith("# ")


def tabulate(
    rows: list[Row], header_line: int | None, decimal: str | None, dates: str | None, totals: bool
) -> Table:
    rows = [(line, cells) for line, cells in rows if filled(cells)]
    if not rows:
        raise UnclearError("There are no rows. In a workbook, choose another --sheet.")
    notes = []
    if header_line is None:
        header_line = find_header(rows)
        if header_line == 0:
            notes.append("The first row looks like data; --header-row N names a header.")
        elif header_line != rows[0][0]:
            notes.append(f"The header is taken from line {header_line}; --header-row changes it.")
    header = next((cells for line, cells in rows if line == header_line), [])
    if header_line and not header:
        raise UnclearError(f"Line {header_line} is empty. Give --header-row the header's line.")
    data = data_rows([row for row in rows if row[0] > header_line], header, totals, notes)

    columns: list[Column] = []
    lines = [line for line, _ in data]
    for index in range(max([len(header), *(len(cells) for _, cells in data)])):
        name = " ".join(show(header[index]).split()) if index < len(header) else ""
        cells = [row[index] if index < len(row) else "" for _, row in data]
        if any(column.name == name for column in columns):
            name = f"{name} {index + 1}"
        if name or filled(cells):
            columns.append(Column(name or f"column {index + 1}", cells, lines, decimal, dates))
    return Table(columns, len(data), notes)


def data_rows(rows: list[Row], header: list[Cell], totals: bool, notes: list[str]) -> list[Row]:
    left_out: dict[str, list[int]] = {}
    data = []
    for line, cells in rows:
        values = filled(cells)
        label = show(values[0])
        has_gaps = len(values) < len(filled(header))
        if cells == header:
            left_out.setdefault("a repeated header", []).append(line)
        elif not totals and (TOTAL.fullmatch(label) or has_gaps and SUBTOTAL.fullmatch(label)):
            left_out.setdefault("a total (--keep-totals keeps it)", []).append(line)
        else:
            data.append((line, cells))
    while data and len(filled(header)) > 2 and is_remark(data[-1][1]):
        left_out.setdefault("a remark below the table", []).insert(0, data.pop()[0])
    for why, lines in left_out.items():
        some = ", ".join(map(str, lines[:5])) + (f" and {len(lines) - 5} more" * (len(lines) > 5))
        notes.append(f"Left out as {why}: line {some}.")
    return data


def is_remark(cells: list[Cell]) -> bool:
    values = filled(cells)
    return len(values) == 1 and kind_of(values[0]) == "text"


def refuse_shifted(table: Table, rows: list[Row]) -> None:
    """In a text file, a delimiter that is not in quotes moves the rest of its row to the right."""
    data = set(table.columns[0].lines if table.columns else [])
    start = min(data, default=0)
    above = [cells for line, cells in rows if line < start and filled(cells)]
    for line, cells in rows if above else []:
        if line in data and filled(cells[len(above[-1]) :]):
            raise UnclearError(
                f"Line {line} has more cells than the header. Check --delimiter and --header-row, "
                "or put quotes around the cell that holds the delimiter in a copy of the file."
            )
