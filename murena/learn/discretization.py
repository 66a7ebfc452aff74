"""Supervised cut points of one ordered column, from its class counts.

A partition into I intervals of N cases in J classes has the goodness

    gain in H_beta - alpha * (I - 1) * (J - 1) * (1 - N^-beta) / beta

where H_beta runs from entropy in nats (beta = 0) to Gini (beta = 1). Dynamic programming finds the best partition.
Inside this module a partition is its *edges*: the row at which each interval starts, then the number of rows.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from murena.errors import DataError, InputError

Floats = NDArray[np.float64]
Edges = NDArray[np.intp]

CRITERIA = ("auto", "aic", "bic", "gini", "mdlp", "g2", "chi-square")
# The programme is quadratic in rows. Up to this many candidate intervals it is exact. Beyond, it runs on bins of
# equal frequency, and each cut then moves to the best row in the two bins beside it.
ROW_LIMIT = 512

_BETAS = (0.0, 0.5, 1.0)
_STRENGTHS = np.geomspace(32, 0.25, 15)  # penalty per degree of freedom; AIC's is 1
_STANDARD_ERRORS = 2  # the lead in held-out log loss that more intervals must show
_TIE = 1e-12  # a surcharge per interval and case, so that rounding never buys a cut


class Parameters(NamedTuple):
    alpha: float
    beta: float


@dataclass(frozen=True, eq=False)
class Discretization:
    cuts: tuple[float, ...]  # ascending; a value equal to a cut belongs below it
    starts: tuple[int, ...]  # the first input row of each interval
    counts: Floats  # [interval, class]
    goodness: float  # by the criterion's own measure; one interval scores 0
    parameters: Parameters | None  # None for mdlp, g2 and chi-square, which no (alpha, beta) reproduces


def discretize(
    values: ArrayLike, counts: ArrayLike, criterion: str | Parameters = "auto", *, high: ArrayLike | None = None
) -> Discretization:
    """The best intervals for ascending `values` with `counts[fold, row, class]`; every row holds a case.

    For pre-binned rows, `values` is each row's lowest value and `high` its highest. Only `auto` tells folds apart.
    """
    folds = np.asarray(counts)
    table = folds.sum(axis=0, dtype=np.float64)
    if not table.any():
        raise DataError("No row has both a value and a class. Choose another column or target.")
    seen = table.any(axis=0)
    prefix = _prefix_sums(table[:, seen])
    if criterion == "auto":
        criterion = _validated(folds, prefix, seen)
    rule = _resolved(criterion, prefix[-1]) if isinstance(criterion, str) else criterion

    boundaries = _boundaries(table)
    candidates = _thinned(boundaries, prefix, ROW_LIMIT)
    chosen = _best(prefix[candidates], rule)
    edges = candidates[chosen]
    if len(candidates) < len(boundaries):
        edges = _sharpened(candidates, chosen, prefix, rule)
        edges = edges[_best(prefix[edges], rule)]  # a bin across a step was an interval; a sharp cut makes it needless

    lows = np.asarray(values, dtype=np.float64)
    highs = lows if high is None else np.asarray(high, dtype=np.float64)
    below, above = highs[edges[1:-1] - 1], lows[edges[1:-1]]
    middle = below / 2 + above / 2
    intervals = np.add.reduceat(table, edges[:-1])
    return Discretization(
        cuts=tuple(np.where(middle < above, middle, below).tolist()),  # adjacent floats have no middle
        starts=tuple(edges[:-1].tolist()),
        counts=intervals,
        goodness=goodness(intervals, rule),
        parameters=rule if isinstance(rule, Parameters) else None,
    )


def goodness(intervals: ArrayLike, criterion: str | Parameters) -> float:
    """The score of a partition with counts[interval, class], by any criterion but `auto`."""
    table = np.asarray(intervals, dtype=np.float64)
    table = table[:, table.any(axis=0)]
    totals = table.sum(axis=0)
    rule = _resolved(criterion, totals) if isinstance(criterion, str) else criterion
    gain = _cost(totals, totals, rule) - _cost(table.T, totals, rule).sum()
    return _score(float(gain), len(table), totals, rule)


def impurity(counts: Floats, beta: float) -> Floats:
    """Cases times H_beta, for counts with the classes on the first axis."""
    shares = np.divide(counts, counts.sum(axis=0), out=np.ones(counts.shape), where=counts > 0)
    logs = np.log(shares)
    weighted: Floats = counts * (np.expm1(beta * logs) / beta if beta else logs)
    return np.asarray(-weighted.sum(axis=0))


def _resolved(name: str, totals: Floats) -> str | Parameters:
    """A criterion's (alpha, beta), or its name where it has none."""
    if name in ("mdlp", "g2", "chi-square"):
        return name
    named = {"aic": Parameters(1 / _scale(totals.sum(), 0), 0), "bic": Parameters(0.5, 0), "gini": Parameters(2, 1)}
    if name not in named:
        raise InputError(f"There is no criterion {name!r}. Choose one of {', '.join(CRITERIA)}.")
    return named[name]


def _scale(cases: float, beta: float) -> float:
    """(1 - N^-beta) / beta. A lone case cannot be cut, and counts as two to keep this positive."""
    log = math.log(max(cases, 2))
    return -math.expm1(-beta * log) / beta if beta else log


def _cost(counts: Floats, totals: Floats, rule: str | Parameters) -> Floats:
    """The part of a criterion that adds up over intervals, for counts with the classes on the first axis."""
    if rule == "chi-square":
        return np.asarray(-totals.sum() * ((1 / totals) @ counts**2) / counts.sum(axis=0))
    if isinstance(rule, Parameters):
        return impurity(counts, rule.beta)
    return impurity(counts, 0) * (2 if rule == "g2" else 1)


def _score(gain: float, intervals: int, totals: Floats, rule: str | Parameters) -> float:
    cases, cuts = float(totals.sum()), intervals - 1
    freedom = cuts * (len(totals) - 1)
    if not freedom:
        return 0.0
    if isinstance(rule, Parameters):
        return gain - rule.alpha * freedom * _scale(cases, rule.beta)
    if rule == "mdlp":
        return gain - cuts * math.log(cases / cuts) - freedom * math.log(len(totals))
    return gain - freedom * (1 + math.log(gain / freedom)) if gain > freedom else 0.0


def _prefix_sums(counts: Floats) -> Floats:
    """Counts before each row and after the last; rows are the last axis but one."""
    *tables, rows, classes = counts.shape
    prefix = np.zeros((*tables, rows + 1, classes))
    np.cumsum(counts, axis=-2, out=prefix[..., 1:, :])
    return prefix


def _boundaries(table: Floats) -> Edges:
    """Edges between rows whose class proportions differ. Costs are concave, so no other edge can be better."""
    sizes = np.einsum("rc->r", table)[:, None]
    differs = (table[1:] * sizes[:-1] != table[:-1] * sizes[1:]).any(axis=1)
    return np.flatnonzero(np.concatenate(([True], differs, [True])))


def _thinned(edges: Edges, prefix: Floats, limit: int) -> Edges:
    """At most `limit` intervals of about equal frequency."""
    if len(edges) <= limit + 1:
        return edges
    cases = np.einsum("rc->r", prefix)[edges]
    return edges[np.unique(np.searchsorted(cases, np.linspace(0, cases[-1], limit + 1)))]


def _sharpened(candidates: Edges, chosen: Edges, prefix: Floats, rule: str | Parameters) -> Edges:
    """Each cut moved to the best row between the candidates on either side of it."""
    edges = candidates[chosen]
    for cut in range(1, len(edges) - 1):
        rows = np.arange(max(candidates[chosen[cut] - 1], edges[cut - 1]) + 1, candidates[chosen[cut] + 1])
        below, above = prefix[rows] - prefix[edges[cut - 1]], prefix[edges[cut + 1]] - prefix[rows]
        edges[cut] = rows[np.argmin(_cost(below.T, prefix[-1], rule) + _cost(above.T, prefix[-1], rule))]
    return edges


def _best(prefix: Floats, rule: str | Parameters) -> Edges:
    if isinstance(rule, Parameters):
        return _best_by_penalty(prefix[None], rule.beta, np.array([rule.alpha]))[0][0]
    return _best_by_interval_count(prefix, rule)


def _best_by_penalty(prefix: Floats, beta: float, alphas: Floats) -> list[list[Edges]]:
    """The best edges for each table of prefix[table, edge, class] and each alpha, which share their costs."""
    tables, points, classes = prefix.shape
    penalties = np.array(
        [alphas * (classes - 1) * _scale(cases, beta) + _TIE * cases for cases in prefix[:, -1].sum(axis=1)]
    )
    by_class = np.ascontiguousarray(prefix.transpose(2, 0, 1))
    best = np.zeros((tables, len(alphas), points))
    previous = np.zeros(best.shape, dtype=np.intp)
    for end in range(1, points):
        costs = best[..., :end] + impurity(by_class[..., end, None] - by_class[..., :end], beta)[:, None]
        previous[..., end] = costs.argmin(axis=2)
        best[..., end] = costs.min(axis=2) + penalties

    def traced(starts: Edges) -> Edges:
        edges = [points - 1]
        while edges[-1]:
            edges.append(starts[edges[-1]])
        return np.array(edges[::-1])

    return [[traced(starts) for starts in table] for table in previous]


def _best_by_interval_count(prefix: Floats, rule: str) -> Edges:
    """The best edges under a penalty that is not linear in the intervals: the best of the optima for each count."""
    rows, totals = len(prefix) - 1, prefix[-1]
    costs = np.full((rows + 1, rows + 1), np.inf)  # [end, start]
    for end in range(1, rows + 1):
        costs[end, :end] = _cost((prefix[end] - prefix[:end]).T, totals, rule)
    best, scores = costs[:, 0].copy(), [0.0]
    previous = np.zeros((rows, rows + 1), dtype=np.intp)  # [cuts, end]
    for cuts in range(1, rows):
        extended = costs[cuts:, cuts:] + best[cuts:]
        previous[cuts, cuts:] = cuts + extended.argmin(axis=1)
        best[cuts:] = extended.min(axis=1)
        scores.append(_score(costs[rows, 0] - best[rows], cuts + 1, totals, rule) - cuts * _TIE * totals.sum())
    edges = [rows]
    for cuts in range(int(np.argmax(scores)), -1, -1):
        edges.append(previous[cuts, edges[-1]])
    return np.array(edges[::-1])


def _validated(folds: NDArray[np.generic], prefix: Floats, seen: NDArray[np.bool_]) -> Parameters:
    """The (alpha, beta) with the fewest intervals among those that held-out log loss cannot tell from the best."""
    if len(folds) < 2:
        raise InputError("The criterion 'auto' needs counts in two folds or more. Name another criterion.")
    limit = int(ROW_LIMIT * min(1, math.sqrt(4 / prefix.shape[1])))  # more classes cost no more time than four
    # Not _boundaries: edges picked by class would leak the held-out labels.
    bins = _thinned(np.arange(len(prefix)), prefix, limit)
    held = np.add.reduceat(folds, bins[:-1], axis=1, dtype=np.float64)[..., seen]
    whole = held.sum(axis=0, keepdims=True)
    tables = _prefix_sums(np.concatenate((whole - held, whole)))
    cases, classes = held.sum(), held.shape[2]

    grid, sizes, losses = [], [], []
    for beta in _BETAS:
        # What a cut gains by chance shrinks with classes^beta.
        alphas = _STRENGTHS / (_scale(cases, beta) * classes**beta)
        *trained, on_whole = _best_by_penalty(tables, beta, alphas)
        for index, alpha in enumerate(alphas):
            grid.append(Parameters(float(alpha), beta))
            sizes.append(len(on_whole[index]))
            by_fold = [_log_losses(table, edges[index]) for table, edges in zip(tables[:-1], trained, strict=True)]
            losses.append(np.ravel(by_fold))

    weights, loss = held.ravel(), np.array(losses)
    excess = loss - loss[np.argmin(loss @ weights)]  # paired by case
    total = excess @ weights
    error = np.sqrt(np.maximum(excess**2 @ weights - total**2 / cases, 0))
    close = np.flatnonzero(total <= _STANDARD_ERRORS * error)
    return grid[min(close, key=lambda index: (sizes[index], total[index]))]


def _log_losses(prefix: Floats, edges: Edges) -> Floats:
    """The loss of a new case at [row, class]. Each interval is smoothed towards the overall class shares."""
    classes = prefix.shape[1]
    prior = (prefix[-1] + 1) / (prefix[-1].sum() + classes)
    smoothed = np.diff(prefix[edges], axis=0) + 2 * prior
    return np.repeat(-np.log(smoothed / smoothed.sum(axis=1, keepdims=True)), np.diff(edges), axis=0)
