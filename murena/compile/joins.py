"""FROM clauses that grow as columns along foreign-key paths are asked for."""

from collections.abc import Sequence
from dataclasses import dataclass

from murena.compile import quoting, values
from murena.model.features import Ref, Value
from murena.model.schema import Column, Path
from murena.model.scope import Gate, Scope

NEVER = "'Infinity'::float8"
ALWAYS = "'-1e15'::float8"  # before any date, and finite so that it can be divided into blocks


@dataclass(frozen=True)
class Restriction:
    """Which target rows a query is about: a condition on the target table's own columns.

    With `at_most`, the rows are picked once for the whole query, and the planner is told how few they are.
    """

    condition: str | None = None
    at_most: int | None = None


EVERY_ROW = Restriction()


class TargetRows:
    """The restricted target rows, as every scan of one statement reads them."""

    def __init__(self, scope: Scope, restriction: Restriction) -> None:
        self.scope, self.restriction = scope, restriction
        self._columns: dict[str, None] = {}

    def source(self, columns: Sequence[str]) -> str:
        if self.restriction.at_most is None:
            return _filtered(quoting.relation(self.scope.table), columns, self.restriction.condition)
        self._columns.update(dict.fromkeys(columns))
        return "murena_rows"

    def preamble(self) -> str:
        """The WITH clause that `source` refers to. Call it last."""
        if self.restriction.at_most is None:
            return ""
        return (
            f"with murena_rows as materialized (select {', '.join(self._columns)} "
            f"from {quoting.relation(self.scope.table)} where {self.restriction.condition or 'true'} "
            f"limit {self.restriction.at_most})\n"
        )


class Joins:
    """Joins that start at the end of `root`. Tables along `required` must match; all others are looked up."""

    def __init__(self, rows: TargetRows, root: Path = (), required: Path = ()) -> None:
        self._rows, self.scope, self._root, self._required = rows, rows.scope, root, required
        self._tables: dict[Path, tuple[str, dict[str, None]]] = {root: ("t0", {})}
        self._conditions: dict[Path, str] = {}
        self._join(required or root)

    def column(self, path: Path, column: Column) -> str:
        alias, used = self._join(path)
        used[name := quoting.identifier(column.name)] = None
        return f"{alias}.{name}"

    def origin(self, path: Path, column: Column) -> str:
        """The column nearest to the target row that the joins make equal to this one."""
        while path and column in path[-1].end and path[-1].start[path[-1].end.index(column)].kind == column.kind:
            path, column = path[:-1], path[-1].start[path[-1].end.index(column)]
        return self.column(path, column)

    def key(self) -> list[str]:
        return [self.column((), column) for column in self.scope.key]

    def value(self, value: Value) -> str:
        return values.read(value.reading, [(self.column(ref.path, ref.column), ref.column.kind) for ref in value.refs])

    def visible_value(self, value: Value) -> str:
        """The value, or NULL if the target row may not see it yet."""
        return self.masked(self.value(value), self.scope.gates((), value.refs))

    def as_of(self) -> str:
        assert self.scope.as_of
        return self._seconds(Ref((), self.scope.as_of), "null")

    def known(self, gates: Sequence[Gate]) -> str:
        """When the last of the gates opens, in seconds. Never NULL."""
        moments = []
        for gate in gates:
            seconds = self._seconds(gate.ref, NEVER)
            seconds = f"({seconds} + {quoting.number(gate.shift)})" if gate.shift else seconds
            moments.append(
                f"case when {self._is_orphan(gate)} then {ALWAYS} else {seconds} end" if gate.borrowed else seconds
            )
        return moments[0] if len(moments) == 1 else f"greatest({', '.join(moments)})"

    def known_from(self, gates: Sequence[Gate]) -> list[str]:
        """What `known` is computed from, for a GROUP BY."""
        moments = [self.column(gate.ref.path, gate.ref.column) for gate in gates]
        return moments + [f"({self._is_orphan(gate)})" for gate in gates if gate.borrowed]

    def open(self, gates: Sequence[Gate]) -> str:
        return f"{self.known(gates)} < {self.as_of()}" if gates else ""

    def masked(self, sql: str, gates: Sequence[Gate]) -> str:
        return f"case when {self.open(gates)} then {sql} end" if gates else sql

    def sql(self) -> str:
        """The FROM clause, without the keyword. Call it after the last column has been asked for."""
        parts = []
        for path, (alias, used) in self._tables.items():
            source = f"{self._source(path, list(used))} {alias}"
            if path != self._root:
                join = "join" if path == self._required[: len(path)] else "left join"
                source = f"{join} {source} on {self._conditions[path]}"
            parts.append(source)
        return "\n  ".join(parts)

    def _is_orphan(self, gate: Gate) -> str:
        """A parent that is referred to but not found, such as one that a filter removes, may well be a later one."""
        path = gate.ref.path
        cases: list[str] = []
        for length in range(len(path) - gate.borrowed, len(path)):
            unset = " or ".join(f"{self.column(path[:length], column)} is null" for column in path[length].start)
            if cases:
                unset = f"{self.column(path[:length], path[length - 1].end[0])} is not null and ({unset})"
            cases.append(unset)
        return " or ".join(cases)

    def _seconds(self, ref: Ref, otherwise: str) -> str:
        return values.as_seconds(self.column(ref.path, ref.column), ref.column.kind, otherwise)

    def _join(self, path: Path) -> tuple[str, dict[str, None]]:
        if path not in self._tables:
            arc = path[-1]
            start = [self.column(path[:-1], column) for column in arc.start]
            self._tables[path] = (f"t{len(self._tables)}", {})
            self._conditions[path] = matching([self.column(path, column) for column in arc.end], start)
        return self._tables[path]

    def _source(self, path: Path, columns: list[str]) -> str:
        if not path:
            return self._rows.source(columns)
        table = path[-1].table
        conditions = [quoting.user_condition(sql) for filtered, sql in self.scope.filters if filtered == table]
        return _filtered(quoting.relation(table), columns, " and ".join(conditions))


def matching(left: Sequence[str], right: Sequence[str]) -> str:
    return " and ".join(f"{a} = {b}" for a, b in zip(left, right, strict=True))


def aliased(expressions: Sequence[str], prefix: str) -> list[str]:
    return [f"{sql} as {prefix}{place}" for place, sql in enumerate(expressions)]


def names(prefix: str, count: int) -> list[str]:
    return [f"{prefix}{place}" for place in range(count)]


def _filtered(relation: str, columns: Sequence[str], condition: str | None) -> str:
    # A subquery of its own lets the user's condition name the table and its columns as it would anywhere else.
    return f"(select {', '.join(columns)} from {relation} where {condition})" if condition else relation
