"""The choice at one node of a classification tree: the cut with the greatest (hierarchical) information gain."""

from collections.abc import Sequence

import numpy as np

from murena.learn.design import Design, Floats
from murena.learn.grower import MAX_DEPTH, Decision, Offer, Sprout, cut_from
from murena.learn.hierarchy import Hierarchy
from murena.learn.kernels import cuts
from murena.learn.sums import Histogram, best_first, ints

LEAST_LEAF = 2.0
TOLL = 0.3  # nats of gain for each nat of choice among cuts


class Entropy:
    def __init__(self, design: Design, hierarchy: Hierarchy, variables: Sequence[int]) -> None:
        self.design, self._hierarchy, self._variables = design, hierarchy, ints(variables)
        self.columns = ints([0, *design.outputs])
        self.gram_rows = 1

    def decide(self, sprout: Sprout, root: Sprout, may_split: bool) -> Decision:
        counts = class_counts(sprout)
        is_pure = counts.max() >= sprout.count
        if not may_split or is_pure or not len(self._variables) or len(sprout.region) >= MAX_DEPTH:
            return None
        if sprout.count < 2 * LEAST_LEAF:
            return None
        # Groups that are absent here, or hold every row, add nothing to any gain.
        totals = counts @ self._hierarchy.membership
        groups = np.flatnonzero((totals > 0) & (totals < sprout.count))
        forms = np.zeros((1 + len(groups), len(self.columns)))
        forms[0, 0], forms[1:, 1:] = 1.0, self._hierarchy.membership[:, groups].T * (counts > 0)
        pairs = np.column_stack([np.zeros(len(forms), np.int64), np.arange(len(forms))])
        sums = yield Histogram(sprout.region, self._variables, self.columns, forms, pairs)
        weights = np.concatenate([[0.0], self._hierarchy.weights[groups]])
        costs, choices, sides = cuts.best_cuts(
            sums, sums, self.design.is_category[self._variables], LEAST_LEAF,
            cuts.ENTROPY, weights, cuts.NO_PLACES, 0, 0, 0.0, cuts.EVERY_CUT,
        )  # fmt: skip
        tolls = TOLL * (choices + self.design.luck[self._variables])
        whole = -float(weights[1:] @ (totals[groups] * np.log(totals[groups] / sprout.count)))
        gains = (whole - costs) * self.design.trust[self._variables] - tolls
        place = int(best_first(gains)[0])
        if gains[place] <= 1e-6:
            return None
        cut = cut_from(self.design, int(self._variables[place]), sides[place], sums[place, :, 0])
        return Offer(*cut, gains[place], whole - costs[place] - gains[place])


def class_counts(sprout: Sprout) -> Floats:
    return sprout.gram[0, 1:]


def entropy(counts: Floats, hierarchy: Hierarchy) -> float:
    """In nats, times the number of rows."""
    totals = counts @ hierarchy.membership
    present = totals > 0
    return -float(hierarchy.weights[present] @ (totals[present] * np.log(totals[present] / counts.sum())))
