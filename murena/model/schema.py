"""Tables, columns and the foreign keys between them."""

from dataclasses import dataclass
from enum import StrEnum

from murena.model.hashing import hashed_once

PUBLIC, INTERNAL = "murena", "murena_internal"
"""The two schemas that murena writes to."""


class Kind(StrEnum):
    """How a column's values are read. Domains count as their base type."""

    INTEGER = "integer"
    FLOAT = "float"
    DECIMAL = "decimal"  # numeric with a precision, so it always fits a float8
    NUMERIC = "numeric"
    MONEY = "money"
    INTERVAL = "interval"
    TIME = "time"
    BOOLEAN = "boolean"
    TEXT = "text"
    DATE = "date"
    TIMESTAMP = "timestamp"
    OTHER = "other"

    @property
    def is_moment(self) -> bool:
        return self in (Kind.DATE, Kind.TIMESTAMP)

    @property
    def is_category(self) -> bool:
        return self in (Kind.BOOLEAN, Kind.TEXT)

    @property
    def is_number(self) -> bool:
        return not (self.is_moment or self.is_category or self is Kind.OTHER)


@dataclass(frozen=True, order=True)
class Table:
    schema: str
    name: str


@hashed_once
@dataclass(frozen=True, order=True)
class Column:
    table: Table
    name: str
    kind: Kind


@dataclass(frozen=True, order=True)
class Link:
    """A foreign key: the child's columns refer to the parent's. It is `unique` if a parent has at most one child."""

    child: tuple[Column, ...]
    parent: tuple[Column, ...]
    unique: bool = False


@hashed_once
@dataclass(frozen=True, order=True)
class Arc:
    """A link followed in one direction: `down` goes from the parent to its children."""

    link: Link
    down: bool

    @property
    def start(self) -> tuple[Column, ...]:
        return self.link.parent if self.down else self.link.child

    @property
    def end(self) -> tuple[Column, ...]:
        return self.link.child if self.down else self.link.parent

    @property
    def table(self) -> Table:
        return self.end[0].table

    @property
    def to_many(self) -> bool:
        return self.down and not self.link.unique

    def undoes(self, other: "Arc") -> bool:
        return self.link == other.link and self.down != other.down


Path = tuple[Arc, ...]
"""Arcs from the target table onward."""


def anchor_of(path: Path) -> Path:
    """The part of a path that leads to at most one row."""
    return path[: next((place for place, arc in enumerate(path) if arc.to_many), len(path))]
