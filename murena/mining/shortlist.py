"""The features that have earned a place so far, judged by a small tree that is regrown as candidates arrive."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain

import numpy as np

from murena.learn import screening
from murena.learn.boosting import residual_rows
from murena.learn.design import Floats
from murena.learn.memory import MemoryRows
from murena.learn.regression import RULES, Learnt, quick_tree
from murena.learn.sums import Rows, Source, best_first
from murena.mining.caution import cautious
from murena.mining.costs import Budget, Costs
from murena.mining.proposals import in_turn
from murena.mining.sampling import Sampler
from murena.mining.survey import Survey
from murena.model.features import Aggregate, Feature, Reduction

SIGNIFICANT, OUTSTANDING = 6.0, 14.0
"""Scores, which are about F statistics."""
PRICE = 0.02
"""The share of the residual that a feature must remove for each nominal second that it adds on all rows."""
_SECONDS_A_ROW = 30e-6  # on a table large enough to take longer than a second anyway, the unit of time grows with it
_FREE_SECONDS, _SPARE_SECONDS = 0.04, 0.25  # for one feature that is not in use, and for all such
_RESERVE, _FORMER, _BROAD, _ADMITTED, _PASSES, _STANDOUTS = 100, 80, 200, 24, 3, 8
GUIDE_CHARGE, GUIDE_LEAVES = 8.0, 6
GUIDE_RULES = replace(
    RULES,
    step_charge=6.0,
    split_charge=10.0,
    least_gain=1e-3,
    child_lines=2,
    look_ahead=2,
    line_shortlist=5,
    tried_cuts=16,
    split_shortlist=2,
)


class Shortlist:
    def __init__(self, survey: Survey, costs: Costs) -> None:
        self._options, self._as_of, self._costs = survey.options, survey.scope.as_of, costs
        self._second = max(1.0, survey.rows * _SECONDS_A_ROW) * (3 if survey.options.trees > 1 else 1)
        self.used: list[Feature] = []
        """By the current tree, most useful first."""
        self.tested: list[Feature] = []
        self.unexplained = 1.0
        self.clocks: Sequence[Feature] = ()
        """The as-of time, if it is on offer. It stays at hand, to tell what else moves with time."""
        self._former: list[Feature] = []
        self._broad: list[Feature] = []
        """For a regression ensemble, which gains from many features that say much the same."""
        self._reserve: dict[Feature, float] = {}
        """The best of the others, with their scores against the tree's residual."""

    def promising(self) -> list[Feature]:
        return [feature for feature, score in self._reserve.items() if score > SIGNIFICANT]

    def pool(self) -> list[Feature]:
        """Those in use, then the likeliest others that add next to nothing to the work."""
        budget = self._paid(self.used, self._costs.of(self.used) + _SPARE_SECONDS * self._second)
        others = chain(self._broad, in_turn(self._former, self._reserve))
        cheap = (each for each in others if budget.price(each) < _FREE_SECONDS * self._second)
        spare = list(filter(budget.admits, cheap))
        # A tree that tests a count against zero gains nothing from the existence, but reads better with it.
        counts = [each for each in self.tested if isinstance(each, Aggregate) and each.reduction is Reduction.COUNT]
        existences = [replace(each, reduction=Reduction.EXISTS) for each in counts]
        return list(dict.fromkeys([*self.used, *self.clocks, *existences, *spare]))

    def screen(self, sampler: Sampler, batch: Sequence[Feature], *, boosted: bool) -> None:
        """Let the best candidates into the tree, a few at a time, since each changes the residual for the rest."""
        features = list(dict.fromkeys([*self.used, *self.clocks, *self._former, *self._reserve, *self._broad, *batch]))
        with sampler.source(features) as sample:
            rows, used, former = sample, list(range(len(self.used))), []
            if boosted and isinstance(rows, MemoryRows):
                rows, used = residual_rows(rows, range(len(features) - len(batch)), self._options.seed), []
            guide = _guide(rows, used)
            for number in range(_PASSES + 1):
                if number == 0 or (number == 1 and not self.used):  # the very first residual is the target itself
                    judged = self._judged(rows, features, guide, [features[each] for each in used])
                scores = screening.scores(judged, guide, range(len(features)))
                admitted = {int(each) for each in best_first(scores)[:_ADMITTED] if scores[each] > SIGNIFICANT}
                if number == _PASSES or admitted <= set(used):
                    break
                former += used
                guide = _guide(judged, sorted({*used, *admitted}))
                before, used = used, _by_gain(rows, guide)
                if set(used) <= set(before):
                    break
            if self._options.trees > 1 and not sample.design.classes:
                self._broad = [
                    features[each] for each in screening.broad_ranking(sample.redesigned(judged.design), _BROAD)
                ]
        earlier = dict.fromkeys([*self.used, *(features[each] for each in reversed(former)), *self._former])
        if not boosted:
            self.used, self.unexplained = [], guide.noise
        self.used = list(dict.fromkeys(self.used + [features[each] for each in _by_gain(rows, guide)]))
        self.tested = [features[each.cut.variable] for each in guide.fit.root.walk() if each.children]
        self._former = [feature for feature in earlier if feature not in self.used][:_FORMER]
        ranked = [int(each) for each in best_first(scores) if features[each] not in self.used and scores[each] > 0]
        self._reserve = {features[each]: float(scores[each]) for each in ranked[:_RESERVE]}

    def standouts(self, sampler: Sampler, batch: Sequence[Feature]) -> list[Feature]:
        features = [*self.used, *batch]
        with sampler.source(features) as rows:
            guide = quick_tree(rows, range(len(self.used)), 2, 2.0, replace(GUIDE_RULES, step_charge=2.0))
            scores = screening.scores(self._judged(rows, features, guide, self.used), guide, range(len(features)))
        best = [int(each) for each in best_first(scores) if each >= len(self.used) and scores[each] > OUTSTANDING]
        return [features[each] for each in best[:_STANDOUTS]]

    def _paid(self, features: Sequence[Feature], seconds: float = 0.0) -> Budget:
        budget = Budget(self._costs, seconds)
        for feature in features:
            budget.pay(feature)
        return budget

    def _judged(self, rows: Rows, features: Sequence[Feature], guide: Learnt, used: Sequence[Feature]) -> Rows:
        """Beside the usual caution, each feature must earn the time that it adds to every run and every query."""
        paid = self._paid(used)
        prices: Floats = np.array([paid.price(feature) for feature in features])
        return cautious(
            rows, features, self._as_of, guide.fit.pieces, PRICE * guide.fit.root.count * prices / self._second
        )


def _guide(source: Source, variables: Sequence[int]) -> Learnt:
    return quick_tree(source, variables, GUIDE_LEAVES, GUIDE_CHARGE, GUIDE_RULES)


def _by_gain(source: Source, guide: Learnt) -> list[int]:
    """The tree's variables, by roughly what each explains."""
    gains: Counter[int] = Counter()
    design, places = source.design, {column: place for place, column in enumerate(guide.columns.tolist())}
    for sprout in guide.fit.root.walk():
        gram = sprout.gram
        for column, slopes in zip(sprout.steps, guide.fit.slopes[sprout], strict=True):
            spread = gram[places[column], places[column]] - gram[0, places[column]] ** 2 / sprout.count
            gains[design.variable_of(column)] += (slopes @ slopes) * spread
        if sprout.children:
            yes, no = sprout.children
            gap = (yes.gram[0] / yes.count - no.gram[0] / no.count)[-len(design.outputs) :]
            gains[sprout.cut.variable] += gap @ gap * yes.count * no.count / sprout.count
    variables = sorted(gains)
    return [variables[place] for place in best_first(np.array([gains[variable] for variable in variables]))]
