"""One tree under absolute loss: least squares again and again, each row weighted by the inverse of its last error."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from murena.learn.memory import MemoryRows
from murena.learn.regression import Learnt, learn_tree, quick_tree, refit
from murena.learn.sums import Piece, Rows, ints

_PILOTS, _REFITS, _FINAL_REFITS = 3, 12, 3
_PILOT_LEAVES, _PILOT_CHARGE = 12, 10.0
_SHARPNESS = 0.1  # of the typical error: below it errors count as squares


def learn_robust_tree(rows: MemoryRows, folds: int, max_leaves: int | None) -> Learnt:
    """The tree's shape is found with wild rows held back, and its coefficients then move on to the median."""
    pieces = [Piece((), ints([0]), np.median(rows.table[:, -1:], axis=0, keepdims=True))]
    for _ in range(_PILOTS):
        weighted = rows.weighted(pieces, 2 * _typical_error(rows, pieces))
        pieces = quick_tree(weighted, range(len(rows.design.variables)), _PILOT_LEAVES, _PILOT_CHARGE).fit.pieces
    learnt = learn_tree(rows.weighted(pieces, 2 * _typical_error(rows, pieces)), folds, max_leaves)
    return robust_refit(learnt, rows, rows, _REFITS)


def robust_refit(learnt: Learnt, rows: Rows, sample: MemoryRows, times: int = _FINAL_REFITS) -> Learnt:
    for _ in range(times):
        floor = _SHARPNESS * _typical_error(sample, learnt.fit.pieces)
        # The weights are far below 1, and the ridge must not grow by comparison.
        fit = refit(
            replace(learnt, ridge=learnt.ridge * _SHARPNESS), rows.weighted(learnt.fit.pieces, floor), weighted=True
        )
        learnt = replace(fit, ridge=learnt.ridge)
    return learnt


def towards_median(rows: MemoryRows, fit: Callable[[MemoryRows], list[Piece]]) -> MemoryRows:
    """The rows under weights, with a mean of one, that make this least-squares fit about the one of least sizes."""
    weighted = rows
    for _ in range(_REFITS):
        pieces = fit(weighted)
        weights = rows.weighted(pieces, _SHARPNESS * _typical_error(rows, pieces)).weights
        weighted = replace(rows, weights=weights / weights.mean())
    return weighted


def _typical_error(rows: MemoryRows, pieces: list[Piece]) -> float:
    errors = np.abs(rows.table[:, -1] - rows.predict(pieces)[:, 0])
    return max(float(np.median(errors)), 0.05 * float(errors.mean()), 1e-9)
