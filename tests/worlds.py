"""Random schemas with awkward rows, and random scopes and features over them. A seed decides everything."""

import math
import random
from dataclasses import replace
from datetime import UTC, datetime, timedelta

from murena.compile import quoting
from murena.model.features import Aggregate, Comparison, Condition, Graph, Ratio, Reading, Reduction, Ref, Value
from murena.model.schema import Arc, Column, Kind, Link, Table, anchor_of
from murena.model.scope import DAY, Scope

FILTER = "n is distinct from 2"
START = datetime(2024, 1, 25)
DAYS = 12  # few, so that ties are common
_TYPES = {Kind.INTEGER: "int", Kind.FLOAT: "float8", Kind.TEXT: "text", Kind.BOOLEAN: "bool", Kind.DATE: "date"}
_VALUES = {"x": Kind.FLOAT, "n": Kind.INTEGER, "tag": Kind.TEXT, "ok": Kind.BOOLEAN}
_TAGS = ["a", "B", "é'", ""]
_CALENDAR = [Reading.MONTH, Reading.DAY, Reading.WEEKDAY, Reading.HOUR]


def passes_filter(row):
    return row["n"] != 2


class World:
    """Every table has the columns x, n, tag and ok, and the moments `at` and `due`. The first has the target, y.

    Keys have one column or two. Foreign keys may be NULL, dangle, be unique or point at their own table.
    """

    def __init__(self, seed, size=14):
        self.random, self.schema = random.Random(seed), f"world {seed}"
        self.tables = [Table(self.schema, f"t{place}") for place in range(self.random.randint(3, 5))]
        self.home, self.links = self.tables[0], []
        self.columns, self.keys = {table: {} for table in self.tables}, {}
        for table in self.tables:
            self.keys[table] = tuple(self._add(table, name, Kind.INTEGER) for name in self.pick(["i"], ["i", "j"]))
            moments = {name: self.pick(Kind.DATE, Kind.TIMESTAMP) for name in ("at", "due")}
            for name, kind in (_VALUES | moments).items():
                self._add(table, name, kind)
        self.target = self._add(self.home, "y", Kind.FLOAT)
        self._link(self.tables[1], self.home)
        self._link(self.home, self.tables[2])
        for table in self.tables[1:]:
            for _ in range(self.pick(1, 2)):
                self._link(table, self.pick(*self.tables), unique=self.random.random() < 0.15)
        self.sizes = {table: self.pick(size // 3, size, 2 * size) for table in self.tables} | {self.home: size}
        self.rows = {table: [self.row(table, n) for n in range(self.sizes[table])] for table in self.tables}

    def pick(self, *choices):
        return self.random.choice(choices)

    def row(self, table, number):
        row = {name: self.cell(column) for name, column in self.columns[table].items()}
        row |= self._key(self.keys[table], number)
        for link in (link for link in self.links if link.child[0].table == table):
            parents = self.sizes[link.parent[0].table]
            row |= self._key(link.child, number if link.unique else self.random.randint(0, parents))
            if self.random.random() < 0.15:
                row[self.pick(*link.child).name] = None
        return row

    def cell(self, column):
        """Floats are quarters, so their sums are exact in any order."""
        if self.random.random() < 0.08:
            return self.pick(None, math.nan, -math.inf, 1e300) if column.kind is Kind.FLOAT else None
        moment = START + timedelta(days=self.random.randrange(DAYS), hours=self.pick(0, 0, 6, 23))
        return {
            Kind.FLOAT: self.random.randint(-40, 40) / 4,
            Kind.INTEGER: self.random.randint(0, 4),
            Kind.TEXT: self.pick(*_TAGS),
            Kind.BOOLEAN: self.pick(True, False),
            Kind.DATE: moment.date(),
            Kind.TIMESTAMP: moment,
        }[column.kind]

    def create(self, db):
        db.sql(f"create schema {quoting.identifier(self.schema)}")
        for table in self.tables:
            stamp = self.pick("timestamp", "timestamptz")
            parts = [f"{name} {_TYPES.get(column.kind, stamp)}" for name, column in self.columns[table].items()]
            parts.append(f"primary key ({_listed(self.keys[table])})")
            unique = [link.child for link in self.links if link.unique and link.child[0].table == table]
            parts += [f"unique ({_listed(columns)})" for columns in unique]
            db.sql(f"create table {quoting.relation(table)} ({', '.join(parts)})")
        self.write(db)

    def write(self, db):
        """Makes the tables hold `rows`."""
        for table, rows in self.rows.items():
            db.sql(f"delete from {quoting.relation(table)}")
            with db.connection.cursor() as cursor, cursor.copy(f"copy {quoting.relation(table)} from stdin") as copy:
                for row in rows:
                    copy.write_row([v.replace(tzinfo=UTC) if isinstance(v, datetime) else v for v in row.values()])
            db.sql(f"analyze {quoting.relation(table)}")

    def link_options(self):
        return [
            "=".join(f"{quoting.relation(side[0].table)}.{_listed(side)}" for side in (link.child, link.parent))
            for link in self.links
        ]

    def scope(self):
        filters = tuple((table, FILTER) for table in self.tables if self.random.random() < 0.3)
        scope = Scope(self.target, self.keys[self.home], filters=filters)
        if self.random.random() < 0.15:
            return scope
        times = {table: self.columns[table]["at"] for table in self.tables[1:] if self.random.random() < 0.6}
        times[self.home] = self.columns[self.home][self.pick("at", "at", "at", "due")]

        def dated_parents(path, table):
            for arc in (arc for arc in self._arcs(table) if not arc.down):
                if arc.table in times:
                    yield Ref((*path, arc), times[arc.table])
                elif not path:
                    yield from dated_parents((arc,), arc.table)

        return replace(
            scope,
            as_of=self.columns[self.home]["at"],
            times=tuple(times.values()),
            borrowed_times=tuple(ref for each in self.tables if each not in times for ref in dated_parents((), each)),
            label_delay=self.pick(None, 0.0, 6 * 3600.0, DAY, 2.5 * DAY),
        )

    def features(self, scope, count):
        """Few paths, so that several features share each scan."""
        paths = [self._spine() for _ in range(self.pick(3, 5, count // 2))]
        makers = [
            lambda: self._value(scope, [()], self.pick(True, False)),
            lambda: Ratio(*(self._aggregate(scope, self.pick(*paths), may_be_category=False) for _ in range(2))),
            *[lambda: self._aggregate(scope, self.pick(*paths), may_be_category=True)] * 6,
        ]
        return [self.pick(*makers)() for _ in range(count)]

    def _aggregate(self, scope, path, may_be_category):
        is_dated = scope.is_dated(path)
        stops = [path[:length] for length in range(len(anchor_of(path)) + 1, len(path) + 1)]
        conditions = tuple(self._condition(scope, stops) for _ in range(self.pick(0, 0, 0, 1, 1, 2)))
        graph = Graph(path, conditions, self.pick(None, None, DAY, 1.75 * DAY, 4 * DAY) if is_dated else None)
        reduction = self.pick(*(each for each in Reduction if is_dated or not each.needs_time))
        if not reduction.takes_value:
            return Aggregate(graph, reduction)
        is_category = reduction is Reduction.DISTINCT or (reduction is Reduction.LATEST and may_be_category)
        value = self._value(scope, stops, is_category and self.pick(True, True, False))
        while reduction is Reduction.SPREAD and value.reading is Reading.NUMBER and value.refs[0].column.kind.is_moment:
            value = self._value(scope, stops, False)  # the search never asks for the spread of values so far from zero
        return Aggregate(graph, reduction, value)

    def _condition(self, scope, stops):
        value = self._value(scope, stops, self.pick(True, False))
        if self.random.random() < 0.25:
            return Condition(value, Comparison.MISSING)
        if value.is_category:
            operand = self.pick(*_TAGS, "true", "1")
            return Condition(value, self.pick(Comparison.EQUAL, Comparison.OTHER, Comparison.OTHER), operand)
        return Condition(value, self.pick(Comparison.AT_MOST, Comparison.ABOVE), self.pick(0.0, 1.0, 2.0))

    def _value(self, scope, stops, is_category):
        def ref(*names):
            path = self.pick(*stops)
            for _ in range(self.pick(0, 0, 0, 1, 2)):
                if onward := [arc for arc in self._arcs(self._end(path)) if not arc.to_many]:
                    path += (self.pick(*onward),)
            if "x" in names and path and self._end(path) == self.home and scope.label_delay is not None:
                names += ("y", "y", "y")
            return Ref(path, self.columns[self._end(path)][self.pick(*names)])

        if is_category:
            return Value(Reading.CATEGORY, (ref("tag", "tag", "ok", "n"),))
        return self.pick(
            *[Value(Reading.NUMBER, (ref("x", "x", "n", "ok", "due"),))] * 4,
            Value(Reading.PRODUCT, (ref("x"), ref("n"))),
            Value(Reading.GAP, (ref("due"), ref("at"))),
            Value(self.pick(*_CALENDAR), (ref("at", "due"),)),
        )

    def _spine(self):
        while True:
            path = ()
            for _ in range(self.pick(1, 2, 2, 3, 3)):
                path += (self.pick(*self._arcs(self._end(path))),)
            if path[-1].to_many:
                return path

    def _end(self, path):
        return path[-1].table if path else self.home

    def _arcs(self, table):
        return [
            arc for link in self.links for arc in (Arc(link, True), Arc(link, False)) if arc.start[0].table == table
        ]

    def _add(self, table, name, kind):
        return self.columns[table].setdefault(name, Column(table, name, kind))

    def _link(self, child, parent, unique=False):
        names = [f"to{len(self.links)}{column.name}" for column in self.keys[parent]]
        self.links.append(Link(tuple(self._add(child, n, Kind.INTEGER) for n in names), self.keys[parent], unique))

    def _key(self, columns, number):
        parts = divmod(number, 3) if columns[1:] else [number]
        return {column.name: part for column, part in zip(columns, parts, strict=True)}


def _listed(columns):
    return ",".join(column.name for column in columns)
