"""The lazy search: propose features, keep those that explain the current residual, refine the keepers, repeat."""

import itertools
import logging
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

import numpy as np

from murena.learn import screening
from murena.learn.boosting import residual_rows
from murena.learn.memory import MemoryRows
from murena.learn.regression import RULES, Learnt, quick_tree
from murena.learn.sums import Source, best_first
from murena.mining.attributes import Attributes
from murena.mining.caution import cautious, complexity
from murena.mining.proposals import Proposals, in_turn
from murena.mining.sampling import Sampler
from murena.mining.survey import Survey
from murena.model.features import Aggregate, Feature, aggregates_of
from murena.model.schema import Path

log = logging.getLogger("murena")

ROWS = 4000
"""Target rows on which candidates are screened."""
ROUNDS = 3
PLAIN = 64
"""Values of the target row and its lookups that need no screening."""
POOL, ENSEMBLE_POOL = 40, 80
"""Screened features that go on to the grower."""
OPENING, DEEP_OPENING = 100, 30
REFINING = 240
WORK = 4_000_000
"""Related rows times candidates that one path may cost in one round."""
_BATCH, _RESERVE, _ADMITTED, _PASSES = 600, 100, 24, 3
_KEEPERS = 10
_SIGNIFICANT = 6.0
GUIDE_CHARGE = 8.0
_GUIDE_LEAVES = 6
_GUIDE_RULES = replace(
    RULES, step_charge=7.0, split_charge=12.0, least_gain=1e-3, child_lines=2, line_shortlist=5, split_shortlist=2
)


class Search:
    def __init__(
        self, survey: Survey, attributes: Attributes, sampler: Sampler, rows: int, expired: Callable[[], bool]
    ) -> None:
        self._survey, self._attributes, self._sampler, self._expired = survey, attributes, sampler, expired
        self._proposals, self._rows = Proposals(survey, attributes), rows
        self._tried: set[Feature] = set()
        self._openings: dict[Path, Iterator[Feature]] = {}
        self._used: dict[Feature, float] = {}
        """The features of the current tree, with what each gains."""
        self._former: list[Feature] = []
        self._reserve: dict[Feature, float] = {}
        """The best of the others, with their scores against the tree's residual."""
        self._tested: list[Feature] = []
        self.cut_short = False

    @property
    def tried(self) -> int:
        return len(self._tried)

    def run(self) -> list[Feature]:
        """The features to grow the model from, simplest first."""
        own: list[Feature] = [*self._attributes.own()]
        plain = own[:PLAIN] if len(own) <= 1.5 * PLAIN else []
        if len(plain) == len(own) and not self._survey.walk.spines:
            return own
        is_ensemble = self._survey.options.trees > 1
        candidates: Iterable[Feature] = itertools.chain(own, self._open(path for path in self._survey.walk.spines))
        for number in range(ROUNDS + is_ensemble):
            if not self._round(candidates, boosted=number == ROUNDS):
                break
            log.info("Round %d: %d candidates tried, %d in use", number + 1, self.tried, len(self._used))
            candidates = self._refine()
        return self._pool(plain, ENSEMBLE_POOL if is_ensemble else POOL + (PLAIN if not plain and own else 0))

    def _round(self, candidates: Iterable[Feature], *, boosted: bool) -> bool:
        pending, any_tried = iter(candidates), False
        while batch := list(itertools.islice(pending, _BATCH)):
            self._tried.update(batch)
            self._screen(batch, boosted=boosted)
            any_tried = True
            if self._expired():
                self.cut_short = True
                return False
        return any_tried

    def _open(self, paths: Iterable[Path]) -> Iterator[Feature]:
        """The next few first candidates of each path."""
        seen = Counter(path[-1].table for path in self._openings)
        for path in paths:
            if self._expired():
                return
            if path not in self._openings:
                self._openings[path] = self._proposals.openings(self._attributes.reach(path))
            wanted = DEEP_OPENING if seen[path[-1].table] and len(path) > 2 else OPENING
            seen[path[-1].table] += 1
            yield from self._fresh(self._openings[path], min(wanted, self._affordable(path)))

    def _refine(self) -> list[Feature]:
        promising = [feature for feature, score in self._reserve.items() if score > _SIGNIFICANT]
        used = [feature for feature in self._used if aggregates_of(feature)][:_KEEPERS]
        keepers = used + [feature for feature in promising if aggregates_of(feature)][: max(_KEEPERS - len(used), 3)]
        graphs = [each.graph for each in self._tested if isinstance(each, Aggregate) and each.graph.conditions]
        sources = [self._proposals.refinements(feature, keepers) for feature in keepers]
        sources += [self._proposals.on_rows_of(graph) for graph in dict.fromkeys(graphs)]
        spent: Counter[Path] = Counter()

        def affordable(feature: Feature) -> bool:
            path = aggregates_of(feature)[0].graph.path
            spent[path] += feature not in self._tried
            return spent[path] <= self._affordable(path)

        found = list(self._fresh(filter(affordable, itertools.islice(in_turn(*sources), 8 * REFINING)), REFINING))
        # Paths go on to their later openings: the useful ones, and with what is left the cheapest.
        useful = [aggregates_of(feature)[0].graph.path for feature in keepers]
        paths = dict.fromkeys(useful + sorted(self._openings, key=self._cost)[:4])
        later = in_turn(
            *(
                itertools.islice(self._openings[path], self._affordable(path) // 2)
                for path in paths
                if path in self._openings
            )
        )
        return found + list(self._fresh(later, REFINING * 3 // 2 - len(found)))

    def _fresh(self, features: Iterable[Feature], most: int) -> Iterator[Feature]:
        def is_new(feature: Feature) -> bool:
            before = len(self._tried)
            self._tried.add(feature)
            return len(self._tried) > before

        return itertools.islice(filter(is_new, features), most)

    def _cost(self, path: Path) -> float:
        walk = self._survey.walk
        pairs = self._rows * walk.fan_out(path)
        is_paired = self._survey.scope.is_dated(path) and path not in self._survey.scope.hubs
        return pairs if is_paired else min(pairs, walk.scanned(path))

    def _affordable(self, path: Path) -> int:
        return int(np.clip(WORK / max(self._cost(path), 1.0), 12, 2 * REFINING))

    def _screen(self, batch: list[Feature], *, boosted: bool) -> None:
        """Let the best candidates into the tree, a few at a time, since each changes the residual for the rest."""
        features = list(dict.fromkeys([*self._used, *self._former, *self._reserve, *batch]))
        with self._sampler.source(features) as source:
            used = list(range(len(self._used)))
            if boosted and isinstance(source, MemoryRows):
                known = range(len(features) - len(batch))
                source, used = residual_rows(source, known, self._survey.options.seed), []
            guide, former = self._guide(source, used), []
            source = cautious(source, features, guide.fit.pieces)
            for number in range(_PASSES):
                if number == 1 and not self._used:  # the first residual was the target itself
                    source = cautious(source, features, guide.fit.pieces)
                scores = screening.scores(source, guide, range(len(features)))
                admitted = [int(each) for each in best_first(scores)[:_ADMITTED] if scores[each] > _SIGNIFICANT]
                if not set(admitted) - set(used):
                    break
                former += used
                guide = self._guide(source, sorted({*used, *admitted}))
                before, used = used, list(gains := _gains(source, guide))
                if set(used) <= set(before):
                    break
            else:
                scores = screening.scores(source, guide, range(len(features)))
            gains = _gains(source, guide)
            earlier = dict.fromkeys([*(features[each] for each in reversed(former)), *self._used, *self._former])
            self._used = {features[each]: gain for each, gain in gains.items()}
            self._former = [feature for feature in earlier if feature not in self._used][: 2 * POOL]
            ranked = [int(each) for each in best_first(scores) if each not in gains and scores[each] > 0]
            self._reserve = {features[each]: float(scores[each]) for each in ranked[:_RESERVE]}
            self._tested = [features[each.cut.variable] for each in guide.fit.root.walk() if each.children]

    def _guide(self, source: Source, variables: list[int]) -> Learnt:
        return quick_tree(source, variables, _GUIDE_LEAVES, GUIDE_CHARGE, _GUIDE_RULES)

    def _pool(self, plain: list[Feature], size: int) -> list[Feature]:
        """Beyond the features in use, only those that need no further scan are worth computing for every row."""
        scans = {_scan(each) for feature in self._used for each in aggregates_of(feature)}
        spare = in_turn(self._former, self._reserve)
        is_small = self._survey.rows <= ROWS or self._survey.options.trees > 1
        spare = (each for each in spare if is_small or all(_scan(part) in scans for part in aggregates_of(each)))
        screened = [feature for feature in dict.fromkeys([*self._used, *spare]) if feature not in plain]
        return plain + sorted(screened[: max(size, len(self._used))], key=complexity)


def _gains(source: Source, guide: Learnt) -> dict[int, float]:
    """The tree's variables, with roughly what each explains, most first."""
    gains: Counter[int] = Counter()
    design, places = source.design, {column: place for place, column in enumerate(guide.columns.tolist())}
    for sprout in guide.fit.root.walk():
        gram = sprout.gram
        for column, slopes in zip(sprout.steps, guide.fit.slopes[sprout], strict=True):
            place = places[column]
            gains[design.variable_of(column)] += (slopes @ slopes) * (
                gram[place, place] - gram[0, place] ** 2 / sprout.count
            )
        if sprout.children:
            yes, no = sprout.children
            gap = (yes.gram[0] / yes.count - no.gram[0] / no.count)[-len(design.outputs) :]
            gains[sprout.cut.variable] += gap @ gap * yes.count * no.count / sprout.count
    variables = sorted(gains)
    return {variables[each]: gains[variables[each]] for each in best_first(np.array([gains[v] for v in variables]))}


def _scan(aggregate: Aggregate) -> tuple[Path, float | None]:
    return aggregate.graph.path, aggregate.graph.window
