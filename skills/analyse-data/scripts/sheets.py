"""Reads the rows of a CSV, TSV or XLSX file."""

import csv
import io
import posixpath
import re
import zipfile
from collections import Counter
from collections.abc import Iterator
from datetime import datetime, timedelta
from decimal import Decimal
from itertools import islice
from pathlib import Path
from xml.etree import ElementTree

# Only a workbook says which cells are numbers and dates. Elsewhere every cell is text.
Cell = str | Decimal | datetime
# A row with its line or row number.
Row = tuple[int, list[Cell]]

DELIMITERS = "\t;,|"
DATE_FORMATS = {*range(14, 18), 22, *range(27, 32), 36, *range(50, 55), 57, 58}


class UnclearError(Exception):
    """The file or the request cannot be read one way only. The text names the remedy."""


def read_text(path: Path, encoding: str, delimiter: str | None) -> list[Row]:
    try:
        text = path.read_text(encoding)
    except (UnicodeError, LookupError):
        text = "\0"
    if "\0" in text:
        raise UnclearError(
            f"The file is not {encoding.removesuffix('-sig')} text, or holds NUL bytes. "
            "Pass --encoding, such as gb18030, cp1252 or utf-16. "
            "An .xls or password-protected workbook must first be saved as .xlsx or CSV."
        )
    if hint := re.match(r"sep=(.)[ \t]*\n", text):
        text, delimiter = "\n" + text[hint.end() :], delimiter or hint[1]
    csv.field_size_limit(len(text) + 1)
    delimiter = delimiter or max(DELIMITERS, key=lambda candidate: regularity(text, candidate))
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    rows: list[Row] = []
    line = 1
    for cells in reader:
        # A quote that never closes would swallow the rest of the file without a word.
        if reader.line_num > line and cells[-1].endswith("\n") and text.endswith(cells[-1][-80:]):
            raise UnclearError(f"A quote on line {line} never closes. Mend a copy of the file.")
        rows.append((line, [cell.strip() for cell in cells]))
        line = reader.line_num + 1
    return rows


def regularity(text: str, delimiter: str) -> int:
    """How many of the first rows split into the same number of cells."""
    rows = islice(csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True), 200)
    return max(Counter(len(row) for row in rows if len(row) > 1).values(), default=0)


class Workbook:
    def __init__(self, path: Path) -> None:
        self.archive = zipfile.ZipFile(path)
        if "xl/workbook.xml" not in self.archive.namelist():
            raise UnclearError("This is not an .xlsx workbook. Ask for it as .xlsx or CSV.")
        links = self.elements("xl/_rels/workbook.xml.rels", "Relationship")
        targets = {link.get("Id"): link.get("Target", "") for link in links}
        self.sheets: dict[str, str] = {}
        # The first sheet is the default, so hidden ones go last.
        sheets = [dict(sheet.attrib) for sheet in self.elements("xl/workbook.xml", "sheet")]
        for sheet in sorted(sheets, key=lambda sheet: sheet.get("state", "visible") != "visible"):
            link = next(value for key, value in sheet.items() if key.endswith("}id"))
            part = posixpath.normpath(posixpath.join("/xl", targets[link]))
            self.sheets[sheet["name"]] = part.lstrip("/")
        settings = self.elements("xl/workbook.xml", "workbookPr")
        is_1904 = any(setting.get("date1904") in ("1", "true") for setting in settings)
        self.epoch = datetime(1904, 1, 1) if is_1904 else datetime(1899, 12, 30)
        self.strings = [string(item) for item in self.elements("xl/sharedStrings.xml", "si")]
        self.date_styles = self.find_date_styles()

    def elements(self, part: str, tag: str) -> Iterator[ElementTree.Element]:
        """Each is emptied once the next is asked for, so that a large sheet fits in memory."""
        if part in self.archive.namelist():
            for _, element in ElementTree.iterparse(self.archive.open(part)):
                if element.tag.rpartition("}")[2] == tag:
                    yield element
                    element.clear()

    def find_date_styles(self) -> set[str]:
        dates = {str(number) for number in DATE_FORMATS}
        for custom in self.elements("xl/styles.xml", "numFmt"):
            code = re.sub(r'"[^"]*"|\[[^]]*]|[\\_*].', "", custom.get("formatCode", "")).lower()
            if re.search("[yd]|mmm", code):
                dates.add(custom.get("numFmtId", ""))
        return {
            str(index)
            for styles in self.elements("xl/styles.xml", "cellXfs")
            for index, style in enumerate(styles)
            if style.get("numFmtId") in dates
        }

    def rows(self, sheet: str) -> list[Row]:
        if sheet not in self.sheets:
            raise UnclearError(f"There is no sheet {sheet!r}. There are: {', '.join(self.sheets)}")
        rows: dict[int, list[Cell]] = {}
        number = 0
        for row in self.elements(self.sheets[sheet], "row"):
            number = int(row.get("r", number + 1))
            cells = rows[number] = []
            for cell in row.iterfind("{*}c"):
                value = self.value(cell)
                if "r" not in cell.attrib:
                    cells.append(value)
                elif value != "":
                    cells.extend([""] * (position(cell.attrib["r"])[1] - len(cells)) + [value])
        # A label merged down a column belongs to each row. A number would be counted again.
        for merged in self.elements(self.sheets[sheet], "mergeCell"):
            corners = [position(corner) for corner in merged.get("ref", "A1").split(":")]
            (top, column), (bottom, _) = corners[0], corners[-1]
            for label in rows.get(top, [])[column : column + 1]:
                below = (rows.get(number, []) for number in range(top + 1, bottom + 1))
                for cells in filter(None, () if isinstance(label, Decimal) else below):
                    cells.extend([""] * (column + 1 - len(cells)))
                    cells[column] = label
        return list(rows.items())

    def value(self, cell: ElementTree.Element) -> Cell:
        kind, text = cell.get("t", "n"), cell.findtext("{*}v", "")
        if (inline := cell.find("{*}is")) is not None:
            return string(inline)
        if not text:
            return "#UNCALCULATED" if kind == "n" and cell.find("{*}f") is not None else ""
        if kind == "s":
            return self.strings[int(text)]
        if kind == "b":
            return "TRUE" if text == "1" else "FALSE"
        if kind != "n":
            return text.strip()
        if cell.get("s", "0") in self.date_styles and 0 <= float(text) < 2_900_000:
            return self.epoch + timedelta(seconds=round(float(text) * 86_400))
        # A spreadsheet shows 15 digits; the rest is the noise of binary fractions.
        return Decimal(text if text.isdigit() else f"{float(text):.15g}")


def string(item: ElementTree.Element) -> str:
    """The text of all its runs, without the phonetic guides."""
    parts = [*item.iterfind("{*}t"), *item.iterfind("{*}r/{*}t")]
    return "".join(part.text or "" for part in parts).replace("_x000D_", "").strip()


def position(reference: str) -> tuple[int, int]:
    """The row's number and the column's index, from a reference such as AB12."""
    letters, column = reference.rstrip("0123456789"), 0
    for letter in letters:
        column = column * 26 + ord(letter) - ord("A") + 1
    return int(reference[len(letters) :]), column - 1
