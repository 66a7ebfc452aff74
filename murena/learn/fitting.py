"""The one fitter: all lines of a tree at once, by ridge regression on its leaves' Gram matrices.

A step's slope is shared by every leaf below it, so global effects stay global. A split adds one term too, the
difference between its sides. The ridge shrinks a slope by about n / (n + ridge), n being the rows of its node.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from murena.learn.design import Design, Floats, Ints, Variable
from murena.learn.grower import Sprout
from murena.learn.sums import Piece, ints

_SPLIT = 0  # in place of a column
_SPLIT_STIFFNESS = 0.5
_LUCK_STIFFNESS = 0.25  # rows that share their luck count as fewer


@dataclass(frozen=True, eq=False)
class Fit:
    root: Sprout
    slopes: dict[Sprout, Floats]
    """[step, output] for every node."""
    pieces: list[Piece]
    """One for each leaf, in order."""

    def scaled(self, share: float) -> "Fit":
        slopes = {sprout: share * each for sprout, each in self.slopes.items()}
        return Fit(self.root, slopes, [replace(piece, weights=share * piece.weights) for piece in self.pieces])


class Terms:
    """A tree's terms. Term 0 is the intercept; each other belongs to a node and is a step's column, or its split."""

    def __init__(self, root: Sprout, columns: Ints, design: Design) -> None:
        self.root, self._columns, self._design, self._outputs = root, columns, design, len(design.outputs)
        self._place = {column: place for place, column in enumerate(columns.tolist())}
        self.owners: list[tuple[Sprout, int]] = [(root, -1)]
        self.above = [0]
        """For each term, the term of the split that it lies under; 0 at the root."""
        self.variables = [Variable()]
        self._stiffness = [0.0]
        self._leaves = list(self._descend(root, 0, [(0, 0, 1.0)]))

    def normal_equations(self, grams: Sequence[Floats]) -> tuple[Floats, Floats]:
        """The terms' Gram matrix, and their products with the outputs, from a Gram matrix for each leaf."""
        count = len(self.owners)
        gram, cross = np.zeros((count, count)), np.zeros((count, self._outputs))
        for (terms, places, forms), leaf in zip(self._leaves, grams, strict=True):
            products = forms @ leaf[places]
            gram[terms[:, None], terms] += products[:, places] @ forms.T
            cross[terms] += products[:, -self._outputs :]
        return gram, cross

    def own_equations(self) -> tuple[Floats, Floats]:
        return self.normal_equations([leaf.gram for leaf in self.root.leaves()])

    def penalty(self, ridge: float) -> Floats:
        return np.diag(ridge * np.array(self._stiffness))

    def fit(self, ridge: float) -> Fit:
        gram, cross = self.own_equations()
        weights = np.linalg.solve(gram + self.penalty(ridge), cross)
        slopes: dict[Sprout, list[Floats]] = {sprout: [] for sprout in self.root.walk()}
        for (sprout, column), weight in zip(self.owners, weights, strict=True):
            if column > 0:
                slopes[sprout].append(weight)
        pieces = [
            Piece(leaf.region, self._columns[places], forms.T @ weights[terms])
            for leaf, (terms, places, forms) in zip(self.root.leaves(), self._leaves, strict=True)
        ]
        return Fit(
            self.root, {sprout: np.reshape(each, (-1, self._outputs)) for sprout, each in slopes.items()}, pieces
        )

    def is_split(self, term: int) -> bool:
        return self.owners[term][1] == _SPLIT

    def without(self, terms: Collection[int]) -> Sprout:
        """A copy of the tree that lacks these terms, and all that lies under a dropped split."""
        dropped = {self.owners[term] for term in terms}

        def copy(sprout: Sprout) -> Sprout:
            children = None if (sprout, _SPLIT) in dropped else sprout.children
            return replace(
                sprout,
                steps=[column for column in sprout.steps if (sprout, column) not in dropped],
                children=children and (copy(children[0]), copy(children[1])),
            )

        return copy(self.root)

    def _add(self, sprout: Sprout, column: int, above: int, stiffness: float) -> int:
        self.owners.append((sprout, column))
        self.above.append(above)
        variable = sprout.cut.variable if column == _SPLIT else self._design.variable_of(column)
        self.variables.append(self._design.variables[variable])
        self._stiffness.append(stiffness * (1 + _LUCK_STIFFNESS * self.variables[-1].luck))
        return len(self.owners) - 1

    def _descend(
        self, sprout: Sprout, above: int, active: list[tuple[int, int, float]]
    ) -> Iterator[tuple[Ints, Ints, Floats]]:
        """For each leaf: its terms, the places that they read, and the terms as weights on those places.

        An active term is its number, the place that it regresses on (0 for none) and the constant that it adds.
        """
        count, active = max(sprout.count, 1e-9), list(active)
        for column in sprout.steps:
            place = self._place[column]
            mean = sprout.gram[0, place] / count
            variance = max(sprout.gram[place, place] / count - mean**2, 0.0)
            # Halfway to the variance of all rows, so that a slope over a narrow range is shrunk more.
            active.append((self._add(sprout, column, above, (variance + 1) / 2), place, -mean))
        if sprout.children:
            split = self._add(sprout, _SPLIT, above, _SPLIT_STIFFNESS)
            yes, no = sprout.children
            yield from self._descend(yes, split, [*active, (split, 0, no.count / count)])
            yield from self._descend(no, split, [*active, (split, 0, -yes.count / count)])
            return
        places = list(dict.fromkeys(place for _, place, _ in active))
        forms = np.zeros((len(active), len(places)))
        for row, (_, place, constant) in enumerate(active):
            forms[row, places.index(place)] = 1.0
            forms[row, 0] = constant
        yield ints([term for term, _, _ in active]), ints(places), forms
