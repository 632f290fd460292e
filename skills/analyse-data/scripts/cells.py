"""Reads a column's cells as numbers or dates, and refuses to guess between two readings."""

import re
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from decimal import Decimal
from functools import cached_property
from typing import TypeVar

from sheets import Cell, UnclearError

T = TypeVar("T")

MISSING = {"", "-", "--", "\u2013", "\u2014", "n/a", "#n/a", "na", "nan", "null", "none"}
UNIT = re.compile(r"(?:US|HK|[ACR])?\$|[€£¥₹₩元%]|USD|EUR|GBP|CNY|RMB|JPY|CHF|INR|CAD|AUD")
NUMBER = {
    decimal: re.compile(
        rf"[-+]?(?:(?:\d+|[1-9]\d{{0,2}}(?:[{group} ']\d{{2,3}})*[{group} ']\d{{3}})"
        rf"(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:[eE][-+]?\d{{1,2}})?"
    )
    for decimal, group in (".,", ",.")
}
TIME = re.compile(
    r"(?:T|,? +)(\d{1,2}):(\d\d)(?::(\d\d)(?:[.,]\d+)?)? ?([AP]M)? ?(?:Z|UTC|[-+]\d\d:?\d\d)?$",
    re.IGNORECASE,
)
SERIAL_EPOCH = datetime(1899, 12, 30)
MONTH_NAMES = (
    "january february march april may june july august september october november december"
)
MONTHS = {
    name[:length]: str(number)
    for number, name in enumerate(MONTH_NAMES.split(), 1)
    for length in (3, 4, 9)
}


@dataclass
class Column:
    name: str
    cells: list[Cell]
    lines: list[int]
    decimal: str | None
    date_order: str | None

    @cached_property
    def texts(self) -> list[str]:
        return list(dict.fromkeys(cell for cell in self.cells if isinstance(cell, str)))

    @cached_property
    def numbers(self) -> list[Decimal | None]:
        ways = [self.decimal] if self.decimal else ["point", "comma"]
        read = self.settle("--decimal", ways, number)
        return [read.get(c) if isinstance(c, str) else only(Decimal, c) for c in self.cells]

    @cached_property
    def dates(self) -> list[datetime | None]:
        if self.date_order == "serial" and self.kind == "number":
            days = (n if n and 0 < n < 100_000 else None for n in self.numbers)
            return [None if n is None else SERIAL_EPOCH + timedelta(float(n)) for n in days]
        # Year first with two digits is rare enough to need asking for.
        ways = ["dmy", "mdy"] if self.date_order in (None, "serial") else [str(self.date_order)]
        read = self.settle("--dates", ways, date)
        return [read.get(c) if isinstance(c, str) else only(datetime, c) for c in self.cells]

    @cached_property
    def kind(self) -> str:
        """What most of its cells are: number, date, text or empty."""
        filled = [cell for cell in self.cells if not is_missing(cell)]
        kinds = [kind_of(cell) for cell in filled[:: len(filled) // 500 + 1]]
        return max(("text", "number", "date"), key=kinds.count) if kinds else "empty"

    @cached_property
    def units(self) -> list[str]:
        numeric = (text for text in self.texts if UNIT.search(text) and kind_of(text) == "number")
        return sorted({unit for text in numeric for unit in UNIT.findall(text)})

    def settle(
        self, option: str, ways: list[str], parse: Callable[[str, str], T | None]
    ) -> dict[str, T]:
        """The one way of reading that explains every cell that any way explains."""
        readings = [
            {text: value for text in self.texts if (value := parse(text, way)) is not None}
            for way in ways
        ]
        readable = {text for reading in readings for text in reading}
        whole = [reading for reading in readings if len(reading) == len(readable)]
        if whole and all(reading == whole[0] for reading in whole):
            return whole[0]
        first, second = readings
        if whole:
            cause = f"{self.quote(next(t for t in first if first[t] != second[t]))} is ambiguous"
        else:
            one = next(text for text in first if text not in second)
            other = next(text for text in second if text not in first)
            cause = f"{self.quote(one)} and {self.quote(other)} are written in different ways"
        choices = " or ".join(f"{option} {way}" for way in ways)
        raise UnclearError(f"In {self.name!r}, {cause}. Pass {choices}.")

    def quote(self, cell: Cell) -> str:
        return f"{show(cell)[:40]!r} on line {self.lines[self.cells.index(cell)]}"

    def invalid(self, values: Sequence[object], rows: Sequence[int]) -> list[int]:
        """The rows that hold something, but not a value of the wanted kind."""
        return [row for row in rows if values[row] is None and not is_missing(self.cells[row])]


def only(kind: type[T], cell: object) -> T | None:
    return cell if isinstance(cell, kind) else None


def is_missing(cell: Cell) -> bool:
    return isinstance(cell, str) and cell.lower() in MISSING


def folded(text: str) -> str:
    """The same for spellings that differ only in case, width, spacing or a last full stop."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split()).removesuffix(".")


def kind_of(cell: Cell) -> str:
    if not isinstance(cell, str):
        return "number" if isinstance(cell, Decimal) else "date"
    # Postcodes and account numbers keep their zeros.
    if re.fullmatch(r"0\d+", cell):
        return "text"
    if any(number(cell, way) is not None for way in ("point", "comma")):
        return "number"
    return "date" if date(cell, "dmy") or date(cell, "mdy") else "text"


def number(text: str, way: str) -> Decimal | None:
    text = unicodedata.normalize("NFKC", text).replace("\u2212", "-").replace("\u2019", "'")
    text = re.sub(r"^([-+(]) +| +(?=[-)]$)", r"\1", UNIT.sub("", text, count=1).strip())
    if negative := re.fullmatch(r"\((.+)\)|(.+)-", text):
        text = "-" + (negative[1] or negative[2])
    decimal, group = ".," if way == "point" else ",."
    if not NUMBER[decimal].fullmatch(text):
        return None
    return Decimal(re.sub(f"[{group} ']", "", text).replace(decimal, "."))


def date(text: str, order: str) -> datetime | None:
    """The date and time as written; a time zone is not applied."""
    hour = minute = second = 0
    text = " ".join(text.split())
    if time := TIME.search(text):
        text = text[: time.start()]
        hour, minute, second = int(time[1]), int(time[2]), int(time[3] or 0)
        if time[4]:
            hour = hour % 12 + (12 if time[4].upper() == "PM" else 0)
    text = re.sub(r"^(?:mon|tue|wed|thu|fri|sat|sun)\w*|(?<=\d)(?:st|nd|rd|th)\b", "", text.lower())
    parts = re.split(r"[-/., 年月]+", text.strip(" ,.日月"))
    if re.fullmatch(r"\d{4}[-/年](?:\d\d|\d月)月?", text) or re.fullmatch(r"(\d{4})\d{4}", text):
        parts = [text[:4], text[4:6], text[6:]] if text.isdigit() else [*parts, "1"]
    elif len(parts) == 2 and parts[0] in MONTHS and len(parts[1]) == 4:
        parts.insert(0, "1")
    if len(parts) != 3:
        return None
    if len(parts[0]) == 4 and parts[0].isdigit():
        order = "ymd"
    elif parts[0] in MONTHS:
        order = "mdy"
    elif parts[1] in MONTHS and order != "ymd":
        order = "dmy"
    day, month, year = (parts[order.index(letter)] for letter in "dmy")
    if len(year) == 2:
        year = ("19" if year >= "69" else "20") + year
    try:
        when = datetime(int(year), int(MONTHS.get(month, month)), int(day), hour, minute, second)
    except (ValueError, OverflowError):
        return None
    return when if when.year >= 1000 else None


def show(cell: Cell) -> str:
    if isinstance(cell, datetime):
        return cell.isoformat(" ").removesuffix(" 00:00:00")
    return cell if isinstance(cell, str) else f"{cell.normalize():f}"
