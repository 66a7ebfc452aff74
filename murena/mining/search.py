"""The lazy search: propose features, keep those that explain the current residual, refine the keepers, repeat."""

import itertools
import logging
from collections import Counter
from collections.abc import Callable, Iterable, Iterator

from murena.mining.attributes import Attributes
from murena.mining.caution import clock_of, complexity
from murena.mining.costs import Budget, Costs
from murena.mining.proposals import Proposals, in_turn
from murena.mining.sampling import Sampler
from murena.mining.shortlist import Shortlist
from murena.mining.survey import Survey
from murena.model.features import Aggregate, Feature, Value, aggregates_of
from murena.model.schema import Path, anchor_of

log = logging.getLogger("murena")

ROWS, FEW_ROWS = 4000, 600
"""Target rows on which candidates are screened; on costly paths, at first only a few."""
ROUNDS = 3
PLAIN = 64
"""Values of the target row and its lookups that need no screening."""
POOL, LARGE_POOL, LARGE = 40, 16, 100_000
"""Screened features that go on to the grower of one tree, and how many do on a table of more rows than that."""
FEWEST_BOOSTED, MOST_BOOSTED, BOOSTED_VALUES = 80, 200, 3_000_000
"""An ensemble gets as many features as give that many values over all rows."""
OPENING, DEEP_OPENING, LEAST_OPENING, REFINING = 100, 30, 14, 360
"""Candidates for one path in the first round, and for all paths in each later one."""
PATH_SECONDS, ROUND_SECONDS, COSTLY_SECONDS = 0.25, 0.8, 0.5
"""Nominal, as in `Costs`. An ensemble gets twice as much."""
_BATCH = 600
_KEEPERS = 10
_FEW_PARENTS = 60
PROGRESS = 0.03  # of the residual sum of squares: a round that gains less is the last; for an ensemble, half that


class Search:
    def __init__(
        self, survey: Survey, attributes: Attributes, sampler: Callable[[int], Sampler], expired: Callable[[], bool]
    ) -> None:
        self._survey, self._attributes, self._expired = survey, attributes, expired
        self._proposals = Proposals(survey, attributes)
        self._sampler, self._few = (sampler(min(rows, survey.options.sample)) for rows in (ROWS, FEW_ROWS))
        self._is_ensemble = survey.options.trees > 1
        self._effort = 1 + self._is_ensemble
        self._shortlist = Shortlist(survey, Costs(survey.scope, survey.walk, survey.rows))
        self._tried: set[Feature] = set()
        self._openings: dict[Path, Iterator[Feature]] = {}

    @property
    def tried(self) -> int:
        return len(self._tried)

    def run(self) -> tuple[list[Feature], list[Feature]]:
        """The features to grow the model from: those that needed no screening, and the others, simplest first."""
        own = self._attributes.own()
        plain: list[Feature] = [*own] if len(own) <= 1.5 * PLAIN else []
        self._shortlist.clocks = [value for value in own if value == clock_of(self._survey.scope.as_of)]
        paths = [path for path in self._survey.spines if not self._restates_a_category(path, own)]
        costly = [path for path in paths if self._sampler.costs.of_path(path) > COSTLY_SECONDS * self._effort]
        self._round(itertools.chain(own, self._open([path for path in paths if path not in costly], self._sampler)))
        promoted = self._promoted(costly)
        for _ in range(ROUNDS - 1):
            before = self._shortlist.unexplained
            self._round([*promoted, *self._refinements()])
            if self._shortlist.unexplained > before * (1 - PROGRESS / self._effort) and not promoted:
                break
            promoted = []
        if self._is_ensemble:
            self._round(self._refinements(), boosted=True)
        size = self._pool_size() + (PLAIN if own and not plain else 0)
        screened = [feature for feature in self._shortlist.pool() if feature not in plain]
        # A path's extents often matter only deep in a tree, where the small guide does not look.
        paths = [each.graph.path for feature in self._shortlist.used for each in aggregates_of(feature)]
        extents = [each for path in dict.fromkeys(paths) for each in self._proposals.extents(path)]
        return plain, sorted(dict.fromkeys(screened[: max(size, len(self._shortlist.used))] + extents), key=complexity)

    def _pool_size(self) -> int:
        if self._is_ensemble:
            return min(max(BOOSTED_VALUES // self._survey.rows, FEWEST_BOOSTED), MOST_BOOSTED)
        return LARGE_POOL if self._survey.rows > LARGE else POOL

    def _round(self, candidates: Iterable[Feature], *, boosted: bool = False) -> None:
        pending = iter(candidates)
        while not (self._shortlist.used and self._expired()) and (batch := list(itertools.islice(pending, _BATCH))):
            self._shortlist.screen(self._sampler, batch, boosted=boosted)
        log.info("%d candidates tried, %d in use", self.tried, len(self._shortlist.used))

    def _promoted(self, paths: list[Path]) -> list[Feature]:
        """What stands out on a few rows, against all that cheaper paths explain."""
        pending, found = self._open(paths, self._few), []
        while batch := list(itertools.islice(pending, _BATCH)):
            found += self._shortlist.standouts(self._few, batch)
        return found

    def _open(self, paths: list[Path], sampler: Sampler) -> Iterator[Feature]:
        for path in paths:
            if self._expired():
                return
            is_repeat = len(path) > 2 and any(other[-1].table == path[-1].table for other in self._openings)
            openings = self._openings[path] = self._proposals.openings(self._attributes.reach(path))
            budget = Budget(sampler.costs, PATH_SECONDS * self._effort)
            for feature in self._fresh(openings, LEAST_OPENING):
                budget.pay(feature)
                yield feature
            wanted = (DEEP_OPENING if is_repeat else OPENING) - LEAST_OPENING
            yield from self._fresh(itertools.takewhile(budget.admits, openings), wanted)

    def _refinements(self) -> list[Feature]:
        shortlist, costs = self._shortlist, self._sampler.costs
        used = [feature for feature in shortlist.used if aggregates_of(feature)][:_KEEPERS]
        promising = [feature for feature in shortlist.promising() if aggregates_of(feature)]
        keepers = used + promising[: max(_KEEPERS - len(used), 3)]
        graphs = [each.graph for each in shortlist.tested if isinstance(each, Aggregate) and each.graph.conditions]
        sources = [self._proposals.refinements(feature, keepers) for feature in keepers]
        sources += [self._proposals.on_rows_of(graph) for graph in dict.fromkeys(graphs)]
        # Paths go on to their later openings: the useful ones, and the cheapest.
        useful = Counter(aggregates_of(feature)[0].graph.path for feature in keepers)
        paths = [
            path
            for path in dict.fromkeys([*useful, *sorted(self._openings, key=costs.of_path)[:4]])
            if path in self._openings
        ]
        refined, later = in_turn(*sources), in_turn(*(self._openings[path] for path in paths))
        # What is in use must be computed for every row in the end, so refining it is affordable however costly.
        budget = Budget(costs, max(ROUND_SECONDS * self._effort, 1.5 * costs.of(used[:2])))
        offered = (
            each for each in itertools.islice(in_turn(refined, refined, later), 3 * REFINING) if each not in self._tried
        )
        products = self._proposals.own_products(shortlist.used)
        return list(self._fresh(itertools.chain(products, filter(budget.admits, offered)), REFINING))

    def _fresh(self, features: Iterable[Feature], most: int) -> Iterator[Feature]:
        def is_new(feature: Feature) -> bool:
            before = len(self._tried)
            self._tried.add(feature)
            return len(self._tried) > before

        return itertools.islice(filter(is_new, features), most)

    def _restates_a_category(self, path: Path, own: list[Value]) -> bool:
        """Without time, all rows of a parent get the same aggregates, and a few parents are better known by name."""
        if self._survey.scope.is_dated(path) or not (anchor := anchor_of(path)):
            return False
        is_named = any(each.is_category and each.refs[0].column in anchor[0].start for each in own)
        return is_named and self._survey.walk.anchors(path) <= _FEW_PARENTS and self._survey.rows > ROWS
