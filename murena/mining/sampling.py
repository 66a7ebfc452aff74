"""Features for a sample of the training rows, as a source of sums: in the driver, or left in the server."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Protocol

import numpy as np

from murena.compile import sums
from murena.compile.joins import Restriction
from murena.compile.training import Training
from murena.database.connection import Session
from murena.database.relay import Relay
from murena.learn.design import Design, Floats, Summary, design_for, fractions, summarize
from murena.learn.memory import MemoryRows
from murena.learn.sums import Rows
from murena.mining.attributes import Attributes
from murena.mining.costs import Costs
from murena.mining.fetching import Categories, Fetched, coded_columns, fetch
from murena.mining.population import Population
from murena.mining.server_rows import ServerRows
from murena.mining.walk import Walk
from murena.mining.workspace import Workspace
from murena.model.features import Aggregate, Feature, Value

_SCREENING_POINTS = 33


class Sampler(Protocol):
    costs: Costs

    def source(self, features: Sequence[Feature]) -> AbstractContextManager[Rows]:
        """The sample, with one variable for each feature."""


def categories_of(features: Sequence[Feature], attributes: Attributes) -> list[Categories]:
    values = [feature.value if isinstance(feature, Aggregate) else feature for feature in features]
    return [
        attributes.typical(value).categories if feature.is_category and isinstance(value, Value) else None
        for feature, value in zip(features, values, strict=True)
    ]


def memory_rows(
    folds: Floats, target: Floats, values: Sequence[Floats], categories: Sequence[Categories], classes: int, points: int
) -> MemoryRows:
    design = design_for([summarize(each, points) for each in values], categories, classes or summarize(target, points))
    return MemoryRows.of(design, values, target, folds)


def server_design(
    session: Session, relation: str, classes: Sequence[str], categories: Sequence[Categories], points: int
) -> Design:
    rows = session.rows(sums.quantiles(relation, coded_columns(classes, categories), fractions(points)))
    target, *features = (
        Summary(np.array(found or (), np.float64), present, count) for _, count, present, found in rows
    )
    return design_for(features, categories, len(classes) or target)


class _Sample:
    """At most so many of the rows that the search may look at."""

    def __init__(self, population: Population, attributes: Attributes, walk: Walk, most: int) -> None:
        self._attributes, self._classes = attributes, population.classes
        self._rows = population.sample(most, searchable=True)
        family = population.training.folds.groups if population.draws_families(most) else ()
        self.costs = Costs(population.training.scope, walk, min(most, population.rows), family).for_screening()
        self._training = replace(population.training, scope=self.costs.scope)


class DriverSampler(_Sample):
    """Fetches each feature once."""

    def __init__(self, relay: Relay, population: Population, attributes: Attributes, walk: Walk, most: int) -> None:
        super().__init__(population, attributes, walk, most)
        self._relay = relay
        self._values: dict[Feature, Floats] = {}
        self._folds = self._target = np.zeros(0)

    @contextmanager
    def source(self, features: Sequence[Feature]) -> Iterator[MemoryRows]:
        if new := [feature for feature in features if feature not in self._values]:
            self._folds, self._target, values = fetch_shared(
                self._relay, self.costs, self._training, self._rows, new, self._classes, self._attributes
            )
            self._values |= zip(new, values, strict=True)
        self._values = {feature: self._values[feature] for feature in features}
        values, categories = list(self._values.values()), categories_of(features, self._attributes)
        yield memory_rows(self._folds, self._target, values, categories, len(self._classes), _SCREENING_POINTS)


def fetch_shared(
    relay: Relay,
    costs: Costs,
    training: Training,
    rows: Restriction,
    features: Sequence[Feature],
    classes: Sequence[str],
    attributes: Attributes,
) -> Fetched:
    """Some of the features on each connection, where that is worth it."""
    parts = costs.halves(features)

    def fetch_part(part: list[Feature], session: Session) -> Fetched:
        relation = f"({training.select(dict(enumerate(part)), rows)})"
        return fetch(session, relation, classes, categories_of(part, attributes))

    answers = relay.run([partial(fetch_part, part) for part in parts], _same_rows)
    found = dict(zip(chain(*parts), chain(*(values for _, _, values in answers)), strict=True))
    return answers[0][0], answers[0][1], [found[feature] for feature in features]


def _same_rows(first: Fetched, second: Fetched) -> bool:
    return np.array_equal(first[0], second[0]) and np.array_equal(first[1], second[1])


class ServerSampler(_Sample):
    def __init__(
        self, workspace: Workspace, population: Population, attributes: Attributes, walk: Walk, most: int
    ) -> None:
        super().__init__(population, attributes, walk, most)
        self._workspace = workspace

    @contextmanager
    def source(self, features: Sequence[Feature]) -> Iterator[ServerRows]:
        session, categories = self._workspace.session, categories_of(features, self._attributes)
        with self._workspace.scratch(self._training.select(dict(enumerate(features)), self._rows)) as relation:
            design = server_design(session, relation, self._classes, categories, _SCREENING_POINTS)
            yield ServerRows(session, sums.Relation.of(relation, design, self._classes, self._training))
