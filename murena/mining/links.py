"""Keys and foreign keys that the database does not declare, guessed from names and confirmed by values."""

import re
from collections.abc import Collection, Iterator
from functools import cache

from murena.compile import probes
from murena.database.catalog import Catalog, TableInfo
from murena.database.connection import Session
from murena.model.schema import Column, Kind, Link, Table

Columns = tuple[Column, ...]

_CONTAINED = 0.9  # of a child's distinct values; real links dangle a little
_ROWS = 10_000
_UNNAMED_PROBES = 300
_KEY_ENDINGS = ("id", "key", "code", "no", "nr", "number", "uuid", "sk", "pk")
_PREFIXES = re.compile(r"(?i)^(dim|fact|fct|tbl|stg|raw)_")


class Guesses:
    def __init__(self, session: Session, catalog: Catalog, barred: Collection[Table | Column]) -> None:
        self._session, self._catalog, self._barred = session, catalog, barred
        self._is_unique = cache(self._probe_unique)
        self._unnamed_probes = 0

    def key(self, table: Table) -> Columns | None:
        """A likely column that is unique and never NULL; else the first two or three columns, if they are."""
        info = self._catalog.tables[table]
        columns = tuple(each for each in self._columns(info) if each.kind is not Kind.FLOAT)
        candidates = [*self._likely_keys(info), *(columns[:width] for width in (2, 3) if width <= len(columns))]
        usable = (key for key in candidates if self._is_unique(key) and not self._session.value(probes.has_nulls(key)))
        return next(usable, None)

    def links(self, home: Table, known: list[Link], depth: int) -> list[Link]:
        """Those within reach of `home`, to or from tables that have no declared foreign key."""
        tied = {side[0].table for link in self._catalog.links for side in (link.child, link.parent)}
        tables = [info for table, info in self._catalog.tables.items() if table not in self._barred]
        links, reached, settled = list(known), {home}, {link.child for link in known}
        keys = {info.table: list(self._likely_keys(info)) for info in tables}
        candidates: dict[Columns, list[tuple[int, Columns]]] = {}
        for child in tables:
            for parent in (key for table in keys if not {table, child.table} <= tied for key in keys[table]):
                for closeness, columns in self._matches(child, parent):
                    candidates.setdefault(columns, []).append((closeness, parent))
        for _ in range(depth):
            for columns, parents in candidates.items():
                if columns not in settled and reached & {columns[0].table, *(key[0].table for _, key in parents)}:
                    settled.add(columns)
                    link = next(self._confirmed(columns, parents), None)
                    if link and not any((each.parent, each.child) == (link.child, link.parent) for each in links):
                        links.append(link)
            pairs = [{link.child[0].table, link.parent[0].table} for link in links]
            reached = reached.union(*(pair for pair in pairs if pair & reached))
        return [link for link in links[len(known) :] if link.child[0].table in reached]

    def _confirmed(self, child: Columns, parents: list[tuple[int, Columns]]) -> Iterator[Link]:
        for closeness, parent in sorted(parents, reverse=True):
            self._unnamed_probes += not closeness
            if closeness or self._unnamed_probes <= _UNNAMED_PROBES:
                values, found = self._session.row(probes.containment(child, parent, _ROWS))
                if values >= (1 if closeness else 3) and found >= _CONTAINED * values and self._is_unique(parent):
                    yield Link(child, parent)

    def _matches(self, info: TableInfo, parent: Columns) -> Iterator[tuple[int, Columns]]:
        """Columns that might refer to the key, with how much their names say so. Small numbers fit any key."""
        columns = [column for column in self._columns(info) if column not in parent]
        if len(parent) > 1:
            twins = [[each for each in columns if each.name == part.name and self._fit(each, part)] for part in parent]
            if all(twins):
                yield 2, tuple(twin for (twin,) in twins)
            return
        (key,), stem = parent, _stem(parent[0].table)
        own = _plain(key.name)
        for column in (each for each in columns if self._fit(each, key)):
            name = _plain(column.name)
            bare = [name, *(name.removesuffix(ending) for ending in (own, *_KEY_ENDINGS))]
            if info.table == key.table:
                bare += [stem for each in bare if each in ("parent", "manager", "boss", "reportsto")]
            if stem in map(_singular, bare):
                yield 3, (column,)
            elif name != own and any(each.endswith(stem) for each in bare):
                yield 1, (column,)
            elif name == own and own not in _KEY_ENDINGS and not name.startswith(_stem(info.table)):
                yield 2, (column,)
            elif column.kind is not Kind.INTEGER and not column.kind.is_number and info.table != key.table:
                yield 0, (column,)

    def _likely_keys(self, info: TableInfo) -> Iterator[Columns]:
        if info.keys:
            yield from (key for key in info.keys if not any(column in self._barred for column in key))
            return
        stem, columns = _stem(info.table), [each for each in self._columns(info) if self._fit(each, each)]
        own = {prefix + ending for prefix in ("", stem, _plain(info.table.name)) for ending in _KEY_ENDINGS} | {stem}
        yield from ((column,) for column in [each for each in columns if _plain(each.name) in own] or columns[:1])

    def _columns(self, info: TableInfo) -> list[Column]:
        usable = (each for each in info.columns.values() if each not in self._barred)
        return [each for each in usable if each.kind is not Kind.OTHER or info.types[each.name] == "uuid"]

    def _fit(self, one: Column, other: Column) -> bool:
        """Whether both can hold the same keys."""
        whole = (Kind.INTEGER, Kind.DECIMAL, Kind.NUMERIC)
        alike = one.kind == other.kind and one.kind in (Kind.TEXT, Kind.OTHER)
        return (alike and not (self._is_enum(one) or self._is_enum(other))) or (
            one.kind in whole and other.kind in whole
        )

    def _is_enum(self, column: Column) -> bool:
        """It reads as text, but cannot be joined to text."""
        sql = self._catalog.tables[column.table].types[column.name]
        return column.kind is Kind.TEXT and sql not in ("text", "character varying", "bpchar")

    def _probe_unique(self, columns: Columns) -> bool:
        declared = self._catalog.tables[columns[0].table].is_unique(columns)
        return declared or not self._session.value(probes.has_repeats(columns))


def _plain(name: str) -> str:
    return re.sub(r"[\W_]+", "", name.casefold())


def _stem(table: Table) -> str:
    return _singular(_plain(_PREFIXES.sub("", table.name))) or table.name


def _singular(word: str) -> str:
    return re.sub(r"ies$", "y", re.sub(r"(?<=ss|us|ch|sh)es$|(?<=x)es$|(?<![sui])(?<!ie)s$", "", word))
