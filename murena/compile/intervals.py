"""Class counts along one column, and the CASE expression for its intervals."""

from collections.abc import Sequence
from dataclasses import dataclass

from murena.compile import quoting, values
from murena.model.schema import Column, Kind

_SAMPLED = 16  # one distinct value in so many may become a bin's edge


@dataclass(frozen=True)
class ClassCounts:
    """Counting queries give rows of (lowest value, highest value, classes, their counts), ascending.

    Columns are grouped as they are stored and converted afterwards, since converting costs as much as grouping.
    """

    target: Column
    column: Column
    where: str | None
    most_classes: int

    def glance(self, rows: int) -> str:
        """The distinct values and classes among the first rows that the server finds."""
        first = f"{self._rows()} limit {rows}"
        pairs = f"select {self._number('x')} x, {self._class('y')} y from ({first}) r group by r.x, r.y"
        return f"select count(distinct x), count(distinct y) from ({pairs}) p where x is not null and y is not null"

    def by_value(self, most: int) -> str:
        counts = f"select {self._number('x')} x, y, count(*) n from ({self._rows()}) r group by r.x, y"
        return f"{self._listed(f'select x bin, x low, x high, y, n from ({counts}) c')} limit {most}"

    def edges(self, bins: int) -> str:
        """Bins with about equally many distinct values. A hash picks them, so the order of rows plays no part."""
        picked = f"hashfloat8extended({self._number('x')}, 0) % {_SAMPLED} = 0"
        sample = f"select distinct {self._number('x')} x from ({self._rows()}) r where {picked}"
        shares = quoting.numbers(place / bins for place in range(1, bins))
        return f"select percentile_disc({shares}) within group (order by x) from ({sample}) s"

    def by_bin(self, edges: Sequence[float]) -> str:
        return self._listed(
            f"select width_bucket(x, {quoting.numbers(edges)}) bin, min(x) low, max(x) high, y, count(*) n "
            f"from (select {self._number('x')} x, y from ({self._rows()}) r) v group by 1, y"
        )

    def _listed(self, counts: str) -> str:
        label, few = self._class("y"), f"[1:{self.most_classes + 1}]"
        return (
            f"select min(low), max(high), (array_agg({label})){few}, (array_agg(n)){few} from ({counts} offset 0) b "
            f"where bin is not null and {label} is not null group by bin order by bin"
        )

    def _rows(self) -> str:
        column, target = quoting.identifier(self.column.name), quoting.identifier(self.target.name)
        where = quoting.user_condition(self.where) if self.where else "true"
        return f"select {column} x, {target} y from {quoting.relation(self.column.table)} where {where}"

    def _number(self, sql: str) -> str:
        return values.as_number(sql, self.column.kind)

    def _class(self, sql: str) -> str:
        return values.as_category(sql, self.target.kind)


def case_expression(column: Column, cuts: Sequence[float]) -> str:
    """The interval's number, from 1; NULL for NULL."""
    value = quoting.identifier(column.name)
    if column.kind not in (Kind.INTEGER, Kind.FLOAT, Kind.DECIMAL, Kind.NUMERIC):
        value = values.as_number(value, column.kind)
    cases = [f"when {value} <= {cut!r} then {number}" for number, cut in enumerate(cuts, 1)]
    return "\n  ".join(["case", *cases, f"when {value} is not null then {len(cuts) + 1}"]) + "\nend"
