"""Features for a sample of the training rows, as a source of sums: in the driver, or left in the server."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Protocol

import numpy as np

from murena.compile import sums
from murena.compile.joins import Restriction
from murena.database.connection import Session
from murena.learn.design import Design, Floats, Summary, design_for, fractions, summarize
from murena.learn.memory import MemoryRows
from murena.learn.sums import Rows
from murena.mining.attributes import Attributes
from murena.mining.fetching import Categories, coded_columns, fetch
from murena.mining.population import Population
from murena.mining.server_rows import ServerRows
from murena.mining.workspace import Workspace
from murena.model.features import Aggregate, Feature, Value

_SCREENING_POINTS = 33


class Sampler(Protocol):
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


class DriverSampler:
    """Fetches each feature once."""

    def __init__(self, session: Session, population: Population, rows: Restriction, attributes: Attributes) -> None:
        self._session, self._population, self._rows, self._attributes = session, population, rows, attributes
        self._values: dict[Feature, Floats] = {}
        self._folds = self._target = np.zeros(0)

    @contextmanager
    def source(self, features: Sequence[Feature]) -> Iterator[MemoryRows]:
        classes = self._population.classes
        if new := [feature for feature in features if feature not in self._values]:
            select = self._population.training.select(dict(enumerate(new)), self._rows)
            self._folds, self._target, values = fetch(
                self._session, f"({select})", classes, categories_of(new, self._attributes)
            )
            self._values |= zip(new, values, strict=True)
        self._values = {feature: self._values[feature] for feature in features}
        categories = categories_of(features, self._attributes)
        yield memory_rows(
            self._folds, self._target, list(self._values.values()), categories, len(classes), _SCREENING_POINTS
        )


class ServerSampler:
    def __init__(self, workspace: Workspace, population: Population, rows: Restriction, attributes: Attributes) -> None:
        self._workspace, self._population, self._rows, self._attributes = workspace, population, rows, attributes

    @contextmanager
    def source(self, features: Sequence[Feature]) -> Iterator[ServerRows]:
        session, classes = self._workspace.session, self._population.classes
        with self._workspace.scratch(
            self._population.training.select(dict(enumerate(features)), self._rows)
        ) as relation:
            design = server_design(
                session, relation, classes, categories_of(features, self._attributes), _SCREENING_POINTS
            )
            yield ServerRows(session, sums.Relation.of(relation, design, classes))
