"""Features one row at a time, in plain Python, from the rules in docs/time.md and docs/features.md.

It shares no logic with the compiler. Times are whole microseconds: the first as-of time that sees something.
"""

import math
import operator
import statistics
from datetime import datetime, timedelta

from murena.model.features import Comparison, Ratio, Reading, Reduction, Value
from murena.model.schema import Kind, anchor_of
from tests.worlds import passes_filter

SECOND = 1_000_000
DAY = 86400 * SECOND
ALWAYS, NEVER = -math.inf, math.inf
AGELESS = -1e20  # of a row without its dated parent: any as-of time sees it, but a missing one does not
_TESTS = {
    Comparison.EQUAL: operator.eq,
    Comparison.OTHER: operator.ne,
    Comparison.AT_MOST: operator.le,
    Comparison.ABOVE: operator.gt,
}
_OF_VALUES = {
    Reduction.AVG: lambda values: sum(values) / len(values),
    Reduction.MIN: min,
    Reduction.MAX: max,
    Reduction.SPREAD: statistics.pstdev,
}


def as_datetime(moment):
    return moment if isinstance(moment, datetime) else datetime(moment.year, moment.month, moment.day)


def microseconds(moment):
    return (as_datetime(moment) - datetime(1970, 1, 1)) // timedelta(microseconds=1)


def number(cell, kind):
    if kind.is_moment:
        return microseconds(cell) / DAY
    return float(cell) if abs(cell) <= 1e60 else None


class Naive:
    """What one target row sees. A *chain* is a list of rows, one for each step along a path."""

    def __init__(self, world, scope, row):
        self.world, self.scope, self.row = world, scope, row
        as_of = row[scope.as_of.name] if scope.as_of else None
        self.now = microseconds(as_of) if as_of else -1e30

    def feature(self, feature):
        if isinstance(feature, Value):
            value, since = self.value(feature, (), [self.row])
            return value if since <= self.now else None
        if isinstance(feature, Ratio):
            top, bottom = self.feature(feature.numerator), self.feature(feature.denominator)
            return top / bottom if top is not None and bottom else None
        found = list(self.selected(feature))
        values = [value for value, _ in found if value is not None]
        ages = [round((self.now - since) / SECOND) / 86400 for _, since in found if since > AGELESS]
        match feature.reduction:
            case Reduction.EXISTS:
                return float(bool(found))
            case Reduction.COUNT:
                return len(found)
            case Reduction.DISTINCT:
                return len(set(values))
            case Reduction.SUM:
                return sum(values)
            case Reduction.LATEST:
                return max(((since, value) for value, since in found if value is not None), default=(0, None))[1]
            case Reduction.SINCE_LAST:
                return min(ages, default=None)
            case Reduction.SINCE_FIRST:
                return max(ages, default=None)
        return _OF_VALUES[feature.reduction](values) if values else None

    def selected(self, aggregate):
        """The value of each row of the graph, and since when it and all that selects it are known."""
        graph, chains = aggregate.graph, [[self.row]]
        for arc in graph.path:
            chains = [[*chain, row] for chain in chains for row in self.follow(chain[-1], arc)]
        for chain in chains:
            times = [self.row_known(arc, row) for arc, row in zip(graph.path, chain[1:], strict=True)]
            if max(times) > self.now:
                continue
            times, holds, value = times[len(anchor_of(graph.path)) :], True, None
            for condition in graph.conditions:
                tested, since = self.value(condition.value, graph.path, chain)
                if condition.comparison is Comparison.MISSING:
                    holds &= tested is None or since > self.now
                else:
                    holds &= tested is not None and _TESTS[condition.comparison](tested, condition.operand)
                    times.append(since)
            if aggregate.value:
                value, since = self.value(aggregate.value, graph.path, chain)
                times.append(since)
            start = ALWAYS if graph.window is None else self.now - graph.window * SECOND + 1
            if holds and start <= max(times) <= self.now:
                yield value, max(times)

    def value(self, value, path, chain):
        cells, times = zip(*(self.cell(ref, path, chain) for ref in value.refs), strict=True)
        return None if None in cells else self.read(value, cells), max(times)

    def read(self, value, cells):
        if value.is_category:
            return str(cells[0]).lower() if isinstance(cells[0], bool) else str(cells[0])
        numbers = [number(cell, ref.column.kind) for cell, ref in zip(cells, value.refs, strict=True)]
        match value.reading:
            case Reading.NUMBER | Reading.PRODUCT:
                return None if None in numbers else math.prod(numbers)
            case Reading.GAP:
                return (microseconds(cells[0]) - microseconds(cells[1])) / DAY
            case Reading.WEEKDAY:
                return cells[0].isoweekday()
        return getattr(as_datetime(cells[0]), value.reading)

    def cell(self, ref, path, chain):
        shared = max(length for length in range(len(path) + 1) if ref.path[:length] == path[:length])
        row, since, scope = chain[shared], ALWAYS, self.scope
        for arc in ref.path[shared:]:
            if not (rows := self.follow(row, arc)):
                return None, NEVER
            (row,) = rows
            since = max(since, self.row_known(arc, row))
        cell = row[ref.column.name]
        if ref.column == scope.target:
            moment = row[scope.as_of.name]
            since = max(since, microseconds(moment) + max(scope.label_delay * SECOND, 1) if moment else NEVER)
        elif (
            scope.as_of and ref.column.kind.is_moment and ref.column not in (scope.times if ref.path else [scope.as_of])
        ):
            since = max(since, self.known(cell, ref.column, strict=any(arc.down for arc in ref.path)))
        return cell, since

    def follow(self, row, arc):
        key = [row[column.name] for column in arc.start]
        rows = [] if None in key else self.world.rows[arc.table]
        rows = [each for each in rows if [each[column.name] for column in arc.end] == key]
        return list(filter(passes_filter, rows)) if arc.table in dict(self.scope.filters) else rows

    def row_known(self, arc, row):
        if time := next((column for column in self.scope.times if column.table == arc.table), None):
            return self.known(row[time.name], time, strict=arc.down)
        refs = [ref for ref in self.scope.borrowed_times if arc.down and ref.path[0].start[0].table == arc.table]
        return max((self.parent_known(row, ref) for ref in refs if ref.path[0].link != arc.link), default=ALWAYS)

    def parent_known(self, row, ref):
        for arc in ref.path:
            if any(row[column.name] is None for column in arc.start):
                return AGELESS
            if not (rows := self.follow(row, arc)):
                return NEVER
            (row,) = rows
        return self.known(row[ref.column.name], ref.column, strict=True)

    def known(self, moment, column, strict):
        if moment is None:
            return NEVER
        if column.kind is Kind.DATE and self.scope.as_of.kind is not Kind.DATE:
            return microseconds(moment) + DAY
        return microseconds(moment) + strict
