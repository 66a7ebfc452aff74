"""Candidate features: the first ones for each path, and the refinements of those that proved useful.

Every generator gives its likeliest candidates first, since the search takes only as many as it can afford.
"""

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import TypeVar

from murena.mining.attributes import Attributes, Reach
from murena.mining.survey import Survey
from murena.model.features import Aggregate, Comparison, Condition, Feature, Graph, Ratio, Reading, Reduction, Value
from murena.model.schema import Path

T = TypeVar("T")
_MOST_CONDITIONS = 3
_FIRST_CATEGORIES = _FACTORS = 6
_DATED_TURNS = 3  # a history has three times as many plain aggregates
_COUNTS = (Reduction.COUNT, Reduction.EXISTS)


def in_turn(*sources: Iterable[T]) -> Iterator[T]:
    """One from each source, round and round."""
    for row in itertools.zip_longest(*sources):
        yield from (item for item in row if item is not None)


class Proposals:
    def __init__(self, survey: Survey, attributes: Attributes) -> None:
        self._scope, self._walk, self._attributes = survey.scope, survey.walk, attributes
        self._conditions = survey.options.conditions

    def extents(self, path: Path) -> list[Feature]:
        """How many rows there are, and how long ago."""
        ages = [Reduction.SINCE_LAST, Reduction.SINCE_FIRST] if self._scope.is_dated(path) else []
        return [Aggregate(Graph(path), each) for each in (Reduction.COUNT, *ages)]

    def openings(self, reach: Reach) -> Iterator[Feature]:
        whole = Graph(reach.path)
        is_dated = self._scope.is_dated(reach.path)
        recent = [replace(whole, window=window) for window in reach.windows[reach.recent :: 2][:2]]
        yield from self.extents(reach.path)
        yield Aggregate(whole, Reduction.EXISTS)
        yield from (Aggregate(graph, Reduction.COUNT) for graph in recent if is_dated)
        plain = [(whole, Reduction.SUM), (whole, Reduction.AVG)]
        if is_dated:
            plain = [(graph, each) for graph in recent[:1] for each in (Reduction.AVG, Reduction.SUM)]
            plain += [(graph, Reduction.AVG) for graph in (whole, *recent[1:])]
            plain += [(whole, Reduction.LATEST), (whole, Reduction.SUM)]
        numbers = reach.measures + reach.lookups
        few = reach.measures + reach.lookups[:3] if len(reach.measures) <= 6 else []
        common = list(self._tests(reach, _FIRST_CATEGORIES, ()))
        basics = (Aggregate(graph, each, value) for graph, each in plain for value in self._for(each, reach.measures))
        yield from in_turn(
            *[basics] * (_DATED_TURNS if is_dated else 1),
            (self._count(whole, test) for test in common),
            in_turn(
                (Aggregate(whole, Reduction.AVG, value) for value in reach.lookups),
                (Aggregate(whole, Reduction.SUM, product) for product in self._products(few, few)),
            ),
        )
        # Then the look-ahead: refinements that help even though what they refine does not.
        every = list(self._tests(reach, 24, (0.5, 0.1, 0.9, 0.25, 0.75)))
        yield from in_turn(
            (
                Aggregate(whole, each, value)
                for each in (Reduction.MAX, Reduction.MIN)
                for value in self._for(each, numbers)
            ),
            (
                Aggregate(whole, Reduction.DISTINCT, value)
                for value in reach.countable
                if self._can_count_distinct(whole)
            ),
            (self._count(whole, test) for test in every),
            (
                Aggregate(Graph(reach.path, (test,)), Reduction.SUM, value)
                for test in common
                for value in self._for(Reduction.SUM, reach.measures[:4])
            ),
            in_turn(
                (Aggregate(whole, Reduction.SPREAD, value) for value in self._for(Reduction.SPREAD, reach.measures)),
                (Aggregate(whole, Reduction.SUM, value) for value in self._for(Reduction.SUM, reach.lookups)),
                (Aggregate(whole, Reduction.LATEST, value) for value in reach.traits if is_dated and value.is_category),
            ),
        )
        for place, second in enumerate(every):
            yield from (
                self._count(Graph(reach.path, (first,)), second)
                for first in every[:place]
                if first.value != second.value
            )

    def refinements(self, feature: Feature, others: list[Feature]) -> Iterator[Feature]:
        """`others` are the other useful features, with which it may form a ratio."""
        if isinstance(feature, Ratio):
            for refined in self.refinements(feature.numerator, []):
                if isinstance(refined, Aggregate) and refined.reduction is feature.numerator.reduction:
                    yield Ratio(
                        refined,
                        replace(
                            feature.denominator, graph=replace(feature.denominator.graph, window=refined.graph.window)
                        ),
                    )
        elif isinstance(feature, Aggregate):
            reach = self._attributes.reach(feature.graph.path)
            yield from in_turn(
                self._other_reductions(feature),
                self._other_windows(feature, reach),
                self._other_thresholds(feature),
                self._narrower(feature, reach),
                self._ratios(feature, others),
                self._other_values(feature, reach),
                self._narrower(feature, reach, skip=1),
                self._further(feature.graph),
            )

    def own_products(self, useful: list[Feature]) -> Iterator[Feature]:
        """Of the target row's own and looked-up numbers, such as a price and a quantity."""
        values = [feature for feature in useful if isinstance(feature, Value)][:_FACTORS]
        return self._products(values, values)

    def on_rows_of(self, graph: Graph) -> Iterator[Feature]:
        """Below "has a late order", the late orders' quantities."""
        return self._other_values(Aggregate(graph, Reduction.COUNT), self._attributes.reach(graph.path))

    def _other_reductions(self, feature: Aggregate) -> Iterator[Feature]:
        graph, value = feature.graph, feature.value
        is_dated = self._scope.is_dated(graph.path)
        if value and not value.is_category:
            for each in (
                Reduction.AVG,
                Reduction.SUM,
                Reduction.LATEST,
                Reduction.MAX,
                Reduction.MIN,
                Reduction.SPREAD,
            ):
                if self._for(each, [value]) and (each is not Reduction.LATEST or is_dated):
                    yield Aggregate(replace(graph, window=None) if each is Reduction.LATEST else graph, each, value)
        yield from (Aggregate(graph, each) for each in _COUNTS)
        if is_dated and not graph.window:
            yield Aggregate(graph, Reduction.SINCE_LAST)

    def _other_windows(self, feature: Aggregate, reach: Reach) -> Iterator[Feature]:
        graph = feature.graph
        if feature.reduction is Reduction.LATEST and feature.value and self._for(Reduction.AVG, [feature.value]):
            feature = replace(feature, reduction=Reduction.AVG)
        if feature.reduction.needs_time or (
            feature.reduction is Reduction.DISTINCT and not self._can_count_distinct(graph)
        ):
            return
        now = reach.windows.index(graph.window) if graph.window in reach.windows else reach.recent + 1
        for place in sorted(range(len(reach.windows)), key=lambda place: abs(place - now))[:5]:
            yield replace(feature, graph=replace(graph, window=reach.windows[place]))
        yield replace(feature, graph=replace(graph, window=None))

    def _other_thresholds(self, feature: Aggregate) -> Iterator[Feature]:
        graph = feature.graph
        for distance in (0, 1, -1, 2, -2, 4, -4):
            for place, condition in enumerate(graph.conditions):
                others = graph.conditions[:place] + graph.conditions[place + 1 :]
                if distance == 0:
                    yield replace(feature, graph=replace(graph, conditions=others))
                elif isinstance(condition.operand, float):
                    cuts = self._attributes.typical(condition.value).cuts
                    if 0 <= (moved := cuts.index(condition.operand) + distance) < len(cuts):
                        yield replace(
                            feature,
                            graph=_with(replace(graph, conditions=others), replace(condition, operand=cuts[moved])),
                        )

    def _narrower(self, feature: Aggregate, reach: Reach, skip: int = 0) -> Iterator[Feature]:
        """One more condition on the same rows. Two calls, with `skip` 0 and 1, share them out."""
        graph = feature.graph
        if len(graph.conditions) >= _MOST_CONDITIONS:
            return
        for test in itertools.islice(self._tests(reach, 24, (0.5, 0.8, 0.2, 0.95, 0.05)), skip, None, 2):
            settled = (
                each.comparison in (Comparison.EQUAL, test.comparison)
                for each in graph.conditions
                if each.value == test.value
            )
            if not any(settled):
                yield replace(feature, graph=_with(graph, test))

    def _other_values(self, feature: Aggregate, reach: Reach) -> Iterator[Feature]:
        graph, value = feature.graph, feature.value
        numbers = reach.measures + reach.lookups
        same = feature.reduction if value and not value.is_category else Reduction.SUM
        yield from in_turn(
            (Aggregate(graph, same, each) for each in self._for(same, numbers)),
            (Aggregate(graph, Reduction.AVG, each) for each in reach.measures if graph.conditions),
            (
                Aggregate(graph, Reduction.SUM, product)
                for product in self._products([value] if value else [], numbers[:12])
            ),
        )

    def _ratios(self, feature: Aggregate, others: list[Feature]) -> Iterator[Feature]:
        graph = feature.graph
        if feature.reduction not in (Reduction.COUNT, Reduction.SUM):
            return
        if graph.conditions:
            yield Ratio(feature, replace(feature, graph=replace(graph, conditions=())))
        if graph.window:
            yield Ratio(feature, replace(feature, graph=replace(graph, window=None)))
        reach = self._attributes.reach(graph.path)
        sums = [Aggregate(graph, Reduction.SUM, value) for value in self._for(Reduction.SUM, reach.measures[:5])]
        counts = [
            Aggregate(Graph(graph.path[:n], window=graph.window), Reduction.COUNT) for n in range(1, len(graph.path))
        ]
        for other in [
            *(each for each in counts if each.graph.path in self._walk.spines and self._fits(each.graph)),
            *others,
            *sums,
        ]:
            if (
                isinstance(other, Aggregate)
                and other != feature
                and other.graph.conditions in ((), graph.conditions)
                and other.reduction in (Reduction.COUNT, Reduction.SUM)
            ):
                yield Ratio(feature, other)

    def _further(self, graph: Graph) -> Iterator[Feature]:
        """One more arc, from the rows that meet the conditions."""
        longer = [path for path in self._walk.spines if path[: len(graph.path)] == graph.path and path != graph.path]
        if graph.conditions or graph.window:
            yield from in_turn(
                *(
                    itertools.chain([Aggregate(onward, Reduction.COUNT)], self.on_rows_of(onward))
                    for onward in (replace(graph, path=path) for path in longer[:4])
                )
            )

    def _tests(self, reach: Reach, categories: int, shares: tuple[float, ...]) -> Iterator[Condition]:
        """Conditions on every trait in turn: its commonest categories, or cuts with these shares below them."""

        def on(value: Value) -> Iterator[Condition]:
            typical = self._attributes.typical(value)
            yield from (Condition(value, Comparison.EQUAL, category) for category in typical.categories[:categories])
            if len(typical.categories) > 2 and shares:
                yield Condition(value, Comparison.OTHER, typical.categories[0])
            for share in shares if typical.points and typical.cuts else ():
                sides = [Comparison.ABOVE] * (share >= 0.5) + [Comparison.AT_MOST] * (share <= 0.5)
                yield from (Condition(value, side, typical.cut_at(share)) for side in sides)
            if shares and 0.02 < typical.present < 0.98:
                yield Condition(value, Comparison.MISSING)

        return iter(dict.fromkeys(in_turn(*map(on, reach.traits if self._conditions else ()))))

    def _for(self, reduction: Reduction, values: list[Value]) -> list[Value]:
        """The values for which a reduction makes sense."""

        def suits(value: Value) -> bool:
            if value.is_category or value.reading is Reading.PRODUCT:
                return not value.is_category and reduction is not Reduction.SPREAD
            points = self._attributes.typical(value).points
            is_far_off = abs(points[0]) > 1e4 * (points[-1] - points[0])  # its squares would hold nothing but rounding
            return not (
                (reduction is Reduction.SUM and value.is_date) or (reduction is Reduction.SPREAD and is_far_off)
            )

        return [value for value in values if suits(value)]

    def _products(self, firsts: list[Value], seconds: list[Value]) -> Iterator[Value]:
        for pair in dict.fromkeys(frozenset((a, b)) for a in firsts for b in seconds if a != b):
            refs = [
                value.refs[0]
                for value in pair
                if value.reading is Reading.NUMBER and value.refs[0].column.kind.is_number
            ]
            if len(refs) == 2:
                yield Value(Reading.PRODUCT, tuple(sorted(refs, key=lambda ref: (ref.path, ref.column))))

    def _count(self, graph: Graph, test: Condition) -> Aggregate:
        return Aggregate(_with(graph, test), Reduction.COUNT)

    def _can_count_distinct(self, graph: Graph) -> bool:
        """No running total gives a distinct count."""
        return not (graph.path in self._scope.hubs and self._scope.is_dated(graph.path))

    def _fits(self, graph: Graph) -> bool:
        return not graph.window or self._scope.is_dated(graph.path)


def _with(graph: Graph, condition: Condition) -> Graph:
    """Conditions are kept in one order, so that a graph reached in two ways is tried once."""
    conditions = sorted((*graph.conditions, condition), key=lambda each: (
        [(len(ref.path), ref.column) for ref in each.value.refs], each.value.reading, each.comparison, str(each.operand)
    ))  # fmt: skip
    return replace(graph, conditions=tuple(conditions))
