"""What moves with time. Rows to come lie beyond all that such a variable has been."""

from dataclasses import dataclass

import numpy as np

from murena.learn.design import Floats
from murena.learn.sums import Histogram, Source, ints

_ERAS = 8
_STEADY = 0.8  # of the variance between the eras' mean targets, explained by a straight line
_DATE_LIKE = 0.3  # of a variable's variance, likewise
_TOLL = 0.003  # of the residual sum of squares


@dataclass(frozen=True)
class Drift:
    trends: Floats
    """For each variable, the share of its variance that a straight line in time explains."""
    tolls: Floats
    """In residual variances. Where the target's level only wanders, telling the time must gain this much."""


def drift_along(source: Source, time: int) -> Drift:
    """`time` is the variable that holds the as-of time."""
    design = source.design
    columns = ints(range(design.outputs.stop))
    pairs = np.column_stack([np.concatenate([0 * columns, columns[1:]]), np.concatenate([columns, columns[1:]])])
    (sums,) = source.sums([Histogram((), ints([time]), columns, np.eye(len(columns)), pairs)])
    counts, (totals, squares) = sums[0, 1:, 0], np.split(sums[0, 1:, 1:], 2, axis=1)  # bin 0 has no time
    rows, lines = max(counts.sum(), 1), len(design.regressors)
    ranks = (np.cumsum(counts) - counts / 2) / rows - 0.5
    centred = totals - np.outer(counts, totals.sum(axis=0) / rows)
    straight = (ranks @ centred) ** 2 / max(ranks**2 @ counts, 1e-9)
    spreads = np.maximum(squares.sum(axis=0) - totals.sum(axis=0) ** 2 / rows, 1e-9 * rows)
    trends = np.zeros(len(design.variables))
    np.maximum.at(
        trends, ints([each.input.feature for each in design.regressors]), (straight / spreads)[:lines].round(3)
    )
    eras = np.floor((ranks + 0.5) * _ERAS) == np.arange(_ERAS)[:, None]
    between = ((eras @ centred[:, lines:]) ** 2).sum(axis=1) @ (1 / np.maximum(eras @ counts, 1))
    is_steady = straight[lines:].sum() > _STEADY * between
    return Drift(trends, np.where(trends > _DATE_LIKE, 0.0 if is_steady else _TOLL * rows, 0.0))
