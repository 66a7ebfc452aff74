"""Grafting: relabel the parts of a leaf's region that its own cases do not defend, on evidence from outside it.

Everything works on histograms, counts[variable, bin, class], in which bin 0 is NULL. A numeric variable has the
ordered bins 1..n_bins-1. A categorical one has a bin per named category and a last bin for all others.
A set of bins is a bit mask. NULL and the other categories always stay with the old leaf.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Histogram = NDArray[Any]
Flags = NDArray[np.bool_]
Indices = NDArray[np.intp]

_CRITICAL_Z = 1.64  # one-sided, 0.05
_LOW, _HIGH, _CATEGORY = range(3)


class _Rules(NamedTuple):
    cautious: bool  # one untested graft, clear of all the leaf's cases; else many, clear of the correct ones
    categories: bool


# atbop differs from plusplus in the evidence that the caller gathers.
_RULES = {
    "x": _Rules(cautious=True, categories=False),
    "plus": _Rules(cautious=False, categories=False),
    "plusplus": _Rules(cautious=False, categories=True),
    "atbop": _Rules(cautious=False, categories=True),
}


@dataclass(frozen=True)
class Graft:
    variable: int
    bins: int  # the bins that go to the new leaf
    label: int
    counts: tuple[float, ...]  # the evidence in those bins, by class
    support: float  # Laplace estimate of the label's accuracy on that evidence


class _Runs(NamedTuple):
    """The bins that may be cut off, as runs laid end to end. Each prefix of a run is one candidate.

    A run is a category, or one tail of a numeric variable from the outside in.
    """

    variable: Indices
    bin: Indices
    kind: Indices
    starts: Indices
    lengths: Indices


def find_grafts(
    variant: str,
    leaf: Histogram,
    evidence: Sequence[Histogram],
    open_bins: Sequence[int],
    is_category: Sequence[bool],
    n_bins: Sequence[int],
) -> list[Graft]:
    """The tests to chain in front of a leaf, strongest first. The leaf's label is its first commonest class.

    `evidence` is each ancestor's histogram, or for atbop that of the cases that fail at most one test on the path.
    `open_bins` has, per variable, the bins that the path allows. A graft that repeats the leaf's label shields
    its region from the weaker ones after it. No graft takes a case that the leaf gets right.
    """
    if not (leaf.any() and len(evidence)):
        return []
    rules = _RULES[variant]
    totals = np.einsum("vbc->vc", leaf).max(axis=0)
    label = int(totals.argmax())
    own_support = float((totals[label] + 1) / (totals.sum() + 2))
    occupied = np.einsum("vbc->vb", leaf) > 0
    correct = leaf[:, :, label] > 0

    # A correct case with a NULL might lie anywhere on that variable.
    usable = correct.any(axis=1) & ~correct[:, 0] & (rules.categories | ~np.array(is_category))
    allowed = _unpacked(open_bins, leaf.shape[1]) & usable[:, None]
    runs = _free_runs(allowed, occupied if rules.cautious else correct, is_category, n_bins)
    if not len(runs.starts):
        return []

    grafts = []
    for run, length, source, hits, cases in _best_candidates(runs, evidence, own_support):
        if rules.cautious or _significant(hits, cases, own_support):
            start = runs.starts[run]
            variable, bins = int(runs.variable[start]), runs.bin[start : start + length]
            counts = evidence[source][variable, bins].sum(axis=0, dtype=np.float64)
            taken = occupied[variable] | evidence[source][variable].any(axis=1)
            mask = _mask(runs.kind[start], int(bins[-1]), taken, int(n_bins[variable]))
            grafts.append(Graft(variable, mask, int(counts.argmax()), tuple(counts.tolist()), (hits + 1) / (cases + 2)))
            if rules.cautious:
                break
    while grafts and grafts[-1].label == label:
        grafts.pop()
    return grafts


def _unpacked(masks: Sequence[int], width: int) -> Flags:
    size, every_bin = (width + 7) // 8, (1 << width) - 1
    packed = np.frombuffer(b"".join((mask & every_bin).to_bytes(size, "little") for mask in masks), dtype=np.uint8)
    return np.unpackbits(packed.reshape(-1, size), axis=1, count=width, bitorder="little").astype(bool)


def _free_runs(allowed: Flags, protected: Flags, is_category: Sequence[bool], n_bins: Sequence[int]) -> _Runs:
    width = allowed.shape[1]
    bins, category = np.arange(width), np.array(is_category)[:, None]
    allowed = allowed & (bins > 0) & (bins < np.array(n_bins)[:, None] - category)
    protected = protected & (bins > 0)
    low = np.nonzero(allowed & ~category & (protected.cumsum(axis=1) == 0))
    high = np.nonzero((allowed & ~category)[:, ::-1] & (protected[:, ::-1].cumsum(axis=1) == 0))
    named = np.nonzero(allowed & category & ~protected)

    variable = np.concatenate((low[0], high[0], named[0]))
    kind = np.repeat((_LOW, _HIGH, _CATEGORY), (len(low[0]), len(high[0]), len(named[0])))
    changes = (np.diff(variable, prepend=-1) != 0) | (np.diff(kind, prepend=-1) != 0)
    starts = np.flatnonzero(changes | (kind == _CATEGORY))
    lengths = np.diff(starts, append=len(kind))
    return _Runs(variable, np.concatenate((low[1], width - 1 - high[1], named[1])), kind, starts, lengths)


def _best_candidates(
    runs: _Runs, evidence: Sequence[Histogram], floor: float
) -> list[tuple[int, int, int, float, float]]:
    """Each run's best prefix with support above `floor`, strongest first, as (run, length, evidence, hits, cases)."""
    _, width, classes = evidence[0].shape
    cells = runs.variable * width + runs.bin
    hits, cases = np.empty((2, len(evidence), len(cells)))
    running = np.empty((classes, len(cells)))  # classes first: reducing over a short last axis is slow
    for source, histogram in enumerate(evidence):
        running[:] = histogram.reshape(-1, classes).take(cells, axis=0).T
        # Taking each run's total off the next run's first bin restarts the running sum there.
        running[:, runs.starts[1:]] -= np.add.reduceat(running, runs.starts, axis=1)[:, :-1]
        np.cumsum(running, axis=1, out=running)
        hits[source], cases[source] = running.max(axis=0), running.sum(axis=0)

    supports = np.where(cases > 0, (hits + 1) / (cases + 2), 0)
    support = supports.max(axis=0)
    best = np.maximum.reduceat(support, runs.starts)
    winners = np.flatnonzero(support == np.repeat(best, runs.lengths))
    order = np.argsort(-best, kind="stable")[: np.count_nonzero(best > floor)]
    ends = winners[np.searchsorted(winners, runs.starts[order])]  # the outermost of equals
    sources = supports[:, ends].argmax(axis=0)
    columns = order, ends - runs.starts[order] + 1, sources, hits[sources, ends], cases[sources, ends]
    return list(zip(*(column.tolist() for column in columns), strict=True))


def _significant(hits: float, cases: float, chance: float) -> bool:
    """The binomial test in its normal approximation, with continuity correction."""
    return hits - 0.5 - cases * chance > _CRITICAL_Z * math.sqrt(cases * chance * (1 - chance))


def _mask(kind: int, innermost: int, taken: Flags, n_bins: int) -> int:
    """The bins of a graft. A tail also gets its half of the empty bins that follow it, rounded down."""
    if kind == _CATEGORY:
        return 1 << innermost
    if kind == _LOW:
        last = innermost + int(taken[innermost + 1 :].argmax()) // 2
        return (1 << last + 1) - 2
    first = innermost - int(taken[innermost - 1 :: -1].argmax()) // 2
    return (1 << n_bins) - (1 << first)
