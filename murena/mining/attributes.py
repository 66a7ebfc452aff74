"""The values on offer along each path, and what is typical of them in the rows that the target rows can see."""

import itertools
from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from murena.compile import probes
from murena.database.connection import Session
from murena.learn.design import MAX_CATEGORIES, edges_between, fractions
from murena.mining.population import Population
from murena.mining.roles import Role
from murena.mining.survey import Survey
from murena.model.features import Reading, Ref, Value
from murena.model.schema import Column, Kind, Path, anchor_of
from murena.model.scope import DAY

_POINTS = 33
_ROWS = 2500
_OWN_ROWS = 5000
_YEAR, _SPARSE = 365, 20  # days; the second between as-of days, on average
_MOST_VALUES = 300  # in one query
_WINDOWS = [DAY * days for days in (1 / 24, 1 / 4, 1, 3, 7, 14, 30, 60, 90, 180, 365, 730, 1095, 1825, 3650)]


@dataclass(frozen=True)
class Typical:
    present: float
    """The share of the rows that have a value."""
    points: tuple[float, ...] = ()
    categories: tuple[str, ...] = ()
    """The commonest first."""
    shares: tuple[float, ...] = ()

    @property
    def varies(self) -> bool:
        return len(set(self.points)) > 1 or (bool(self.categories) and self.shares[0] < 1)

    @cached_property
    def cuts(self) -> list[float]:
        return list(edges_between(np.array(self.points)))

    def cut_at(self, share: float) -> float:
        """The cut that has about this share of the values below it."""
        point = self.points[round(share * (len(self.points) - 1))]
        return next((cut for cut in self.cuts if cut >= point), self.cuts[-1])


@dataclass
class Reach:
    """One to-many path."""

    path: Path
    measures: list[Value]
    """Numbers of the rows at its end."""
    lookups: list[Value]
    """Numbers looked up from those rows."""
    traits: list[Value]
    """All that a condition may test, nearest first."""
    countable: list[Value]
    """What has distinct values worth counting."""
    windows: list[float] = field(default_factory=list)
    recent: int = 0
    """The shortest window in which most target rows have something."""


class Attributes:
    """Profiles each column once, on the first path that reaches it."""

    def __init__(self, session: Session, survey: Survey, population: Population) -> None:
        self._session, self._survey, self._population = session, survey, population
        self._typical: dict[tuple[Reading, tuple[Column, ...]], Typical] = {}
        self._reaches: dict[Path, Reach] = {}

    def typical(self, value: Value) -> Typical:
        return self._typical[_identity(value)]

    def own(self) -> list[Value]:
        """The values of the target row and of the rows looked up from it."""
        found = [value for path in self._survey.walk.lookups(()) for value in self._values_at(path)]
        if as_of := self._survey.scope.as_of:
            dates = [value.refs[0] for value in found if value.is_date and value.refs[0].path]
            found += [Value(Reading.GAP, (Ref((), as_of), date)) for date in dates]
        self._profile((), [value for value in found if value.is_category])
        return [value for value in found if not value.is_category or self._is_useful_category(value)]

    def reach(self, path: Path) -> Reach:
        if path not in self._reaches:
            walk = self._survey.walk
            stops = [path[:length] for length in range(len(path), len(anchor_of(path)), -1) if path[length - 1].to_many]
            ends = sorted(
                dict.fromkeys(end for stop in stops for end in walk.lookups(stop)), key=lambda end: end != path
            )
            values = [value for end in ends for value in self._values_at(end)]
            reach = self._reaches[path] = Reach(path, [], [], [], [])
            if walk.table_at(path) == walk.home:  # siblings are like the target rows, which are cheaper to look at
                self._profile((), [value for end in walk.lookups(()) for value in self._values_at(end)])
            self._profile(path, values, reach)
            for value in values:
                self._file(reach, value)
            pointers = [link.child for link in self._survey.roles.links if link.child[0].table == path[-1].table]
            for (column,) in (columns for columns in pointers if len(columns) == 1 and columns != path[-1].end):
                if column not in self._survey.roles.barred and not column.kind.is_moment:
                    reach.countable.append(Value(Reading.CATEGORY, (Ref(path, column),)))
        return self._reaches[path]

    def _file(self, reach: Reach, value: Value) -> None:
        typical, place, path = self.typical(value), value.refs[0].path, reach.path
        if value.is_category:
            if place[: len(path)] == path and typical.present and value.refs[0].column.kind is not Kind.BOOLEAN:
                reach.countable.append(value)
            if self._is_useful_category(value):
                reach.traits.append(value)
            return
        if not typical.varies and not (typical.present and place == path and typical.present < 1):
            return
        is_calendar = value.reading not in (Reading.NUMBER, Reading.GAP)
        if value.is_date and self._survey.scope.as_of:  # windows and ages do better than fixed dates
            return
        if typical.varies:
            reach.traits.append(value)
        if not is_calendar and place[: len(path)] == path:
            (reach.measures if place == path else reach.lookups).append(value)

    def _is_useful_category(self, value: Value) -> bool:
        """A text key counts as a category only if it is a short list of codes."""
        typical, column = self.typical(value), value.refs[0].column
        is_pointer = any(column in link.child for link in self._survey.roles.links)
        is_forced = column in self._survey.roles.overrides
        return typical.varies and (is_forced or not is_pointer or sum(typical.shares) > 0.8 * typical.present)

    def _values_at(self, path: Path) -> list[Value]:
        scope, table = self._survey.scope, self._survey.walk.table_at(path)
        roles = self._survey.roles.of(table)
        if path and table == scope.table and scope.label_delay is not None:
            roles = {scope.target: Role.CATEGORY if self._survey.training.is_class else Role.NUMBER, **roles}
        joined = path[-1].end if path else ()  # equal to columns that are on offer already
        found, dates = [], []
        for column, role in roles.items():
            refs = (Ref(path, column),)
            if column in joined:
                continue
            found.append(Value(Reading.CATEGORY if role is Role.CATEGORY else Reading.NUMBER, refs))
            if role is Role.MOMENT:
                dates.append(refs[0])
                if not path or path[-1].to_many:
                    found += [Value(part, refs) for part in self._calendar_parts(column)]
        return found + [Value(Reading.GAP, (later, earlier)) for earlier, later in itertools.combinations(dates[:5], 2)]

    def _calendar_parts(self, column: Column) -> list[Reading]:
        """A part that the as-of times do not go through again and again would only name some of them."""
        parts = [Reading.MONTH, Reading.WEEKDAY] + [Reading.HOUR] * (column.kind is Kind.TIMESTAMP)
        if as_of := self._survey.scope.as_of:
            days, span = self._as_of_days
            if span < _YEAR:
                parts.remove(Reading.MONTH)
            if column == as_of and span > _SPARSE * days:
                parts.remove(Reading.WEEKDAY)
        return parts

    @cached_property
    def _as_of_days(self) -> tuple[float, ...]:
        assert self._survey.scope.as_of
        return self._session.row(probes.calendar(self._survey.scope.as_of, self._population.sample(_OWN_ROWS)))

    def _profile(self, path: Path, values: list[Value], reach: Reach | None = None) -> None:
        scope, walk = self._survey.scope, self._survey.walk
        wanted = list(
            {_identity(value): value for value in reversed(values) if _identity(value) not in self._typical}.values()
        )
        if not wanted and not scope.is_dated(path):
            return
        most = _ROWS if path else _OWN_ROWS
        rows = self._population.sample(int(np.clip(1.5 * most / max(walk.fan_out(path), 0.1), 12, _OWN_ROWS)))
        keys = self._survey.catalog.tables[walk.table_at(path)].keys
        identity = [column for column in (keys[0] if keys else ()) if column not in self._survey.roles.barred]
        for start in range(0, max(len(wanted), 1), _MOST_VALUES):
            batch = wanted[start : start + _MOST_VALUES]
            sql = probes.value_profiles(
                scope, rows, path, batch, identity, most, fractions(_POINTS).tolist(), MAX_CATEGORIES
            )
            found = defaultdict(list)
            for place, *row in self._session.rows(sql):
                found[place].append(row)
            (_, count, ages), (_, _, latest) = found[-1][0], found[-2][0]
            for place, value in enumerate(batch):
                self._typical[_identity(value)] = _typical(value, found[place], max(count, 1))
        if reach and ages:
            reach.windows = _windows(ages)
            usual = latest[round(0.6 * (len(latest) - 1))]
            reach.recent = min(sum(window < usual for window in reach.windows), max(len(reach.windows) - 1, 0))


def _typical(value: Value, rows: list[list[object]], count: int) -> Typical:
    if not value.is_category:
        _, present, points = rows[0]
        assert isinstance(present, int) and isinstance(points, list | None)
        return Typical(present / count, tuple(points or ()))
    counts = sorted(((str(name), int(str(seen))) for name, seen, _ in rows), key=lambda row: (-row[1], row[0]))
    common = [(name, seen / count) for name, seen in counts if seen >= max(2, 0.001 * count)]
    present = sum(seen for _, seen in counts) / count if len(counts) < MAX_CATEGORIES else 1.0
    return Typical(present, (), tuple(name for name, _ in common), tuple(share for _, share in common))


def _windows(ages: list[float]) -> list[float]:
    """Round lengths of time that each take in some more rows, short of nearly all."""
    found, taken = [], 0
    for window in _WINDOWS:
        within = sum(age <= window + 1 for age in ages)
        if within > 0.9 * len(ages):
            break
        if within > taken or within == 1:
            found.append(window)
            taken = within
    return found


def _identity(value: Value) -> tuple[Reading, tuple[Column, ...]]:
    return value.reading, tuple(ref.column for ref in value.refs)
