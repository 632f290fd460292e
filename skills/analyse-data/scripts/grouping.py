"""Filters, groups and aggregates a table into the labels and series of a chart."""

import operator
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from decimal import Decimal
from statistics import mean, median
from typing import Any

from cells import Column, date, folded, number, show
from layout import Table
from sheets import UnclearError

BLANK = "(blank)"
USUAL_TOP = 30
MOST_PERIODS = 400
MOST_SERIES = 12
STATISTICS: dict[str, Callable[[list[Decimal]], Decimal]] = {
    "sum": lambda values: sum(values, Decimal()),
    "mean": mean,
    "median": median,
    "min": min,
    "max": max,
}
MEASURES = [*STATISTICS, "distinct"]
PERIODS: dict[str, Callable[[datetime], str]] = {
    "day": lambda when: f"{when:%Y-%m-%d}",
    "week": lambda when: f"{when:%G-W%V}",
    "month": lambda when: f"{when:%Y-%m}",
    "quarter": lambda when: f"{when.year}-Q{(when.month + 2) // 3}",
    "year": lambda when: f"{when.year}",
}
COMPARISONS: dict[str, Callable[[Any, Any], bool]] = {
    "!=": operator.ne,
    ">=": operator.ge,
    "<=": operator.le,
    "=": operator.eq,
    ">": operator.gt,
    "<": operator.lt,
}

# Gives a figure for some rows, or None where there is nothing to measure.
Measure = Callable[[list[int]], Decimal | None]


@dataclass
class Question:
    by: str | None
    per: str | None
    split: str | None
    measures: list[tuple[str, str]]
    count: bool
    where: list[str]
    top: int | None
    sort: str | None
    skip_invalid: bool


@dataclass
class Selection:
    """The rows that are still in, and the checks on the cells that a question uses."""

    table: Table
    rows: list[int]
    skip_invalid: bool

    def require(self, column: Column, values: Sequence[object], kind: str) -> None:
        if invalid := column.invalid(values, self.rows):
            example = column.quote(column.cells[invalid[0]])
            found = f"Cells of {column.name!r} that are not a {kind}: {len(invalid)}, as {example}."
            if kind == "date" and column.kind == "number":
                found += " If they are a spreadsheet's day numbers, pass --dates serial."
            if not self.skip_invalid:
                raise UnclearError(f"{found} Pass --skip-invalid to treat them as empty.")
            self.table.notes.append(f"{found} They were treated as empty.")

    def narrow(self, condition: str) -> None:
        parts = re.fullmatch(rf"(.+?)\s*({'|'.join(COMPARISONS)}|~)=?\s*(.*)", condition.strip())
        if not parts:
            raise UnclearError(f"--where {condition!r} is not like Status=paid or Amount>100.")
        column, sign, text = self.table.column(parts[1]), parts[2], parts[3].strip("'\"")
        values: Sequence[object]
        wanted: object
        if sign == "~" or not text or column.kind not in ("number", "date"):
            values, wanted = [folded(show(cell)) for cell in column.cells], folded(text)
        elif column.kind == "number":
            values, wanted = column.numbers, number(text, "point")
        else:
            # A bare day or month stands for all of it.
            whole = re.fullmatch(r"\d{4}(-\d\d(-\d\d( \d\d:\d\d(:\d\d)?)?)?)?", text)
            wanted = text if whole and (len(text) == 4 or date(text, "ymd")) else None
            values = [when and when.isoformat(" ")[: len(text)] for when in column.dates]
        if wanted is None:
            raise UnclearError(f"In --where {condition!r}, write it like 1234.5 or 2025-01-31.")
        self.require(column, values, column.kind)
        holds = COMPARISONS.get(sign, operator.contains)
        self.rows = [
            row
            for row in self.rows
            if (sign == "!=" if values[row] is None else holds(values[row], wanted))
        ]

    def labels(self, name: str | None, per: str | None = None) -> dict[int, str]:
        if name is None:
            return dict.fromkeys(self.rows, "all")
        column = self.table.column(name)
        if per:
            dates = column.dates
            self.require(column, dates, "date")
            return {row: PERIODS[per](when) if (when := dates[row]) else BLANK for row in self.rows}
        labels = {row: " ".join(show(column.cells[row]).split()) or BLANK for row in self.rows}
        commonest: dict[str, str] = {}
        counts = Counter(labels.values()).most_common()
        spelling = {label: commonest.setdefault(folded(label), label) for label, _ in counts}
        if merged := [f"{odd!r} as {usual!r}" for odd, usual in spelling.items() if odd != usual]:
            self.table.notes.append(
                f"Counted {', '.join(merged[:3])}{', etc' * (len(merged) > 3)}."
            )
        return {row: spelling[label] for row, label in labels.items()}

    def measure(self, how: str, name: str) -> Measure:
        column = self.table.column(name)
        if how == "distinct":
            return lambda rows: Decimal(len({folded(show(column.cells[r])) for r in rows} - {""}))
        numbers = column.numbers
        self.require(column, numbers, "number")
        cells = [column.cells[row] for row in self.rows]
        if len(units := Column(name, cells, [], None, None).units) > 1:
            raise UnclearError(
                f"{name!r} mixes {units}. Choose one with --where '{name}~{units[0]}'."
            )
        if units:
            self.table.notes.append(f"{column.name!r} is in {units[0]}.")
        if empty := sum(numbers[row] is None for row in self.rows):
            self.table.notes.append(
                f"Rows with no {column.name!r}, left out of its {how}: {empty}."
            )

        def statistic(rows: list[int]) -> Decimal | None:
            values = [value for row in rows if (value := numbers[row]) is not None]
            return STATISTICS[how](values) if values or how == "sum" else None

        return statistic


def group(table: Table, question: Question) -> dict[str, object]:
    selection = Selection(table, list(range(table.size)), question.skip_invalid)
    for condition in question.where:
        selection.narrow(condition)
    if not selection.rows:
        raise UnclearError("No row matches. `profile` shows the values in each column.")
    if question.where:
        table.notes.append(f"{len(selection.rows)} of {table.size} rows match.")
    measures = {f"{how} of {name}": selection.measure(how, name) for how, name in question.measures}
    if question.count:
        measures["count"] = lambda rows: Decimal(len(rows))

    by = table.column(question.by) if question.by else None
    per = question.per or ("day" if by and by.kind == "date" else None)
    groups = gather(selection.labels(question.by, per))
    if by and per:
        add_empty_periods(groups, [when for row in selection.rows if (when := by.dates[row])], per)
    first = next(iter(measures.values()))
    sort = question.sort or ("label" if per else "largest")
    top = question.top or (MOST_PERIODS if per else USUAL_TOP)
    labels = ordered(groups, first, sort)[: max(top, 1)]
    if len(labels) < len(groups):
        table.notes.append(f"These are {len(labels)} of {len(groups)} groups; --top shows more.")

    splits = gather(selection.labels(question.split))
    parts = ordered(splits, first, "largest")[:MOST_SERIES]
    if len(parts) < len(splits):
        table.notes.append(f"These are the largest {len(parts)} of {len(splits)} --split values.")
    series = []
    for part in parts:
        members = set(splits[part])
        for title, measure in measures.items():
            values = [measure([row for row in groups[it] if row in members]) for it in labels]
            name = (
                title if not question.split else part if len(measures) == 1 else f"{part}: {title}"
            )
            series.append({"name": name, "values": [v if v is None else figure(v) for v in values]})
    return {"labels": labels, "series": series}


def gather(labels: dict[int, str]) -> dict[str, list[int]]:
    groups = defaultdict(list)
    for row, label in labels.items():
        groups[label].append(row)
    return groups


def add_empty_periods(groups: dict[str, list[int]], dates: list[datetime], per: str) -> None:
    """A line that skips the periods with no rows would hide them."""
    if dates:
        start, days = min(dates), (max(dates) - min(dates)).days
        periods = {PERIODS[per](start + timedelta(day)) for day in range(min(days, 40_000) + 1)}
        if len(periods) <= MOST_PERIODS:
            groups.update({period: [] for period in periods if period not in groups})


def ordered(groups: dict[str, list[int]], measure: Measure, sort: str) -> list[str]:
    def naturally(label: str) -> tuple[bool, Decimal, str]:
        value = number(label, "point")
        return value is None, value or Decimal(), label

    def by_size(label: str) -> tuple[bool, Decimal]:
        value = measure(groups[label])
        return value is None, (value or Decimal()) * (-1 if sort == "largest" else 1)

    labels = sorted(groups, key=naturally)
    return labels if sort == "label" else sorted(labels, key=by_size)


def figure(value: Decimal) -> int | float:
    """Four decimals, or four digits of a small number."""
    if value == value.to_integral_value():
        return int(value)
    return round(float(value), max(4, 3 - value.adjusted()))
