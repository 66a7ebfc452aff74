"""How much of a grown model tree to keep, and how far to shrink it, chosen on held-out sums."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from murena.learn.design import Design, Floats, Ints
from murena.learn.fitting import Terms
from murena.learn.grower import Sprout
from murena.learn.kernels.elimination import eliminate

RIDGES = (0.01, 3.0, 12.0, 50.0, 200.0, 800.0)
SPLIT_SIZE = 1.5  # a split is harder to read than a step, and was picked from more candidates
_FLAT = 0.1  # of the squared slope
_SLIGHT = 1.02  # a flattery of the squared error that is not worth a bias in the coefficients
AS_GOOD = 0.005  # of the squared error


@dataclass(frozen=True)
class Setting:
    charge: float
    """What a term must take off the residual sum of squares."""
    ridge: float


class Elimination:
    """The nested trees that are left as the weakest term is dropped and the others are refitted, again and again."""

    def __init__(self, terms: Terms, max_leaves: int, held_out: Sequence[Floats] | None = None) -> None:
        self._terms, self._max_leaves = terms, max_leaves
        self._own = terms.own_equations()
        self._held_out = terms.normal_equations(held_out) if held_out else self._own
        self._forgiven = 0.0
        self._is_split = np.array([terms.is_split(term) for term in range(len(terms.owners))])

    def forgive_level(self) -> None:
        """Score the held-out rows about their own mean error: the final fit will have seen a shift of level."""
        gram, cross = self._held_out
        means = gram[0] / max(gram[0, 0], 1e-9)
        self._held_out = gram - np.outer(means, gram[0]), cross - np.outer(means, cross[0])
        self._forgiven = float(cross[0] @ cross[0] / max(gram[0, 0], 1e-9))

    def errors(self, charges: Floats, ridge: float) -> Floats:
        """The held-out squared error at each charge, less the held-out outputs' sum of squares."""
        _, drops, errors = self._run(charges, ridge)
        return errors[drops] - self._forgiven

    def pruned(self, setting: Setting) -> Sprout:
        order, drops, _ = self._run(np.array([setting.charge]), setting.ridge)
        return self._terms.without(order[: drops[0]].tolist())

    def _run(self, charges: Floats, ridge: float) -> tuple[Ints, Ints, Floats]:
        terms, (gram, cross) = self._terms, self._own
        inverse = np.linalg.inv(gram + terms.penalty(ridge)).astype(np.float64, copy=False)
        tolls = np.where(
            self._is_split,
            [sprout.toll for sprout, _ in terms.owners],
            [sprout.noise * each.luck for (sprout, _), each in zip(terms.owners, terms.variables, strict=True)],
        )
        sizes = np.where(self._is_split, SPLIT_SIZE, 1.0) / [each.trust for each in terms.variables]
        held_out = (each.copy() for each in self._held_out)
        order, uses, errors = eliminate(inverse, inverse @ cross, np.array(terms.above), tolls, sizes, *held_out)
        leaves = 1 + self._is_split.sum() - np.concatenate([[0], np.cumsum(self._is_split[order])])
        drops = np.searchsorted(np.maximum.accumulate(uses), charges, side="right")
        return order, np.maximum(drops, np.argmax(leaves <= self._max_leaves)), errors


def lift_shared_steps(root: Sprout, columns: Ints, design: Design) -> None:
    """Where a node and its children regress on one column twice or more, write it as a shared slope and a difference.

    The tree can fit just what it could before. The shared slope is the larger child's, unless the other's is
    nearly flat. So pruning drops the difference where the lines coincide, and the shared slope
    where the effect is local. A step on what is constant in every leaf below it goes, since the splits say the same.
    """
    fit = Terms(root, columns, design).fit(RIDGES[0])
    slopes = {sprout: dict(zip(sprout.steps, each, strict=True)) for sprout, each in fit.slopes.items()}
    for sprout in reversed(list(root.walk())):
        if not sprout.children:
            continue
        family = [slopes[each] for each in (sprout, *sprout.children)]
        larger = int(sprout.children[1].count > sprout.children[0].count)
        for column in dict.fromkeys(column for each in family[1:] for column in each):
            if sum(column in each for each in family) > 1:
                shared, zero = family[0].get(column, 0.0), np.zeros(len(design.outputs))
                totals = [shared + each.pop(column, zero) for each in family[1:]]
                sizes = [total @ total for total in totals]
                base = larger if sizes[1 - larger] > _FLAT * sizes[larger] else 1 - larger
                family[0][column], family[2 - base][column] = totals[base], totals[1 - base] - totals[base]
    places = {column: place for place, column in enumerate(columns.tolist())}
    for sprout, each in slopes.items():
        grams = np.array([(leaf.gram[0], leaf.gram.diagonal()) for leaf in sprout.leaves()])
        spreads = (grams[:, 1] - grams[:, 0] ** 2 / np.maximum(grams[:, 0, :1], 1e-9)).sum(axis=0)
        sprout.steps = [column for column in each if spreads[places[column]] > 1e-9 * sprout.count]


def simplest_as_good(errors: Floats) -> int:
    """The last place, along rising charges, whose error is as good as the least."""
    return int(np.flatnonzero(errors <= errors.min() + AS_GOOD * abs(errors.min()) + 1e-12)[-1])


def charges_between(low: float, high: float) -> Floats:
    low = max(low, high * 1e-12, 1e-300)
    charges: Floats = low * np.sqrt(2.0) ** np.arange(2 + int(2 * np.log2(max(high / low, 1.0))))
    return charges


def choose(trials: Sequence[Elimination], squares: float, charges: Floats, flattery: float) -> Setting:
    """`squares` is the sum of squared outputs of all held-out rows.

    Errors that screening has flattered favour a close fit, so a stiffer ridge may lose by that factor and still win.
    """
    errors = (
        np.array([sum((each.errors(charges, ridge) for each in trials), 0 * charges) for ridge in RIDGES]) + squares
    )
    place = simplest_as_good(errors.min(axis=0))
    rounded = errors[:, place].astype(np.float32)
    stiffest = np.flatnonzero(rounded <= rounded.min() + abs(rounded.min()) * max(flattery**2 - _SLIGHT, 0.0))[-1]
    return Setting(float(charges[place]), RIDGES[stiffest])
