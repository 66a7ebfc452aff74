"""What each column may be used as, and why others are passed over."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field
from enum import StrEnum

from murena.database.catalog import Catalog, TableInfo
from murena.model.schema import Column, Kind, Link, Table

_LOOKS_SECRET = re.compile(r"(?i)passw(or)?d|(^|[\W_])(pwd|secret|token|api_?key)($|[\W_]hash)")
_LOOKS_LIKE_KEY = re.compile(r"(?i:(^|[\W_])(id|uuid|guid)$)|[a-z](Id|ID)$")


class Role(StrEnum):
    NUMBER = "number"
    CATEGORY = "category"
    MOMENT = "moment"


@dataclass
class Roles:
    catalog: Catalog
    links: list[Link]
    barred: dict[Table | Column, str]
    """Never read, not even to join."""
    overrides: dict[Column, Role]
    _pointers: set[Column] = field(init=False)

    def __post_init__(self) -> None:
        self._pointers = {column for link in self.links for column in link.child}

    def of(self, table: Table) -> dict[Column, Role]:
        found = {column: self.verdict(column) for column in self.catalog.tables[table].columns.values()}
        return {column: role for column, role in found.items() if isinstance(role, Role)}

    def verdict(self, column: Column) -> Role | str:
        """A role, or the reason for having none."""
        info = self.catalog.tables[column.table]
        if reason := self.barred.get(column):
            return reason
        if column in self.overrides:
            return self.overrides[column]
        if column.kind.is_moment:
            return Role.MOMENT
        if self._is_key(column, info):
            return "a key"
        if column.kind is Kind.TEXT and _LOOKS_SECRET.search(column.name):
            return "it looks like a secret, and a model shows the categories that it tests"
        if column.kind is Kind.OTHER:
            return f"its type, {info.types[column.name]}, cannot be used"
        return Role.CATEGORY if column.kind.is_category else Role.NUMBER

    def _is_key(self, column: Column, info: TableInfo) -> bool:
        """A text code that repeats, such as a country's, says something. An arbitrary number never does."""
        if column.kind.is_category:
            return (column,) in info.keys and column.kind is Kind.TEXT
        identifying: Collection[Column] = info.keys[0] if info.keys else ()
        if column in self._pointers or column in identifying or column.name in info.counters:
            return True
        is_code = column.kind in (Kind.INTEGER, Kind.OTHER, Kind.NUMERIC, Kind.DECIMAL)
        return is_code and bool(_LOOKS_LIKE_KEY.search(column.name))
