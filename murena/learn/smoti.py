"""SMOTI's choice at one node: regression steps, then the split whose children's lines fit best."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np

from murena.learn.design import Design, Floats, Ints
from murena.learn.grower import MAX_DEPTH, Decision, Offer, Sprout, cut_from
from murena.learn.kernels import cuts, steps
from murena.learn.sums import Histogram, Piece, ints, pair_places, upper_pairs

SPLIT_LUCK = 5.0  # a cut has more ways to be lucky than a line
_SCREENED_CUTS = 24
_pairs, _identity = cache(upper_pairs), cache(np.eye)


@dataclass(frozen=True)
class Rules:
    """When to stop, and how widely to look. They are lenient, since pruning follows."""

    step_charge: float = 3.2
    """Rule 1: the partial F that a regression step must reach."""
    least_cases: float = 1.0
    """Rule 2: a node splits only if it has this many times the square root of the tree's cases."""
    least_error: float = 1e-4
    """Rule 4: a node stops once its error is this share of the root's."""
    enough_fit: float = 0.999999
    """Rule 5: a node stops once its own lines reach this coefficient of determination."""
    split_charge: float = 6.0
    """Twice the F that tells the children's lines from one line."""
    least_gain: float = 2e-4
    """The share of the root's residual sum of squares that a step or a split must remove."""
    least_leaf: float = 4.0
    most_steps: int = 40
    child_lines: int = 4
    line_shortlist: int = 12
    screened_lines: int = 12
    """Of those, the ones whose changes of slope put a variable on the shortlist for splits."""
    split_shortlist: int = 4
    tried_cuts: int = cuts.EVERY_CUT
    look_ahead: int = 12
    """The longest run of steps that a split is also tried in place of."""


class Regression(NamedTuple):
    """The outcome of a run of regression steps: see `take_steps`."""

    steps: Ints
    rss: float
    transform: Floats
    gains: Floats


class Smoti:
    def __init__(self, design: Design, rules: Rules, variables: Sequence[int], regressors: Sequence[int]) -> None:
        self.design, self.rules = design, rules
        self.columns = ints([0, *regressors, *design.outputs])
        self.gram_rows = len(self.columns)
        self._variables = ints(variables)
        self._outputs = len(design.outputs)
        self._own_line = {
            design.variable_of(column): place
            for place, column in enumerate(regressors, 1)
            if design.regressors[column - 1].input.form == "value"
        }
        self._doubts = np.zeros((2, len(self.columns)))
        owners = [design.variable_of(column) for column in regressors]
        self._doubts[:, 1 : -self._outputs] = design.trust[owners], design.luck[owners] / self._outputs
        self._roots: dict[Sprout, tuple[float, float]] = {}
        """For each root, its outputs' sum of squares and the least gain that counts."""

    def decide(self, sprout: Sprout, root: Sprout, may_split: bool) -> Decision:
        rules, outputs = self.rules, self._outputs
        before = _identity(len(self.columns)) if sprout.transform is None else sprout.transform
        if sprout is root:
            self._roots[root] = self._measured(root)
        total, floor = self._roots[root]
        lines = self._regress(sprout.gram, before, floor)
        sprout.steps, sprout.transform = self.columns[lines.steps].tolist(), None
        noise, least = lines.rss / max(sprout.count - len(lines.steps) - 1, 1), self._least_leaf(root)
        sprout.noise = noise / outputs
        if (
            not may_split
            or sprout.count < 2 * least
            or not len(self._variables)  # rule 3
            or len(sprout.region) >= MAX_DEPTH
            or lines.rss / sprout.count <= max(rules.least_error**2 * total / root.count, 1e-18)
            or lines.rss <= max((1 - rules.enough_fit) * self._variance(sprout.gram), floor)
        ):
            return None
        residuals = lines.transform[-outputs:]
        likely = steps.likely_lines(sprout.gram, residuals, lines.gains, noise, rules.line_shortlist)
        guide = yield self._screening(sprout, residuals, likely[: rules.screened_lines // outputs])
        places = self._likely_splits(guide, least, noise, floor)
        if not len(places):
            return None
        by, guide = self._variables[places], guide[places]
        own = [self._own_line[variable] for variable in by.tolist() if variable in self._own_line]
        shortlist = list(dict.fromkeys([0, *likely.tolist(), *own]))
        # The best split after the steps (SMOTI's rho), or instead of them (its sigma), whichever gains more.
        # In the second case the children do not inherit the steps, and pruning drops those that they make needless.
        looks_ahead = 0 < len(lines.steps) <= rules.look_ahead
        transforms = (lines.transform, before)[: 1 + looks_ahead]
        forms = np.concatenate([_identity(len(self.columns))[shortlist], *(each[-outputs:] for each in transforms)])
        sums = yield Histogram(sprout.region, by, self.columns, forms, _pairs(len(forms)))
        price, best = max(self._pooled(rules.step_charge + 2) * noise, floor), None
        trust, doubts = self.design.trust[by], self._doubts[:, shortlist + [0] * outputs].ravel()
        for way, transform in enumerate(transforms):
            costs, choices, sides = cuts.best_cuts(
                sums, guide, self.design.is_category[by], least, cuts.LINES, doubts,
                _places(len(forms), len(shortlist), way, outputs), outputs, rules.child_lines, price, rules.tried_cuts,
            )  # fmt: skip
            tolls = (choices + SPLIT_LUCK * self.design.luck[by]) * sprout.noise
            gains = (lines.rss + way * price * min(len(lines.steps), rules.child_lines) - costs) * trust - tolls
            for place in steps.likeliest(gains, 1, max(floor, best.gain * (1 + 1e-6) if best else 0.0)):
                if not self._coincide(lines.rss, gains[place], sprout):
                    cut = cut_from(self.design, int(by[place]), sides[place], sums[place, :, 0])
                    best = Offer(*cut, float(gains[place]), tolls[place] / trust[place], transform)
        return best

    def _regress(self, gram: Floats, transform: Floats, price: float) -> Regression:
        charge, most = self._pooled(self.rules.step_charge), self.rules.most_steps
        return Regression(*steps.take_steps(gram, transform, self._doubts, self._outputs, charge, price, most))

    def _measured(self, root: Sprout) -> tuple[float, float]:
        """What is negligible depends on how much the root's lines leave."""
        total = self._variance(root.gram)
        floor = max(1e-12 * total, 1e-18 * root.count)
        if share := self.rules.least_gain:
            floor = max(share * self._regress(root.gram, _identity(len(self.columns)), floor).rss, floor)
        return total, floor

    def _least_leaf(self, root: Sprout) -> float:
        return max(self.rules.least_leaf, self.rules.least_cases * math.sqrt(root.count) / 2)

    def _coincide(self, rss: float, gain: float, sprout: Sprout) -> bool:
        return 2 * coincidence(rss, rss - gain, sprout.count) <= self._pooled(self.rules.split_charge)

    def _pooled(self, charge: float) -> float:
        """The same level of significance for a gain that is summed over several outputs."""
        return (charge + self._outputs - 1) / self._outputs

    def _variance(self, gram: Floats) -> float:
        sums, squares = gram[0, -self._outputs :], gram.diagonal()[-self._outputs :]
        return float(squares.sum() - sums @ sums / gram[0, 0])

    def _screening(self, sprout: Sprout, residuals: Floats, likely: Ints) -> Histogram:
        """Per bin: the count, the residuals, and their products with the likely predictors, whitened."""
        forms = np.concatenate([steps.whitened(sprout.gram, likely), residuals])
        lines = None
        if sprout.steps:
            used = np.append(True, residuals[:, 1 : -self._outputs].any(axis=0)).nonzero()[0]
            lines = Piece(sprout.region, self.columns[used], -residuals[:, used].T)
        pairs = _residual_pairs(1 + len(likely), self._outputs)
        return Histogram(sprout.region, self._variables, self.columns, forms, pairs, lines)

    def _likely_splits(self, guide: Floats, least: float, noise: float, floor: float) -> Ints:
        """The variables along which the residual's mean, or its slopes, change most."""
        found: set[int] = set()
        for width in {1 + self._outputs, guide.shape[2]}:
            gains = step_gains(guide, width, self.design, self._variables, least, noise)
            gains -= noise * (width - 1) / self._outputs * self.design.trust[self._variables]
            found.update(steps.likeliest(gains, self.rules.split_shortlist, floor / 4).tolist())
        return ints(sorted(found))


def step_gains(sums: Floats, width: int, design: Design, variables: Ints, least: float, noise: float) -> Floats:
    """For each variable, about what its best cut gains with a constant on each side, less the toll for choosing it.

    Of each bin's sums the first `width` count.
    """
    costs, choices, _ = cuts.best_cuts(
        sums, sums, design.is_category[variables], least, cuts.MEANS, np.ones(width),
        cuts.NO_PLACES, 0, 0, 0.0, _SCREENED_CUTS,
    )  # fmt: skip
    whole = sums[0, :, :width].sum(axis=0)
    gains: Floats = (-costs - whole[1:] @ whole[1:] / whole[0]) * design.trust[variables]
    gains -= (choices + SPLIT_LUCK * design.luck[variables]) * noise
    return gains


def coincidence(one_line: float, two_lines: float, count: float) -> float:
    """The F statistic, on 2 and count - 4 degrees of freedom, against the children's lines being one line."""
    return (one_line - two_lines) / 2 / max(two_lines / max(count - 4, 1), 1e-300)


@cache
def _residual_pairs(lines: int, outputs: int) -> Ints:
    return np.array([(0, 0)] + [(line, lines + output) for line in range(lines) for output in range(outputs)])


@cache
def _places(forms: int, lines: int, way: int, outputs: int) -> Ints:
    """Where the products of the first `lines` forms and one set of outputs lie among those of all forms."""
    picked = [*range(lines), *range(lines + way * outputs, lines + (way + 1) * outputs)]
    return np.ascontiguousarray(pair_places(forms)[picked][:, picked])
