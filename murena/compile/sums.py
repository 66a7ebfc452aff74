"""The learner's questions as GROUP BY queries over a feature table or a residual view."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from murena.compile import quoting
from murena.compile.features import feature_column
from murena.compile.training import FOLD as FOLD_COLUMN
from murena.compile.training import RESIDUAL, TARGET, Training, coded
from murena.compile.trees import input_value, passes
from murena.learn.design import Design, Floats, Ints
from murena.learn.export import test_of
from murena.learn.sums import FOLD, Cut, Piece, Region

_ROUNDING = 1e-13  # what is left of a weight that has cancelled


@dataclass(frozen=True)
class Relation:
    """Rows in the server, with each variable in the feature column of its number."""

    sql: str
    design: Design
    outputs: tuple[str, ...]
    weight: str = ""
    distributed: bool = False

    @classmethod
    def of(cls, sql: str, design: Design, classes: Sequence[str], training: Training) -> "Relation":
        outputs = [f"({TARGET} = {quoting.text(label)})::int::float8" for label in classes]
        outputs = outputs or [_scaled(TARGET, design.centre, design.scale)]
        return cls(sql, design, tuple(outputs), distributed=bool(training.distributed_by))

    def residual_view(self, sql: str) -> "Relation":
        """The same variables in a view made by `residuals`, whose output is the residual."""
        return replace(self, sql=sql, outputs=(_scaled(RESIDUAL, 0.0, self.design.scale),))

    def residuals(self, region: Region, kept: Sequence[str], columns: Ints, weights: Floats) -> str:
        """A node's rows, with the `kept` columns and a weighted sum of `columns` in the target's units."""
        residual = f"({self._form(columns, weights)}) * {quoting.number(self.design.scale)} as {RESIDUAL}"
        return f"select {', '.join([*kept, residual])} from {self.sql} r where {self._within(region)}"

    def sums(self, region: Region, by: Ints, columns: Ints, forms: Floats | None, pairs: Ints) -> str:
        """Rows of (place in `by` from 1, bin, an array of sums). Without `forms`, pairs are of the columns."""
        used = sorted({int(place) for place in pairs.ravel()})
        values = [self.column(columns[n]) if forms is None else self._form(columns, forms[n]) for n in used]
        factors = {place: f"g{place}" for place, value in zip(used, values, strict=True) if value != "1::float8"}
        inner = [f"{value} as g{place}" for place, value in zip(used, values, strict=True) if place in factors]
        if self.weight:
            inner.append(f"{self.weight} as weight")
        if len(by):
            inner.append(f"array[{', '.join(self._bin(variable) for variable in by)}] as bins")
        rows = f"({self._computed(inner, self._within(region))}) rows"
        products = [
            " * ".join([*(factors[n] for n in pair if n in factors), *["weight"] * bool(self.weight)]) or "1::float8"
            for pair in pairs.tolist()
        ]
        totals = f"array[{', '.join(f'sum({product})' for product in products)}]"
        if not len(by):
            return f"select 1, 0, {totals} from {rows} having count(*) > 0"
        return f"select place, bin, {totals} from {rows}, unnest(bins) with ordinality b(bin, place) group by 1, 2"

    def ranges(self, region: Region, columns: Ints) -> str:
        inputs = [self._input(column) for column in columns]
        least, greatest = (", ".join(f"{extreme}({each})" for each in inputs) for extreme in ("min", "max"))
        return f"select array[array[{least}], array[{greatest}]] from {self.sql} r where {self._within(region)}"

    def errors(self, pieces: Sequence[Piece], bounds: tuple[float, float], edges: tuple[float, ...]) -> "Relation":
        low, high = map(quoting.number, bounds)
        predicted = self._computed([f"{self._prediction(pieces)} as _raw"], whole=True)
        error, prediction = (feature_column(len(self.design.variables) + place) for place in range(2))
        held = f"least(greatest(_raw, {low}), {high})"
        added = f"{self.outputs[0]} - {held} as {error}, {held} as {prediction}"
        sql = f"(select *, {added} from ({predicted}) r where _raw is not null)"
        return Relation(sql, self.design.of_errors(edges), (f"abs({error})",), distributed=self.distributed)

    def weighted(self, pieces: Sequence[Piece], floor: float) -> "Relation":
        least = quoting.number(floor)
        return replace(self, weight=f"{least} / greatest(abs({self.outputs[0]} - {self._prediction(pieces)}), {least})")

    def within_any(self, regions: Sequence[Region]) -> str:
        """A condition for some leaves of one tree of cuts, which tests each cut once."""
        below: dict[Cut, list[Region]] = {}
        for region in regions:
            if not region:
                return "true"
            below.setdefault(region[0], []).append(region[1:])
        ways = {cut: self.within_any(rest) for cut, rest in below.items()}
        if list(ways.values()) == ["true", "true"]:
            return "true"
        return " or ".join(f"{self._holds(cut)} and ({rest})" for cut, rest in ways.items())

    def column(self, column: int) -> str:
        if column == 0:
            return "1::float8"
        if column >= self.design.first_output:
            return self.outputs[column - self.design.first_output]
        regressor = self.design.regressors[column - 1]
        return _scaled(self._input(column), regressor.centre, regressor.scale)

    def _computed(self, columns: Sequence[str], condition: str = "true", *, whole: bool = False) -> str:
        """OFFSET 0 has each value computed once for a row, however many sums read it."""
        kept, listed = "r.*, " * whole, ", ".join(columns)
        if not columns:
            return f"select 1 from {self.sql} r where {condition}"
        if self.distributed:  # Citus pushes only a lateral OFFSET down
            return f"select {kept}x.* from {self.sql} r, lateral (select {listed} offset 0) x where {condition}"
        return f"select {kept}{listed} from {self.sql} r where {condition} offset 0"

    def _input(self, column: int) -> str:
        item = self.design.regressors[column - 1].input
        return input_value(item, item.low, item.high)

    def _form(self, columns: Ints, weights: Floats) -> str:
        terms = [
            self.column(column) if weight == 1 else f"{quoting.number(weight)} * {self.column(column)}"
            for column, weight in zip(columns.tolist(), weights.tolist(), strict=True)
            if abs(weight) > _ROUNDING
        ]
        return quoting.total(terms)

    def _prediction(self, pieces: Sequence[Piece]) -> str:
        cases = (
            f" when {self._within(each.region)} then {self._form(each.columns, each.weights[:, 0])}" for each in pieces
        )
        return f"case{''.join(cases)} end"

    def _bin(self, variable: int) -> str:
        if variable == FOLD:
            return FOLD_COLUMN
        kind, value = self.design.variables[variable], feature_column(variable)
        if kind.categories is not None:
            return f"coalesce({coded(value, kind.categories)}, 0)"
        # width_bucket puts a value on a boundary above it, so the boundaries are the next floats after the edges.
        boundaries = quoting.numbers(math.nextafter(edge, math.inf) for edge in kind.edges)
        return f"coalesce(1 + width_bucket({value}, {boundaries}), 0)"

    def _within(self, region: Region) -> str:
        return quoting.every(map(self._holds, region))

    def _holds(self, cut: Cut) -> str:
        if cut.variable == FOLD:
            folds = [str(block % 10) for block in range(1, 11) if cut.has(block)]  # folds repeat every ten blocks
            return f"{FOLD_COLUMN} % 10 in ({', '.join(folds)})"
        test, outcome = test_of(self.design, cut)
        return f"({passes(test, feature_column(cut.variable))}) is {'' if outcome else 'not '}true"


def quantiles(relation: str, columns: Sequence[str], fractions: Floats) -> str:
    """Rows of (place in `columns` from 1, rows, rows with a value, quantiles)."""
    listed = ", ".join(f"({column})::float8" for column in columns)
    return (
        f"select place, count(*), count(v), percentile_disc({quoting.numbers(fractions)}) within group (order by v) "
        f"from {relation} r, unnest(array[{listed}]) with ordinality u(v, place) group by 1 order by 1"
    )


def _scaled(sql: str, centre: float, scale: float) -> str:
    return f"(({sql} - {quoting.number(centre)}) / {quoting.number(scale)})"
