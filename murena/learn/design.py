"""The frozen description of the learner's inputs: each variable's bins, and the regressors made from it.

It is derived from quantiles alone, so that it comes out the same whether NumPy or PostgreSQL found them.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from murena.model.tree import Input

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]

MAX_POINTS = 254  # bins fit a byte
MAX_CATEGORIES = 60
_MAX_INDICATORS = 96
_ALIKE = 3  # indicators for variables with equally many NULLs: features of one path are NULL in the same rows
_INDICATOR_SCALE = 0.5


@dataclass(frozen=True)
class Summary:
    """Evenly spaced quantiles of a column's values, from least to greatest, and how many rows have a value."""

    points: Floats
    present: int
    rows: int


@dataclass(frozen=True)
class Variable:
    """Bin 0 is NULL. Then come the values up to each edge and those above; or each category and all others.

    A categorical column holds its bin number.
    """

    edges: tuple[float, ...] = ()
    categories: tuple[str, ...] | None = None
    trust: float = 1.0
    """Its gains are multiplied by this before they are compared."""
    luck: float = 0.0
    """How much more than a variable of independent rows it gains by chance, in residual variances."""
    screened: bool = False
    """It was picked from many candidates, on rows of every fold."""

    @property
    def n_bins(self) -> int:
        return 2 + len(self.edges if self.categories is None else self.categories)

    def code(self, category: str) -> int:
        return 1 + (self.categories or ()).index(category)


@dataclass(frozen=True)
class Regressor:
    """An input, centred and scaled so that sums of its products are well conditioned."""

    input: Input
    centre: float
    scale: float


@dataclass(frozen=True)
class Design:
    """A row is the vector (1, regressors..., outputs...), whose places are called columns.

    The outputs are the scaled target, or one indicator for each class.
    """

    variables: tuple[Variable, ...]
    regressors: tuple[Regressor, ...]
    classes: int = 0
    centre: float = 0.0
    scale: float = 1.0

    @property
    def first_output(self) -> int:
        return 1 + len(self.regressors)

    @property
    def outputs(self) -> range:
        return range(self.first_output, self.first_output + max(self.classes, 1))

    @cached_property
    def n_bins(self) -> Ints:
        return np.array([variable.n_bins for variable in self.variables], np.int64)

    @cached_property
    def is_category(self) -> NDArray[np.bool_]:
        return np.array([variable.categories is not None for variable in self.variables], bool)

    @cached_property
    def trust(self) -> Floats:
        return np.array([variable.trust for variable in self.variables])

    @cached_property
    def luck(self) -> Floats:
        return np.array([variable.luck for variable in self.variables])

    def variable_of(self, column: int) -> int:
        return self.regressors[column - 1].input.feature

    def columns_of(self, variables: Sequence[int]) -> list[int]:
        wanted = set(variables)
        return [column for column in range(1, self.first_output) if self.variable_of(column) in wanted]

    def screened_from(self, first: int) -> "Design":
        variables = (replace(each, screened=number >= first) for number, each in enumerate(self.variables))
        return replace(self, variables=tuple(variables))

    def of_errors(self, edges: tuple[float, ...]) -> "Design":
        """Two more variables, which are also the only regressors: a model's signed error and its prediction."""
        added = [Regressor(Input(len(self.variables) + place, low=-1e100, high=1e100), 0.0, 1.0) for place in range(2)]
        return Design((*self.variables, Variable(edges), Variable(edges)), tuple(added))


def fractions(points: int) -> Floats:
    return np.linspace(0.0, 1.0, points)


def summarize(values: Floats, points: int) -> Summary:
    """The same quantiles as PostgreSQL's percentile_disc."""
    present = np.sort(values[~np.isnan(values)])
    places = np.maximum(np.ceil(fractions(points) * len(present)).astype(np.int64), 1) - 1
    return Summary(present[places] if len(present) else present, len(present), len(values))


def design_for(
    summaries: Sequence[Summary], categories: Sequence[tuple[str, ...] | None], target: Summary | int
) -> Design:
    """`target` is its summary for regression, or the number of classes."""
    variables, lines, indicators = [], [], []
    presences = Counter[int]()
    for number, (summary, names) in enumerate(zip(summaries, categories, strict=True)):
        variables.append(Variable(edges_between(summary.points)) if names is None else Variable(categories=names))
        if names is None:
            lines += _lines(number, summary.points)
        presences[summary.present] += 1
        indicators += _indicators(number, summary, names, presences[summary.present] <= _ALIKE)
    common = sorted(indicators, key=lambda regressor: -min(regressor.centre, 1 - regressor.centre))[:_MAX_INDICATORS]
    design = Design(tuple(variables), tuple(sorted(lines + common, key=lambda regressor: regressor.input.feature)))
    if isinstance(target, int):
        return replace(design, classes=target)
    centre = float(target.points[len(target.points) // 2])
    return replace(design, centre=centre, scale=float(np.std(target.points - centre)) or 1.0)


def edges_between(points: Floats) -> tuple[float, ...]:
    """A short decimal between each two neighbouring values. Values that differ only by rounding stay together."""
    distinct, repeats = np.unique(points, return_counts=True)
    if len(distinct) < 2:
        return ()
    apart = np.diff(distinct) > 1e-11 * min(distinct[-1] - distinct[0], np.abs(distinct).mean())
    low, high, common = distinct[:-1][apart], distinct[1:][apart], repeats[:-1][apart] > 1
    if np.all(distinct == np.round(distinct)) and np.abs(distinct).max() < 1e15:
        return tuple(np.where(common, low, np.floor((low + high - 1) / 2) + 0.0).tolist())
    high = np.where(common, low + (high - low) / 4, high)  # a much repeated value gets a bin of its own
    middle, gap = low + (high - low) / 2, high - low
    edges = low.copy()
    for coarseness in (0, 1, 2):
        power = np.floor(np.log10(np.maximum(gap, 1e-300) / 2)) + coarseness
        unit = 10.0 ** np.abs(power)
        short = np.where(power < 0, np.round(middle * unit) / unit, np.round(middle / unit) * unit)
        edges = np.where(np.abs(short - middle) < 0.45 * gap, short + 0.0, edges)
    return tuple(np.unique(edges).tolist())


def _lines(feature: int, points: Floats) -> list[Regressor]:
    if len(points) == 0 or points[-1] - points[0] <= 1e-15 * abs(points[0]):
        return []
    low, median, upper, high = (float(points[round(share * (len(points) - 1))]) for share in (0.02, 0.5, 0.8, 0.98))
    margin = float(points[-1] - points[0]) / 2  # rows outside the sample may reach further
    plain = Input(feature, "value", float(points[0]) - margin, float(points[-1]) + margin, median)
    inputs = [plain]
    if low < upper and points[-1] - upper > 3 * (upper - low):
        # A long tail gives a few rows all the leverage, and its effect seldom stays straight.
        cap = next((edge for edge in edges_between(points) if edge >= min(high, upper + (upper - low) / 2)), upper)
        inputs.append(replace(plain, form="capped", high=cap))
    return [Regressor(each, median, float(np.std(np.clip(points, each.low, each.high) - median))) for each in inputs]


def _indicators(feature: int, summary: Summary, categories: tuple[str, ...] | None, of_null: bool) -> list[Regressor]:
    present = summary.present / summary.rows
    shares = {Input(feature, "missing"): 1 - present} if of_null else {}
    for code, category in enumerate(categories or (), 1):
        share = np.count_nonzero(summary.points == code) / max(len(summary.points), 1)
        shares[Input(feature, "category", category=category)] = present * share
    least = max(0.004, 2.5 / summary.rows)
    found = [Regressor(item, share, _INDICATOR_SCALE) for item, share in shares.items() if least < share < 1 - least]
    is_binary = len(found) == 2 and found[0].centre + found[1].centre > 1 - 1e-9
    return [min(found, key=lambda regressor: regressor.centre)] if is_binary else found
