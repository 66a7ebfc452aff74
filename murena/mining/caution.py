"""Features that were picked from many, or whose rows share their luck, must gain more to be believed."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np

from murena.learn.design import Floats
from murena.learn.drift import Drift, drift_along
from murena.learn.regression import line_fit
from murena.learn.sums import Piece, Rows
from murena.learn.trust import with_trust
from murena.model.features import Feature, Ratio, Reading, Reduction, Ref, Value, aggregates_of
from murena.model.schema import Column

R = TypeVar("R", bound=Rows)

_CONDITION, _ODD_CONDITION, _RATIO, _DETAIL, _ARC = 0.12, 0.12, 0.09, 0.018, 0.012
_PRODUCT = 0.1
_MOST_TREND = 0.9  # an aggregate that is all but a date can still be found
_CALENDAR = (Reading.MONTH, Reading.DAY, Reading.WEEKDAY, Reading.HOUR)


def complexity(feature: Feature) -> float:
    """How much more a feature must gain than a plain column, as a share of its gain."""
    if isinstance(feature, Value):
        return _ARC * max(len(ref.path) for ref in feature.refs) + _PRODUCT * (feature.reading is Reading.PRODUCT)
    part = aggregates_of(feature)[0]
    graph = part.graph
    extra = _RATIO * isinstance(feature, Ratio) + _ARC * len(graph.path)
    extra += _DETAIL * (bool(graph.window) + (part.reduction not in (Reduction.COUNT, Reduction.SUM, Reduction.AVG)))
    extra += _DETAIL * bool(part.value and len(part.value.refs) > 1)
    for condition in graph.conditions:
        is_odd = condition.value.reading in _CALENDAR or part.reduction is Reduction.LATEST
        is_tally = part.value is None and condition.value.is_category and len(graph.conditions) == 1
        extra += _DETAIL if is_tally else _CONDITION + _ODD_CONDITION * is_odd
    return extra


def cautious(
    rows: R,
    features: Sequence[Feature],
    as_of: Column | None,
    pieces: Sequence[Piece] | None = None,
    tolls: Floats | float = 0.0,
) -> R:
    """The same rows, with each variable's trust set. `pieces` give a residual; by default a few lines do.

    `tolls` are further gains to be earned, in residual variances.
    """
    priors = 1 / (1 + np.array([complexity(feature) for feature in features]))
    dates = [number for number, feature in enumerate(features) if _is_own_date(feature)][:2]
    # The date itself says more plainly what an aggregate that rises with it would.
    is_aggregate = np.array([not isinstance(feature, Value) for feature in features])
    priors *= 1 - is_aggregate * np.minimum(_drift(rows, features, as_of).trends, _MOST_TREND)
    return rows.redesigned(with_trust(rows, pieces or line_fit(rows), priors, tolls, dates))


def for_boosting(rows: R, features: Sequence[Feature], as_of: Column | None) -> R:
    """Small steps on a lucky variable do little harm, and held-out rows say when to stop. Only drift is beyond them."""
    tolls = zip(rows.design.variables, _drift(rows, features, as_of).tolls.tolist(), strict=True)
    return rows.redesigned(replace(rows.design, variables=tuple(replace(each, luck=toll) for each, toll in tolls)))


def clock_of(as_of: Column | None) -> Value | None:
    return Value(Reading.NUMBER, (Ref((), as_of),)) if as_of else None


def _drift(rows: Rows, features: Sequence[Feature], as_of: Column | None) -> Drift:
    if (clock := clock_of(as_of)) is None or clock not in features:
        return Drift(np.zeros(len(features)), np.zeros(len(features)))
    return drift_along(rows, features.index(clock))


def _is_own_date(feature: Feature) -> bool:
    return isinstance(feature, Value) and feature.is_date and not feature.refs[0].path
