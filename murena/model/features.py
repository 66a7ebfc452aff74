"""Selection graphs, and the features that reduce their rows to one value per target row."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum

from murena.model.hashing import hashed_once
from murena.model.schema import Column, Path


@hashed_once
@dataclass(frozen=True)
class Ref:
    """A column of the row at the end of a path."""

    path: Path
    column: Column


class Reading(StrEnum):
    """How a value is computed from the columns of one joined row."""

    NUMBER = "number"  # moments are days since 1970 and intervals are days
    CATEGORY = "category"
    PRODUCT = "product"
    GAP = "gap"  # days from the second moment to the first
    MONTH = "month"
    DAY = "day"
    WEEKDAY = "weekday"  # Monday is 1
    HOUR = "hour"


@hashed_once
@dataclass(frozen=True)
class Value:
    reading: Reading
    refs: tuple[Ref, ...]

    @property
    def is_category(self) -> bool:
        return self.reading is Reading.CATEGORY

    @property
    def is_date(self) -> bool:
        """A date or a timestamp itself, rather than a part of one or a gap between two."""
        return self.reading is Reading.NUMBER and self.refs[0].column.kind.is_moment


class Comparison(StrEnum):
    EQUAL = "eq"
    OTHER = "ne"
    AT_MOST = "le"
    ABOVE = "gt"
    MISSING = "null"


@dataclass(frozen=True)
class Condition:
    value: Value
    comparison: Comparison
    operand: str | float | None = None


@hashed_once
@dataclass(frozen=True)
class Graph:
    """The rows at the end of `path`, whose last arc is to-many, that meet every condition.

    A condition may test a table along the path, or any table looked up from one. No second to-many branch can be
    expressed, so no row is ever multiplied. `window` keeps the rows that became known in the last so many seconds.
    """

    path: Path
    conditions: tuple[Condition, ...] = ()
    window: float | None = None


class Reduction(StrEnum):
    EXISTS = "exists"  # Mr-SMOTI's present (1) and absent (0) arcs
    COUNT = "count"
    DISTINCT = "distinct"
    SUM = "sum"
    AVG = "avg"
    MIN = "min"
    MAX = "max"
    SPREAD = "spread"  # population standard deviation
    LATEST = "latest"  # of the rows that have a value; the greatest on a tie
    SINCE_LAST = "since_last"  # days
    SINCE_FIRST = "since_first"

    @property
    def takes_value(self) -> bool:
        return self not in (Reduction.EXISTS, Reduction.COUNT, Reduction.SINCE_LAST, Reduction.SINCE_FIRST)

    @property
    def needs_time(self) -> bool:
        return self in (Reduction.LATEST, Reduction.SINCE_LAST, Reduction.SINCE_FIRST)


@hashed_once
@dataclass(frozen=True)
class Aggregate:
    graph: Graph
    reduction: Reduction
    value: Value | None = None

    @property
    def is_category(self) -> bool:
        return self.reduction is Reduction.LATEST and self.value is not None and self.value.is_category

    @property
    def values(self) -> list[Value]:
        """What it reads of each row."""
        tested = [condition.value for condition in self.graph.conditions]
        return [self.value, *tested] if self.value else tested


@dataclass(frozen=True)
class Ratio:
    """One aggregate over another; NULL where the second is zero."""

    numerator: Aggregate
    denominator: Aggregate

    @property
    def is_category(self) -> bool:
        return False


Feature = Value | Aggregate | Ratio
"""A bare value belongs to the target row, or to a row looked up from it."""


def aggregates_of(feature: Feature) -> tuple[Aggregate, ...]:
    if isinstance(feature, Ratio):
        return feature.numerator, feature.denominator
    return (feature,) if isinstance(feature, Aggregate) else ()


def refs_of(feature: Feature) -> Iterator[Ref]:
    if isinstance(feature, Value):
        yield from feature.refs
    for aggregate in aggregates_of(feature):
        for value in aggregate.values:
            yield from value.refs


def paths_of(feature: Feature) -> list[Path]:
    """Every path that a feature walks."""
    return [aggregate.graph.path for aggregate in aggregates_of(feature)] + [ref.path for ref in refs_of(feature)]
