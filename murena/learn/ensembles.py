"""How many boosted trees to keep, and what to blend them with, chosen on held-out rows."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np

from murena.learn.boosting import Booster
from murena.learn.design import Floats
from murena.learn.fitting import Fit, Terms
from murena.learn.grower import Sprout
from murena.learn.memory import MemoryRows
from murena.learn.regression import Learnt
from murena.learn.robust import towards_median
from murena.learn.sums import Gram, Region, held_out_parts, ints

PACE, CLASS_PACE = 2.6, 4.0
"""The learning rate, times the square root of the most trees allowed."""
PATIENCE = 2.0
"""Trees without a gain after which the search ends, times the learning rate."""
CLASS_TOLERANCE = 1.03
MOST_RATE, HASTE = 0.6, 2.0
FURTHER, CLASS_FURTHER = 1.5, 1.1
"""More rows, and shorter steps, bear going this many times as far as the trials did."""
SMOOTH, _SMOOTH_IF_LARGE, _SMOOTH_ROWS = 40, 24, 300_000
"""Where fewer trees would do, as many as these take smaller steps."""
_UNHURRIED, _TRIALS_END = 0.3, 0.6  # of a time limit
_RIDGES = 4.0 ** np.arange(7)
_SHARES = 10  # a blend is made of tenths
_AS_GOOD, _AS_GOOD_AT_MOST = 1.02, 1.06


@dataclass(frozen=True, eq=False)
class Ensemble:
    fits: list[Fit]
    """Their outputs add up."""
    held_out: Floats
    """[row, output]: from models that never saw the row, NaN for the other rows."""

    @classmethod
    def of(cls, tree: Learnt, rows: MemoryRows) -> "Ensemble":
        return cls([tree.fit], rows.predict(tree.held_out))


def boost(
    rows: MemoryRows,
    folds: int,
    most: int,
    loss: str,
    leaves: int | None,
    seed: int,
    expired: Callable[[float], bool],
) -> Ensemble:
    """Boost on each training part until its held-out rows stop gaining, and then a little further on all rows.

    For classes, if all parts' trees together are few enough, their mean is the result instead.
    `expired` tells whether a share of a time limit has gone. Late in it, no more trees are grown than the trials had.
    """
    variables, is_class = range(len(rows.design.variables)), bool(rows.design.classes)
    rate = min((CLASS_PACE if is_class else PACE) / math.sqrt(most), MOST_RATE)
    # A trial only has to tell how far to go, which longer steps do sooner.
    haste = 1.0 if is_class else min(HASTE, MOST_RATE / rate)
    trials = [
        (Booster(rows, train, variables, loss, rate * haste, leaves, seed + number), rows.rows((part,)))
        for number, part in enumerate(held_out_parts(folds))
        if len(train := rows.rows((part.opposite(),)))
    ]
    held_out = np.full((len(rows.table), len(rows.design.outputs)), np.nan)
    # Answers go on improving while probabilities only hold their level, so classes keep the last count that is as good.
    best, lowest, least, tolerance = 1, 1, np.inf, CLASS_TOLERANCE if is_class else 1.0
    # Classes have all but settled by then, and their trees are the costliest to grow.
    limit = most // len(trials) if is_class and most >= SMOOTH * len(trials) else math.ceil(most / haste)
    for count in range(1, limit + 1):
        for booster, _ in trials:
            booster.add_tree()
        total = sum(booster.loss(test) for booster, test in trials)
        if total < least * tolerance:
            best = count
            for booster, test in trials:
                held_out[test] = booster.scores[test]
        if total < least * (1 - 1e-3):
            lowest, least = count, total
        if (count - lowest) * rate * haste >= PATIENCE * (1 + is_class) or expired(_TRIALS_END):
            break
    if is_class and len(trials) > 1 and best * len(trials) <= most:
        return Ensemble([fit.scaled(1 / len(trials)) for each, _ in trials for fit in each.fits[:best]], held_out)
    further, smooth = (CLASS_FURTHER, SMOOTH) if is_class else (FURTHER, _smooth_count(rows, folds, loss))
    count = best if expired(_UNHURRIED) else min(max(round(best * max(haste, further)), smooth), most)
    final = Booster(rows, rows.rows(()), variables, loss, rate * haste * min(further * best / count, 1), leaves, seed)
    for _ in range(count):
        final.add_tree()
    return Ensemble(final.fits, held_out)


def _smooth_count(rows: MemoryRows, folds: int, loss: str) -> int:
    """Trees cost little on a table that is small enough to be cross-validated, and time in every query on others."""
    if folds > 1:
        return _SMOOTH_ROWS // len(rows.table)
    return SMOOTH if loss == "absolute" else _SMOOTH_IF_LARGE  # a fit to the median is noisier


def one_line(rows: MemoryRows, folds: int, loss: str) -> Ensemble:
    """A tree of one leaf that regresses on everything, with the ridge that suits the held-out rows."""
    design, parts = rows.design, held_out_parts(folds)
    columns = ints(range(design.outputs.stop))

    def line(region: Region, gram: Floats) -> Terms:
        return Terms(Sprout(region, gram, columns[1:-1].tolist()), columns, design)

    if loss == "absolute":
        rows = towards_median(rows, lambda each: line((), *each.sums([Gram((), columns)])).fit(_RIDGES[3]).pieces)
    whole, *unseen = rows.sums([Gram(region, columns) for region in [(), *((part,) for part in parts)]])
    trials = [line((part,), whole - gram) for part, gram in zip(parts, unseen, strict=True) if gram[0, 0] < whole[0, 0]]
    held_out = [rows.predict([trial.fit(ridge).pieces[0] for trial in trials]) for ridge in _RIDGES]
    best = int(np.argmin(_errors(np.hstack(held_out), rows, loss)))
    return Ensemble([line((), whole).fit(_RIDGES[best])], held_out[best])


def blended(members: Sequence[Ensemble], rows: MemoryRows, loss: str, flattery: float) -> Ensemble:
    """Their weighted mean, with as much of the first as leaves the held-out error about as good as the least.

    Held-out rows see boosted trees only in haste. Where they helped to pick the features, they also flatter a line.
    """
    predictions = np.hstack([member.held_out for member in members])
    tenths = [each for each in product(range(_SHARES + 1), repeat=len(members)) if sum(each) == _SHARES]
    mixes = np.array(tenths) / _SHARES
    errors = _errors(predictions @ mixes.T, rows, loss)
    good = np.flatnonzero(errors <= errors.min() * min(_AS_GOOD * flattery, _AS_GOOD_AT_MOST))
    shares = mixes[min(good, key=lambda mix: (-mixes[mix, 0], errors[mix]))]
    fits = [fit.scaled(share) for member, share in zip(members, shares, strict=True) for fit in member.fits if share]
    return Ensemble(fits, predictions @ shares[:, None])


def _errors(predictions: Floats, rows: MemoryRows, loss: str) -> Floats:
    """For each column of held-out predictions, the root of its squared errors or the sum of their sizes."""
    truth = rows.table[:, -1:]
    misses = np.abs(truth - np.clip(predictions, truth.min(), truth.max()))
    errors: Floats = np.nansum(misses, axis=0) if loss == "absolute" else np.sqrt(np.nansum(misses**2, axis=0))
    return errors
