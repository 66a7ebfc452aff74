"""Supervised cut points of one column. The server counts; the driver never holds more than a bounded table."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from murena.compile.intervals import ClassCounts, case_expression
from murena.database import names
from murena.database.catalog import read_catalog
from murena.database.connection import Session
from murena.errors import DataError, InputError
from murena.learn import discretization
from murena.model.features import Comparison, Condition, Reading, Ref, Value
from murena.model.options import Options
from murena.model.schema import Column
from murena.model.scope import Scope
from murena.model.wording import Wording, column_name, counted, printable, table_name

MOST_VALUES = 30_000  # above, the server puts the values into bins, and cuts fall between those
MOST_CLASSES = 64
_BINS = 8192
_FOLDS = 5


@dataclass(frozen=True)
class Interval:
    condition: str
    """Its upper end in words, or for the last interval its lower end."""
    rows: int
    shares: dict[str, float]


@dataclass(frozen=True)
class Intervals:
    target: str
    column: str
    criterion: str
    cuts: list[float]
    """Ascending. A value equal to a cut belongs below it. Dates are days since 1970."""
    intervals: list[Interval]
    sql: str
    """A CASE expression for each row's interval, from 1."""

    def text(self) -> str:
        rows = counted(sum(each.rows for each in self.intervals), "row")
        table = [["", "rows", *map(printable, self.intervals[0].shares)]]
        for number, each in enumerate(self.intervals, 1):
            shares = [f"{share:.1%}" for share in each.shares.values()]
            table.append([f"{number}  {each.condition}", f"{each.rows:,}", *shares])
        first, *widths = (max(map(len, column)) for column in zip(*table, strict=True))
        lines = ["  ".join([name.ljust(first), *map(str.rjust, cells, widths)]) for name, *cells in table]
        if not self.cuts:
            return "\n".join([f"No cut of {self.column} separates the classes of {self.target} ({rows}).", "", *lines])
        title = f"{counted(len(self.intervals), 'interval')} of {self.column} for {self.target} ({rows})"
        return "\n".join([title, "", *lines, "", *map(printable, self.sql.split("\n"))])


def discretize(session: Session, target: str, column: str, criterion: str, where: str | None, seed: int) -> Intervals:
    options, criterion = Options(target, where, seed=seed), criterion.strip().lower()
    if criterion not in discretization.CRITERIA:
        raise InputError(f"--criterion is one of {', '.join(discretization.CRITERIA)}, not {criterion!r}.")
    catalog = read_catalog(session)
    query = ClassCounts(
        names.find_column(catalog, target), names.find_column(catalog, column), (where or "").strip(), MOST_CLASSES
    )
    _check(query.target, query.column)
    with session.attempt(f"Cannot count the rows of {table_name(query.column.table)}"):
        rows = _counts(session, query)
    classes = sorted({label for _, _, labels, _ in rows for label in labels})
    _check_classes(query.target, len(classes))
    places = {label: place for place, label in enumerate(classes)}
    counts = np.zeros((len(rows), len(classes)), np.int64)
    for counts_of_row, (_, _, labels, sizes) in zip(counts, rows, strict=True):
        for label, size in zip(labels, sizes, strict=True):
            counts_of_row[places[label]] += size
    # Dealing out the counts is the same as dealing out the rows, and needs neither a key nor the server's time.
    folds = np.random.default_rng(options.seed).multinomial(counts, [1 / _FOLDS] * _FOLDS).transpose(2, 0, 1)
    found = discretization.discretize([row[0] for row in rows], folds, criterion, high=[row[1] for row in rows])
    cuts, counts_between = _without_slivers(found, [low < high for low, high, _, _ in rows])
    intervals = [
        Interval(words, int(sizes.sum()), dict(zip(classes, (sizes / sizes.sum()).tolist(), strict=True)))
        for words, sizes in zip(_conditions(query, cuts), counts_between, strict=True)
    ]
    sql = case_expression(query.column, cuts)
    return Intervals(column_name(query.target), column_name(query.column), criterion, cuts, intervals, sql)


def _check(target: Column, column: Column) -> None:
    if column.table != target.table or column == target:
        raise InputError(
            f"--column must be another column of {table_name(target.table)}. To cut a related value, join it in a view."
        )
    if not (column.kind.is_number or column.kind.is_moment):
        raise InputError(f"{column_name(column)} has no order to cut. Choose a number or a date.")


def _check_classes(target: Column, classes: int) -> None:
    if classes > MOST_CLASSES:
        raise DataError(
            f"{column_name(target)} has more than {MOST_CLASSES} distinct values, so it does not hold classes. "
            "Choose another target, or group its values in a view."
        )


def _counts(session: Session, query: ClassCounts) -> list[tuple[Any, ...]]:
    """The glance only saves time: the result is the same whichever rows it meets."""
    values, classes = session.row(query.glance(2 * MOST_VALUES))
    _check_classes(query.target, classes)
    if values <= MOST_VALUES and len(rows := session.rows(query.by_value(MOST_VALUES + 1))) <= MOST_VALUES:
        return rows
    return session.rows(query.by_bin(sorted(set(session.value(query.edges(_BINS))))))


def _without_slivers(
    found: discretization.Discretization, is_bin: list[bool]
) -> tuple[list[float], list[discretization.Floats]]:
    """A bin across a step mixes both sides, and with enough rows looks like an interval. It joins the nearer side."""
    cuts, counts = list(found.cuts), list(found.counts)
    for place in range(len(cuts) - 1, 0, -1):
        if found.starts[place + 1] - found.starts[place] == 1 and is_bin[found.starts[place]] and place < len(cuts):
            below, own, above = (each / each.sum() for each in counts[place - 1 : place + 2])
            down, up = np.linalg.norm(own - below), np.linalg.norm(own - above)
            if max(down, up) < np.linalg.norm(above - below):
                cut = place - 1 if down < up else place
                del cuts[cut]
                counts[cut : cut + 2] = [counts[cut] + counts[cut + 1]]
    return cuts, counts


def _conditions(query: ClassCounts, cuts: list[float]) -> list[str]:
    words, value = Wording(Scope(query.target, ()), ()), Value(Reading.NUMBER, (Ref((), query.column),))
    ends = [Condition(value, Comparison.AT_MOST, cut) for cut in cuts]
    ends += [Condition(value, Comparison.ABOVE, cut) for cut in cuts[-1:]]
    return [words.condition(end, ()) for end in ends] or ["any value"]
