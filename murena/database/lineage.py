"""Where else a column's values show: in inheriting tables, generated columns and views, and under a view."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TypeVar

from murena.database.catalog import VIEW_SOURCES, Catalog
from murena.database.connection import Session
from murena.model.schema import Column, Table

T = TypeVar("T")
Place = tuple[int, str]
"""A relation's OID and a column's name. Partitions count, which the catalog leaves out."""

_READS = f"""
    select view, source, attnum, attname from ({VIEW_SOURCES}) s join pg_class c on c.oid = view
    left join pg_attribute on attrelid = source and attnum = number
    where relnamespace::regnamespace::text !~ '^(pg_|information_schema$|murena$|murena_internal$)'"""
_RULES = """
    select ev_class, ev_action::text,
        array(select attname::text from pg_attribute where attrelid = ev_class and attnum > 0 order by attnum)
    from pg_rewrite where ev_type = '1' and ev_class = any('{{{}}}'::oid[])"""
_GENERATED = """
    select adrelid, source.attname, made.attname
    from pg_attrdef d join pg_attribute made on (made.attrelid, made.attnum) = (adrelid, adnum)
        join pg_depend on classid = 'pg_attrdef'::regclass and objid = d.oid and refclassid = 'pg_class'::regclass
        join pg_attribute source on (source.attrelid, source.attnum) = (refobjid, refobjsubid)
    where made.attgenerated <> '' and source.attnum <> made.attnum"""
_TOKENS = re.compile(r"\\.|[{}]|:resno (\d+)|:resorigtbl (\d+) :resorigcol (\d+)")


@dataclass(frozen=True)
class _View:
    sources: set[int]
    reads: set[Place]
    reads_whole_rows: bool
    shows: list[tuple[str, Place]]
    """Its columns that are a source's column, each with that column."""


def copies_of(session: Session, catalog: Catalog, column: Column) -> list[Table | Column]:
    """What may give a column away, as far as the catalog can tell.

    A view that reads it counts whole, since even which rows it has may depend on it. What a view merely computes the
    column from does not count: those are the tables that a forecast learns from.
    """
    views, home = _views(session), catalog.tables[column.table].oid
    family = defaultdict(list)
    for child, parent in session.rows("select inhrelid, inhparent from pg_inherits"):
        family[child].append(parent)
        family[parent].append(child)
    generated = session.rows(_GENERATED)

    def alike(place: Place) -> Iterable[Place]:
        oid, name = place
        yield from ((other, name) for other in family[oid])
        yield from ((oid, made) for table, source, made in generated if (table, source) == place)
        if oid in views:
            yield from (origin for shown, origin in views[oid].shows if shown == name)
        yield from ((view, shown) for view in views for shown, origin in views[view].shows if origin == place)

    places = _closure({(home, column.name)}, alike)
    holders = {oid for oid, _ in places}
    direct = {
        oid for oid, view in views.items() if view.reads & places or (view.reads_whole_rows and view.sources & holders)
    }
    readers = _closure(direct - {home}, lambda oid: (v for v in views if oid in views[v].sources and v != home))
    by_oid = {info.oid: info for info in catalog.tables.values()}
    columns = [by_oid[oid].columns[name] for oid, name in places if oid in by_oid and name in by_oid[oid].columns]
    return [*(by_oid[oid].table for oid in readers if oid in by_oid), *(each for each in columns if each != column)]


def _views(session: Session) -> dict[int, _View]:
    sources: dict[int, set[int]] = defaultdict(set)
    reads: dict[int, dict[tuple[int, int], Place]] = defaultdict(dict)
    for view, source, number, name in session.rows(_READS):
        sources[view].add(source)
        if name:
            reads[view][source, number] = source, name
    views = {}
    for oid, rule, names in session.rows(_RULES.format(",".join(map(str, sources)))):
        origins, shows = _origins(rule), []
        for number, name in enumerate(names, 1):
            if origin := reads[oid].get(origins.get(number, (0, 0))):
                shows.append((name, origin))
            elif ":hasAggs true" not in rule and ":hasWindowFuncs true" not in rule:
                # A cast, a COALESCE or a UNION hides the origin, but seldom changes the name.
                shows += [(name, place) for place in reads[oid].values() if place[1] == name]
        views[oid] = _View(sources[oid], set(reads[oid].values()), ":varattno 0 " in rule, shows)
    return views


def _origins(rule: str) -> dict[int, tuple[int, int]]:
    """For each output column, the table and column number that the server's parser traced it to, or zeros."""
    found, depth, number = {}, 0, 0
    for token in _TOKENS.finditer(rule):
        depth += (token[0] == "{") - (token[0] == "}")
        if depth == 2 and token[1]:
            number = int(token[1])
        elif depth == 2 and token[2]:
            found[number] = int(token[2]), int(token[3])
    return found


def _closure(start: set[T], onward: Callable[[T], Iterable[T]]) -> set[T]:
    found, pending = set(start), list(start)
    while pending:
        fresh = set(onward(pending.pop())) - found
        pending += fresh
        found |= fresh
    return found
