"""SMOTI's choice at one node: regression steps, then the split whose children's lines fit best."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from murena.learn import kernels
from murena.learn.design import Design, Floats, Ints
from murena.learn.grower import MAX_DEPTH, Decision, Offer, Sprout, cut_from, is_smaller
from murena.learn.sums import Histogram, Piece, best_first, ints, pair_places, upper_pairs

SPLIT_LUCK = 2.0  # a cut has more ways to be lucky than a line
_pairs, _places = cache(upper_pairs), cache(pair_places)


@dataclass(frozen=True)
class Rules:
    """When to stop, and how widely to look. They are lenient, since pruning follows."""

    step_charge: float = 3.2
    """Rule 1: the partial F that a regression step must reach."""
    least_cases: float = 0.5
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
    steps: int = 40
    child_lines: int = 4
    line_shortlist: int = 12
    split_shortlist: int = 4
    look_ahead: bool = True


@dataclass(frozen=True, eq=False)
class Regression:
    """The outcome of a run of regression steps."""

    steps: Ints
    rss: float
    transform: Floats
    gains: Floats
    """What one more step on each place would gain."""


def regress(
    gram: Floats, transform: Floats, doubts: Floats, outputs: int, charge: float, price: float, most: int
) -> Regression:
    """Take steps on the current variables: the rows of `transform`, over the places of `gram`.

    Afterwards the outputs and the unused predictors are residuals. A used predictor starts again from its original
    values, so that it can return below a split as a local correction.
    """
    size = len(gram)
    local = transform @ gram @ transform.T
    chosen, work = np.empty(most, np.int64), np.zeros((most + outputs + 2, size))
    places = np.arange(size * size).reshape(size, size)
    rss, count = kernels.choose_lines(local.ravel(), places, doubts.ravel(), outputs, charge, price, chosen, work)
    taken = np.concatenate([[0], chosen[:count]])
    slopes = np.linalg.solve(local[taken][:, taken] + 1e-14 * gram[0, 0] * np.eye(len(taken)), local[taken])
    after = transform - slopes.T @ transform[taken]
    after[taken] = 0.0
    after[taken, taken] = 1.0
    return Regression(chosen[:count], rss, after, work[0])


class Smoti:
    def __init__(self, design: Design, rules: Rules, variables: Sequence[int], regressors: Sequence[int]) -> None:
        self.design, self.rules = design, rules
        self.columns = ints([0, *regressors, *design.outputs])
        self.gram_rows = len(self.columns)
        self._variables = ints(variables)
        self._outputs = len(design.outputs)
        self._lines = len(regressors) + 1
        self._own_line = {
            design.variable_of(column): place
            for place, column in enumerate(regressors, 1)
            if design.regressors[column - 1].input.form == "value"
        }
        self._doubts = np.zeros((2, len(self.columns)))
        owners = [design.variable_of(column) for column in regressors]
        self._doubts[:, 1 : self._lines] = design.trust[owners], design.luck[owners] / self._outputs
        self._floor: dict[Sprout, float] = {}

    def decide(self, sprout: Sprout, root: Sprout, may_split: bool) -> Decision:
        rules, outputs = self.rules, self._outputs
        before = np.eye(len(self.columns)) if sprout.transform is None else sprout.transform
        total = self._variance(root.gram)
        floor = max(self._floor.get(root, 0.0), 1e-12 * total, 1e-18 * root.count)
        charge = self._pooled(rules.step_charge)
        lines = regress(sprout.gram, before, self._doubts, outputs, charge, floor, rules.steps)
        if sprout is root:  # only now is it known how much the lines leave, and so what is negligible
            floor = self._floor[root] = max(rules.least_gain * lines.rss, floor)
            if rules.least_gain:
                lines = regress(root.gram, before, self._doubts, outputs, charge, floor, rules.steps)
        sprout.steps, sprout.transform = self.columns[lines.steps].tolist(), None
        noise = lines.rss / max(sprout.count - len(lines.steps) - 1, 1)
        sprout.noise = noise / outputs
        stops = (
            sprout.count < 2 * self._least_leaf(root),
            not len(self._variables) or len(sprout.region) >= MAX_DEPTH,  # rule 3
            lines.rss / sprout.count <= max(rules.least_error**2 * total / root.count, 1e-18),
            lines.rss <= max((1 - rules.enough_fit) * self._variance(sprout.gram), floor),
        )
        if not may_split or any(stops):
            return None
        shortlist = self._likely_lines(sprout.gram, lines, noise)
        guide = yield self._screening(sprout, lines.transform[-outputs:], shortlist)
        places = self._likely_splits(guide, self._least_leaf(root), noise, floor)
        if not len(places):
            return None
        by = self._variables[places]
        shortlist = list(dict.fromkeys(shortlist + [self._own_line[v] for v in by.tolist() if v in self._own_line]))
        looks_ahead = rules.look_ahead and 0 < len(lines.steps) <= rules.child_lines
        targets = [lines.transform[-outputs:], before[-outputs:]][: 1 + looks_ahead]
        forms = np.vstack([np.eye(len(self.columns))[[0, *shortlist]], *targets])
        sums = yield Histogram(sprout.region, by, self.columns, forms, _pairs(len(forms)))
        # The best split after the steps (SMOTI's rho), or instead of them (its sigma), whichever gains more.
        # In the second case the children do not inherit the steps, and pruning drops those that they make needless.
        first, price = 1 + len(shortlist), max(self._pooled(rules.step_charge + 2) * noise, floor)
        trust, best = self.design.trust[by], None
        for target, transform in enumerate((lines.transform, before)[: len(targets)]):
            picked = [*range(first), *range(first + target * outputs, first + (target + 1) * outputs)]
            costs, choices, sides = kernels.best_cuts(
                sums, guide[places], self.design.is_category[by], self._least_leaf(root), kernels.LINES,
                self._doubts[:, [0, *shortlist, *[0] * outputs]].ravel(),
                np.ascontiguousarray(_places(len(forms))[picked][:, picked]),
                outputs, rules.child_lines, price,
            )  # fmt: skip
            saved = price * len(lines.steps) if target else 0.0
            tolls = (choices + SPLIT_LUCK * self.design.luck[by]) * noise / outputs
            gains = (lines.rss + saved - costs) * trust - tolls
            place = int(best_first(gains)[0])
            gain, variable, counts = float(gains[place]), int(by[place]), sums[place, :, 0]
            if gain > max(floor, best.gain * (1 + 1e-9) if best else 0.0) and not self._coincide(
                lines.rss, gain, sprout
            ):
                cut = cut_from(self.design, variable, sides[place], counts)
                best = Offer(cut, gain, tolls[place] / trust[place], is_smaller(cut, counts), transform)
        return best

    def _least_leaf(self, root: Sprout) -> float:
        return max(self.rules.least_leaf, self.rules.least_cases * math.sqrt(root.count) / 2)

    def _coincide(self, rss: float, gain: float, sprout: Sprout) -> bool:
        return 2 * coincidence(rss, rss - gain, sprout.count) <= self._pooled(self.rules.split_charge)

    def _pooled(self, charge: float) -> float:
        """The same level of significance for a gain that is summed over several outputs."""
        return (charge + self._outputs - 1) / self._outputs

    def _variance(self, gram: Floats) -> float:
        outputs = slice(self._lines, None)
        return float(np.trace(gram[outputs, outputs]) - gram[0, outputs] @ gram[0, outputs] / gram[0, 0])

    def _likely_lines(self, gram: Floats, lines: Regression, noise: float) -> list[int]:
        """The predictors that the children are likeliest to regress on: those that matter here, then the first."""
        end = self._lines
        spread = np.diagonal(gram)[1:end] - gram[0, 1:end] ** 2 / gram[0, 0]
        effects = np.maximum((lines.transform[end:, 1:end] ** 2).sum(axis=0) * spread, lines.gains[1:end])
        effects[effects < 4 * noise] = 0.0
        varies = spread > 1e-6 * gram[0, 0]
        return [int(place) + 1 for place in best_first(effects) if varies[place]][: self.rules.line_shortlist]

    def _screening(self, sprout: Sprout, residuals: Floats, shortlist: list[int]) -> Histogram:
        """Per bin: the count, the residuals, and their products with the shortlisted predictors, whitened."""
        shortlist = shortlist[: self.rules.line_shortlist // self._outputs]
        gram, count = sprout.gram, len(shortlist)
        means = gram[0, shortlist] / sprout.count
        covariance = gram[shortlist][:, shortlist] / sprout.count - np.outer(means, means)
        whitening = np.linalg.inv(np.linalg.cholesky(covariance + 1e-3 * np.diag(np.diagonal(covariance))))
        forms = np.zeros((1 + count, len(self.columns)))
        forms[0, 0], forms[1:, shortlist], forms[1:, 0] = 1.0, whitening, -whitening @ means
        pairs = [(0, 0)] + [(line, 1 + count + output) for line in range(1 + count) for output in range(self._outputs)]
        used = np.flatnonzero(np.append(True, residuals[:, 1 : self._lines].any(axis=0)))
        lines = Piece(sprout.region, self.columns[used], -residuals[:, used].T) if sprout.steps else None
        return Histogram(
            sprout.region, self._variables, self.columns, np.vstack([forms, residuals]), np.array(pairs), lines
        )

    def _likely_splits(self, guide: Floats, least: float, noise: float, floor: float) -> Ints:
        """The variables along which the residual's mean, or its slopes, change most."""
        found: list[int] = []
        width = guide.shape[2]
        for sums in (1 + self._outputs, width)[: 1 + (width > 1 + self._outputs)]:
            gains = step_gains(guide[:, :, :sums], self.design, self._variables, least, noise)
            gains -= noise * (sums - 1) / self._outputs * self.design.trust[self._variables]
            found += [
                int(place) for place in best_first(gains)[: self.rules.split_shortlist] if gains[place] > floor / 4
            ]
        return ints(sorted(set(found)))


def step_gains(sums: Floats, design: Design, variables: Ints, least: float, noise: float) -> Floats:
    """For each variable, what its best cut gains with a constant on each side, less the toll for choosing the cut."""
    sums = np.ascontiguousarray(sums)
    ones, is_category = np.ones(sums.shape[2]), design.is_category[variables]
    costs, choices, _ = kernels.best_cuts(
        sums, sums, is_category, least, kernels.MEANS, ones, kernels.NO_PLACES, 0, 0, 0.0
    )
    whole = sums[0].sum(axis=0)
    gains: Floats = (-costs - whole[1:] @ whole[1:] / whole[0]) * design.trust[variables]
    gains -= (choices + SPLIT_LUCK * design.luck[variables]) * noise
    return gains


def coincidence(one_line: float, two_lines: float, count: float) -> float:
    """The F statistic, on 2 and count - 4 degrees of freedom, against the children's lines being one line."""
    return (one_line - two_lines) / 2 / max(two_lines / max(count - 4, 1), 1e-300)
