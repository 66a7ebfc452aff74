"""The questions that the learner asks of its rows. Every answer is a sum, so any source can give it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol, Self

import numpy as np

from murena.learn.design import Design, Floats, Ints
from murena.model.scope import BLOCKS

FOLD = -1
"""The variable whose bin is a row's block, from 1. With k folds, fold 1 is every k-th block from the first."""


@dataclass(frozen=True)
class Cut:
    """The rows whose bin of a variable is in a set, given as a bit mask."""

    variable: int
    bins: int

    def opposite(self) -> "Cut":
        return Cut(self.variable, self.bins ^ (1 << 256) - 1)

    def has(self, bin_number: int) -> bool:
        return bool(self.bins >> bin_number & 1)


Region = tuple[Cut, ...]


@dataclass(frozen=True, eq=False)
class Gram:
    """Asks for the sums of all products of two of these columns, as a symmetric matrix.

    With `first`, each column's row holds only its products with that many first columns, and then its square.
    """

    region: Region
    columns: Ints
    first: int | None = None


@dataclass(frozen=True, eq=False)
class Piece:
    """A model's outputs in one region: `weights` [column, output] on the row's columns, of which the first is 0."""

    region: Region
    columns: Ints
    weights: Floats


@dataclass(frozen=True, eq=False)
class Histogram:
    """Asks for sums of products, as an array [variable of `by`, bin, pair].

    Each row of `forms` weights `columns` into one number, and each pair names two forms to multiply.
    With no `by`, the answer has one variable with one bin.
    """

    region: Region
    by: Ints
    columns: Ints
    forms: Floats
    pairs: Ints
    lines: Piece | None = None
    """The regression steps whose residual the forms use. Requests below will use it too, so it may be worth keeping."""

    def bins(self, design: Design) -> int:
        return max(
            (BLOCKS + 1 if variable == FOLD else int(design.n_bins[variable]) for variable in self.by), default=1
        )


class Source(Protocol):
    """Rows that can be added up."""

    @property
    def design(self) -> Design: ...

    def sums(self, requests: Sequence[Gram | Histogram]) -> list[Floats]: ...


class Rows(Source, Protocol):
    """A source that can also look at each row's error."""

    def redesigned(self, design: Design) -> Self:
        """The same rows under a design that differs only in its trust."""

    def ranges(self, requests: Sequence[Gram]) -> list[Floats]:
        """The least and the greatest value, [2, column], of the inputs behind regressor columns, in their units."""

    def errors(self, pieces: Sequence[Piece], bounds: tuple[float, float], edges: tuple[float, ...]) -> "Rows":
        """The rows that the pieces cover, with the size of their error as the output, and two more variables.

        Those are the signed error and the prediction, binned at `edges`. All is in units of the scaled target.
        """

    def weighted(self, pieces: Sequence[Piece], floor: float) -> Self:
        """The same rows, each weighted by floor / max(error, floor), so that least squares approaches least sizes."""


def held_out_parts(folds: int) -> list[Cut]:
    """A single held-out part is the first of five folds."""
    return [
        Cut(FOLD, sum(1 << block for block in range(first, BLOCKS + 1, max(folds, 5)))) for first in range(1, folds + 1)
    ]


def moved(region: Region, part: Cut) -> Region:
    """A region of a training part's tree, among the held-out rows instead."""
    return (part, *region[1:])


def ints(values: Sequence[int] | range) -> Ints:
    return np.array(values, np.int64)


def upper_pairs(count: int) -> Ints:
    return np.ascontiguousarray(np.column_stack(np.triu_indices(count)), np.int64)


def pair_places(count: int) -> Ints:
    """Where the product of forms a and b is in `upper_pairs`."""
    first, second = np.triu_indices(count)
    places = np.empty((count, count), np.int64)
    places[first, second] = places[second, first] = np.arange(len(first))
    return places


def totals(region: Region, by: Sequence[int], columns: Sequence[int] | range) -> Histogram:
    """The count, and the sum of each column, in every bin."""
    count = 1 + len(columns)
    pairs = np.column_stack([np.zeros(count, np.int64), np.arange(count)])
    return Histogram(region, ints(by), ints([0, *columns]), np.eye(count), pairs)


def best_first(scores: Floats) -> Ints:
    """Places by falling score. Scores that differ only by the order of summation keep their order."""
    return np.argsort(-scores.astype(np.float32), kind="stable")
